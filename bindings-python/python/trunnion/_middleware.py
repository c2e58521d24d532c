"""Code that wraps every entry into a handler. It runs on the event loop, wherever the handler does."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

from ._context import Context
from ._signature import Invoke

CallNext = Callable[[Context], Awaitable[Any]]
Middleware = Callable[[Context, CallNext], Any]


def checked(middleware: Iterable[Middleware]) -> tuple[Middleware, ...]:
    layers = tuple(middleware)
    if not all(map(callable, layers)):
        raise TypeError("middleware must be a list of functions")
    return layers


def around(invoke: Invoke, layers: tuple[Middleware, ...], *, in_thread: bool) -> Invoke:
    """The first layer is outermost."""

    async def enter(arguments: dict[str, Any], context: Context, depth: int = 0) -> Any:
        refusal = None

        async def call_next(_: Context) -> Any:
            nonlocal refusal
            if refusal:
                raise RuntimeError(refusal)
            # A second run would share the first one's questions and steps.
            refusal = "middleware can call call_next only once"
            return await enter(arguments, context, depth + 1)

        try:
            if depth < len(layers):
                result = layers[depth](context, call_next)
            elif in_thread:
                result = await context._dispatcher.workers.run(
                    context._call, lambda: invoke(arguments, context)
                )
            else:
                result = invoke(arguments, context)
            return await result if inspect.isawaitable(result) else result
        finally:
            refusal = "middleware cannot call call_next after it has returned"

    return enter
