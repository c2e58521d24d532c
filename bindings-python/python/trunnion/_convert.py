"""From JSON values that have passed their schema to the instances that type hints name.

Each converter refuses a value of another JSON type, which is how a union finds its member.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from ._errors import ArgumentError

Convert = Callable[[Any], Any]

_PYTHON_TYPES: dict[str, tuple[type, ...]] = {
    "string": (str,),
    "integer": (int, float),
    "number": (int, float),
    "boolean": (bool,),
    "null": (type(None),),
    "array": (list,),
    "object": (dict,),
}


def unchanged(value: Any) -> Any:
    return value


def exactly(cls: type, name: str) -> Convert:
    def convert(value: Any) -> Any:
        if type(value) is not cls:
            raise ArgumentError(f"expected {name}")
        return value

    return convert


to_str = exactly(str, "a string")
to_bool = exactly(bool, "a boolean")
to_none = exactly(type(None), "null")
_to_list = exactly(list, "an array")
_to_dict = exactly(dict, "an object")


def to_int(value: Any) -> int:
    if type(value) is int:
        return value
    if type(value) is not float or not value.is_integer():
        raise ArgumentError("expected an integer")
    # By its digits, because `int(1e23)` is not 10**23.
    mantissa, _, exponent = repr(value).partition("e")
    whole, _, fraction = mantissa.partition(".")
    return int(whole + fraction.ljust(int(exponent), "0")) if exponent else int(value)


def to_float(value: Any) -> float:
    if type(value) is float:
        return value
    if type(value) is not int:
        raise ArgumentError("expected a number")
    near = attempt(float, value)
    if near != value and to_int(near) != value:
        raise ArgumentError("a float cannot hold this integer")
    return float(near)


def attempt(build: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        return build(*args, **kwargs)
    except (ValueError, OverflowError) as fault:
        raise ArgumentError(str(fault)) from None


def parsed(parse: Callable[[str], Any]) -> Convert:
    return lambda value: attempt(parse, to_str(value))


def choice(options: Sequence[tuple[Any, Any]]) -> Convert:
    """Takes pairs of a JSON value and what stands for it."""

    def convert(value: Any) -> Any:
        for spelt, option in options:
            if spelt == value and isinstance(spelt, bool) == isinstance(value, bool):
                return option
        raise ArgumentError("expected one of the listed values")

    return convert


def at(step: object, convert: Convert, value: Any) -> Any:
    try:
        return convert(value)
    except ArgumentError as fault:
        raise fault.within(step) from None


def collection(build: Callable[[list[Any]], Any], item: Convert) -> Convert:
    def convert(value: Any) -> Any:
        items = [at(index, item, one) for index, one in enumerate(_to_list(value))]
        try:
            built = build(items)
        except TypeError as fault:  # A set cannot hold lists or objects.
            raise ArgumentError(str(fault)) from None
        if len(built) < len(items) and len(built) < len(set(map(repr, value))):
            raise ArgumentError("two items stand for the same value")
        return built

    return convert


def fixed_tuple(items: Sequence[Convert]) -> Convert:
    def convert(value: Any) -> Any:
        if len(_to_list(value)) != len(items):
            raise ArgumentError(f"expected {len(items)} items")
        return tuple(at(index, items[index], one) for index, one in enumerate(value))

    return convert


def mapping(key: Convert, item: Convert) -> Convert:
    def convert(value: Any) -> Any:
        converted = {at(name, key, name): at(name, item, one) for name, one in _to_dict(value).items()}
        if len(converted) < len(value):
            raise ArgumentError("two keys stand for the same value")
        return converted

    return convert


def record(build: Callable[..., Any], fields: Mapping[str, Convert], required: Collection[str]) -> Convert:
    def convert(value: Any) -> Any:
        _to_dict(value)
        for name in required:
            if name not in value:
                raise ArgumentError("it is required", name)
        return attempt(
            build, **{key: at(key, fields[key], one) for key, one in value.items() if key in fields}
        )

    return convert


def union(members: Sequence[tuple[Convert, Mapping[str, Any]]], as_sent: Collection[type]) -> Convert:
    """Takes each member with its schema. Types in `as_sent` pass as is."""
    has_rivals = sum(schema.get("type") != "null" for _, schema in members) > 1

    def convert(value: Any) -> Any:
        if type(value) in as_sent:
            return value
        candidates = members
        if has_rivals:  # pydantic would coerce a value that was meant for a later member.
            candidates = [member for member in members if _may_fit(member[1], value)] or members
        if type(value) is dict:  # The member that drops the fewest keys goes first.
            candidates = sorted(
                candidates, key=lambda member: len(value.keys() - (member[1].get("properties") or value))
            )
        faults = []
        for member, _ in candidates:
            try:
                return member(value)
            except ArgumentError as fault:
                faults.append(fault)
        raise max(faults, key=lambda fault: len(fault.steps))

    return convert


def _may_fit(schema: Any, value: Any) -> bool:
    """Whether a value has a schema's JSON types. This chooses among members; it validates nothing."""
    if not isinstance(schema, dict):
        return True
    options = schema.get("anyOf") or schema.get("oneOf")
    if options and not any(_may_fit(option, value) for option in options):
        return False
    kind = schema.get("type")
    if isinstance(kind, str) and type(value) not in _PYTHON_TYPES.get(kind, ()):
        return False
    if type(value) is dict:
        named = schema.get("properties", {})
        rest = None if "patternProperties" in schema else schema.get("additionalProperties")
        return all(_may_fit(named.get(key, rest), item) for key, item in value.items())
    if type(value) is list:
        schemas = itertools.chain(schema.get("prefixItems", ()), itertools.repeat(schema.get("items")))
        return all(map(_may_fit, schemas, value))
    # A day alone would be read as its midnight.
    return not (type(value) is str and schema.get("format") == "date-time" and ":" not in value)
