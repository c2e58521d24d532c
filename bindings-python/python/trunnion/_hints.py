"""From a type hint to its JSON Schema, and to the converter that makes instances of it."""

from __future__ import annotations

import enum
import inspect
import json
import sys
import types
import typing
from collections import ChainMap, abc, deque
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Literal, NamedTuple, get_args, get_origin

from . import _convert, _pydantic
from ._convert import Convert
from ._json import encode
from ._texts import text_form

Schema = dict[str, Any]


class Shape(NamedTuple):
    schema: Schema
    convert: Convert


_ANYTHING = Shape({}, _convert.unchanged)
_SCALARS: dict[Any, Shape] = {
    str: Shape({"type": "string"}, _convert.to_str),
    int: Shape({"type": "integer"}, _convert.to_int),
    float: Shape({"type": "number"}, _convert.to_float),
    bool: Shape({"type": "boolean"}, _convert.to_bool),
    type(None): Shape({"type": "null"}, _convert.to_none),
    Any: _ANYTHING,
    object: _ANYTHING,
    inspect.Parameter.empty: _ANYTHING,
}
_COLLECTIONS: dict[Any, type] = {
    **dict.fromkeys([list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable], list),
    **dict.fromkeys([set, abc.Set, abc.MutableSet], set),
    frozenset: frozenset,
    deque: deque,
    tuple: tuple,
}


def is_union(hint: Any) -> bool:
    return get_origin(hint) in (typing.Union, types.UnionType)


def with_default(schema: Schema, default: Any) -> Schema:
    try:
        return schema | {"default": json.loads(encode(default))}
    except (TypeError, ValueError):  # A sentinel, or infinity. The parameter is optional all the same.
        return schema


def calling_locals() -> Mapping[str, Any]:
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return frame.f_locals


class Scope:
    """The names that the hints of a function or class can use: its module's, and the registering frame's."""

    def __init__(self, owner: Any, frame_locals: Mapping[str, Any]) -> None:
        module = sys.modules.get(getattr(owner, "__module__", ""))
        self.globals: dict[str, Any] = getattr(owner, "__globals__", None) or getattr(module, "__dict__", {})
        layers: list[Any] = [self.globals, frame_locals]
        if "<locals>" in getattr(owner, "__qualname__", ""):
            layers.reverse()
        if isinstance(owner, type):
            nested = {name: value for name, value in vars(owner).items() if isinstance(value, type)}
            layers.insert(0, {owner.__name__: owner, **nested})
        self.names = ChainMap(*layers)
        self.frame_locals = frame_locals

    def resolve(self, hint: Any) -> Any:
        if type(hint) is type:
            return hint
        return self.hints_of(types.SimpleNamespace(__annotations__={"hint": hint}))["hint"]

    def hints_of(self, owner: Any) -> dict[str, Any]:
        # With no globals given, each base class's hints resolve in that class's own module.
        module = None if isinstance(owner, type) else self.globals
        try:
            return typing.get_type_hints(owner, module, self.names, include_extras=True)
        except (NameError, AttributeError, SyntaxError) as fault:
            raise TypeError(f"its type hint does not resolve: {fault}") from fault


class Shapes:
    """Derives the parts of one schema. Types are written in place; only a recursive one gets a definition."""

    def __init__(self, scope: Scope, *, is_output: bool = False) -> None:
        self._scope = scope
        self._is_output = is_output
        self._definitions: Schema = {}
        self._references: dict[Any, str] = {}
        self._converters: dict[Any, Convert | None] = {}

    def root(self, schema: Schema) -> Schema:
        return schema | {"$defs": self._definitions} if self._definitions else schema

    def of(self, hint: Any) -> Shape:
        if isinstance(hint, str):  # Python 3.10 leaves the name in `list["Name"]` as it is.
            hint = self._scope.resolve(hint)
        if type(hint) is type and hint in _SCALARS:
            return _SCALARS[hint]
        origin, args = get_origin(hint) or hint, get_args(hint)
        if origin is Annotated:
            return self.marked(args[0], args[1:])
        if origin is Literal:
            return _choice(args)
        if is_union(hint):
            return self._union(args)
        if not isinstance(origin, abc.Hashable):
            raise TypeError(f"{hint!r} is not a type")
        if origin in _SCALARS:
            return _SCALARS[origin]
        if origin is tuple and Ellipsis not in args and hint not in (tuple, typing.Tuple):  # noqa: UP006
            return self._fixed_tuple([self.of(item) for item in args if item != ()])
        if origin in _COLLECTIONS:
            return self._collection(_COLLECTIONS[origin], self.of(args[0] if args else Any))
        if origin in (dict, abc.Mapping, abc.MutableMapping):
            return self._mapping(*(args or (str, Any)))
        if _pydantic.owns(origin):
            return self._by_pydantic(hint)
        if hasattr(hint, "__supertype__"):
            return self.of(hint.__supertype__)
        if type(hint).__name__ == "TypeAliasType":
            return self._named(hint, lambda: self.of(self._scope.resolve(hint.__value__)))
        if isinstance(hint, type) and not args:
            return self._of_class(hint)
        raise _unsupported(hint)

    def marked(self, hint: Any, marks: abc.Iterable[Any]) -> Shape:
        """Text describes, a dict adds schema keywords, and pydantic's marks go to pydantic."""
        keywords: Schema = {}
        for_pydantic = []
        for given in marks:
            for mark in _pydantic.marks_of(given) if _pydantic.is_field(given) else [given]:
                if isinstance(mark, str):
                    keywords["description"] = mark
                elif isinstance(mark, dict):
                    keywords |= mark
                elif _pydantic.owns(type(mark)):
                    for_pydantic.append(mark)
        parts = (hint, *for_pydantic)
        shape = self._by_pydantic(Annotated[parts]) if for_pydantic else self.of(hint)
        return Shape(shape.schema | keywords, shape.convert)

    def _of_class(self, cls: type) -> Shape:
        if issubclass(cls, enum.Enum):
            return _choice(list(cls))
        if hasattr(cls, "__dataclass_fields__"):
            return self._named(cls, lambda: self._dataclass(cls))
        if hasattr(cls, "__required_keys__"):
            return self._named(cls, lambda: self._typed_dict(cls))
        if issubclass(cls, tuple) and hasattr(cls, "_fields"):
            return self._named(cls, lambda: self._named_tuple(cls))
        if (form := text_form(cls)) and not (issubclass(cls, bytes) and self._is_output):
            return Shape({"type": "string", **form[0]}, _convert.parsed(form[1]))
        raise _unsupported(cls)

    def _by_pydantic(self, hint: Any) -> Shape:
        return Shape(*_pydantic.adapt(hint, self._is_output, self._define, self._definitions))

    def _define(self, name: str) -> str:
        while name in self._definitions:
            name += "_"
        self._definitions[name] = {}
        return name

    def _named(self, hint: Any, derive: Callable[[], Shape]) -> Shape:
        converters: dict[Any, Any] = self._converters
        if hint in self._references or (hint in converters and converters[hint] is None):
            if hint not in self._references:
                self._references[hint] = self._define(hint.__name__)
            return Shape({"$ref": f"#/$defs/{self._references[hint]}"}, lambda value: converters[hint](value))
        converters[hint] = None
        outer, self._scope = self._scope, Scope(hint, self._scope.frame_locals)
        try:
            shape = derive()
        finally:
            self._scope = outer
            del converters[hint]
        if hint in self._references:
            converters[hint] = shape.convert
            self._definitions[self._references[hint]] = shape.schema
        return shape

    def _union(self, hints: tuple[Any, ...]) -> Shape:
        shapes = [self.of(hint) for hint in hints]
        members = [(shape.convert, shape.schema) for shape in shapes]
        as_sent = [hint for hint in hints if hint in (int, float, bool, type(None))]
        return Shape({"anyOf": [shape.schema for shape in shapes]}, _convert.union(members, as_sent))

    def _collection(self, cls: type, item: Shape) -> Shape:
        unique = {"uniqueItems": True} if cls in (set, frozenset) else {}
        return Shape(
            {"type": "array", "items": item.schema, **unique}, _convert.collection(cls, item.convert)
        )

    def _fixed_tuple(self, items: list[Shape]) -> Shape:
        schema: Schema = {"type": "array", "minItems": len(items), "maxItems": len(items)}
        if items:
            schema["prefixItems"] = [item.schema for item in items]
        return Shape(schema, _convert.fixed_tuple([item.convert for item in items]))

    def _named_tuple(self, cls: Any) -> Shape:
        """An array, as `json` writes it."""
        hints = self._scope.hints_of(cls)
        items = [self.marked(hints.get(name, Any), [{"title": name}]) for name in cls._fields]
        schema, convert = self._fixed_tuple(items)
        return Shape(schema, lambda value: cls(*convert(value)))

    def _mapping(self, key_hint: Any, item_hint: Any) -> Shape:
        key, item = self.of(key_hint), self.of(item_hint)
        if key_hint is int:
            key = Shape({"type": "string", "pattern": "^(0|-?[1-9][0-9]*)$"}, _convert.parsed(int))
        if key.schema and key.schema.get("type") != "string":
            raise TypeError(f"{key_hint!r} cannot be the key of a JSON object")
        schema = {"type": "object", "additionalProperties": item.schema or True}
        if len(key.schema) > 1:
            schema["propertyNames"] = key.schema
        return Shape(schema, _convert.mapping(key.convert, item.convert))

    def _dataclass(self, cls: type) -> Shape:
        import dataclasses

        if not self._is_output and any(_pydantic.is_field(one.default) for one in dataclasses.fields(cls)):
            return self._by_pydantic(cls)
        hints = self._scope.hints_of(cls)
        if not self._is_output and any(isinstance(hint, dataclasses.InitVar) for hint in hints.values()):
            raise TypeError(f"{cls.__qualname__} has an InitVar, which is not supported")
        fields, required = {}, []
        for field in dataclasses.fields(cls):
            if not (field.init or self._is_output):
                continue
            schema, convert = self.of(hints[field.name])
            if self._is_output or field.default is field.default_factory is dataclasses.MISSING:
                required.append(field.name)
            elif field.default is not dataclasses.MISSING:
                schema = with_default(schema, field.default)
            fields[field.name] = Shape(schema, convert)
        return _record(cls, fields, required)

    def _typed_dict(self, cls: Any) -> Shape:
        fields, required = {}, []
        for name, hint in self._scope.hints_of(cls).items():
            # `__required_keys__` does not see a qualifier in a postponed hint.
            is_required, marks = name in cls.__required_keys__, list[Any]()
            while True:
                qualifier = getattr(get_origin(hint), "_name", None)
                if get_origin(hint) is not Annotated and qualifier not in (
                    "Required",
                    "NotRequired",
                    "ReadOnly",
                ):
                    break
                is_required = {"Required": True, "NotRequired": False}.get(str(qualifier), is_required)
                hint, *more = get_args(hint)
                marks[:0] = more
            fields[name] = self.marked(hint, marks)
            if is_required:
                required.append(name)
        return _record(dict, fields, required)


def object_schema(properties: Schema, required: list[str]) -> Schema:
    return {"type": "object", "properties": properties, **({"required": required} if required else {})}


def _record(build: Callable[..., Any], fields: dict[str, Shape], required: list[str]) -> Shape:
    return Shape(
        object_schema({name: field.schema for name, field in fields.items()}, required),
        _convert.record(build, {name: field.convert for name, field in fields.items()}, required),
    )


def _choice(options: abc.Sequence[Any]) -> Shape:
    values = json.loads(encode(options))
    kinds = {type(value) for value in values}
    typed = _SCALARS.get(kinds.pop(), _ANYTHING) if len(kinds) == 1 else _ANYTHING
    return Shape(typed.schema | {"enum": values}, _convert.choice(list(zip(values, options, strict=True))))


def _unsupported(hint: Any) -> TypeError:
    return TypeError(
        f"{inspect.formatannotation(hint)} has no JSON form; use a scalar, container, dataclass or model"
    )
