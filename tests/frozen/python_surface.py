"""What a Python package offers: its exports, and the classes that their members hand out."""

import inspect
import re
import sys
import typing
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

from frozen.facts import Facts

PROTOCOLS = {"call", "iter", "len", "contains", "getitem", "await", "fspath"}
PROTOCOLS |= {"enter", "exit", "aenter", "aexit", "aiter", "anext"}


def facts_of(package: ModuleType) -> Facts:
    exports = {name: getattr(package, name) for name in package.__all__}
    facts = {f"{name} :: exported" for name in exports}
    waiting = list(exports.items())
    seen = list(exports.values())
    for place, thing in waiting:
        if inspect.isclass(thing) and not typing.get_origin(thing):
            facts.update(_class(place, thing, package))
            for name, member in _members(thing, package).items():
                for result in _results(member, package):
                    if result not in seen:
                        seen.append(result)
                        waiting.append((f"{place}.{name}->", result))
        elif inspect.isfunction(thing):
            facts.update(_function(place, thing))
        else:
            parts = typing.get_args(thing) if typing.get_origin(thing) is typing.Literal else ()
            facts.update(f"{place} :: may be {part!r}" for part in parts)
    return facts


def _is_own(kind: type, package: ModuleType) -> bool:
    return kind.__module__.partition(".")[0] == package.__name__


def _is_public(name: str) -> bool:
    return not name.startswith("_") or name in {f"__{word}__" for word in PROTOCOLS}


def _members(kind: type, package: ModuleType) -> dict[str, Any]:
    """A field that only instances have is None."""
    members: dict[str, Any] = {}
    for base in reversed([base for base in kind.__mro__ if _is_own(base, package)]):
        members |= dict.fromkeys(inspect.get_annotations(base))
        constructor = vars(base).get("__init__")
        if inspect.isfunction(constructor) and not constructor.__code__.co_filename.startswith("<"):
            members |= dict.fromkeys(re.findall(r"\bself\.(\w+)\b(?!\()", inspect.getsource(constructor)))
        members |= vars(base)
    return {name: member for name, member in members.items() if _is_public(name)}


def _results(member: Any, package: ModuleType) -> Iterator[type]:
    function = member.fget if isinstance(member, property) else getattr(member, "func", member)
    if inspect.isfunction(function):
        names = vars(sys.modules[function.__module__])
        for word in re.findall(r"\w+", str(function.__annotations__.get("return"))):
            if inspect.isclass(found := names.get(word)) and _is_own(found, package):
                yield found


def _class(place: str, kind: type, package: ModuleType) -> Iterator[str]:
    yield f"{place} :: class"
    for base in kind.__mro__[1:-1]:
        if base.__name__ in package.__all__ or not _is_own(base, package):
            yield f"{place} :: extends {base.__name__}"
    is_protocol = typing.Protocol in kind.__bases__
    if place in package.__all__ and not is_protocol:
        constructor = kind if hasattr(kind, "__signature__") else kind.__init__
        yield from _parameters(place, constructor, skip=constructor is not kind)
    for name, member in _members(kind, package).items():
        inner = f"{place}.{name}"
        if is_protocol or getattr(member, "__isabstractmethod__", False):
            yield f"{place} :: needs member {name}"
        if isinstance(member, classmethod | staticmethod):
            yield f"{inner} :: on the class"
            yield from _function(inner, getattr(kind, name))
        elif inspect.isfunction(member):
            yield from _function(inner, member, skip=True)
        else:
            yield f"{inner} :: attribute"
            if isinstance(member, property) and member.fset:
                yield f"{inner} :: settable"


def _function(place: str, function: Callable[..., Any], skip: bool = False) -> Iterator[str]:
    yield f"{place} :: {'async ' * inspect.iscoroutinefunction(function)}function"
    yield from _parameters(place, function, skip)
    yield from (f"{place} :: takes {name}" for name in _options(function))


def _options(function: Callable[..., Any]) -> Iterator[str]:
    """The keys of `**options: Unpack[…]`, from the source, since an overload may be all that has it."""
    source = inspect.getsource(sys.modules[function.__module__])
    package = function.__module__.partition(".")[0]
    modules = [module for name, module in sys.modules.items() if name.startswith(f"{package}.")]
    for name in re.findall(rf"def {function.__name__}\([^()]*Unpack\[(\w+)\]", source):
        yield from next(vars(module)[name] for module in modules if name in vars(module)).__annotations__


def _parameters(place: str, function: Callable[..., Any], skip: bool) -> Iterator[str]:
    for position, each in enumerate(list(inspect.signature(function).parameters.values())[skip:]):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"{place} :: takes any {each.kind.description}"
            continue
        name = f"#{position}" if each.kind is each.POSITIONAL_ONLY else each.name
        yield f"{place} :: takes {name}"
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{place} :: takes {name} as #{position}"
        if each.default is each.empty:
            yield f"{place} :: needs {name}"
        elif name != "message":  # Wording is not promised.
            yield f"{place} :: {name} defaults to {re.sub(' at 0x[0-9a-f]+', '', repr(each.default))}"
