"""The life of the transport behind a server's ASGI applications.

The engine's side outlives event loops, so sessions survive a test client that makes one for each request.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import signal
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ._dispatch import Dispatcher, acquire
from ._forks import ForkWatch
from ._native import Serving
from ._system import STOPPING_SIGNALS
from ._waiting import in_own_thread

if TYPE_CHECKING:
    from ._server import MCPServer

# The seconds between looks at the ASGI server, and at a start or a stop on another loop.
_SERVER_POLL = 0.1
_LOOP_POLL = 0.005


class Mount:
    def __init__(self, server: MCPServer) -> None:
        self._server = server
        self._serving: Serving | None = None
        self._dispatcher: Dispatcher | None = None
        self._fork: ForkWatch | None = None
        # A start or a stop that is under way.
        self._change: asyncio.Task[None] | None = None
        # The blocks of `async with` that are open.
        self._entries = 0
        self._exchanges = 0
        self._is_draining = False
        self._watched: asyncio.AbstractEventLoop | None = None

    async def enter(self) -> None:
        self._entries += 1
        try:
            while not await self._settle():
                pass
            await self.started(contextvars.copy_context())
        except BaseException:
            await self.leave()
            raise

    async def leave(self) -> None:
        self._entries -= 1
        while not self._entries and not await self._settle():
            pass
        if not self._entries:
            self._change = asyncio.create_task(self._stop())
            await asyncio.shield(self._change)

    async def started(self, variables: contextvars.Context | None = None) -> tuple[Serving, Dispatcher]:
        """`variables` are for the lifespan, hooks and tasks. A request must not lend them its own."""
        if self._fork and self._fork.is_child:
            raise RuntimeError("this server was started before the process forked; fork before its first use")
        loop = asyncio.get_running_loop()
        while True:
            serving, dispatcher = self._serving, self._dispatcher
            is_live = dispatcher and dispatcher.is_open and dispatcher.loop.is_running()
            # While it drains, the engine refuses requests. Those of a later web server start it anew.
            if serving and dispatcher and is_live and (not self._is_draining or _has_stopped_listening(loop)):
                return serving, dispatcher
            if await self._settle():
                clean = contextvars.Context() if variables is None else variables
                self._change = clean.run(loop.create_task, self._start())
                await asyncio.shield(self._change)

    @contextlib.contextmanager
    def exchanging(self) -> Iterator[None]:
        self._exchanges += 1
        if self._watched is not (loop := asyncio.get_running_loop()):
            self._watched = loop
            loop.call_later(_SERVER_POLL, self._watch, loop, context=contextvars.Context())
        try:
            yield
        finally:
            self._exchanges -= 1

    async def _settle(self) -> bool:
        """Tells whether no change was under way. Otherwise it waits, and the caller has to look again."""
        change = self._change
        if change is None or change.done() or not change.get_loop().is_running():
            return True
        if change.get_loop() is asyncio.get_running_loop():
            await asyncio.wait([change])
        else:
            await asyncio.sleep(_LOOP_POLL)
        return False

    async def _start(self) -> None:
        await (self._stop() if self._is_draining else self._release())
        self._fork = self._fork or ForkWatch()
        self._dispatcher = await acquire(self._server)

        def start() -> None:
            self._serving = self._server._native.mount()

        if self._serving is None:
            try:
                await in_own_thread(start)
            except BaseException:
                await self._stop()
                raise

    async def _stop(self) -> None:
        try:
            if serving := self._serving:
                serving.stop()
                await in_own_thread(serving.join)
        finally:
            self._serving, self._is_draining = None, False
            await self._release()

    async def _release(self) -> None:
        dispatcher, self._dispatcher = self._dispatcher, None
        if dispatcher is None:
            return
        if dispatcher.loop is asyncio.get_running_loop():
            await dispatcher.release()
            return
        dispatcher.users -= 1
        if dispatcher.users:
            return
        with contextlib.suppress(RuntimeError):  # The loop is closed.
            dispatcher.loop.call_soon_threadsafe(dispatcher.unused.set)
        while dispatcher.loop.is_running() and self._server._dispatcher is dispatcher:
            await asyncio.sleep(_LOOP_POLL)
        dispatcher.abandon()

    def _watch(self, loop: asyncio.AbstractEventLoop) -> None:
        if self._serving and _has_stopped_listening(loop):
            self._is_draining = True
            self._serving.stop()
        if self._exchanges and self._watched is loop:
            loop.call_later(_SERVER_POLL, self._watch, loop)
        elif self._watched is loop:
            self._watched = None


def _has_stopped_listening(loop: asyncio.AbstractEventLoop) -> bool:
    """uvicorn waits for open responses before it ends the lifespan, and ASGI has no event for that wait.

    Its server is found as the owner of a signal's handler. The listeners tell more than `should_exit`,
    which is set while `timeout_lame_duck` still serves, and is not when `limit_max_requests` ends a worker.
    """
    for number in STOPPING_SIGNALS:
        owner = getattr(signal.getsignal(number), "__self__", None)
        if hasattr(owner, "should_exit") and (listeners := getattr(owner, "servers", None)):
            return all(one.get_loop() is loop and not one.is_serving() for one in listeners)
    return False
