"""A client's way to its server: in memory, to a URL, or to a process that it starts."""

from __future__ import annotations

import contextlib
import json
import os
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol

from . import _native
from ._dispatch import dispatching
from ._errors import MCPError
from ._hub import Hub, Listener
from ._observing import read_log
from ._server import MCPServer
from ._waiting import in_own_thread

Text = str | os.PathLike[str]
OnClosed = Callable[[], Awaitable[None]]

_ENDED = "the server's lifespan has ended"


class StdioServerParameters:
    """A program that serves on stdio. `env` is its environment, besides `PATH`, `HOME` and the like."""

    def __init__(
        self,
        *,
        command: Text,
        args: Sequence[Text] = (),
        env: Mapping[str, str] | None = None,
        cwd: Text | None = None,
    ) -> None:
        self.command = command
        self.args = args
        self.env = env
        self.cwd = cwd


class Program(Protocol):
    """What this package's `StdioServerParameters` has in common with the official SDK's."""

    @property
    def command(self) -> Text: ...
    @property
    def args(self) -> Sequence[Text]: ...


Target = MCPServer | str | Sequence[Text] | Program


def place_of(target: Target, env: Mapping[str, str] | None, cwd: Text | None) -> dict[str, Any]:
    """The engine's options that say where the server is."""
    place: dict[str, Any] = {"env": env, "cwd": cwd}
    if isinstance(target, MCPServer):
        return place
    if isinstance(target, str):
        return {**place, "url": target}
    if isinstance(target, list | tuple):
        return {**place, "command": target}
    command, args = getattr(target, "command", None), getattr(target, "args", None)
    if command is None or not isinstance(args, list | tuple):
        raise TypeError(
            "the server must be an MCPServer, a URL, a list of a command and its arguments, "
            "or StdioServerParameters with a list in args"
        )
    return {
        "command": [command, *args],
        "env": {**(getattr(target, "env", None) or {}), **(env or {})},
        "cwd": getattr(target, "cwd", None) if cwd is None else cwd,
    }


class Connection:
    def __init__(self, native: _native.Client, hub: Hub) -> None:
        self.native = native
        self._hub = hub

    async def exchange(self, send: Callable[[int], int | None]) -> tuple[str, Any]:
        """`send` takes a listener for the answer, and gives the request's id. See `result_of`."""
        if not self._hub.is_open:
            raise RuntimeError(_ENDED)
        with self._hub.expecting() as (listener, answer):
            id = send(listener)
            try:
                return await answer
            finally:
                if id is not None:
                    self.native.cancel(id)


def result_of(kind: str, value: Any) -> dict[str, Any]:
    if kind == "ended":
        raise RuntimeError(_ENDED)
    if kind == "error":
        code, message, data = value
        raise MCPError(code, message, None if data is None else json.loads(data))
    result: dict[str, Any] = json.loads(value)
    return result


@contextlib.asynccontextmanager
async def in_memory(
    server: MCPServer, options: str, on_message: Listener, on_closed: OnClosed
) -> AsyncIterator[Connection]:
    async with dispatching(server) as dispatcher, contextlib.AsyncExitStack() as stack:
        listener = dispatcher.listen(on_message)
        stack.callback(dispatcher.listeners.pop, listener)
        stack.push_async_callback(on_closed)

        # Both ends wait for the store, and for handlers that need the loop.
        def connect() -> _native.Client:
            native = server._native.connect(dispatcher.inbox, listener, options)
            stack.push_async_callback(in_own_thread, native.close)
            return native

        yield Connection(await in_own_thread(connect), dispatcher)


@contextlib.asynccontextmanager
async def remote(options: str, on_message: Listener, on_closed: OnClosed) -> AsyncIterator[Connection]:
    async with contextlib.AsyncExitStack() as stack:
        stack.callback(read_log().close)
        reader = Hub(_native.Inbox())
        reader.open()
        stack.callback(reader.shut)
        stack.push_async_callback(on_closed)
        with reader.expecting() as (listener, outcome):
            native = _native.Client.dial(reader.inbox, reader.listen(on_message), listener, options)
            # This also runs as the interpreter exits, for a client that was left open.
            stack.callback(weakref.finalize(reader, native.close))
            stack.push_async_callback(in_own_thread, native.close)
            kind, reason = await outcome
        if kind != "connected":
            raise (ValueError if kind == "invalid" else ConnectionError)(reason)
        yield Connection(native, reader)
