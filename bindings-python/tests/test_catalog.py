import asyncio
import gc
import weakref
from datetime import date

import pytest
from trunnion import (
    AssistantMessage,
    Client,
    Completion,
    Context,
    Image,
    MCPError,
    MCPServer,
    Message,
    PromptReference,
    ResourceNotFoundError,
    ResourceTemplateReference,
    UserMessage,
)


def plain(id: int = 0): ...


def test_decorators_return_the_function_unchanged(mcp):
    decorators = [mcp.tool, mcp.tool("t"), mcp.prompt, mcp.prompt(name="p"), mcp.resource("a://b")]
    assert all(decorate(plain) is plain for decorate in [*decorators, mcp.completion(), mcp.method("a/b")])


def generator():
    yield


@pytest.mark.parametrize(
    ("register", "error", "text"),
    [
        (lambda mcp: [mcp.tool(plain), mcp.tool(plain)], ValueError, "plain"),
        (lambda mcp: mcp.add_tool(plain, timout=1), TypeError, "timout"),
        (lambda mcp: mcp.add_tool(plain, timeout="1"), ValueError, "timeout"),
        (lambda mcp: mcp.add_tool(plain, input_schema={"type": "array"}), ValueError, "inputSchema"),
        (lambda mcp: mcp.add_tool(generator), TypeError, "generator"),
        (lambda mcp: mcp.add_tool(lambda: 1), TypeError, "needs a name"),
        (lambda mcp: mcp.add_tool(lambda *numbers: 1, "t"), TypeError, "numbers"),
        (lambda mcp: mcp.add_tool("name"), TypeError, "function"),
        (lambda mcp: mcp.resource(plain), TypeError, "URI"),
        (lambda mcp: mcp.add_resource(lambda id: 1, "a://{key}", name="r"), TypeError, "'id'"),
        (lambda mcp: mcp.add_prompt(plain, complete={"di": plain}), ValueError, "'di'"),
        (lambda mcp: mcp.add_prompt(plain, complete={"id": lambda a, b, c: []}), TypeError, "value"),
        (lambda mcp: mcp.method("tools/list")(plain), ValueError, "protocol"),
        (lambda mcp: MCPServer(limits={"cals": 1}), ValueError, "limits.calls"),
        (lambda mcp: MCPServer(workers=0), ValueError, "workers"),
        (lambda mcp: mcp.run("sse"), ValueError, "streamable-http"),
        (lambda mcp: mcp.run(port=1), ValueError, "streamable-http"),
    ],
)
def test_a_mistake_is_named_at_once(mcp, register, error, text):
    with pytest.raises(error, match=text):
        register(mcp)


@pytest.mark.parametrize("mode", ["auto", "legacy", "2024-11-05"])
async def test_the_client_speaks_the_chosen_revision(mode):
    mcp = MCPServer("s", version="2", instructions="Be brief.", protocol={"page_size": 1})
    mcp.add_tool(plain, "a", description="First")
    mcp.add_tool(plain, "b")
    async with Client(mcp, mode=mode) as client:
        assert client.protocol_version == {"auto": "2026-07-28", "legacy": "2025-11-25"}.get(mode, mode)
        assert (client.server_info.name, client.server_info.version) == (mcp.name, "2")
        assert (client.instructions, client.server_capabilities.tools.list_changed) == ("Be brief.", True)
        first = await client.list_tools()
        last = await client.list_tools(cursor=first.next_cursor)
        assert (first.tools[0].description, last.tools[0].name, last.next_cursor) == ("First", "b", None)
    with pytest.raises(RuntimeError, match="not connected"):
        await client.list_tools()


async def test_resources(mcp):
    mcp.add_resource(lambda: b"abc", "a://bytes", name="bytes", size=3, cache={"ttl": 2})
    mcp.add_resource(lambda: {"day": date.min}, "a://json", name="json")

    @mcp.resource("a://year/{day}{?add}", mime_type="text/x-year")
    async def year(day: date, add: int = 0):
        """A year."""
        if day == date.min:
            raise ResourceNotFoundError
        return str(day.year + add)

    async with Client(mcp) as client:
        assert [resource.size for resource in (await client.list_resources()).resources] == [3, None]
        template = (await client.list_resource_templates()).resource_templates[0]
        assert (template.name, template.description) == ("year", "A year.")
        read = await client.read_resource("a://bytes")
        assert (read.contents[0].blob, read.ttl_ms) == ("YWJj", 2000)
        assert (await client.read_resource("a://json")).contents[0].text == '{"day":"0001-01-01"}'
        contents = (await client.read_resource("a://year/2030-01-01?add=2")).contents[0]
        assert (contents.text, contents.mime_type) == ("2032", "text/x-year")
        with pytest.raises(MCPError) as caught:
            await client.read_resource("a://year/0001-01-01")
        assert caught.value.data == {"uri": "a://year/0001-01-01"}


async def test_a_template_opts_into_traversal(mcp):
    mcp.add_resource(lambda path: path, "safe://{+path}", name="safe")
    mcp.add_resource(lambda path: path, "open://{+path}", name="open", allow_traversal=True)
    async with Client(mcp) as client:
        assert (await client.read_resource("open://../a")).contents[0].text == "../a"
        with pytest.raises(MCPError):
            await client.read_resource("safe://../a")


async def test_prompts(mcp):
    @mcp.prompt(title="Talk")
    def talk(times: int, word: str = "a"):
        """Talks.

        :param times: How often.
        """
        image = Image(data=b"")
        return [word * times, image, UserMessage(image), AssistantMessage("b"), Message("c", role="user")]

    async with Client(mcp) as client:
        listed = (await client.list_prompts()).prompts[0]
        assert [(a.description, a.required) for a in listed.arguments] == [
            ("How often.", True),
            (None, False),
        ]
        messages = (await client.get_prompt("talk", {"times": "2"})).messages
        assert [message.role for message in messages] == ["user", "user", "user", "assistant", "user"]
        assert (listed.title, messages[0].content.text, messages[2].content.type) == ("Talk", "aa", "image")


async def test_the_closest_completer_answers(mcp):
    async def by_id(typed, others, ctx: Context):
        return [typed + others["kind"] + ctx.protocol_version]

    mcp.add_resource(lambda kind, id: "", "a://{kind}/{id}", name="r", complete={"id": by_id})
    mcp.add_prompt(plain)

    @mcp.completion
    def rest(ref, argument, context):
        assert (ref, context.arguments) == (PromptReference("plain"), {"a_b": "c"})
        assert isinstance(ref, PromptReference)
        return Completion([argument.value], has_more=True)

    argument = {"name": "id", "value": "1"}
    async with Client(mcp) as client:
        found = await client.complete(ResourceTemplateReference("a://{kind}/{id}"), argument, {"kind": "k"})
        assert found.completion.values == ["1k2026-07-28"]
        found = await client.complete(PromptReference("plain"), argument, {"a_b": "c"})
        assert (found.completion.values, found.completion.has_more) == (["1"], True)


async def test_an_own_method_checks_its_params(mcp):
    @mcp.method("dates/year")
    def year(day: date):
        return {"year": day.year}

    async with Client(mcp) as client:
        assert (await client.request("dates/year", {"day": "2030-01-01"}))["year"] == 2030
        with pytest.raises(MCPError) as caught:
            await client.request("dates/year", {"day": 1})
        assert caught.value.code == -32602


@pytest.mark.parametrize(("kind", "key"), [("tool", "t"), ("prompt", "p"), ("resource", "a://b")])
async def test_changes_reach_clients(mcp, kind, key):
    add, remove = getattr(mcp, f"add_{kind}"), getattr(mcp, f"remove_{kind}")

    @mcp.tool
    async def announce(ctx: Context):
        await getattr(ctx, f"notify_{kind}s_changed")()

    async def changed():
        return (await client.next_notification()).method == f"notifications/{kind}s/list_changed"

    async with Client(mcp, mode="legacy") as client:
        await asyncio.to_thread(add, plain, key)
        assert await changed()
        assert (remove(key), remove(key)) == (True, False)
        assert await changed()
        await client.call_tool("announce")
        assert await changed()


async def test_subscribers_hear_of_updates_in_both_eras(mcp):
    mcp.add_resource(plain, "a://b")

    @mcp.tool
    async def touch(ctx: Context):
        await ctx.notify_resource_updated("a://b")

    async with Client(mcp, mode="legacy") as old, Client(mcp) as new:
        await old.request("resources/subscribe", {"uri": "a://b"})
        wanted = {"notifications": {"resourceSubscriptions": ["a://b"]}}
        listening = asyncio.create_task(new.request("subscriptions/listen", wanted))
        assert "acknowledged" in (await new.next_notification()).method
        await old.call_tool("touch")
        assert [(await client.next_notification()).params.uri for client in (old, new)] == ["a://b"] * 2
        listening.cancel()


async def test_removed_handlers_and_unused_servers_are_freed():
    async def use():
        mcp = MCPServer()
        mcp.add_tool(lambda: mcp.name, "cycle")
        handlers = [lambda: None]
        removed = weakref.ref(handlers[0])
        mcp.add_tool(handlers.pop(), "removed", run_in_thread=False)
        async with Client(mcp) as client:
            assert not (await client.call_tool("removed")).is_error
        mcp.remove_tool("removed")
        gc.collect()
        assert removed() is None
        return weakref.ref(mcp)

    server = await asyncio.create_task(use())
    gc.collect()
    assert server() is None
