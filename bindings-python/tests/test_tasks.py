"""Tasks as a Python program sees them. The engine's own rules are tested on the wire."""

import asyncio
import contextlib
import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest
from trunnion import Client, Context, Elicit, ElicitUrl, ListRoots, MCPError, MCPServer, Sample

YES = {"action": "accept", "content": {"ok": True}}
both_kinds = pytest.mark.parametrize("kind", ["coroutine", "plain"])


@dataclass
class Approval:
    ok: bool


@pytest.fixture
def mcp():
    return MCPServer("test", store={"url": "memory:"})


@pytest.fixture
def on_file(tmp_path):
    return lambda **options: MCPServer(
        "test", store={"url": f"sqlite:{tmp_path}/db", "timeout": 60}, **options
    )


@pytest.fixture
def file_locked(tmp_path):
    """By another process, since the system's locks do not hold between two copies of SQLite in one."""
    program = (
        "import sqlite3; db = sqlite3.connect('db', timeout=60); "
        "db.execute('begin exclusive'); input('held\\n')"
    )

    @contextlib.contextmanager
    def file_locked():
        pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
        with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, text=True, **pipes) as holder:
            assert holder.stdout.readline() == "held\n"
            yield
            holder.stdin.write("\n")

    return file_locked


def caller(server, subject="a", **options):
    return Client(server, tasks=True, principal={"subject": subject}, **options)


async def until(look):
    async def poll():
        while not (found := await seen if asyncio.iscoroutine(seen := look()) else seen):
            await asyncio.sleep(0.005)
        return found

    return await asyncio.wait_for(poll(), 60)


async def settled(client, id):
    async def look():
        task = await client.get_task(id)
        return task.status != "working" and task

    return await until(look)


async def text_of(client, id):
    return (await settled(client, id)).result.content[0].text


async def test_a_handler_knows_its_caller_inside_a_task_and_outside(mcp):
    seen = []

    @mcp.tool(task=True)
    def who(ctx: Context) -> None:
        seen.append((ctx.task_id, ctx.principal))

    given = {"subject": "a", "tenant": "t", "client_id": "c", "scopes": ["s"], "claims": {"a_b": {"c": 1}}}
    async with Client(mcp, tasks=True, principal=given) as client, Client(mcp) as anonymous:
        id = (await client.call_tool("who")).task_id
        await settled(client, id)
        await anonymous.call_tool("who")
    (inside, principal), outside = seen
    assert (inside, outside, principal.issuer) == (id, (None, None), None)
    assert {name: getattr(principal, name) for name in given} == given
    with pytest.raises(ValueError, match="subject"):
        await Client(mcp, principal={}).__aenter__()


async def test_only_an_approver_answers_and_a_stranger_finds_no_task(mcp):
    @mcp.tool(task=True)
    async def pay(ctx: Context) -> str:
        return repr((await ctx.elicit("Pay?", Approval, key="go", approvers=["b"])).data)

    async with caller(mcp) as owner, caller(mcp, "b") as approver, caller(mcp, "c") as stranger:
        id = (await owner.call_tool("pay")).task_id
        await settled(owner, id)
        assert (await approver.get_task(id)).input_requests["go"].params.message == "Pay?"
        for attempt in (
            stranger.get_task,
            stranger.cancel_task,
            lambda id: stranger.update_task(id, {"go": YES}),
        ):
            with pytest.raises(MCPError) as hidden:
                await attempt(id)
            with pytest.raises(MCPError) as absent:
                await attempt(("1" if id[0] == "0" else "0") + id[1:])
            assert hidden.value.args == absent.value.args
        await owner.update_task(id, {"go": YES})
        assert (await owner.get_task(id)).status == "input_required"
        await approver.update_task(id, {"go": YES})
        assert await text_of(owner, id) == "Approval(ok=True)"
        log = await mcp.task_log(id)
    assert [(event.type, event.key, event.by, event.reason) for event in log] == [
        ("created", None, "a", None),
        ("input_requested", "go", None, None),
        ("input_resolved", "go", "b", None),
        ("completed", None, None, None),
    ]
    assert await mcp.task_log(id) == log
    assert await mcp.task_log("\ud800") is None


@pytest.mark.parametrize("kind", ["coroutine", "plain", "object"])
@pytest.mark.parametrize(
    ("method", "question", "args", "options"),
    [
        ("elicit", Elicit, ["Pay?", Approval], {}),
        ("elicit_url", ElicitUrl, ["Sign in.", "https://example.com/"], {}),
        ("sample", Sample, ["Hello?"], {"max_tokens": 1}),
        ("list_roots", ListRoots, [], {}),
    ],
)
async def test_every_question_takes_approvers(mcp, kind, method, question, args, options):
    options = options | {"approvers": ["b"]}
    ask = {
        "coroutine": lambda ctx: getattr(ctx, method)(*args, **options),
        "plain": lambda ctx: getattr(ctx.sync, method)(*args, **options),
        "object": lambda ctx: ctx.ask({"q": question(*args, **options)}),
    }[kind]

    @mcp.tool(task=True)
    def tool(ctx: Context):
        return ask(ctx)

    async with caller(mcp) as owner, caller(mcp, "b") as approver:
        id = (await owner.call_tool("tool")).task_id
        await settled(owner, id)
        assert len((await approver.get_task(id)).input_requests) == 1


@pytest.mark.parametrize("approvers", [[], "boss"])
async def test_faulty_approvers_do_not_leave_the_question_to_the_caller(mcp, approvers):
    @mcp.tool(task=True)
    async def pay(ctx: Context) -> None:
        await ctx.elicit("Pay?", Approval, approvers=approvers)

    async with caller(mcp, elicitation_callback=lambda *_: YES) as client:
        assert (await settled(client, (await client.call_tool("pay")).task_id)).result.is_error


@both_kinds
async def test_a_deferred_task_keeps_its_steps_and_answers(mcp, kind):
    ran, entries = [], []

    async def coroutine(ctx: Context) -> str:
        entries.append(ctx.task_id)
        await ctx.step("before", lambda: ran.append("before"))
        await ctx.elicit("Start?", Approval)
        await ctx.continue_as_task()
        value = await ctx.step("inside", lambda: asyncio.sleep(0, ran.append("inside") or (1, 2)))
        ctx.set_status("asking")
        return f"{value} {(await ctx.elicit('End?', Approval, key='end')).action}"

    def plain(ctx: Context) -> str:
        entries.append(ctx.task_id)
        ctx.sync.step("before", lambda: ran.append("before"))
        ctx.sync.elicit("Start?", Approval)
        ctx.sync.continue_as_task()
        value = ctx.sync.step("inside", lambda: ran.append("inside") or (1, 2))
        ctx.sync.set_status("asking")
        return f"{value} {ctx.sync.elicit('End?', Approval, key='end').action}"

    mcp.add_tool(locals()[kind], "tool", task="required", defer_task=True)
    async with caller(mcp, elicitation_callback=lambda *_: YES) as client:
        id = (await client.call_tool("tool")).task_id
        assert (await settled(client, id)).status_message == "asking"
        await client.update_task(id, {"end": {"action": "decline"}})
        assert await text_of(client, id) == "[1, 2] decline"
    assert (ran, entries) == (["before", "inside"], [None, None, id, id])


async def test_a_legacy_client_asks_for_its_task(mcp):
    mcp.add_tool(lambda: "done", "job", task=True)
    async with Client(mcp, mode="legacy") as client:
        id = (await client.call_tool("job", task={})).task.task_id
        assert (await client.request("tasks/result", {"taskId": id}))["content"][0]["text"] == "done"


async def test_an_error_of_the_protocol_fails_the_task(mcp):
    @mcp.tool(task=True)
    def broken() -> None:
        raise MCPError(7, "No.")

    async with caller(mcp) as client:
        task = await settled(client, (await client.call_tool("broken")).task_id)
    assert (task.status, task.error.code, task.result, task.input_requests) == ("failed", 7, None, {})


@both_kinds
async def test_a_cancellation_reaches_the_handler_and_logs_nothing(mcp, kind, capfd):
    notes = []

    async def coroutine() -> None:
        try:
            notes.append("started")
            await asyncio.Event().wait()
        finally:
            notes.append("unwound")

    def plain(ctx: Context) -> None:
        try:
            notes.append("started")
            for number in range(10**6):
                ctx.sync.step(str(number), lambda: threading.Event().wait(0.005))
        finally:
            notes.append("unwound")

    mcp.add_tool(locals()[kind], "tool", task=True)
    async with caller(mcp) as client:
        id = (await client.call_tool("tool")).task_id
        await until(lambda: notes)
        assert [call.task_id for call in mcp.calls()] == [id]
        await client.cancel_task(id)
        await until(lambda: not mcp.calls() and notes == ["started", "unwound"])
        assert (await client.get_task(id)).status == "cancelled"
    assert capfd.readouterr().err == ""


async def test_tasks_take_neither_the_threads_of_calls_nor_those_that_a_client_needs():
    mcp = MCPServer("test", store={"url": "memory:"}, workers=1)
    release, running = threading.Event(), []
    mcp.add_tool(lambda: running.append(1) or release.wait(), "long", task=True)
    mcp.add_tool(lambda: "quick", "quick")
    asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1))
    filler = asyncio.create_task(asyncio.to_thread(release.wait))
    try:
        async with caller(mcp) as client:
            for _ in range(5):
                await client.call_tool("long")
            await until(lambda: len(running) == 5)
            assert (await asyncio.wait_for(client.call_tool("quick"), 60)).content[0].text == "quick"
    finally:
        release.set()
        await filler


async def test_a_task_cannot_block_the_loop_on_its_steps(mcp, capfd):
    with pytest.raises(TypeError, match="block the event loop"):
        mcp.add_tool(lambda: None, "plain", task=True, run_in_thread=False)

    @mcp.tool(task=True)
    async def tool(ctx: Context) -> None:
        ctx.sync.step("step", list)

    async with caller(mcp) as client:
        assert (await settled(client, (await client.call_tool("tool")).task_id)).result.is_error
    assert "await ctx.step" in capfd.readouterr().err


@pytest.mark.parametrize("ending", ["closed", "cancelled with its loop"])
def test_a_new_server_takes_up_a_task_inside_its_lifespan(on_file, ending):
    notes = []

    def server(name):
        mcp = on_file(lifespan=lambda _: contextlib.nullcontext(name))

        @mcp.tool(task=True, restartable=True)
        async def job(ctx: Context) -> str:
            notes.append(await ctx.step("step", lambda: ctx.lifespan_context))
            if ctx.lifespan_context == "first":
                await asyncio.Event().wait()
            return ctx.lifespan_context

        return mcp

    async def begin(is_over):
        async with caller(server("first")) as client:
            notes.append((await client.call_tool("job")).task_id)
            await is_over()

    async def first():
        if ending == "closed":
            return await begin(lambda: until(lambda: len(notes) == 2))
        left_running = asyncio.create_task(begin(asyncio.Event().wait))
        await until(lambda: len(notes) == 2 or left_running.done())

    async def second(id):
        async with caller(server("second")) as client:
            return await text_of(client, id)

    asyncio.run(first())
    notes.remove("first")
    assert asyncio.run(second(notes.pop())) == "second"
    assert notes == ["first"]


@both_kinds
async def test_a_step_waits_for_a_locked_store_while_calls_go_on(on_file, file_locked, kind):
    mcp, locked, notes = on_file(workers=1), threading.Event(), []

    def work():
        locked.wait()
        notes.append("ran")

    async def coroutine(ctx: Context) -> None:
        await ctx.step("step", lambda: asyncio.to_thread(work))
        notes.append("stored")

    def plain(ctx: Context) -> None:
        ctx.sync.step("step", work)
        notes.append("stored")

    mcp.add_tool(locals()[kind], "tool", task=True)
    mcp.add_tool(lambda: "quick", "quick")
    async with caller(mcp) as client:
        id = (await client.call_tool("tool")).task_id
        with file_locked():
            locked.set()
            await until(lambda: notes)
            for _ in range(20):
                assert (await client.call_tool("quick")).content[0].text == "quick"
                await asyncio.sleep(0.01)
            assert notes == ["ran"]
        assert (await settled(client, id)).status == "completed"
    assert notes == ["ran", "stored"]


@both_kinds
async def test_handles_wait_for_a_store(on_file, kind):
    mcp = on_file(state={"secrets": [b"s" * 32]})

    async def coroutine(ctx: Context) -> None:
        handle = await ctx.handles.seal("s", 7)
        opened.append(await ctx.handles.open("s", handle))
        await ctx.handles.revoke("s")
        opened.append(await ctx.handles.open("s", handle))

    def plain(ctx: Context) -> None:
        handle = ctx.sync.handles.seal("s", 7)
        opened.append(ctx.sync.handles.open("s", handle))
        ctx.sync.handles.revoke("s")
        opened.append(ctx.sync.handles.open("s", handle))

    opened = []
    mcp.add_tool(locals()[kind], "tool")
    async with caller(mcp) as client:
        assert "handle" in (await client.call_tool("tool")).content[0].text
    assert opened == [7]


async def test_a_connection_that_is_cancelled_while_the_store_is_locked_is_undone(on_file, file_locked):
    notes = []

    @contextlib.asynccontextmanager
    async def lifespan(_):
        notes.append("entered")
        yield
        notes.append("left")

    mcp = on_file(lifespan=lifespan)
    mcp.add_tool(lambda: None, "job", task=True)
    with file_locked():
        connecting = asyncio.create_task(caller(mcp).__aenter__())
        await until(lambda: notes)
        await asyncio.sleep(0.1)
        assert connecting.cancel()
    with pytest.raises(asyncio.CancelledError):
        await connecting
    assert notes == ["entered", "left"]


async def test_a_file_that_is_no_database_stops_the_start(on_file, tmp_path):
    (tmp_path / "db").write_text("This is a letter, and no database. " * 100)
    mcp = on_file()
    mcp.add_tool(lambda: None, "job", task=True)
    with pytest.raises((OSError, ValueError), match="database"):
        await caller(mcp).__aenter__()


def test_each_script_has_a_default_store_of_its_own(tmp_path, state_home):
    program = (
        "from trunnion import *\nm = MCPServer('same')\nm.add_tool(lambda: 1, 'job', task=True)\nm.run()"
    )
    for name in ("one.py", "two.py", "one.py"):
        (tmp_path / name).write_text(program)
        subprocess.run([sys.executable, name], cwd=tmp_path, input="", check=True, timeout=60)
    assert len({file.stem for file in (state_home / "trunnion").iterdir()}) == 2


def test_a_task_outlives_the_end_of_input_and_prints_nothing_to_the_next_client(tmp_path):
    program = """if True:
        import os, sys, time, trunnion
        mcp = trunnion.MCPServer("test", store={"url": "sqlite:db"}, tasks={"drain": 0.01})

        @mcp.tool(task=True, restartable=True)
        def job():
            os.write(1, b"started\\n")
            time.sleep(600)

        mcp.run()
    """
    meta = {
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"extensions": {"io.modelcontextprotocol/tasks": {}}},
    }
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "job", "_meta": meta}}
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    for requests in ([call], []):
        with subprocess.Popen([sys.executable, "-c", program], cwd=tmp_path, text=True, **pipes) as child:
            child.stdin.writelines(json.dumps(request) + "\n" for request in requests)
            child.stdin.flush()
            assert child.stderr.readline() == "started\n"
            output, errors = child.communicate(timeout=60)
        assert (len(output.splitlines()), errors, child.returncode) == (len(requests), "", 0)
