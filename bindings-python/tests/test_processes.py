"""`run` in real processes: the standard streams, signals, HTTP and the ways of ending."""

import asyncio
import http.client
import json
import re
import signal
import socket
import subprocess
import sys
import textwrap
from contextlib import closing
from pathlib import Path

import pytest
from harness.processes import eventually, free_port
from trunnion import Context

ROOT = Path(__file__).parents[2]
REVISION = "2026-07-28"
META = {"io.modelcontextprotocol/protocolVersion": REVISION, "io.modelcontextprotocol/clientCapabilities": {}}
PRELUDE = """
import asyncio, contextlib, os, signal, sys, threading, time
from trunnion import MCPServer

@contextlib.asynccontextmanager
async def lifespan(server):
    os.write(1, b"entered\\n")
    yield
    print("left")

mcp = MCPServer(lifespan=lifespan, limits={"eof_grace": 0.1, "drain": 600})
"""
STUCK = {
    "thread": "def stuck():\n print('started'); time.sleep(600)",
    "busy thread": "def stuck():\n print('started')\n while True: pass",
    "executor": "async def stuck():\n print('started'); await asyncio.to_thread(time.sleep, 600)",
    "task": "async def stuck():\n print('started')\n while True:\n"
    "  with contextlib.suppress(asyncio.CancelledError): await asyncio.sleep(600)",
    "loop": "async def stuck():\n print('started'); time.sleep(600)",
    "loop, in its task": "async def stuck():\n async def part(): print('started'); time.sleep(600)\n"
    " await asyncio.gather(part())",
}


def without_blame(log, kind):
    """A handler that holds the loop is named once, if the process lives long enough."""
    blame = r"trunnion: error: the tool 'stuck' is blocking the event loop.*\n"
    return re.sub(blame, "", log, count=1) if "loop" in kind else log


def call(name, arguments="{}"):
    params = f'{{"name": "{name}", "arguments": {arguments}, "_meta": {json.dumps(META)}}}'
    return f'{{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {params}}}\n'


def send(child, line):
    child.stdin.write(line)
    child.stdin.flush()


def post(port, name):
    """Sends a call, and gives the connection that will have its answer, or None if nothing listens yet."""
    headers = {"Mcp-Protocol-Version": REVISION, "Mcp-Method": "tools/call", "Mcp-Name": name}
    headers |= {"Content-Type": "application/json", "Accept": "application/json", "X-Trace": "7"}
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    try:
        connection.request("POST", "/mcp", call(name), headers)
    except ConnectionRefusedError:
        return None
    return connection


def answer_on(connection):
    with closing(connection):
        return connection.getresponse().read().decode()


@pytest.fixture
def launch(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    children = []

    def launch(program):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        children.append(subprocess.Popen([sys.executable, "-c", program], text=True, **pipes))
        return children[-1]

    yield launch
    for child in children:
        with child:
            child.kill()


@pytest.fixture
def stuck(launch):
    def stuck(kind, drain=600, transport="stdio"):
        prelude = PRELUDE.replace('"drain": 600', f'"drain": {drain}')
        program = f"{prelude}\n@mcp.tool\n{STUCK[kind]}\n"
        if transport == "stdio":
            child = launch(f"{program}mcp.run()\nprint('after')")
            send(child, call("stuck"))
            child.answer = child.stdout.read
        else:
            # Prints go where stdio sends them.
            program += "os.dup2(2, 1)\nsys.stdout = sys.stderr\n"
            child = launch(f"{program}mcp.run({transport!r}, port={(port := free_port())})\nprint('after')")
            connection = eventually(lambda: post(port, "stuck"), "the server to listen")
            child.answer = lambda: answer_on(connection)
        assert [child.stderr.readline() for _ in range(2)] == ["entered\n", "started\n"]
        return child

    return stuck


def test_the_hello_example(launch):
    child = launch((ROOT / "examples/python/hello.py").read_text())
    send(child, call("add", '{"a": 2, "b": 3}'))
    assert json.loads(child.stdout.readline())["result"]["structuredContent"] == {"result": 5}
    assert (child.communicate(), child.returncode) == (("", ""), 0)


@pytest.mark.parametrize(
    ("spelt", "exact"),
    [
        ("9007199254740993.0", 2**53 + 1),
        ("1.00000000000000000000000001e30", 10**30 + 10**4),
        ("1.00000000000000000001", None),
        ("9007199254740993.5", None),
        ("1e-400", None),
        ("1e999", None),
    ],
)
def test_an_integer_is_exact_or_refused_however_it_is_spelt(launch, spelt, exact):
    child = launch((ROOT / "examples/python/hello.py").read_text())
    send(child, call("add", f'{{"a": {spelt}, "b": 0}}'))
    result = json.loads(child.stdout.readline())["result"]
    assert (None if result["isError"] else result["structuredContent"]["result"]) == exact
    assert child.communicate() == ("", "")


@pytest.mark.parametrize("kind", [kind for kind in STUCK if kind != "loop, in its task"])
def test_the_end_of_input_ends_the_process_despite_a_stuck_handler(stuck, kind):
    child = stuck(kind)
    output, log = child.communicate(timeout=60)
    assert (output, without_blame(log, kind)) == ("", "" if kind == "loop" else "left\nafter\n")
    assert child.returncode == 0


def test_the_end_of_input_ends_the_process_despite_its_own_thread(launch):
    child = launch(
        f"{PRELUDE}print('before')\nthreading.Timer(600, print).start()\nmcp.run()\nprint('after')"
    )
    assert (child.communicate(timeout=60), child.returncode) == (("", "before\nentered\nleft\nafter\n"), 0)


def test_the_forced_exit_waits_for_no_destructor_of_a_c_library(launch):
    program = """
        import ctypes

        libc = ctypes.CDLL(None)
        assert libc["__cxa_atexit"](libc.pause, None, None) == 0
        threading.Timer(600, print).start()
        mcp.run()
    """
    child = launch(PRELUDE + textwrap.dedent(program))
    assert (child.communicate(timeout=60), child.returncode) == (("", "entered\nleft\n"), 0)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_drains_leaves_the_lifespan_and_returns(launch, number):
    program = f"""
        @mcp.tool
        def work():
            os.kill(os.getpid(), {int(number)})
            time.sleep(0.2)
            return "drained"

        # Set here, because a process started in the background inherits an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        mcp.run()
        print(signal.getsignal(signal.SIGINT) is signal.default_int_handler)
    """
    child = launch(PRELUDE + textwrap.dedent(program))
    send(child, call("work"))
    assert child.wait(60) == 0
    assert "drained" in child.stdout.read()
    assert child.stderr.read() == "entered\nleft\nTrue\n"


# Python itself waits for an executor's threads, once `run` has returned.
@pytest.mark.parametrize("kind", [kind for kind in STUCK if kind != "executor"])
@pytest.mark.parametrize("transport", ["stdio", "streamable-http"])
def test_a_signal_ends_the_process_despite_a_stuck_handler(stuck, kind, transport):
    child = stuck(kind, drain=0, transport=transport)
    child.terminate()
    assert child.wait(60) == 0
    assert "shutting down" in child.answer()
    assert without_blame(child.stderr.read(), kind) == ("" if "loop" in kind else "left\nafter\n")


def test_a_signal_waits_for_the_programs_own_code_that_holds_the_loop(launch):
    program = """
        def hold():
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(2.5)

        @mcp.tool
        async def later():
            asyncio.get_running_loop().call_soon(hold)

        mcp.run()
    """
    child = launch(PRELUDE + textwrap.dedent(program))
    send(child, call("later"))
    assert (child.wait(60), child.stderr.read()) == (0, "entered\nleft\n")


def test_a_signal_waits_for_the_lifespans_task_though_a_handler_awaits_it(launch):
    program = """
        async def hold(asked):
            await asked.wait()
            os.kill(os.getpid(), signal.SIGTERM)
            time.sleep(2.5)

        @contextlib.asynccontextmanager
        async def holding(server):
            global asked, held
            held = asyncio.create_task(hold(asked := asyncio.Event()))
            yield
            print("left")

        mcp = MCPServer(lifespan=holding, limits={"drain": 0})

        @mcp.tool
        async def waits():
            asked.set()
            await held

        mcp.run()
    """
    child = launch(PRELUDE + textwrap.dedent(program))
    send(child, call("waits"))
    assert (child.wait(60), child.stderr.read()) == (0, "left\n")


@pytest.mark.parametrize("kind", ["thread", "loop"])
def test_a_second_signal_ends_the_process(stuck, kind):
    child = stuck(kind)
    # Two different signals, because the system merges repeats of one.
    child.send_signal(signal.SIGINT)
    child.send_signal(signal.SIGTERM)
    assert child.wait(60) in (130, 143)
    assert child.stderr.read() == ""


def test_a_signal_interrupts_a_lifespan_that_is_still_starting(launch):
    child = launch(PRELUDE.replace("    yield", "    await asyncio.sleep(600)\n    yield") + "mcp.run()")
    assert child.stderr.readline() == "entered\n"
    child.send_signal(signal.SIGINT)
    assert (child.wait(60), child.stderr.read()) == (0, "")


def test_a_signal_to_a_forked_child_is_not_the_servers(launch):
    program = """
        @mcp.tool
        def fork() -> int:
            if not os.fork():
                os.kill(os.getpid(), signal.SIGTERM)
                os._exit(0)
            return os.waitstatus_to_exitcode(os.wait()[1])

        mcp.run()
    """
    child = launch(PRELUDE + textwrap.dedent(program))
    for _ in range(3):
        send(child, call("fork"))
        assert json.loads(child.stdout.readline())["result"]["structuredContent"] == {
            "result": -signal.SIGTERM
        }


@pytest.mark.parametrize("kind", ["def", "async def", "def behind middleware"])
def test_a_child_that_leaves_its_handler_ends_and_answers_nothing(launch, kind):
    program = f"""
        import warnings

        warnings.simplefilter("ignore", DeprecationWarning)

        async def around(ctx, call_next):
            return await call_next(ctx)

        mcp = MCPServer(lifespan=lifespan, middleware=[around] * {"middleware" in kind})

        @mcp.tool
        {kind.removesuffix(" behind middleware")} fork(ending: str) -> int:
            if not os.fork():
                return eval(ending)
            return os.waitstatus_to_exitcode(os.wait()[1])

        mcp.run()
    """
    child = launch(PRELUDE + textwrap.dedent(program))
    for ending, status in {"7": 0, "sys.exit()": 0, "sys.exit(3)": 3, "sys.exit('why')": 1, "1/0": 1}.items():
        send(child, call("fork", json.dumps({"ending": ending})))
        assert json.loads(child.stdout.readline())["result"]["structuredContent"] == {"result": status}
    output, log = child.communicate(timeout=60)
    assert (output, child.returncode) == ("", 0)
    assert log.startswith("entered\nwhy\nTraceback")
    assert log.endswith("ZeroDivisionError: division by zero\nleft\n")


def test_a_server_made_before_a_fork_serves_in_the_child(launch):
    fork = "if os.fork(): sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))"
    child = launch(f"{PRELUDE}mcp.add_tool(lambda: 'forked', 't')\n{fork}\nmcp.run()")
    send(child, call("t"))
    assert "forked" in child.stdout.readline()
    assert (child.communicate()[0], child.returncode) == ("", 0)


def test_a_forked_child_exits_though_its_parent_has_a_store_open(launch):
    program = """
        import asyncio, gc, os, signal, sys
        from trunnion import Client, MCPServer

        async def use():
            async with Client(mcp, tasks="wait") as client:
                assert not (await client.call_tool("t")).is_error

        mcp = MCPServer("test", store={"url": "memory:"})
        mcp.add_tool(lambda: "done", "t", task=True)
        asyncio.run(use())
        if os.fork():
            sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
        signal.alarm(30)
        del mcp
        gc.collect()
    """
    assert launch(textwrap.dedent(program)).wait(60) == 0


def test_run_async_serves_stdio_and_returns_at_the_end_of_input(launch):
    child = launch(f"{PRELUDE}mcp.add_tool(lambda: 'served', 't')\nasyncio.run(mcp.run_async())\nsys.exit(7)")
    send(child, call("t"))
    assert "served" in child.stdout.readline()
    assert (child.communicate(), child.returncode) == (("", "entered\nleft\n"), 7)


async def test_run_async_serves_http_leaves_signals_alone_and_drains_when_cancelled(mcp):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(OSError, match=str(port)):
            await mcp.run_async("streamable-http", port=port)
    with pytest.raises(RuntimeError, match="run_async"):
        mcp.run()
    handlers = [signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)]
    serving = asyncio.create_task(mcp.run_async("streamable-http", host="127.0.0.1", port=port))

    @mcp.tool
    async def stop(ctx: Context) -> str:
        assert [signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)] == handlers
        assert ("absent" not in ctx.headers, dict(ctx.headers)["mcp-name"]) == (True, "stop")
        serving.cancel()
        await asyncio.sleep(0.1)
        return ctx.headers["X-TRACE"]

    while not (connection := await asyncio.to_thread(post, port, "stop")):
        assert not serving.done()
    answer = json.loads(await asyncio.to_thread(answer_on, connection))
    assert answer["result"]["content"][0]["text"] == "7"
    with pytest.raises(asyncio.CancelledError):
        await serving
