"""The README's servers, the demo and the manual's configuration file, run as they are printed."""

import asyncio
import os
import re
import subprocess
import sys

import pytest
from harness.processes import LANGUAGES, TESTS
from mcp import Client, StdioServerParameters, stdio_client

ROOT = TESTS.parent


def block(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]


async def add(command, *arguments):
    server = StdioServerParameters(command=command, args=[str(argument) for argument in arguments])
    async with Client(server) as client:
        return (await client.call_tool("add", {"a": 2, "b": 3})).structured_content


@pytest.mark.skipif("python" not in LANGUAGES, reason="TRUNNION_LANGS leaves out python")
def test_the_python_server():
    assert asyncio.run(add(sys.executable, "-c", block("README.md", "python"))) == {"result": 5}


@pytest.mark.skipif("python" not in LANGUAGES, reason="TRUNNION_LANGS leaves out python")
def test_the_first_command(tmp_path):
    (tmp_path / "server.py").write_text(block("README.md", "python"))
    command = re.search("`(trunnion call .*?)`", (ROOT / "README.md").read_text())[1].split()
    environment = os.environ | {"PATH": os.path.dirname(sys.executable)}
    assert "5" in subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)


@pytest.mark.skipif("node" not in LANGUAGES, reason="TRUNNION_LANGS leaves out node")
def test_the_node_server(tmp_path):
    (modules := tmp_path / "node_modules").mkdir()
    (modules / "trunnion").symlink_to(ROOT)
    (modules / "zod").symlink_to(TESTS / "node_modules" / "zod")
    (script := tmp_path / "server.mjs").write_text(block("README.md", "js"))
    assert asyncio.run(add("node", script)) == {"result": 5}


@pytest.mark.skipif("python" not in LANGUAGES, reason="TRUNNION_LANGS leaves out python")
def test_the_demo():
    shown = subprocess.check_output([sys.executable, ROOT / "examples/demo/client.py"], text=True)
    assert re.findall(r"revision (\S+)", shown) == ["2026-07-28", "2025-11-25"]
    assert [shown.count(f"<- {label}") for label in ("tool error", "result", "text")] == [2, 2, 2]
    asked = r'<- question "Which section\? 1\. ([^;]+);.*\n  -> answer {"section": 1}\n  <- section "\1'
    assert len(re.findall(asked, shown)) == 2


def test_the_configuration_file(serve, join):
    client = join(serve(block("docs/configuration.md", "toml")), "2026-07-28")
    hosts = ("tools.example.com", "other.example.com")
    assert [client.post({"id": 1, "method": "tools/list"}, {"Host": host}).status for host in hosts] == [
        200,
        403,
    ]


@pytest.mark.skipif("python" not in LANGUAGES, reason="TRUNNION_LANGS leaves out python")
def test_the_page_on_errors(tmp_path):
    async def share(*requests):
        server = StdioServerParameters(command=sys.executable, args=["-c", block("docs/errors.md", "python")])
        with (tmp_path / "log").open("w") as log:
            async with Client(stdio_client(server, log)) as client:
                return [await client.call_tool("share", arguments) for arguments in requests]

    meant, bug = asyncio.run(share({"item": "nuts", "people": 2}, {"item": "bolts", "people": 0}))
    assert (meant.is_error, meant.content[0].text) == (True, "There is no nuts. There are: bolts.")
    assert bug.is_error and "zero" not in bug.content[0].text.lower()
    assert "ZeroDivisionError" in (tmp_path / "log").read_text()
