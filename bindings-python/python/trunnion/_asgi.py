"""The ASGI application, which carries bytes between a web server and the engine."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import traceback
from collections.abc import Awaitable, Callable, MutableMapping
from typing import Any
from urllib.parse import quote

from ._dispatch import Dispatcher
from ._json import encode
from ._mount import Mount
from ._native import Serving, log_error
from ._principal import Principal

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
AsgiApp = Callable[[Message, Receive, Send], Awaitable[None]]

# What proxies log for a request whose client has left.
_CLIENT_LEFT = 499


class Application:
    """An object and no function, which is how Starlette's `Route` tells an application from a view."""

    def __init__(self, mount: Mount, path: str | None) -> None:
        if path is not None and not (isinstance(path, str) and path.startswith("/")):
            raise ValueError(f"streamable_http_path must begin with a slash, unlike {path!r}")
        self._mount = mount
        self._path = path and _quoted(path)
        self._has_reported_user = False

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            serving, dispatcher = await self._mount.started()
            self._report_foreign_user(scope.get("user"))
            with self._mount.exchanging():
                await _Carrier(dispatcher).carry(serving, _arrival(scope, self._path), receive, send)
        elif scope["type"] == "lifespan":
            await self._live(receive, send)
        elif scope["type"] == "websocket":
            await receive()
            await send({"type": "websocket.close", "code": 1008})
        else:
            raise ValueError(f"the ASGI protocol {scope['type']!r} is not served")

    def _report_foreign_user(self, user: object) -> None:
        if self._has_reported_user or isinstance(user, Principal):
            return
        if getattr(user, "is_authenticated", False):
            self._has_reported_user = True
            log_error(
                f'the {type(user).__name__} in scope["user"] is ignored, so its caller is anonymous unless '
                "the MCP server checks credentials itself. Put a trunnion.Principal(subject=...) there"
            )

    async def _live(self, receive: Receive, send: Send) -> None:
        phase = "startup"
        await receive()
        try:
            await self._mount.enter()
            try:
                await send({"type": "lifespan.startup.complete"})
                phase = "shutdown"
                await receive()
            finally:
                await self._mount.leave()
        except Exception:
            await send({"type": f"lifespan.{phase}.failed", "message": traceback.format_exc()})
            raise
        await send({"type": "lifespan.shutdown.complete"})


class _Carrier:
    """One request and its response. Each way, a piece is taken only when the last has been passed on."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._loop = asyncio.get_running_loop()
        self._steps: asyncio.Queue[tuple[str, Any]] = asyncio.Queue()
        self._is_hungry = asyncio.Event()
        self._is_answered = False

    async def carry(self, serving: Serving, arrival: dict[str, Any], receive: Receive, send: Send) -> None:
        dispatcher = self._dispatcher
        listener = dispatcher.listen(self._hear if dispatcher.loop is self._loop else self._hear_from_afar)
        with contextlib.ExitStack() as undo:
            undo.callback(dispatcher.listeners.pop, listener)
            if not dispatcher.is_open:  # Its loop is another, and has just ended.
                self._hear("ended", None)
            dispatcher.requests[listener] = contextvars.copy_context()
            try:
                self._exchange = serving.exchange(dispatcher.inbox, listener, arrival)
            except BaseException:
                dispatcher.requests.pop(listener, None)
                raise
            undo.callback(self._exchange.close)
            undo.callback(self._loop.create_task(self._read(receive)).cancel)
            await self._write(send)

    def _hear(self, name: str, value: Any) -> None:
        if name == "hungry":
            self._is_hungry.set()
        else:
            self._steps.put_nowait((name, value))

    def _hear_from_afar(self, name: str, value: Any) -> None:
        with contextlib.suppress(RuntimeError):  # The loop is closed.
            self._loop.call_soon_threadsafe(self._hear, name, value)

    async def _read(self, receive: Receive) -> None:
        try:
            is_read = False
            while (message := await receive())["type"] == "http.request":
                if is_read:  # Middleware that replays the body will never tell of a disconnect.
                    return
                is_read = not message.get("more_body", False)
                # The rest of an unwanted body is still read, because a disconnect comes only after it.
                if self._is_answered:
                    await asyncio.sleep(0)
                    continue
                self._is_hungry.clear()
                self._exchange.write(bytes(message.get("body", b"")), not is_read)
                if not is_read:
                    await self._is_hungry.wait()
            self._steps.put_nowait(("left", None))
        except Exception as fault:
            self._steps.put_nowait(("failed", fault))
        self._exchange.close()

    async def _write(self, send: Send) -> None:
        while (step := await self._steps.get())[0] == "part":
            head, data, more = step[1]
            try:
                if head:
                    self._is_answered = True
                    self._is_hungry.set()
                    lines = [(name.encode(), value.encode()) for name, value in head[1]]
                    await send({"type": "http.response.start", "status": head[0], "headers": lines})
                await send({"type": "http.response.body", "body": data, "more_body": more})
            except OSError:  # How some servers say that the client has left.
                return
            if not more:
                return
            self._exchange.proceed()
        if step[0] == "failed":
            raise step[1]
        if step[0] != "left":
            # Raising is ASGI's only way to drop a connection.
            raise ConnectionAbortedError("the response was not taken in time, or the MCP server has stopped")
        if not self._is_answered:  # Starlette's middleware takes a missing response for a fault.
            with contextlib.suppress(OSError):
                await send({"type": "http.response.start", "status": _CLIENT_LEFT, "headers": []})
                await send({"type": "http.response.body", "body": b""})


def _arrival(scope: Message, own_path: str | None) -> dict[str, Any]:
    path, prefix = scope["path"], scope.get("root_path", "").rstrip("/")
    if not _is_below(path, prefix):
        # `FastAPI(root_path=)` names a prefix that a proxy has taken off, and does not put it back.
        public = scope.get("app_root_path", prefix).rstrip("/") + path
        path = public if _is_below(public, prefix) else prefix + path
    # A Unix socket has a path and no port.
    local, port = scope.get("server") or (None, None)
    query, user = scope.get("query_string"), scope.get("user")
    return {
        "method": scope["method"],
        "target": (_quoted(path) or "/") + (f"?{query.decode('latin-1')}" if query else ""),
        "headers": [(name, value) for name, value in scope["headers"]],
        "peer": (scope.get("client") or [None])[0],
        "local": None if port is None else local,
        "is_tls": scope.get("scheme") == "https",
        "prefix": None if _is_routed(scope) else _quoted(prefix),
        "path": own_path,
        "principal": encode(user) if isinstance(user, Principal) else None,
    }


def _is_routed(scope: Message) -> bool:
    """Whether a framework's route has chosen the endpoint's whole path. A mount chooses only a prefix."""
    if hasattr(scope.get("route"), "endpoint"):
        return True
    if "app_root_path" not in scope:
        return "endpoint" in scope
    # Below a mount, FastAPI leaves no sign of a plain route, so its choice is made again from the top.
    return _ends_at_route(scope.get("router"), {**scope, "root_path": scope["app_root_path"]})


def _ends_at_route(router: object, scope: Message) -> bool:
    for route in getattr(router, "routes", ()):
        match, inner = route.matches(scope)
        if match.name == "FULL":
            return hasattr(route, "endpoint") or _ends_at_route(route, {**scope, **inner})
    return False


def _is_below(path: str, prefix: str) -> bool:
    return f"{path}/".startswith(f"{prefix}/")


def _quoted(path: str) -> str:
    return quote(path, safe="/:@!$&'()*+,;=", errors="replace")
