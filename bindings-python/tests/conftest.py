import asyncio
import inspect
import logging
import signal
import sys

import pytest
from trunnion import Client, MCPServer


def pytest_configure():
    """A shell's background job ignores SIGINT, and so would each process that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Runs each coroutine test on a loop of its own."""
    test = pyfuncitem.obj
    if not inspect.iscoroutinefunction(test):
        return None
    asyncio.run(test(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(test).parameters}))
    return True


@pytest.fixture(autouse=True)
def state_home(tmp_path, monkeypatch):
    """Where a server with a task tool and no `store.url` keeps its file."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path / "state"


@pytest.fixture(autouse=True)
def log_on_stderr(monkeypatch):
    """pytest's own handlers would otherwise keep the engine's log from `capfd`."""
    monkeypatch.setattr(logging.getLogger("trunnion"), "handlers", [logging.StreamHandler(sys.__stderr__)])


@pytest.fixture
def mcp():
    return MCPServer("test")


@pytest.fixture
def probe():
    """Serves one function as a tool, and gives its listing and its result for these arguments."""

    async def probe(fn, arguments=None, **options):
        server = MCPServer("probe")
        server.add_tool(fn, "tool", **options)
        async with Client(server) as client:
            return (await client.list_tools()).tools[0], await client.call_tool("tool", arguments)

    return lambda *args, **options: asyncio.run(probe(*args, **options))


@pytest.fixture
def receive(probe):
    """Sends a value to a parameter with this hint. Gives its schema, and what arrived or the error's text."""

    def receive(hint, value):
        arrived = []

        def tool(x):
            arrived.append(x)

        tool.__annotations__ = {"x": hint}
        listed, result = probe(tool, {"x": value})
        assert result.is_error != bool(arrived)
        return listed.input_schema["properties"]["x"], arrived[0] if arrived else result.content[0].text

    return receive
