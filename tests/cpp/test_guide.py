"""Compiles and runs the programs in docs/cpp.md, and examples/cpp/hello.cpp."""

import json
import os
import re
import subprocess

import pytest
from abi.test_surface import check_hello, output_of
from harness.protocol import text_of, tool_call


@pytest.fixture
def program(root, compile_cpp, tmp_path):
    """Builds the program that gives its server this name."""
    blocks = re.findall(r"^```cpp\n(.*?)^```", (root / "docs/cpp.md").read_text(), re.MULTILINE | re.DOTALL)
    sources = {re.search(r'Server server\("(\w+)"', code)[1]: code for code in blocks}
    assert len(blocks) == 3 and list(sources) == ["demo", "shop", "editor"], "each program needs a test here"

    def build(name):
        (tmp_path / "server.cpp").write_text(sources[name])
        return compile_cpp(tmp_path / "server.cpp")

    return build


def test_the_first_server(program, talk_to):
    client = talk_to(program("demo"))
    assert client.call("add", a=2**53, b=1)["result"]["structuredContent"] == {"result": 2**53 + 1}
    assert client.call("add", a=2**63, b=1)["result"]["isError"]
    client.finish()


def test_the_question(program):
    effect, result = output_of(program("shop")).splitlines()
    assert (effect, json.loads(result)) == ("reserved", {"shelf": 12, "count": 3})


def test_the_own_loop(program, talk_to):
    client = talk_to(program("editor"))
    assert text_of(client.ask(tool_call("render", {}, meta={"progressToken": 1}))) == "rendered"
    assert [message["params"]["progress"] for message in client.remaining()] == list(range(1, 11))


def test_hello_builds_with_pkg_config(root, prefix, compiler, talk_to, tmp_path):
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = output_of("pkg-config", "--cflags", "--libs", "trunnion", env=environment).split()
    source, hello = root / "examples/cpp/hello.cpp", tmp_path / "hello"
    subprocess.run([*compiler, source, *flags, f"-Wl,-rpath,{prefix}/lib", "-o", hello], check=True)
    check_hello(talk_to(hello))
