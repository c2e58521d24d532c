"""pydantic 2, for programs that have imported it. This package never does."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

from ._convert import to_float
from ._errors import ArgumentError

_MAPS_OF_SCHEMAS = ("properties", "patternProperties", "dependentSchemas")
_NOT_SCHEMAS = ("default", "const", "enum", "examples")


def owns(cls: Any) -> bool:
    """Whether a type, or a mark in `Annotated`, means something to pydantic alone."""
    package = str(getattr(cls, "__module__", "")).partition(".")[0]
    return (
        package in ("pydantic", "pydantic_core", "annotated_types")
        or hasattr(cls, "__get_pydantic_core_schema__")
        or hasattr(cls, "__pydantic_validator__")
    )


def is_field(value: Any) -> bool:
    fields = sys.modules.get("pydantic.fields")
    return fields is not None and isinstance(value, fields.FieldInfo)


def marks_of(field: Any) -> list[Any]:
    """A `Field(...)` as marks for `Annotated`, without its default and alias, which are the parameter's."""
    described = {"title": field.title, "description": field.description, "examples": field.examples}
    keywords = {name: value for name, value in described.items() if value is not None}
    if field.deprecated:
        keywords["deprecated"] = True
    extra = field.json_schema_extra
    rest = {"discriminator": field.discriminator, "json_schema_extra": extra if callable(extra) else None}
    marks = [*field.metadata, keywords | (extra if isinstance(extra, dict) else {})]
    return [*marks, _module().Field(**rest)] if any(rest.values()) else marks


def adapt(
    hint: Any, is_output: bool, define: Callable[[str], str], definitions: dict[str, Any]
) -> tuple[dict[str, Any], Callable[[Any], Any]]:
    """A type's schema and validator. Recursive types go in `definitions`, under names from `define`."""
    pydantic = _module()
    try:
        adapter = pydantic.TypeAdapter(hint)
        schema = adapter.json_schema(mode="serialization" if is_output else "validation")
    except pydantic.PydanticUserError as fault:
        raise TypeError(fault.message) from fault

    def convert(value: Any) -> Any:
        try:
            # The engine has checked the JSON types. Strictness here would only refuse a date given as text.
            result = adapter.validate_python(value, strict=False)
        except pydantic.ValidationError as fault:
            first, *others = fault.errors(include_url=False)
            more = "".join(f"; {'/'.join(map(str, other['loc']))}: {other['msg']}" for other in others[:9])
            raise ArgumentError(first["msg"] + more, *first["loc"]) from None
        if large := [one for one in _leaves(value) if type(one) is int and abs(one) > 2**53]:
            _refuse_rounded(large, adapter.dump_python(result, warnings=False))
        return result

    return _inline(schema, define, definitions), convert


def dump(value: Any) -> Any:
    """A model, or a value of another of pydantic's types, as plain JSON values."""
    write = getattr(value, "model_dump", None)
    if write is None:
        write = functools.partial(_module().TypeAdapter(type(value)).dump_python, value)
    dumped = write(mode="json", by_alias=True)
    if _has_null(dumped):
        # Where a field's type is open, pydantic writes NaN and the infinities as null.
        _refuse_non_finite(write(mode="python", by_alias=True))
    return dumped


def _module() -> Any:
    pydantic = sys.modules.get("pydantic")
    if not hasattr(pydantic, "TypeAdapter"):
        raise TypeError("this type needs pydantic 2 to have been imported")
    return pydantic


def _children(value: Any) -> Any:
    return (
        value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple | set) else ()
    )


def _leaves(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list | tuple | set):
        for child in _children(value):
            yield from _leaves(child)
    else:
        yield value


def _refuse_rounded(integers: list[int], validated: Any) -> None:
    """pydantic gives a float field the nearest float to an integer, however far that is."""
    held = {one for one in _leaves(validated) if isinstance(one, int | float)}
    for integer in integers:
        if integer not in held and abs(integer) <= sys.float_info.max and float(integer) in held:
            to_float(integer)


def _has_null(value: Any) -> bool:
    return value is None or any(map(_has_null, _children(value)))


def _refuse_non_finite(value: Any) -> None:
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} cannot be sent as JSON")
    for child in _children(value):
        _refuse_non_finite(child)


def _inline(root: dict[str, Any], define: Callable[[str], str], definitions: dict[str, Any]) -> Any:
    """Writes referenced types in place, since many clients follow no references. Only recursion keeps one."""
    named = root.pop("$defs", {})
    recursive: dict[str, str] = {}

    def expand(node: Any, enclosing: tuple[str, ...]) -> Any:
        if isinstance(node, list):
            return [expand(item, enclosing) for item in node]
        if not isinstance(node, dict):
            return node
        schema: dict[str, Any] = {}
        for key, value in node.items():
            if key in _MAPS_OF_SCHEMAS:
                schema[key] = {name: expand(item, enclosing) for name, item in value.items()}
            elif key != "discriminator":  # It points at definitions that are gone.
                schema[key] = value if key in _NOT_SCHEMAS else expand(value, enclosing)
        name = schema.get("$ref", "").removeprefix("#/$defs/")
        if name not in named:
            return schema
        if name in enclosing or name in recursive:
            if name not in recursive:
                recursive[name] = define(name)
            return schema | {"$ref": f"#/$defs/{recursive[name]}"}
        del schema["$ref"]
        target = expand(named[name], (*enclosing, name))
        if name in recursive:
            definitions[recursive[name]] = target
        return target | schema

    return expand(root, ())
