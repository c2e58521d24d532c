"""The options of definitions, and the decorators that take them."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict, TypeVar

from ._access import Visible
from ._json import as_protocol_value
from ._mistakes import refuse_unknown
from ._porting import DEFINITION_KEYWORDS, refuse_keywords
from ._signature import Invoke, Signature

Function = Callable[..., Any]
F = TypeVar("F", bound=Function)


class HandlerOptions(TypedDict, total=False):
    timeout: float | None
    run_in_thread: bool
    replace: bool


class GuardedOptions(HandlerOptions, total=False):
    scopes: Sequence[str] | None
    step_up: bool
    visible: Visible | None


class ListedOptions(GuardedOptions, total=False):
    title: str | None
    description: str | None
    icons: Sequence[Any] | None
    meta: Mapping[str, Any] | None


class ToolOptions(ListedOptions, total=False):
    annotations: Any
    input_schema: Mapping[str, Any] | None
    output_schema: Mapping[str, Any] | None
    structured_output: bool | None
    exclusive: bool
    cancellable: bool
    task: bool | Literal["optional", "required"]
    restartable: bool
    defer_task: bool


class PromptOptions(ListedOptions, total=False):
    complete: Mapping[str, Function] | None


class ResourceOptions(PromptOptions, total=False):
    name: str | None
    mime_type: str | None
    annotations: Any
    size: int | None
    cache: Mapping[str, Any] | None
    allow_traversal: bool


def decorator(add: Callable[..., None], name: Any, options: Mapping[str, Any]) -> Any:
    """`name` is the function itself when the decorator is written without brackets."""
    if callable(name):
        return decorator(add, None, options)(name)

    def register(fn: F) -> F:
        add(fn, name, **options)
        return fn

    return register


def named_decorator(
    add: Callable[..., None], name: object, options: Mapping[str, Any], usage: str
) -> Callable[[F], F]:
    if not (name and isinstance(name, str)):
        raise TypeError(f"this decorator needs a URI or name in brackets, as in {usage}")
    register: Callable[[F], F] = decorator(add, name, options)
    return register


def checked(options: Mapping[str, Any], known: Any) -> dict[str, Any]:
    refuse_keywords(options, DEFINITION_KEYWORDS)
    refuse_unknown(options, known.__optional_keys__)
    return {name: as_protocol_value(value) for name, value in options.items() if value is not None}


def fields_of(
    signature: Signature, name: str | None, options: Mapping[str, Any], known: Any
) -> dict[str, Any]:
    if name is None and signature.name == "<lambda>":
        raise TypeError("a lambda needs a name")
    own = {"name": signature.name if name is None else name, "description": signature.description}
    return own | checked(options, known)


def take_completers(
    fields: dict[str, Any], arguments: list[str]
) -> list[tuple[Signature, dict[str, Any], Invoke]]:
    """Takes `complete` out of a definition's fields, and checks it before anything is registered."""
    completers = []
    for argument, fn in fields.pop("complete", {}).items():
        if argument not in arguments:
            raise ValueError(f"{fields['name']} has no argument {argument!r} to complete")
        signature = Signature(fn)
        own = {"argument": argument, "run_in_thread": fields.get("run_in_thread", True)}
        own["replace"] = fields.get("replace", False)
        completers.append((signature, own, signature.for_completion(of_one_argument=True)))
    return completers


def variables_of(template: str) -> list[str]:
    """The names in a URI template, without their operators and modifiers. The engine checks its syntax."""
    expressions = re.findall(r"\{[+#./;?&]?([^}]*)\}", template)
    return [name.partition(":")[0].rstrip("*") for names in expressions for name in names.split(",")]
