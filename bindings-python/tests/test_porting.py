"""What a port from the official SDK or `fastmcp` meets either works, or is refused with its cure."""

import asyncio
import inspect
import re
from pathlib import Path

import pytest
from mcp.server import mcpserver as official
from mcp.server.auth.settings import AuthSettings
from mcp.server.mcpserver.exceptions import ToolError as OfficialToolError
from trunnion import Context, MCPServer

AUTH = AuthSettings(issuer_url="https://id.example.com", resource_server_url=None)


@pytest.mark.parametrize(
    ("port", "cure"),
    [
        (lambda _: MCPServer("a", "Be brief."), 'write instructions="..."'),
        (lambda _: MCPServer(log_level="ERROR"), "logging.basicConfig"),
        (lambda _: MCPServer(host=None, dependencies=[], json_response=True), "(?s)of run.*pyproject.*JSON"),
        (lambda _: MCPServer(warn_on_duplicate_tools=False), "replace=True"),
        (lambda _: MCPServer(auth=object()), "auth is a dict.*token_verifier="),
        (lambda _: MCPServer(auth=AUTH), "auth is a dict"),
        (lambda mcp: mcp.run(transport="sse"), 'SSE transport is not offered; use "streamable-http"'),
        (lambda mcp: mcp.run("streamable-http", path="/a"), 'http={"path"'),
        (lambda mcp: mcp.tool("a", tags={"b"})(lambda: 1), 'meta={"tags"'),
        (lambda mcp: mcp.resource("a://b", name="a", enabled=False)(lambda: 1), "visible="),
    ],
)
def test_an_option_that_is_refused(mcp, port, cure):
    with pytest.raises((TypeError, ValueError), match=cure):
        port(mcp)


@pytest.mark.parametrize(
    ("name", "cure"),
    [("settings", "port=8000"), ("custom_route", "Starlette.*health"), ("other", "no attribute 'other'$")],
)
def test_an_attribute_that_the_server_lacks(mcp, name, cure):
    with pytest.raises(AttributeError, match=cure):
        getattr(mcp, name)


def test_what_a_handler_has_kept_from_the_official_sdk(probe, caplog):
    def raises():
        raise OfficialToolError("No such sheet.")

    def uses_the_session(ctx: Context):
        return ctx.session

    for tool, cure in [
        (raises, "raise `ToolError`, imported from trunnion"),
        (lambda: official.Image(data=b"a"), "use `Image`, imported from trunnion"),
        (lambda: ["a", official.Audio(data=b"a")], "use `Audio`, imported from trunnion"),
        (uses_the_session, "use ctx.sample"),
    ]:
        assert probe(tool)[1].is_error
        assert cure in caplog.text


def test_hints_from_the_official_sdk(mcp):
    def draws() -> official.Image: ...

    def reports(ctx: official.Context | None = None): ...

    for tool, name in [(draws, "Image"), (reports, "Context")]:
        with pytest.raises(TypeError, match=f"`{name}`, imported from trunnion"):
            mcp.tool(tool)


def test_a_plain_function_may_return_a_coroutine(probe):
    assert probe(lambda: asyncio.sleep(0, "late"))[1].content[0].text == "late"


def test_the_server_takes_its_lifespans_type():
    assert MCPServer[int]("typed").name == "typed"


async def test_the_guide():
    guide = (Path(__file__).parents[2] / "docs/porting-python.md").read_text()
    blocks, names = re.findall(r"```python\n(.*?)```", guide, re.DOTALL), {}
    exec("\n".join(blocks), names)
    tests = [test for name, test in names.items() if name.startswith("test_") and inspect.isfunction(test)]
    assert len(tests) == len(blocks)
    for test in tests:
        await test()
