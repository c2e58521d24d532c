"""The base of the protocol's objects, which reads JSON members as attributes."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

# Members that hold users' own JSON, which stays in plain dicts.
_DATA = frozenset(
    {"structuredContent", "inputSchema", "outputSchema", "_meta", "data", "experimental", "extensions"}
    | {"requestedSchema", "input", "metadata"}
)
# Members that may be absent, and then read as None. Any other name is a mistake, and raises.
_OPTIONAL_NAMES = """
    annotations arguments audience cacheScope completions description destructiveHint elicitation form hasMore
    icons idempotentHint instructions lastModified listChanged logger logging message mimeType nextCursor
    openWorldHint params priority prompts readOnlyHint required resources roots sampling size sizes subscribe
    theme title tools total ttlMs url websiteUrl
    includeContext inputRequests mode modelPreferences name requestState stopReason stopSequences systemPrompt
    temperature toolChoice
    by key reason statusMessage
    execution experimental extensions pollInterval pollIntervalMs taskSupport tasks
"""
_OPTIONAL = _DATA.union(_OPTIONAL_NAMES.split())


@functools.lru_cache(maxsize=256)
def wire_name(name: str) -> str:
    first, *rest = name.split("_")
    return "_meta" if name == "meta" else first + "".join(word.title() for word in rest)


def wire_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {wire_name(name): value for name, value in fields.items() if value is not None}


class Record:
    """An object of the protocol. Its members are attributes, in snake case."""

    __slots__ = ("_fields",)

    def __init__(self, **fields: Any) -> None:
        self._fields = wire_fields(fields)

    def __getattr__(self, name: str) -> Any:
        # `copy` and `pickle` look for such names on an instance that has no fields yet.
        if name.startswith("_"):
            raise AttributeError(name)
        key = wire_name(name)
        if key in self._fields or key in _OPTIONAL:
            value = self._fields.get(key)
            is_data = key in _DATA or (key == "arguments" and isinstance(value, dict))
            return value if is_data else from_wire(value)
        raise AttributeError(f"{self!r} has no member {name!r}")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Record) and self._fields == other._fields

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._fields!r})"

    def model_dump(self, **_: Any) -> dict[str, Any]:
        """The members, under the protocol's names."""
        return dict(self._fields)


# The classes that a `type` member names. `_content` fills it in.
BY_TYPE: dict[str, type[Record]] = {}


def from_wire(value: Any, cls: type[Record] = Record) -> Any:
    if isinstance(value, list):
        return [from_wire(item) for item in value]
    if not isinstance(value, dict):
        return value
    record = object.__new__(BY_TYPE.get(str(value.get("type")), cls))
    record._fields = value
    return record
