import enum
import functools
import typing
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import InitVar, dataclass, field
from datetime import date, datetime, time, timezone
from pathlib import Path
from typing import Annotated, Any, Literal, NewType
from uuid import UUID

import pytest
from trunnion import Client, MCPServer
from typing_extensions import NotRequired, TypeAliasType, TypedDict

ID = "12345678-1234-5678-1234-567812345678"


class Color(enum.Enum):
    RED = "red"
    BLUE = "blue"


@dataclass
class Point:
    x: int
    y: int = 0

    def __post_init__(self):
        if self.x < 0:
            raise ValueError("x is negative")


@dataclass
class Labelled:
    x: int
    label: str


class Filter(TypedDict):
    color: Color
    limit: NotRequired[Annotated[int, "At most"]]


@dataclass
class Tree:
    name: str
    children: list["Tree"] = field(default_factory=list)


@dataclass
class Seeded:
    seed: InitVar[int]


@pytest.mark.parametrize(
    ("hint", "sent", "expected"),
    [
        (str, "[1, 2]", "[1, 2]"),
        (str, "a\ud800\x00😀", "a\ud800\x00😀"),
        (str | None, "null", "null"),
        (str | None, None, None),
        (bool, True, True),
        (int, 2.0, 2),
        (int, 10**40 + 1, 10**40 + 1),
        (int, 1e23, 10**23),
        (int, -1.5e30, -15 * 10**29),
        (float, 3, 3.0),
        (float, 1e18, 1e18),
        (float, 123456789012345670000, 1.2345678901234567e20),
        (float | int, 1, 1),
        (int | float, 2.0, 2.0),
        (Any, {"\udc00": [2.0, 1e300, -0.0, None]}, {"\udc00": [2.0, 1e300, -0.0, None]}),
        (list, [1, "a"], [1, "a"]),
        (Sequence[float], [1], [1.0]),
        (set[int], [1], {1}),
        (frozenset[Color], ["red"], frozenset([Color.RED])),
        (deque[int], [1], deque([1])),
        (tuple, [1], (1,)),
        (tuple[int, ...], [1, 2], (1, 2)),
        (tuple[int, Color], [1, "red"], (1, Color.RED)),
        (tuple[()], [], ()),
        (dict, {"a": 1}, {"a": 1}),
        (dict[int, Color], {"-1": "red"}, {-1: Color.RED}),
        (Mapping[UUID, int], {ID: 1}, {UUID(ID): 1}),
        (Literal[1, True, "a"], True, True),
        (Literal[1, 2], 2.0, 2),
        (date, "2030-01-02", date(2030, 1, 2)),
        (datetime, "2030-01-02T03:04:05Z", datetime(2030, 1, 2, 3, 4, 5, tzinfo=timezone.utc)),
        (time, "03:04:05Z", time(3, 4, 5, tzinfo=timezone.utc)),
        (date | str, "soon", "soon"),
        (datetime | date, "2030-01-02", date(2030, 1, 2)),
        (datetime | date, "2030-01-02T03:04:05", datetime(2030, 1, 2, 3, 4, 5)),
        (time, "03:04:05.123456", time(3, 4, 5, 123456)),
        (Path, "a/b", Path("a/b")),
        (NewType("Count", int), 2.0, 2),
        (TypeAliasType("Colors", list[Color]), ["red"], [Color.RED]),
        (Point, {"x": 1, "unknown": 2}, Point(1)),
        (Point | Labelled, {"x": 1, "label": "a"}, Labelled(1, "a")),
        (Labelled | Point, {"x": 1}, Point(1)),
        (Filter, {"color": "blue", "unknown": 2}, {"color": Color.BLUE}),
        (Tree, {"name": "a", "children": [{"name": "b"}]}, Tree("a", [Tree("b")])),
    ],
    ids=ascii,
)
def test_a_handler_gets_the_instance_that_its_hint_names(receive, hint, sent, expected):
    assert repr(receive(hint, sent)[1]) == repr(expected)


@pytest.mark.parametrize(
    ("hint", "sent", "named"),
    [
        (int, "1", "/x"),
        (int, True, "/x"),
        (int, 1.5, "/x"),
        (float, 2**53 + 1, "cannot hold"),
        (float, 10**400, "/x"),
        (Point, '{"x": 1}', "object"),
        (Color, "RED", "/x"),
        (list[date], ["2030-01-01", "2030-02-31"], "/x/1"),
        (dict[str, UUID], {"a/b": "no"}, "/x/a~1b"),
        (dict[Path, int], {"a": 1, "a/": 2}, "two keys"),
        (set, [1, True], "two items"),
        (frozenset[Path], ["a", "a/"], "two items"),
        (datetime, "2030-01-02T03:04:05.123456001Z", "microsecond"),
        (time, "03:04:05.1234567", "microsecond"),
        (set, [[1]], "unhashable"),
        (Point | None, {"x": -1}, "x is negative"),
        (Annotated[int, {"minimum": 1}], 0, "/x"),
    ],
    ids=lambda value: ascii(value)[:40],
)
def test_a_value_that_does_not_fit_is_refused_by_its_path(receive, hint, sent, named):
    assert named in receive(hint, sent)[1]


def test_nested_types_are_written_in_place(receive):
    assert receive(list[Filter], [])[0]["items"] == {
        "type": "object",
        "properties": {
            "color": {"type": "string", "enum": ["red", "blue"]},
            "limit": {"type": "integer", "description": "At most"},
        },
        "required": ["color"],
    }


def test_only_recursion_needs_a_reference(probe):
    def tool(tree: Tree, a: Point, b: Point) -> Tree:
        return tree

    point = {"x": 1}
    listed, result = probe(tool, {"tree": {"name": "a", "children": [{"name": "b"}]}, "a": point, "b": point})
    assert list(listed.input_schema["$defs"]) == ["Tree"]
    assert listed.input_schema["properties"]["tree"]["properties"]["children"]["items"] == {
        "$ref": "#/$defs/Tree"
    }
    assert result.structured_content == {"name": "a", "children": [{"name": "b", "children": []}]}


def test_only_a_default_makes_a_parameter_optional(probe):
    def tool(a: int | None, b: Color = Color.RED, *, c: float = float("inf")):
        return repr((a, b.value, c))

    listed, result = probe(tool, {"a": None, "unknown": 1})
    assert listed.input_schema["required"] == ["a"]
    assert [p.get("default") for p in listed.input_schema["properties"].values()] == [None, "red", None]
    assert result.content[0].text == "(None, 'red', inf)"


def test_keyword_rest_takes_unknown_arguments(probe):
    def tool(a: int, **rest: Color):
        return repr(rest)

    assert probe(tool, {"a": 1, "b": "red"})[1].content[0].text == "{'b': <Color.RED: 'red'>}"
    assert probe(tool, {"a": 1, "b": 2})[1].is_error


@pytest.mark.parametrize(
    "hint", [range, complex, Callable[[], int], list[typing.IO], dict[float, int], Seeded, "Missing", [int]]
)
def test_any_other_type_fails_at_registration(mcp, hint):
    def tool(odd): ...

    tool.__annotations__ = {"odd": hint}
    with pytest.raises(TypeError, match="tool: parameter 'odd'"):
        mcp.add_tool(tool)


def test_a_schema_by_hand_is_listed_unchanged_and_frees_the_hints(probe):
    schema = {"type": "object", "properties": {"day": {"type": "string"}, "raw": {}}, "required": ["day"]}

    def tool(day: date, raw: complex):
        return f"{day.year} {raw}"

    listed, result = probe(tool, {"day": "2030-01-01", "raw": 1}, input_schema=schema)
    assert (listed.input_schema, result.content[0].text) == (schema, "2030 1")


def test_partials_methods_and_callable_objects_are_handlers(probe):
    class Scale:
        async def __call__(self, n: int) -> int:
            return 2 * n

        def by(self, factor: int, n: int) -> int:
            return factor * n

    assert probe(Scale(), {"n": 2})[1].structured_content == {"result": 4}
    assert probe(functools.partial(Scale().by, 3), {"n": 2})[1].structured_content == {"result": 6}


async def test_coercion_is_an_option():
    mcp = MCPServer(protocol={"coerce": True})

    @mcp.tool
    def first(point: Point) -> int:
        return point.x

    async with Client(mcp) as client:
        assert (await client.call_tool("first", {"point": '{"x": "7"}'})).structured_content == {"result": 7}


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    a (int): The first,\n        note: continued.\n\n    b: The second.",
        "Parameters\n----------\na : int\n    The first,\n    note: continued.\nb\n    The second.",
        ":param int a: The first,\n    note: continued.\n:type a: int\n:param b: The second.",
    ],
    ids=["google", "numpy", "sphinx"],
)
@pytest.mark.parametrize("after", ["", "Returns:\n    The sum.", "Returns\n-------\nint"])
def test_a_docstring_section_moves_into_the_schema(probe, section, after):
    def tool(a: int, b: int): ...

    tool.__doc__ = f"Adds.\n\n{section}\n\n{after}"
    listed, _ = probe(tool)
    assert listed.description == f"Adds.\n\n{after}".strip()
    descriptions = [p["description"] for p in listed.input_schema["properties"].values()]
    assert descriptions == ["The first, note: continued.", "The second."]
