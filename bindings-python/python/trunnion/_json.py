"""Python values as JSON text. A value that JSON cannot hold raises; nothing is replaced."""

from __future__ import annotations

import enum
import inspect
import json
import os
import sys
from collections import deque
from collections.abc import Mapping, Sequence, Set, ValuesView
from typing import Any, ClassVar, Protocol, TypeAlias, TypeVar

from . import _pydantic
from ._record import Record


class _JsonList(Protocol):
    """`list[_Json]` would not match `list[int]`, and `Sequence[_Json]` would match tuples."""

    def pop(self, index: int = ..., /) -> _Json: ...
    def reverse(self) -> None: ...


class _TypedDict(Protocol):
    __required_keys__: ClassVar[frozenset[str]]


_Json: TypeAlias = "str | int | float | _JsonList | Mapping[str, _Json] | _TypedDict | None"
# A type whose values come back from JSON as they went in.
JsonT = TypeVar("JsonT", bound=_Json)


def is_protocol_type(cls: type) -> bool:
    """Whether it is one of this package's protocol objects, or of the official SDK's."""
    packages = (base.__module__.partition(".")[0] for base in cls.__mro__)
    return issubclass(cls, Record) or (
        hasattr(cls, "model_dump") and not {"mcp", "mcp_types"}.isdisjoint(packages)
    )


def as_protocol_value(value: Any) -> Any:
    """A model as the protocol wants it, where an unset member is absent and never null."""
    if isinstance(value, list | tuple):
        return [as_protocol_value(item) for item in value]
    if hasattr(value, "model_dump"):
        return value.model_dump(by_alias=True, exclude_none=True)
    return value


def _simplify(value: Any) -> Any:
    """One step towards the types that `json` knows."""
    cls = type(value)
    if hasattr(cls, "model_dump"):
        return as_protocol_value(value) if is_protocol_type(cls) else _pydantic.dump(value)
    if _pydantic.owns(cls):
        return _pydantic.dump(value)
    if hasattr(cls, "__dataclass_fields__"):
        return {field.name: getattr(value, field.name) for field in sys.modules["dataclasses"].fields(value)}
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, Set | Sequence | ValuesView | deque) and not isinstance(value, bytes | bytearray):
        return list(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if inspect.iscoroutine(value):
        value.close()
        raise TypeError(f"{value.__qualname__} was called without `await`, so there is no result to send")
    # Imported here to keep them out of every server's start-up.
    from datetime import date, time, timedelta
    from decimal import Decimal
    from uuid import UUID

    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, UUID) or (isinstance(value, Decimal) and value.is_finite()):
        return str(value)
    if isinstance(value, timedelta):
        size = abs(value)
        seconds = f"{size.seconds}.{size.microseconds:06}".rstrip("0").rstrip(".")
        return f"{'-' if size != value else ''}P{size.days}DT{seconds}S"
    raise TypeError(
        f"a {cls.__qualname__} cannot be sent as JSON; "
        "convert it to a str, number, list, dict, dataclass or pydantic model"
    )


def _simplify_all(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | tuple):
        return [_simplify_all(item) for item in value]
    if not isinstance(value, dict):
        return _simplify_all(_simplify(value))
    simple = {_simplify_all(key): _simplify_all(item) for key, item in value.items()}
    if len(simple) < len(value):
        raise ValueError("two keys of a dict are the same in JSON")
    return simple


_encode = json.JSONEncoder(
    ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=_simplify
).encode


def encode(value: Any) -> str:
    try:
        return _encode(value)
    except TypeError:
        pass
    # `json` does not offer keys to its hook, so dates, UUIDs and enums as keys take this slower way.
    return _encode(_simplify_all(value))
