import json
import subprocess
import sys
from dataclasses import dataclass
from datetime import date
from typing import Annotated, Any, Literal

import pydantic
import pytest
from mcp import types
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, HttpUrl, PositiveInt
from trunnion import Client, MCPServer


class Address(BaseModel):
    model_config = ConfigDict(strict=True)
    since: date
    zip_code: int = Field(alias="zip")


class Person(BaseModel):
    address: Address
    nickname: str | None = None
    extra: Any = None


class Node(BaseModel):
    children: list["Node"] = []


class Cat(BaseModel):
    kind: Literal["cat"]


class Dog(BaseModel):
    kind: Literal["dog"]


@pydantic.dataclasses.dataclass
class Size:
    width: PositiveInt


def test_a_model_arrives_and_leaves_with_its_types_in_place(probe):
    def tool(person: Person) -> Person:
        assert person.address.since == date(2030, 1, 2)
        return person

    address = {"since": "2030-01-02", "zip": 10**20 + 1}
    listed, result = probe(tool, {"person": {"address": address}})
    assert "$ref" not in json.dumps([listed.input_schema, listed.output_schema])
    assert result.structured_content == {"address": address, "nickname": None, "extra": None}


def test_a_recursive_model_keeps_a_reference(probe):
    def tool(node: Node) -> list[Node]:
        return node.children

    listed, result = probe(tool, {"node": {"children": [{"children": [{}]}]}})
    assert listed.input_schema["properties"]["node"]["type"] == "object"
    assert result.structured_content == {"result": [{"children": [{"children": []}]}]}
    assert (
        "/node/children/0/children"
        in probe(tool, {"node": {"children": [{"children": 1}]}})[1].content[0].text
    )


@pytest.mark.filterwarnings("error")
def test_field_works_inside_annotated_and_as_a_default(probe):
    def tool(
        a: Annotated[int, Field(gt=0, description="First")],
        b: int = Field(5, le=9, alias="bee"),
        c: list[int] = Field(default_factory=list),  # noqa: B008
        d: str = Field(description="Fourth"),
    ):
        return repr((a, b, c, d))

    listed, result = probe(tool, {"a": 1, "d": "x"})
    assert listed.input_schema["required"] == ["a", "d"]
    assert listed.input_schema["properties"] == {
        "a": {"type": "integer", "exclusiveMinimum": 0, "description": "First"},
        "bee": {"type": "integer", "maximum": 9, "default": 5},
        "c": {"type": "array", "items": {"type": "integer"}},
        "d": {"type": "string", "description": "Fourth"},
    }
    assert result.content[0].text == "(1, 5, [], 'x')"
    assert probe(tool, {"a": 1, "bee": 7, "d": "x"})[1].content[0].text == "(1, 7, [], 'x')"


@pytest.mark.parametrize(
    ("hint", "sent", "expected"),
    [
        (HttpUrl, "https://example.com/", HttpUrl("https://example.com/")),
        (Annotated[str, AfterValidator(str.upper)], "a", "A"),
        (Annotated[Cat | Dog, Field(discriminator="kind")], {"kind": "dog"}, Dog(kind="dog")),
        (list[Cat | Dog], [{"kind": "dog"}], [Dog(kind="dog")]),
        (PositiveInt, 1.0000000000000003e18, 1000000000000000300),
        (Size, {"width": 2}, Size(2)),
    ],
)
def test_its_types_and_validators_work(receive, hint, sent, expected):
    schema, arrived = receive(hint, sent)
    assert arrived == expected
    assert "$defs" not in json.dumps(schema)


class Reading(BaseModel):
    level: float = 0
    count: int = 0


class Label(BaseModel):
    level: str


@pytest.mark.parametrize(
    ("hint", "sent", "expected"),
    [
        (PositiveInt | str, "12", "12"),
        (PositiveInt | str, 12.0, 12),
        (list[PositiveInt] | list[str], ["1"], ["1"]),
        (list[PositiveInt] | list[bool], [True], [True]),
        (Reading | Label, {"level": "1"}, Label(level="1")),
        (Label | Reading, {"level": 1}, Reading(level=1)),
    ],
)
def test_a_union_does_not_coerce_a_value_into_an_earlier_member(receive, hint, sent, expected):
    assert repr(receive(hint, sent)[1]) == repr(expected)


def test_an_integer_is_not_rounded_into_a_float(receive):
    odd = 2**53 + 1
    assert "cannot hold" in receive(Annotated[float, Field(gt=0)], odd)[1]
    assert "cannot hold" in receive(Reading, {"level": -odd})[1]
    assert receive(Reading, {"level": odd - 1, "count": odd})[1] == Reading(level=odd - 1, count=odd)
    assert receive(Reading, {"level": 10**23, "count": 10**400})[1] == Reading(level=1e23, count=10**400)


def test_field_works_as_a_default_in_a_plain_dataclass(receive):
    @dataclass
    class Page:
        size: int = Field(3, ge=1, description="Rows")

    schema, arrived = receive(Page, {})
    assert arrived == Page(3)
    assert schema["properties"]["size"]["description"] == "Rows"
    assert "/x/size" in receive(Page, {"size": 0})[1]


def test_a_validator_refuses_by_path(receive):
    assert "/x/address/since" in receive(Person, {"address": {"since": "2030-02-31", "zip": 1}})[1]


@pytest.mark.parametrize("extra", [float("nan"), {"deep": [float("inf")]}])
def test_a_model_does_not_turn_nan_into_null(probe, extra):
    assert probe(lambda: Person(address=Address(since=date.min, zip=1), extra=extra))[1].is_error


async def test_the_objects_of_the_official_sdk_are_protocol_values():
    icon, text = types.Icon(src="https://example.com/i.png"), types.TextContent(type="text", text="hi")
    mcp = MCPServer("s", icons=[icon])

    @mcp.tool(annotations=types.ToolAnnotations(read_only_hint=True), icons=[icon])
    def blocks() -> list[types.TextContent]:
        return [text]

    @mcp.tool
    def whole() -> types.CallToolResult:
        return types.CallToolResult(content=[text], structured_content={"a": None}, is_error=True)

    mcp.add_prompt(lambda: [types.PromptMessage(role="assistant", content=text)], "p")
    contents = [types.TextResourceContents(uri="a://other", text="hi")]
    mcp.add_resource(lambda: types.ReadResourceResult(contents=contents), "a://b", name="b")
    async with Client(mcp, client_info=types.Implementation(name="c", version="1")) as client:
        listed = (await client.list_tools()).tools[0]
        assert (listed.annotations.read_only_hint, listed.output_schema) == (True, None)
        assert listed.icons == client.server_info.icons
        assert (await client.call_tool("blocks")).content[0].text == "hi"
        result = await client.call_tool("whole")
        assert (result.is_error, result.structured_content) == (True, {"a": None})
        assert (await client.get_prompt("p")).messages[0].role == "assistant"
        assert (await client.read_resource("a://b")).contents[0].uri == "a://other"


def test_the_package_imports_nothing_beyond_the_standard_library():
    program = """if True:
        import sys
        before = set(sys.modules)
        import datetime, trunnion
        def tool(day: datetime.date = datetime.date.min) -> list[int]: ...
        trunnion.MCPServer().add_tool(tool)
        # Python 3.15 generates this file of its library as it is built, and does not list it.
        standard = sys.stdlib_module_names | {"_missing_stdlib_info"}
        print(*{name.partition(".")[0] for name in set(sys.modules) - before} - standard)
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "trunnion\n"
