from __future__ import annotations

import contextlib
from dataclasses import dataclass
from datetime import date

from trunnion import Client, Context
from typing_extensions import NotRequired, TypedDict


class Options(TypedDict):
    day: date
    note: NotRequired[str]


@contextlib.contextmanager
def nothing():
    yield


async def test_hints_resolve_through_wraps_in_globals_and_in_the_registering_frame(mcp):
    @dataclass
    class Inner:
        n: int

    @dataclass
    class Outer:
        inner: Inner
        next: Outer | None = None

    # The wrapper's own globals are those of contextlib.
    @mcp.tool()
    @nothing()
    def tool(outer: Outer, options: Options, ctx: Context[None] | None = None) -> Inner:
        assert isinstance(ctx, Context)
        return Inner(outer.next.inner.n + options["day"].year)

    arguments = {"outer": {"inner": {"n": 1}, "next": {"inner": {"n": 2}}}, "options": {"day": "2030-01-01"}}
    async with Client(mcp) as client:
        assert list((await client.list_tools()).tools[0].input_schema["properties"]) == ["outer", "options"]
        assert (await client.call_tool("tool", arguments)).structured_content == {"n": 2032}
