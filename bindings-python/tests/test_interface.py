"""The public classes: how they copy, what they inherit, and what may be done with them twice."""

import asyncio
import copy
import logging
import pickle
import sys
import typing
from datetime import timedelta
from decimal import Decimal

import pytest
import trunnion
from mcp import types
from trunnion import (
    AcceptedElicitation,
    AccessToken,
    CallNext,
    CallToolResult,
    Client,
    ContentBlock,
    Context,
    ElicitationResult,
    LogLevel,
    MCPError,
    MCPServer,
    Principal,
    Record,
    RefusedError,
    RequestStateCodec,
    ResourceNotFoundError,
    ResourceTemplateReference,
    SyncContext,
    TextContent,
)

FORM = {"type": "object", "properties": {}}


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda it: pickle.loads(pickle.dumps(it))])
def test_records_and_errors_can_be_copied(clone):
    token = AccessToken(token="t", client_id="c", scopes=["a"])
    for record in (Record(a=1), Principal(subject="a", claims={"b": 1}), token, CallToolResult("a")):
        assert (clone(record), type(clone(record))) == (record, type(record))
    for error in (RefusedError("no"), ResourceNotFoundError(), MCPError(1, "a", [2])):
        assert isinstance(error, MCPError) and vars(clone(error)) == vars(error)


async def test_the_names_that_typed_helpers_need():
    def say(ctx: SyncContext, level: LogLevel) -> ContentBlock:
        ctx.log(level, "a")
        return TextContent(str(isinstance(ctx, SyncContext)))

    class Plain(RequestStateCodec):
        seal, unseal = staticmethod(bytes.decode), staticmethod(str.encode)

    async def around(ctx: Context, call_next: CallNext):
        return await call_next(ctx)

    mcp = MCPServer("test", middleware=[around], state_codec=Plain())

    @mcp.tool
    def tool(ctx: Context) -> ContentBlock:
        answer: ElicitationResult[dict] = ctx.sync.elicit("Sure?", FORM)
        assert isinstance(answer, AcceptedElicitation)
        return say(ctx.sync, typing.get_args(LogLevel)[0])

    async with Client(mcp, elicitation_callback=lambda *_: {"action": "accept", "content": {}}) as client:
        result = await client.call_tool("tool")
    assert (result.content, result.task_id, result.task) == ([TextContent("True")], None, None)
    assert isinstance(result.content[0], ContentBlock)


async def test_a_task_has_an_id_in_both_eras_and_its_status_may_be_awaited(recwarn):
    mcp, ended = MCPServer(store={"url": "memory:"}), asyncio.Queue()

    @mcp.tool(task=True)
    async def tool(ctx: Context):
        ctx.set_status("first")
        await ctx.set_status("second")
        ended.put_nowait(ctx.task_id)
        await asyncio.Event().wait()

    for options, asking in [({"tasks": True}, {}), ({"mode": "legacy"}, {"task": {}})]:
        async with Client(mcp, **options) as client:
            id = (await client.call_tool("tool", **asking)).task_id
            assert id == await ended.get()
            while (await client.get_task(id)).status_message != "second":
                await asyncio.sleep(0.01)
    assert not [warning for warning in recwarn if "awaited" in str(warning.message)]


async def test_call_next_runs_the_handler_once_and_never_late():
    kept, runs = [], []

    async def around(ctx, call_next):
        if ctx.arguments:
            await call_next(ctx)
            with pytest.raises(RuntimeError, match="only once"):
                await call_next(ctx)
        kept.append(lambda: call_next(ctx))

    mcp = MCPServer(middleware=[around])
    mcp.add_tool(lambda: runs.append(1), "tool")
    async with Client(mcp) as client:
        for arguments in ({"run": True}, {}):
            assert not (await client.call_tool("tool", arguments)).is_error
        with pytest.raises(RuntimeError, match="after it has returned"):
            await kept[1]()
    assert runs == [1]


async def test_definitions_are_replaced_and_removed(mcp):
    def define(text, **options):
        mcp.add_tool(lambda: text, "a", **options)
        mcp.add_prompt(lambda: text, "a", **options)
        mcp.add_method(lambda: {"text": text}, "own/a", **options)
        completers = {"user.id": lambda _: [text]}
        mcp.add_resource(lambda **_: text, "a://{user.id}", name="a", complete=completers, **options)

    define("old")
    async with Client(mcp) as client:
        with pytest.raises(ValueError):
            define("new")
        define("new", replace=True)
        template = ResourceTemplateReference("a://{user.id}")
        assert [
            (await client.call_tool("a")).content[0].text,
            (await client.get_prompt("a")).messages[0].content.text,
            (await client.request("own/a"))["text"],
            (await client.read_resource("a://1")).contents[0].text,
            *(await client.complete(template, {"name": "user.id", "value": ""})).completion.values,
        ] == ["new"] * 5
        for was_there in (True, False):
            removed = [mcp.remove_prompt("a"), mcp.remove_method("own/a"), mcp.remove_resource(template.uri)]
            assert removed == [was_there] * 3
        with pytest.raises(MCPError):
            await client.request("own/a")
    with pytest.raises(TypeError, match="'id' is not a variable"):
        mcp.add_resource(lambda id: id, "b://{user.id}", name="b")


async def test_a_callbacks_error_keeps_its_data_and_its_result_is_no_error(mcp):
    @mcp.tool
    async def tool(ctx: Context):
        return (await ctx.elicit("Sure?", FORM)).action

    def refuse(*_):
        raise MCPError(-1, "no", {"why": 1})

    for callback in (refuse, lambda *_: types.ErrorData(code=-1, message="no", data={"why": 1})):
        async with Client(mcp, elicitation_callback=callback) as client:
            with pytest.raises(MCPError) as raised:
                await client.call_tool("tool")
            assert (raised.value.code, raised.value.data) == (-1, {"why": 1})
    answer = {"action": "decline", "code": 1, "message": "extra"}
    async with Client(mcp, elicitation_callback=lambda *_: answer) as client:
        assert (await client.call_tool("tool")).content[0].text == "decline"


async def test_a_named_programs_standard_error_goes_to_the_log(caplog):
    caplog.set_level(logging.DEBUG, "trunnion")
    program = "import sys, trunnion; print('hello', file=sys.stderr); trunnion.MCPServer().run()"
    async with Client([sys.executable, "-c", program], name="helper"):
        while not (said := [record for record in caplog.records if "hello" in record.message]):
            await asyncio.sleep(0.01)
    assert "helper" in said[0].message and said[0].levelno < logging.ERROR


async def test_a_loop_without_add_reader_is_woken_as_on_windows(mcp, monkeypatch):
    monkeypatch.setattr(trunnion._hub, "watch_bell", trunnion._system.watch_by_reading)
    mcp.add_tool(lambda: "a", "tool")
    for _ in range(2):
        async with Client(mcp) as client:
            for _ in range(50):
                assert (await client.call_tool("tool")).content[0].text == "a"


class Point(typing.NamedTuple):
    x: int
    y: Decimal


@pytest.mark.parametrize(
    ("hint", "sent", "value", "bad"),
    [
        (Decimal, "0.10000000000000000000001", Decimal("0.10000000000000000000001"), [0.1, "NaN", "1_0"]),
        (timedelta, "P1DT7200.5S", timedelta(days=1, hours=2, seconds=0.5), ["P1M", "P", "PT0.0000001S"]),
        (timedelta, "-P0DT60S", timedelta(minutes=-1), ["P9999999999D", 60]),
        (Point, [1, "2"], Point(1, Decimal(2)), [[1], {"x": 1, "y": "2"}]),
    ],
)
def test_further_hints_go_both_ways(probe, hint, sent, value, bad):
    def tool(x: hint) -> hint:
        assert (x, type(x)) == (value, hint)
        return x

    assert probe(tool, {"x": sent})[1].structured_content == {"result": sent}
    for one in bad:
        assert "/x" in probe(tool, {"x": one})[1].content[0].text


def test_bytes_arrive_in_base64(receive):
    assert receive(bytes, "AP8=") == ({"type": "string", "contentEncoding": "base64"}, b"\0\xff")
    assert "/x" in receive(bytes, "A P8=")[1]
