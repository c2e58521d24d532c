import asyncio
import enum
import json
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Any
from uuid import UUID

import pytest
from trunnion import (
    Audio,
    AudioContent,
    CallToolResult,
    EmbeddedResource,
    Image,
    ImageContent,
    MCPError,
    ResourceLink,
    TextContent,
    ToolError,
)

Level = enum.Enum("Level", {"LOW": 1})
CYCLE = []
CYCLE.append(CYCLE)


@dataclass
class Report:
    day: date
    level: Level = Level.LOW


def returning(value, hint=Any):
    def tool():
        return value

    tool.__annotations__ = {"return": hint}
    return tool


def raising(fault, is_async):
    def plain():
        raise fault

    async def coroutine():
        raise fault

    return coroutine if is_async else plain


@pytest.mark.parametrize(
    ("value", "hint", "structured"),
    [
        (10**30 + 1, int, {"result": 10**30 + 1}),
        (False, bool, {"result": False}),
        ([1.5], list[float], {"result": [1.5]}),
        ({UUID(int=0)}, set[UUID], {"result": [str(UUID(int=0))]}),
        (None, int | None, {"result": None}),
        (Path("a"), Path, {"result": "a"}),
        ({"\ud800": "\udc00"}, dict[str, str], {"\ud800": "\udc00"}),
        ({date.min: 1}, dict[date, int], {"0001-01-01": 1}),
        ({"content": []}, dict, {"content": []}),
        (Report(date.min), Report, {"day": "0001-01-01", "level": 1}),
    ],
    ids=ascii,
)
def test_the_return_hint_gives_the_output_schema(probe, value, hint, structured):
    listed, result = probe(returning(value, hint))
    assert listed.output_schema["type"] == "object"
    assert (result.is_error, result.structured_content) == (False, structured)


@pytest.mark.parametrize(("value", "hint"), [("a\ud800", str), (None, None)], ids=ascii)
def test_text_and_nothing_have_a_schema_only_on_request(probe, value, hint):
    listed, result = probe(returning(value, hint))
    assert (listed.output_schema, result.structured_content) == (None, None)
    assert result.content == ([TextContent(value)] if value else [])
    listed, result = probe(returning(value, hint), structured_output=True)
    assert (listed.output_schema["required"], result.structured_content) == (["result"], {"result": value})


def test_structured_output_can_be_refused(probe):
    listed, result = probe(returning({"a": 1}, complex), structured_output=False)
    assert (listed.output_schema, result.structured_content) == (None, None)
    assert json.loads(result.content[0].text) == {"a": 1}


def test_a_result_is_held_to_its_schema(probe):
    schema = {"type": "object", "required": ["a"]}
    listed, result = probe(returning({"b": 1}, dict), output_schema=schema)
    assert (listed.output_schema, result.is_error) == (schema, True)
    assert probe(returning("one", int))[1].is_error


def test_a_return_hint_without_a_json_form_fails_at_registration(mcp):
    with pytest.raises(TypeError, match="the return value: complex"):
        mcp.add_tool(returning(1, complex))
    with pytest.raises(TypeError, match="structured_output"):
        mcp.add_tool(returning(1, Image), structured_output=True)


def test_every_kind_of_content(probe, tmp_path):
    (tmp_path / "a.JPG").write_bytes(b"abc")
    link = ResourceLink(uri="a://b", name="b", mime_type="text/plain")
    embedded = EmbeddedResource({"uri": "a://b", "blob": "YWJj"})
    blocks = ["text", Image(tmp_path / "a.JPG"), Audio(data=b"abc", format="mp3"), link, embedded]
    listed, result = probe(returning(blocks, list))
    assert listed.output_schema is None
    assert result.content == [
        TextContent("text"),
        ImageContent(data="YWJj", mime_type="image/jpeg"),
        AudioContent(data="YWJj", mime_type="audio/mpeg"),
        link,
        embedded,
    ]
    assert isinstance(result.content[1], ImageContent)
    assert probe(returning(Image(data=b""), Image | str))[1].content[0].mime_type == "image/png"
    with pytest.raises(ValueError, match="either"):
        Image()


def test_a_whole_result(probe):
    whole = CallToolResult(["no"], structured_content={"some_key": 1}, is_error=True, meta={"my_key": 2})
    result = probe(returning(whole, CallToolResult))[1]
    assert (result.content[0].text, result.is_error) == ("no", True)
    assert (result.structured_content, result.meta["my_key"]) == ({"some_key": 1}, 2)
    with pytest.raises(AttributeError, match="is_eror"):
        _ = result.is_eror


@pytest.mark.parametrize(
    "value",
    [{"a": float("nan")}, float("inf"), object(), CYCLE, b"bytes", {1: 1, "1": 2}, [Image(data=b""), 5]],
)
def test_what_cannot_be_sent_is_a_logged_error(probe, capfd, value):
    assert probe(returning(value))[1].is_error
    assert 'tool "tool" failed' in capfd.readouterr().err


@pytest.mark.parametrize("is_async", [False, True])
class TestExceptions:
    def test_a_tool_error_is_shown(self, probe, capfd, is_async):
        result = probe(raising(ToolError("Sold out", structured_content={"left": 0}), is_async))[1]
        assert (result.is_error, result.content[0].text) == (True, "Sold out")
        assert (result.structured_content, capfd.readouterr().err) == ({"left": 0}, "")

    def test_a_protocol_error_is_sent(self, probe, is_async):
        with pytest.raises(MCPError, match=r"^No$") as caught:
            probe(raising(MCPError(7, "No", {"why": 1}), is_async))
        assert (caught.value.code, caught.value.data) == (7, {"why": 1})

    @pytest.mark.parametrize(
        "fault",
        [
            ValueError("secret \ud800"),
            SystemExit("secret"),
            asyncio.CancelledError("secret"),
            MCPError(2**70, "secret"),
            ToolError("secret", structured_content=object()),
        ],
        ids=lambda fault: type(fault).__name__,
    )
    def test_a_bug_is_hidden_and_logged(self, probe, capfd, is_async, fault):
        result = probe(raising(fault, is_async))[1]
        assert result.is_error
        assert "secret" not in repr(result)
        log = capfd.readouterr().err
        assert "Traceback" in log
        assert "secret" in log
