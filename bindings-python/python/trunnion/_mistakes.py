"""Messages for the mistakes that are easily made, each with its cure."""

from __future__ import annotations

import inspect
import sys
import warnings
from collections.abc import Collection, Iterable


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    import difflib

    return next(iter(difflib.get_close_matches(name, known, 1, cutoff)), None)


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            guess = f"; the nearest is {meant!r}" if (meant := nearest(name, known)) else ""
            raise TypeError(f"unknown option {name!r}{guess}; there are {', '.join(sorted(known))}")


def warn(message: str) -> None:
    """As from the program's own line that called this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)


def explain_await(function: object, cure: str) -> None:
    """Python quotes this name when it warns of a coroutine that was never awaited."""
    if inspect.isfunction(function):
        function.__qualname__ += f" ({cure})"


def awaited_on(path: str, cls: type) -> None:
    """For the coroutines that are reached by `path` from `ctx`, and have plain twins under `ctx.sync`."""
    for name, method in vars(cls).items():
        if inspect.iscoroutinefunction(method) and not name.startswith("_"):
            call = f"{path}{name}(...)"
            explain_await(method, f"write `await ctx.{call}`, or `ctx.sync.{call}` in a plain def")


def cure_of(fault: BaseException) -> str:
    """What to add to the traceback of a handler's bug."""
    if isinstance(fault, AttributeError | TypeError) and "'coroutine'" in str(fault):
        return "An `await` is missing. In a plain def, call the context's methods on `ctx.sync`.\n"
    return ""
