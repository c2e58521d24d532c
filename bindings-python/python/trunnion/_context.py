"""What a handler can learn about its call, and tell its client."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, Generic, Literal, NoReturn

from ._handles import Handles, SyncHandles
from ._json import encode
from ._mistakes import awaited_on
from ._native import Call
from ._porting import CONTEXT_ATTRIBUTES, missing_attribute
from ._principal import Principal
from ._record import Record, from_wire
from ._rounds import Rounds, SyncRounds

if TYPE_CHECKING:
    from typing_extensions import TypeVar

    from ._dispatch import Dispatcher
    from ._server import MCPServer

    LifespanT = TypeVar("LifespanT", default=Any)
else:
    from typing import TypeVar

    LifespanT = TypeVar("LifespanT")

LogLevel = Literal["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"]

current: ContextVar[Context] = ContextVar("trunnion.context")


def get_context() -> Context:
    """The context of the call that this code is running for."""
    try:
        return current.get()
    except LookupError:
        raise RuntimeError("get_context() was called outside a handler") from None


class Context(Rounds, Generic[LifespanT]):
    """One call. A handler gets it through any parameter of this type.

    Each coroutine here lets other calls run, and is a point at which a cancellation arrives.
    """

    __slots__ = ()

    def __init__(self, call: Call, dispatcher: Dispatcher) -> None:
        self._call = call
        self._dispatcher = dispatcher

    def __class_getitem__(cls, _: Any) -> Any:
        # Only type checkers read the parameters, and a port may bring more than one.
        return cls

    if not TYPE_CHECKING:  # A checker would take any name for an attribute.

        def __getattr__(self, name: str) -> NoReturn:
            raise missing_attribute(self, name, CONTEXT_ATTRIBUTES)

    @property
    def sync(self) -> SyncContext:
        """The coroutines of this class as plain methods, for plain functions."""
        return SyncContext(self._call, self._dispatcher)

    @property
    def handles(self) -> Handles:
        """Seals values that the caller can bring back in later calls."""
        return Handles(self._call, self._dispatcher)

    @property
    def cancelled(self) -> bool:
        """Whether the handler should stop. A coroutine also gets `CancelledError`."""
        return self._call.cancelled

    @property
    def mcp_server(self) -> MCPServer[LifespanT]:
        return self._dispatcher.server

    @property
    def lifespan_context(self) -> LifespanT:
        """What the server's lifespan yielded."""
        state: LifespanT = self._dispatcher.lifespan_state
        return state

    @property
    def request_context(self) -> Context[LifespanT]:
        """This same object, for code written as `ctx.request_context.lifespan_context`."""
        return self

    @property
    def kind(self) -> Literal["tool", "resource", "prompt", "completion", "method"]:
        """What is being called. A template is a resource."""
        return self._call.kind

    @property
    def name(self) -> str:
        """The name, URI or URI template of what is being called."""
        return self._call.name

    @property
    def uri(self) -> str | None:
        """The URI that is being read."""
        return self._call.uri

    @property
    def arguments(self) -> dict[str, Any]:
        """A copy of the arguments as JSON values, which have passed the schema."""
        return self._call.arguments()

    @property
    def trace_context(self) -> dict[str, str] | None:
        """The W3C `traceparent`, and any `tracestate` and `baggage`, as headers to send on."""
        return self._call.trace_context()

    @property
    def request_id(self) -> str:
        return str(self._call.request_id())

    @property
    def meta(self) -> dict[str, Any]:
        """The request's `_meta`."""
        return self._call.meta()

    @property
    def principal(self) -> Principal | None:
        """Who is calling, or in a task, who made it. None for an anonymous caller."""
        principal: Principal | None = from_wire(self._call.principal(), Principal)
        return principal

    @property
    def headers(self) -> Mapping[str, str] | None:
        """The HTTP request's headers, looked up in any case. None on other transports, and in a task."""
        names = self._call.header_names()
        return None if names is None else _Headers(self._call, names)

    @property
    def protocol_version(self) -> str:
        return self._call.protocol_version

    @property
    def client_info(self) -> Record | None:
        info: Record | None = from_wire(self._call.client_info())
        return info

    @property
    def client_capabilities(self) -> Record:
        capabilities: Record = from_wire(self._call.client_capabilities())
        return capabilities

    async def report_progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> bool:
        """Restarts a tool's timeout. Tells whether it was sent: it must rise, and have been asked for."""
        return await asyncio.sleep(0, self._call.report_progress(progress, total, message))

    async def log(self, level: LogLevel, data: Any, *, logger_name: str | None = None) -> None:
        """Sends any JSON value to the client, if it asked for logs of this level."""
        self.sync.log(level, data, logger_name=logger_name)
        await asyncio.sleep(0)

    async def debug(self, data: Any, *, logger_name: str | None = None) -> None:
        await self.log("debug", data, logger_name=logger_name)

    async def info(self, data: Any, *, logger_name: str | None = None) -> None:
        await self.log("info", data, logger_name=logger_name)

    async def warning(self, data: Any, *, logger_name: str | None = None) -> None:
        await self.log("warning", data, logger_name=logger_name)

    async def error(self, data: Any, *, logger_name: str | None = None) -> None:
        await self.log("error", data, logger_name=logger_name)

    async def close_sse_stream(self) -> None:
        """Closes the HTTP connection of a 2025-11-25 client, which comes back for the result."""
        self.sync.close_sse_stream()
        await asyncio.sleep(0)

    async def notify_tools_changed(self) -> None:
        self.mcp_server.notify_tools_changed()
        await asyncio.sleep(0)

    async def notify_prompts_changed(self) -> None:
        self.mcp_server.notify_prompts_changed()
        await asyncio.sleep(0)

    async def notify_resources_changed(self) -> None:
        self.mcp_server.notify_resources_changed()
        await asyncio.sleep(0)

    async def notify_resource_updated(self, uri: object) -> None:
        self.mcp_server.notify_resource_updated(uri)
        await asyncio.sleep(0)


awaited_on("", Context)


class SyncContext(SyncRounds):
    """See `Context`. Each method may be called from any thread."""

    def __init__(self, call: Call, dispatcher: Dispatcher) -> None:
        self._call = call
        self._dispatcher = dispatcher
        server = dispatcher.server
        self.notify_tools_changed = server.notify_tools_changed
        self.notify_prompts_changed = server.notify_prompts_changed
        self.notify_resources_changed = server.notify_resources_changed
        self.notify_resource_updated = server.notify_resource_updated

    @property
    def handles(self) -> SyncHandles:
        return SyncHandles(self._call)

    def report_progress(
        self, progress: float, total: float | None = None, message: str | None = None
    ) -> bool:
        return self._call.report_progress(progress, total, message)

    def log(self, level: LogLevel, data: Any, *, logger_name: str | None = None) -> None:
        if self._call.wants_log(level):
            self._call.log(level, logger_name, encode(data))

    def debug(self, data: Any, *, logger_name: str | None = None) -> None:
        self.log("debug", data, logger_name=logger_name)

    def info(self, data: Any, *, logger_name: str | None = None) -> None:
        self.log("info", data, logger_name=logger_name)

    def warning(self, data: Any, *, logger_name: str | None = None) -> None:
        self.log("warning", data, logger_name=logger_name)

    def error(self, data: Any, *, logger_name: str | None = None) -> None:
        self.log("error", data, logger_name=logger_name)

    def close_sse_stream(self) -> None:
        self._call.close_stream()


class _Headers(Mapping[str, str]):
    def __init__(self, call: Call, names: list[str]) -> None:
        self._call = call
        self._names = names

    def __getitem__(self, name: str) -> str:
        value = self._call.header(name)
        if value is None:
            raise KeyError(name)
        return value

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
