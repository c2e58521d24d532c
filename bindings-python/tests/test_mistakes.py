"""What a newcomer gets wrong, and the message that names the cause and the cure."""

import gc
import os
import signal
import socket
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from typing import Any

import pytest
from harness.processes import eventually
from mcp.server.mcpserver import Context as SdkContext
from trunnion import Client, Context, MCPServer


@dataclass
class Approval:
    ok: bool


@pytest.fixture
def logged(capfd):
    """Waits for this text in the log, and gives the whole log."""
    log = ""

    def has(text):
        nonlocal log
        log += capfd.readouterr().err
        return text in log

    return lambda text: eventually(lambda: has(text), f"the log to say {text}") and log


def test_a_missing_type_hint(mcp):
    def add(a, b: int): ...

    with pytest.warns(UserWarning, match="add: parameter 'a' has no type hint.*`a: str`") as seen:
        mcp.tool(add)
    assert [warning.filename for warning in seen] == [__file__]


def test_hints_that_are_left_open_on_purpose(mcp):
    def free(a: Any, **rest): ...
    def by_hand(a): ...

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        mcp.add_tool(free)
        mcp.add_tool(by_hand, input_schema={"type": "object"})
        mcp.add_tool(lambda a: a, "short")


def test_a_context_without_its_hint_or_with_the_sdks(mcp):
    def bare(ctx): ...
    def ported(ctx: SdkContext): ...

    for tool in (bare, ported):
        with pytest.raises(TypeError, match="'ctx' needs the hint `Context`, imported from trunnion"):
            mcp.tool(tool)


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
def test_an_answer_that_was_not_awaited(probe, logged):
    async def tool(ctx: Context):
        return ctx.elicit("Sure?", Approval).action

    assert probe(tool)[1].is_error
    assert 'ctx.elicit("Sure?", Approval)' in logged("An `await` is missing")


@pytest.mark.parametrize(
    ("name", "use"),
    [
        ("info", lambda ctx: ctx.info("a")),
        ("step", lambda ctx: ctx.step("a", list)),
        ("elicit", lambda ctx: ctx.elicit("Sure?", Approval)),
        ("handles.revoke", lambda ctx: ctx.handles.revoke("a")),
    ],
)
def test_a_method_of_the_context_that_was_not_awaited(probe, name, use):
    def tool(ctx: Context):
        use(ctx)

    cure = rf"`await ctx.{name}\(...\)`, or `ctx.sync.{name}\(...\)` in a plain def.* was never awaited"
    with pytest.warns(RuntimeWarning, match=cure):
        probe(tool)


@pytest.mark.parametrize("wrap", [lambda value: value, lambda value: {"rows": [value]}])
def test_a_helper_that_is_returned_without_await(probe, logged, wrap):
    async def fetch(): ...

    async def tool():
        return wrap(fetch())

    assert probe(tool)[1].is_error
    logged("fetch was called without `await`")


def test_run_async_that_was_not_awaited(mcp):
    with pytest.warns(RuntimeWarning, match=r"`await mcp.run_async\(\)`, or `mcp.run\(\)`.* never awaited"):
        mcp.run_async()
        gc.collect()


def test_a_result_that_json_cannot_hold(probe, logged):
    class Row: ...

    assert probe(lambda: {"rows": [Row()]})[1].is_error
    logged("Row cannot be sent as JSON; convert it to a str, number, list, dict, dataclass")


def test_a_port_in_use(mcp):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(OSError, match=rf"{port}.* in use.*another port"):
            mcp.run("streamable-http", port=port)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda _: MCPServer(instrutions="a"), "instrutions.*nearest is.*instructions"),
        (lambda _: MCPServer(limits={"call_timout": 1}), "call_timout.*nearest is.*call_timeout"),
        (lambda _: MCPServer(lifspan=print), "'lifspan'.*nearest is 'lifespan'"),
        (lambda _: MCPServer(middlewares=[print]), "'middlewares'.*nearest is 'middleware'"),
        (lambda _: MCPServer(port=8000), "port is an option of run"),
        (lambda _: MCPServer(stateless_http=True), "stateless_http is not an option here: remove it"),
        (lambda mcp: mcp.tool("a", descripton="a")(lambda: 1), "'descripton'.*nearest is 'description'"),
        (lambda mcp: mcp.run("streamable-http", prot=1), "'prot'.*nearest is 'port'"),
        (lambda mcp: mcp.run("streamable-http", max_sessions=1), 'limits={"sessions"'),
        (lambda mcp: mcp.run("http"), "must be .*\"streamable-http\", not 'http'"),
        (lambda mcp: mcp.resource(print), r'needs a URI .* as in @mcp.resource\("'),
        (lambda mcp: mcp.resource(), r'needs a URI .* as in @mcp.resource\("'),
    ],
)
def test_a_misspelt_or_missing_option(mcp, mistake, message):
    with pytest.raises((TypeError, ValueError), match=message):
        mistake(mcp)


async def test_run_inside_a_running_loop(mcp):
    with pytest.raises(RuntimeError, match=r"inside one, use `await run_async\(\)`"):
        mcp.run()


async def test_a_blocking_call_in_an_async_handler(mcp, capfd):
    log = ""

    @mcp.tool(run_in_thread=False)
    def on_purpose():
        time.sleep(1.2)

    @mcp.tool
    async def slow():
        nonlocal log
        deadline = time.monotonic() + 60
        while "blocking" not in log and time.monotonic() < deadline:
            time.sleep(0.5)
            log += capfd.readouterr().err

    async with Client(mcp) as client:
        await client.call_tool("on_purpose")
        await client.call_tool("slow")
    assert "the tool 'slow' is blocking the event loop" in log and "on_purpose" not in log
    assert f"in slow ({__file__}:" in log and "plain `def`" in log


HEALTHY = """
import asyncio, os, signal
from trunnion import Client, MCPServer

mcp = MCPServer()

@mcp.tool
async def brief():
    sum(range(20_000))

@mcp.tool
async def is_paused():
    await asyncio.sleep(0.2)
    os.kill(os.getpid(), signal.SIGSTOP)
    await asyncio.sleep(0.2)

async def main():
    async with Client(mcp) as client:
        await asyncio.gather(client.call_tool("is_paused"), *(client.call_tool("brief") for _ in range(1000)))

asyncio.run(main())
"""


def test_a_busy_server_that_the_system_does_not_run_is_not_blamed():
    with subprocess.Popen([sys.executable, "-c", HEALTHY], stderr=subprocess.PIPE, text=True) as child:
        try:
            assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
            time.sleep(1.5)
            child.send_signal(signal.SIGCONT)
            assert (child.communicate(timeout=60)[1], child.returncode) == ("", 0)
        finally:
            child.kill()
