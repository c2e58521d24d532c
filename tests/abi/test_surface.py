"""The header, the exported symbols and the installed files."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
# A shipped symbol is kept for ever, so lines are only ever added to this file.
SYMBOLS = sorted((HERE / "symbols.txt").read_text().split())


def output_of(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


@pytest.mark.timeout(600)
def test_the_header_is_what_cbindgen_generates(root, tmp_path):
    tool = ["cargo", "run", "--locked", "--manifest-path", "ffi/header/Cargo.toml", "--target-dir", "target"]
    output_of(*tool, tmp_path / "trunnion.h", cwd=root)
    fresh, committed = (tmp_path / "trunnion.h").read_text(), (root / "include/trunnion.h").read_text()
    assert committed == fresh, f"rewrite it with: {' '.join(tool)}"


def test_the_library_and_the_header_have_exactly_the_listed_symbols(prefix):
    exported = output_of("nm", "-D", "--defined-only", "--format=just-symbols", prefix / "lib/libtrunnion.so")
    assert sorted(exported.split()) == SYMBOLS
    header = (prefix / "include/trunnion.h").read_text()
    assert sorted(re.findall(r"^\w+ \*?(trunnion_\w+)\(", header, re.MULTILINE)) == SYMBOLS


def test_every_symbol_is_called_by_a_test():
    sources = "".join(path.read_text() for path in HERE.rglob("*.c"))
    assert [symbol for symbol in SYMBOLS if f"{symbol}(" not in sources] == []


def test_every_export_begins_with_a_panic_guard(root):
    source = "".join(path.read_text() for path in (root / "ffi/src").rglob("*.rs"))
    first_calls = dict(re.findall(r'extern "C" fn (trunnion_\w+)[^{]*\{\s*(?://.*\s*)*([\w:]+)', source))
    guarded = [name for name, first in first_calls.items() if re.search(r"^guard|or_default$", first)]
    assert sorted(guarded) == SYMBOLS


def test_each_status_has_its_name(prefix, compile_c, tmp_path):
    header = (prefix / "include/trunnion.h").read_text()
    names = re.findall(
        r"^#define (TRUNNION_(?!ABI_|KIND_|DEFINE_|LEVEL_|CANCEL_)\w+) \d", header, re.MULTILINE
    )
    assert "TRUNNION_OK" in names
    lines = "".join(f"puts(trunnion_status_name({name}).ptr);" for name in names)
    (tmp_path / "names.c").write_text(
        f"#include <stdio.h>\n#include <trunnion.h>\nint main(void) {{{lines}}}"
    )
    assert output_of(compile_c(tmp_path / "names.c")).split() == names


@pytest.mark.parametrize(("compiler", "language", "standard"), [("cc", "c", "c99"), ("c++", "c++", "c++11")])
def test_the_header_is_standard(prefix, compiler, language, standard):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    flags = [f"-x{language}", f"-std={standard}", "-pedantic", "-Wall", "-Wextra", "-Werror", "-fsyntax-only"]
    source = """struct trunnion_str;
        #include <trunnion.h>
        static const struct trunnion_str table[] = {TRUNNION_STR_INIT("a")};
        int main(void) { return (int)(table[0].len + TRUNNION_STR("").len); }\n"""
    output_of(compiler, *flags, f"-I{prefix}/include", "-", input=source)


def test_the_library_tells_its_release(root, compile_c):
    release = re.search(r'^version = "(.*)"', (root / "Cargo.toml").read_text(), re.MULTILINE)[1]
    assert output_of(compile_c(HERE / "version.c")) == f"{release}\n"


def test_the_shared_library_has_its_soname(prefix):
    assert os.readlink(prefix / "lib/libtrunnion.so") == "libtrunnion.so.0"
    assert "[libtrunnion.so.0]" in output_of("readelf", "-d", prefix / "lib/libtrunnion.so.0")


def test_the_installed_command_calls_a_server(root, prefix, compile_c):
    hello = compile_c(root / "examples/c/hello.c")
    printed = output_of(prefix / "bin/trunnion", "call", "--json", "add", "a=2", "b=3", "--", hello)
    assert json.loads(printed)["structuredContent"] == {"result": 5}


def check_hello(client):
    assert client.call("add", a=2**53, b=1)["result"]["structuredContent"] == {"result": 2**53 + 1}
    assert client.call("add", a=2**63 - 1, b=1)["result"]["content"][0]["text"] == "Too large."
    client.finish()


@pytest.mark.parametrize("linkage", ["shared", "static"])
def test_hello_builds_with_pkg_config(root, prefix, talk_to, tmp_path, linkage):
    if not shutil.which("pkg-config"):
        pytest.skip("pkg-config is not installed")
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    static = ["--static"] if linkage == "static" else []
    flags = output_of("pkg-config", *static, "--cflags", "--libs", "trunnion", env=environment)
    flags = flags.replace("-ltrunnion", "-l:libtrunnion.a") if static else f"{flags} -Wl,-rpath,{prefix}/lib"
    output_of("cc", root / "examples/c/hello.c", *flags.split(), "-o", tmp_path / "hello")
    check_hello(talk_to(tmp_path / "hello"))


@pytest.mark.parametrize("target", ["trunnion::trunnion", "trunnion::static"])
def test_hello_builds_with_cmake(root, prefix, talk_to, tmp_path, target):
    if not shutil.which("cmake"):
        pytest.skip("CMake is not installed")
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.16)
        project(hello C)
        find_package(trunnion 0.1 REQUIRED)
        add_executable(hello {root}/examples/c/hello.c)
        target_link_libraries(hello {target})""")
    output_of("cmake", "-S", tmp_path, "-B", tmp_path / "build", f"-DCMAKE_PREFIX_PATH={prefix}")
    output_of("cmake", "--build", tmp_path / "build")
    check_hello(talk_to(tmp_path / "build/hello"))
