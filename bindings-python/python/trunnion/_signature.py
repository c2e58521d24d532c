"""What a function's signature says: its schemas, its description, and how to call it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

from . import _convert, _docstring, _pydantic
from ._context import Context
from ._convert import Convert
from ._errors import ArgumentError
from ._hints import Schema, Scope, Shape, Shapes, calling_locals, is_union, object_schema, with_default
from ._mistakes import warn
from ._porting import replacement_of
from ._record import from_wire
from ._results import form_of

Invoke = Callable[[dict[str, Any], Context], Any]
_EMPTY = inspect.Parameter.empty


class _Argument(NamedTuple):
    key: str
    name: str
    convert: Convert
    # Gives a default that Python would not fill in by itself.
    default: Callable[[], Any] | None


class Signature:
    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"a handler must be a function, not {function!r}")
        self.function = function
        outer = _callee(function)
        inner = _callee(inspect.unwrap(outer))
        if inspect.isgeneratorfunction(outer) or inspect.isasyncgenfunction(outer):
            raise TypeError(f"{outer.__name__} is a generator; a handler must return its result")
        self.is_async = inspect.iscoroutinefunction(outer)
        named = function if hasattr(function, "__name__") else outer
        self.name: str = type(function).__name__ if named.__name__ == "__call__" else named.__name__
        self.description, self._notes = _docstring.split(named.__doc__)
        self._scope = Scope(inner, calling_locals())
        self._signature = inspect.signature(function)
        self._contexts: list[str] = []
        self._hints: dict[str, Any] = {}
        for name, parameter in self._signature.parameters.items():
            hint = self._explained(f"parameter {name!r}", self._scope.resolve, parameter.annotation)
            if (name == "ctx" and hint is parameter.default is _EMPTY) or _is_foreign_context(hint):
                raise TypeError(
                    f"{self.name}: parameter {name!r} needs the hint `Context`, imported from trunnion"
                )
            if _is_context(hint):
                self._contexts.append(name)
            else:
                self._hints[name] = hint

    def warn_of_missing_hints(self) -> None:
        """A lambda cannot have any."""
        parameters = self._signature.parameters
        for name, hint in self._hints.items():
            parameter = parameters[name]
            is_open = parameter.kind is parameter.VAR_KEYWORD or _pydantic.is_field(parameter.default)
            if hint is _EMPTY and not is_open and self.name != "<lambda>":
                warn(
                    f"{self.name}: parameter {name!r} has no type hint, so clients may send anything. "
                    f"Write `{name}: str` or the like, or `{name}: Any`"
                )

    def by_name(self, *, has_own_schema: bool = False) -> tuple[Schema, Invoke]:
        """The schema of the parameters, and a way to call the function with arguments that fit it."""
        shapes = Shapes(self._scope)
        arguments, properties, required = [], {}, []
        rest = None

        def shape_of(hint: Any, marks: list[Any]) -> Shape:
            try:
                return shapes.marked(hint, marks) if marks else shapes.of(hint)
            except TypeError:
                if has_own_schema:
                    return shapes.of(Any)
                raise

        for name, hint in self._hints.items():
            parameter = self._signature.parameters[name]
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.POSITIONAL_ONLY):
                raise TypeError(f"{self.name}: parameter {name!r}: arguments are passed by name")
            hint, *marks = get_args(hint) if get_origin(hint) is Annotated else [hint]
            key, default, factory = _read_fields(name, parameter.default, marks)
            schema, convert = self._explained(f"parameter {name!r}", shape_of, hint, marks)
            if parameter.kind is parameter.VAR_KEYWORD:
                rest = Shape(schema, convert)
                continue
            if self._notes.get(name) and not any(map(_describes, marks)):
                schema = schema | {"description": self._notes[name]}
            if default is not _EMPTY:
                schema = with_default(schema, default)
            elif factory is None:
                required.append(key)
            properties[key] = schema
            arguments.append(_Argument(key, name, convert, factory))
        schema = object_schema(properties, required)
        if rest:
            schema["additionalProperties"] = rest.schema or True
        return shapes.root(schema), _invoker(self.function, arguments, self._contexts, rest and rest.convert)

    def for_completion(self, *, of_one_argument: bool) -> Invoke:
        """A completer takes as many of its positional values as it has parameters for."""
        function, contexts, names = self.function, self._contexts, list(self._hints)
        offered = ("value", "arguments") if of_one_argument else ("ref", "argument", "context")
        if any(self._signature.parameters[name].default is _EMPTY for name in names[len(offered) :]):
            raise TypeError(f"{self.name}: a completer's parameters are {', '.join(offered)}")

        def invoke(params: dict[str, Any], context: Context) -> Any:
            if of_one_argument:
                values = [params["argument"]["value"], (params.get("context") or {}).get("arguments") or {}]
            else:
                values = [from_wire(params.get(name)) for name in offered]
            return function(**dict(zip(names, values, strict=False)), **dict.fromkeys(contexts, context))

        return invoke

    def return_schema(self, *, is_demanded: bool) -> Schema | None:
        def derive() -> Schema | None:
            hint = _without_rounds(self._scope.resolve(self._signature.return_annotation))
            bare = get_args(hint)[0] if get_origin(hint) is Annotated else hint
            if bare in (_EMPTY, Any, object) or _mentions_content(hint):
                if is_demanded:
                    raise TypeError("structured_output=True needs a hint that describes data")
                return None
            # A bare list may turn out to hold content blocks.
            if bare in (str, type(None), list) and not is_demanded:
                return None
            shapes = Shapes(self._scope, is_output=True)
            return shapes.root(shapes.of(hint).schema)

        schema: Schema | None = self._explained("the return value", derive)
        return schema

    def _explained(self, place: str, derive: Callable[..., Any], *args: Any) -> Any:
        try:
            return derive(*args)
        except TypeError as fault:
            raise TypeError(f"{self.name}: {place}: {fault}") from fault.__cause__


def _invoker(
    function: Callable[..., Any], arguments: list[_Argument], contexts: list[str], rest: Convert | None
) -> Invoke:
    taken = {*contexts, *(argument.key for argument in arguments), *(argument.name for argument in arguments)}

    def invoke(given: dict[str, Any], context: Context) -> Any:
        values = {}
        try:
            for key, name, convert, default in arguments:
                if key in given:
                    values[name] = convert(given[key])
                elif default is not None:
                    values[name] = default()
        except ArgumentError as fault:
            raise fault.within(key) from None
        if rest is not None:
            values.update(
                {key: _convert.at(key, rest, one) for key, one in given.items() if key not in taken}
            )
        for name in contexts:
            values[name] = context
        return function(**values)

    return invoke


def _read_fields(name: str, default: Any, marks: list[Any]) -> tuple[str, Any, Callable[[], Any] | None]:
    """A parameter's key, default and default's maker, as pydantic's `Field` changes them. Extends `marks`."""
    if _pydantic.is_field(default):
        marks.append(default)
        default = _EMPTY
    key, factory, has_own_default = name, None, default is not _EMPTY
    for field in filter(_pydantic.is_field, marks):
        if isinstance(field.validation_alias, str):
            key = field.validation_alias
        if not field.is_required() and not has_own_default:
            factory = functools.partial(field.get_default, call_default_factory=True)
            default = _EMPTY if field.default_factory else field.default
    return key, default, factory


def _describes(mark: Any) -> bool:
    if isinstance(mark, dict):
        return "description" in mark
    return isinstance(mark, str) or (_pydantic.is_field(mark) and mark.description is not None)


def _callee(function: Any) -> Any:
    """The function behind a partial or a callable object."""
    while isinstance(function, functools.partial):
        function = function.func
    return function if inspect.isroutine(function) or isinstance(function, type) else function.__call__


def _is_context(hint: Any) -> bool:
    if hint is Context or type(hint) is type:
        return hint is Context
    return (is_union(hint) or get_origin(hint) is Annotated) and any(map(_is_context, get_args(hint)))


def _is_foreign_context(hint: Any) -> bool:
    """Another SDK's, which a port has forgotten to replace."""
    if is_union(hint) or get_origin(hint) is Annotated:
        return any(map(_is_foreign_context, get_args(hint)))
    return isinstance(hint, type) and replacement_of(hint) == "Context"


def _without_rounds(hint: Any) -> Any:
    """A round is not the tool's result, and so has no part in its schema."""
    members = get_args(hint) if is_union(hint) else ()
    results = tuple(one for one in members if not (isinstance(one, type) and form_of(one) == "round"))
    return Union[results] if 0 < len(results) < len(members) else hint  # noqa: UP007


def _mentions_content(hint: Any) -> bool:
    if get_origin(hint) is not None:
        return any(map(_mentions_content, get_args(hint)))
    return isinstance(hint, type) and form_of(hint) != "data"
