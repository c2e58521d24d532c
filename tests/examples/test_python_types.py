"""mypy and pyright accept the Python examples, infer handlers' types and reject wrong uses."""

import json
import os
import subprocess
import sys

import pytest
from harness.processes import LANGUAGES, NODE, TESTS

pytestmark = pytest.mark.skipif("python" not in LANGUAGES, reason="TRUNNION_LANGS leaves out python")

EXAMPLES = [*(TESTS.parent / "examples/python").glob("*.py"), TESTS.parent / "examples/demo/server.py"]

# Exactly the lines that end in `# wrong` must be rejected.
USES = """
import asyncio
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, TypedDict
from uuid import uuid4

from trunnion import Context, MCPServer
from typing_extensions import assert_type


@dataclass
class Form:
    seats: int


class Order(TypedDict):
    number: int


@asynccontextmanager
async def lifespan(server: MCPServer[Form]) -> AsyncGenerator[Form, None]:
    yield Form(1)


mcp = MCPServer("typed", lifespan=lifespan)
assert_type(mcp, MCPServer[Form])
assert_type(MCPServer("plain"), MCPServer[Any])


@mcp.tool
def bare(a: int) -> int:
    return a


@mcp.tool(timeout=1)
async def place(a: int) -> Order:
    return {"number": a}


@mcp.resource("notes://{a}")
def note(a: int) -> str:
    return str(a)


@mcp.prompt()
def review(a: int) -> list[str]:
    return [str(a)]


@mcp.tool
async def asks(ctx: Context[Form]) -> None:
    assert_type(bare(a=1), int)
    assert_type(await place(1), Order)
    assert_type(note(1), str)
    assert_type(review(1), list[str])
    bare("1")  # wrong
    await place()  # wrong
    note(b=1)  # wrong

    answer = await ctx.elicit("How many?", Form)
    print(answer.data.seats)  # wrong
    if answer.action == "accept":
        assert_type(answer.data, Form)
        print(answer.data.chairs)  # wrong

    assert_type(await ctx.step("plain", lambda: bare(1)), int)
    assert_type(await ctx.step("async", lambda: place(1)), Order)
    assert_type(await ctx.step("thread", lambda: asyncio.to_thread(review, 1)), list[str])
    assert_type(await ctx.step("nested", lambda: {"a": review(1)}), dict[str, list[str]])
    note(await ctx.step("text", lambda: note(1)))  # wrong
    # These come back as a string, a list and a list of dicts, so their own types would mislead.
    assert_type(await ctx.step("uuid", uuid4), object)
    assert_type(await ctx.step("tuple", lambda: (1, 2)), object)
    assert_type(await ctx.step("dataclasses", lambda: [Form(1)]), object)

    assert_type(ctx.lifespan_context, Form)
    assert_type(ctx.request_context.lifespan_context, Form)
    print(ctx.lifespan_context.chairs)  # wrong
    print(ctx.session)  # wrong


@mcp.tool
def asks_in_a_thread(ctx: Context) -> None:
    answer = ctx.sync.elicit("How many?", Form)
    assert_type(answer.data, Form | None)
    assert_type(ctx.sync.step("plain", lambda: bare(1)), int)
    assert_type(ctx.sync.step("async", lambda: place(1)), Order)


mcp.tool(timeout="1")  # wrong
mcp.run("sse")  # wrong
MCPServer("typed", "Some instructions.")  # wrong
"""


def output_of(command, folder):
    ended = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert ended.returncode == 1, ended.stdout + ended.stderr
    return ended.stdout


def mypy(files, folder):
    command = [sys.executable, "-m", "mypy", "--strict", "--python-version=3.10", "--output=json", *files]
    found = map(json.loads, output_of(command, folder).splitlines())
    return [(one["file"], one["line"], one["message"]) for one in found if one["severity"] == "error"]


def pyright(files, folder):
    strict = ["uses.py", os.path.relpath(TESTS.parent / "examples/python", folder)]
    (folder / "pyrightconfig.json").write_text(json.dumps({"strict": strict, "pythonVersion": "3.10"}))
    command = [NODE, TESTS / "node_modules/pyright/index.js", "--outputjson", "--pythonpath", sys.executable]
    report = json.loads(output_of([*command, *files], folder))
    assert report["summary"]["filesAnalyzed"] == len(files)
    found = report["generalDiagnostics"]
    return [(one["file"], one["range"]["start"]["line"] + 1, one["message"]) for one in found]


@pytest.mark.parametrize("check", [mypy, pyright])
def test_only_the_wrong_uses_are_rejected(check, tmp_path):
    (uses := tmp_path / "uses.py").write_text(USES)
    wrong = {(uses, number) for number, line in enumerate(USES.split("\n"), 1) if line.endswith("# wrong")}
    rejected = {(tmp_path / file, line): why for file, line, why in check([uses, *EXAMPLES], tmp_path)}
    assert set(rejected) == wrong, [(place, why) for place, why in rejected.items() if place not in wrong]
