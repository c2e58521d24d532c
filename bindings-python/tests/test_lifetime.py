"""Starting, stopping, forking and exiting while calls are in flight."""

import asyncio
import gc
import os
import socket
import subprocess
import sys
import textwrap
import threading
import time

import pytest
from harness.processes import free_port
from harness.resources import MIB, MemoryCap
from trunnion import Client, MCPServer, get_context

ROUNDS = int(os.environ.get("TRUNNION_LIFETIMES", "2"))

# Serves on a thread that nothing stops, and goes on once calls of each kind run, end and start there.
UNDER_LOAD = """
import asyncio, os, socket, sys, threading, time, warnings
from trunnion import Client, Context, MCPServer

warnings.simplefilter("ignore", DeprecationWarning)
mcp = MCPServer("test")
answered = threading.Semaphore(0)

@mcp.tool
def plain(ctx: Context):
    ctx.sync.info("working")

@mcp.tool
async def coroutine():
    await asyncio.sleep(0)

@mcp.tool
def stuck():
    time.sleep(600)

async def load():
    async def repeat(name):
        while not (await client.call_tool(name)).is_error:
            answered.release()
        os._exit(99)

    target = mcp
    if port := int(sys.argv[1]):
        serving = asyncio.create_task(mcp.run_async("streamable-http", port=port))
        while socket.socket().connect_ex(("127.0.0.1", port)):
            assert not serving.done()
            await asyncio.sleep(0.001)
        target = f"http://127.0.0.1:{port}/mcp"
    async with Client(target) as client:
        await asyncio.gather(*map(repeat, ["stuck", "plain", "coroutine"] * 4))

def await_answers():
    while answered.acquire(blocking=False):
        pass
    for _ in range(50):
        answered.acquire()

threading.Thread(target=asyncio.run, args=[load()], daemon=True).start()
await_answers()
"""


@pytest.fixture(params=["in memory", "http"])
def run_under_load(request):
    def run(ending):
        port = free_port() if request.param == "http" else 0
        command = [sys.executable, "-c", UNDER_LOAD + textwrap.dedent(ending), str(port)]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
            cap = MemoryCap(child, 256 * MIB)
            try:
                _, log = child.communicate(timeout=60)
            finally:
                excess = cap.end()
                child.kill()
        assert not excess, excess
        return child.returncode, log

    return run


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("sys.exit(5)", 5)])
def test_the_interpreter_exits_with_its_own_status(run_under_load, ending, status):
    for _ in range(ROUNDS):
        assert run_under_load(ending) == (status, "")


def test_forked_children_exit_and_their_parent_goes_on_serving(run_under_load):
    program = f"""
        import signal

        for _ in range({2 * ROUNDS}):
            if not os.fork():
                signal.alarm(30)
                sys.exit(3)
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 3
            await_answers()
    """
    assert run_under_load(program) == (0, "")


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
async def test_stopping_with_calls_in_flight_and_starting_again_leaves_nothing():
    mcp = MCPServer("test", limits={"drain": 0})
    started = threading.Semaphore(0)

    @mcp.tool
    async def waits():
        started.release()
        await asyncio.sleep(600)

    @mcp.tool
    def polls():
        started.release()
        while not get_context().cancelled:
            time.sleep(0.001)

    async def live_once():
        serving = asyncio.create_task(mcp.run_async("streamable-http", port=(port := free_port())))
        while not is_listening(port):
            assert not serving.done()
            await asyncio.sleep(0.001)
        async with Client(f"http://127.0.0.1:{port}/mcp") as client:
            calls = asyncio.gather(*(client.call_tool(name) for name in ["waits", "polls"] * 5))
            for _ in range(10):
                while not started.acquire(blocking=False):
                    await asyncio.sleep(0.001)
            serving.cancel()
            assert all("shutting down" in result.content[0].text for result in await calls)
        await asyncio.wait([serving])
        assert serving.cancelled()

    def holdings():
        gc.collect()
        return [len(os.listdir(f"/proc/self/{kind}")) for kind in ("fd", "task")]

    await live_once()
    before = holdings()
    for _ in range(5 * ROUNDS):
        await live_once()
    deadline = time.monotonic() + 20
    while mcp.calls() or any(now > then for now, then in zip(holdings(), before, strict=True)):
        assert time.monotonic() < deadline, (mcp.calls(), before, holdings())
        await asyncio.sleep(0.01)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
