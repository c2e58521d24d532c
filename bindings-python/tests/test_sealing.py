import asyncio
import base64
from types import SimpleNamespace
from typing import Any

import pytest
from mcp.server.request_state import AESGCMRequestStateCodec
from trunnion import Client, Context, InputRequiredResult, MCPError, MCPServer

SECRET = bytes(range(200, 232))


def make(**options):
    server = MCPServer("test", **options)

    @server.tool
    def twice(ctx: Context):
        return ctx.request_state or InputRequiredResult(request_state="é\ud800")

    @server.tool
    async def seal(value: Any, ctx: Context, ttl: float | None = None, once: bool = False):
        return await ctx.handles.seal("cart", value, ttl=ttl, once=once)

    @server.tool
    async def unseal(handle: str, ctx: Context, scope: str = "cart"):
        return ascii(await ctx.handles.open(scope, handle))

    @server.tool
    async def revoke(ctx: Context):
        await ctx.handles.revoke("cart")

    return server


async def call(server, tool, meta=None, **arguments):
    """The result's text, or None for a tool error."""
    async with Client(server) as client:
        result = await client.call_tool(tool, arguments, meta=meta)
    return None if result.is_error else "".join(block.text for block in result.content)


async def send(server, state=None, meta=None):
    params = {"name": "twice", "_meta": meta or {}} | ({"requestState": state} if state else {})
    async with Client(server, manual_rounds=True) as client:
        result = await client.request("tools/call", params)
    return result.get("requestState") or result["content"][0]["text"]


async def test_a_handle_holds_its_value_for_one_scope_until_revoked(capfd):
    server, value = make(), {"n": 2**70, "text": "\ud800"}
    handle = await call(server, "seal", value=value)
    assert await call(server, "unseal", handle=handle) == ascii(value)
    assert await call(server, "unseal", handle=handle, scope="other") is None
    assert await call(server, "unseal", handle="\ud800") is None
    assert await call(server, "revoke") == ""
    assert await call(server, "unseal", handle=handle) is None
    assert capfd.readouterr().err == ""


async def test_once_and_ttl(capfd):
    server = make()
    handle = await call(server, "seal", value=1, once=True)
    assert [await call(server, "unseal", handle=handle) for _ in range(2)] == ["1", None]
    handle = await call(server, "seal", value=1, ttl=0.001)
    await asyncio.sleep(1.1)
    assert await call(server, "unseal", handle=handle) is None
    assert await call(server, "seal", value=1, ttl=-1) is None
    assert "ValueError: ttl" in capfd.readouterr().err


def test_handles_in_a_plain_function(probe):
    def tool(ctx: Context):
        return ctx.sync.handles.open("s", ctx.sync.handles.seal("s", (1, 2), ttl=60))

    assert probe(tool)[1].structured_content == {"result": [1, 2]}


async def test_a_secret_in_bytes_is_its_base64_form():
    state = await send(make(state={"secrets": [SECRET]}))
    as_text = "base64:" + base64.b64encode(SECRET).decode()
    assert await send(make(state={"secrets": ("x" * 32, as_text)}), state) == "é\ud800"
    with pytest.raises(MCPError):
        await send(make(), state)
    with pytest.raises(ValueError, match="32"):
        make(state={"secrets": [SECRET[:31]]})


async def test_a_codec_may_be_the_official_one_or_async():
    official = AESGCMRequestStateCodec([SECRET])

    async def unseal(token):
        return official.unseal(token)

    state = await send(make(state_codec=official))
    assert official.unseal(state).startswith(b"{")
    assert (
        await send(make(state_codec=SimpleNamespace(seal=official.seal, unseal=unseal)), state) == "é\ud800"
    )


def refuse(_):
    raise RuntimeError("secret-detail")


@pytest.mark.parametrize(
    "broken",
    [
        {"seal": refuse},
        {"seal": lambda payload: payload},
        {"seal": lambda _: None},
        {"unseal": refuse},
        {"unseal": lambda token: bytes.fromhex(token).decode()},
        {"unseal": lambda _: b"\xff"},
    ],
)
async def test_a_broken_codec_fails_the_request(broken, capfd):
    sound = {"seal": bytes.hex, "unseal": bytes.fromhex}
    assert await call(make(state_codec=SimpleNamespace(**sound)), "twice") == "é\ud800"
    with pytest.raises(MCPError):
        await call(make(state_codec=SimpleNamespace(**sound | broken)), "twice")
    assert "secret-detail" not in capfd.readouterr().err


async def who(ctx):
    return ctx.meta.get("who")


@pytest.mark.parametrize("hook", [who, lambda ctx: ctx.meta.get("who")])
async def test_state_and_handles_are_bound_to_the_principal(hook):
    server, owner = make(state_principal=hook), {"who": "a"}
    state, handle = await send(server, meta=owner), await call(server, "seal", owner, value=1)
    for other in ({"who": "b"}, None):
        assert await call(server, "unseal", other, handle=handle) is None
        with pytest.raises(MCPError):
            await send(server, state, other)
    assert await call(server, "unseal", owner, handle=handle) == "1"
    assert await send(server, state, owner) == "é\ud800"


@pytest.mark.parametrize("hook", [refuse, lambda _: 7, lambda _: b"a", lambda _: False])
async def test_a_broken_principal_hook_is_not_nobody(hook):
    with pytest.raises(MCPError):
        await send(make(state_principal=hook))
    assert await call(make(state_principal=hook), "seal", value=1) is None


@pytest.mark.parametrize("option", ["state_codec", "state_principal"])
def test_a_hook_that_cannot_be_called_is_refused(option):
    with pytest.raises(TypeError, match=option):
        make(**{option: "text"})
