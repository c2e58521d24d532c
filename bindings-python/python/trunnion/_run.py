"""Serving a transport, and `run`'s charge of the process: its event loop, its signals and its end."""

from __future__ import annotations

import asyncio
import contextlib
import errno
import io
import os
import sys
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ._dispatch import Dispatcher, dispatching
from ._native import Serving
from ._porting import NO_SSE
from ._signals import stopping_on_signals
from ._waiting import in_own_thread

if TYPE_CHECKING:
    from ._server import MCPServer

# Once stdio's client has gone, the seconds for leaving the lifespan, and then for the code after `run`.
_LIFESPAN_GRACE = 5
_EXIT_GRACE = 2
# The seconds for the program's own tasks to end once they are cancelled.
_TASK_GRACE = 0.5
# After a signal and the drain, the seconds for a handler to let go of the event loop.
_BLOCKED_GRACE = 2


class Run:
    def __init__(self, server: MCPServer, transport: str, host: str | None, port: int | None) -> None:
        if transport == "streamable-http":
            host = host or "127.0.0.1"
            host = f"[{host}]" if ":" in host and not host.startswith("[") else host
            asked = f"{host}:{8000 if port is None else port}"
        elif transport == "sse":
            raise ValueError(NO_SSE)
        elif transport != "stdio":
            raise ValueError(f'the transport must be "stdio" or "streamable-http", not {transport!r}')
        elif host is not None or port is not None:
            raise ValueError('host and port need the transport "streamable-http"')
        else:
            asked = None
        self._server = server
        self._address = server._native.address_for_run(asked)
        self._serving: Serving | None = None
        self._is_signalled = False
        self._loop_is_free = threading.Event()

    async def serve(self, *, owns_process: bool = False) -> None:
        is_stdio = self._address is None
        stopped = asyncio.Event()
        async with contextlib.AsyncExitStack() as stack:
            with _streams_set_aside() if is_stdio else contextlib.nullcontext():
                dispatcher = await stack.enter_async_context(dispatching(self._server))
            listener = dispatcher.listen(lambda *_: stopped.set())
            stack.callback(dispatcher.listeners.pop, listener)
            try:
                serving = await self._start(dispatcher, listener, ends_process=is_stdio and owns_process)
                await stopped.wait()
            except asyncio.CancelledError:
                if self._serving:
                    self._serving.stop()
                    await stopped.wait()
                raise
            finally:
                self._loop_is_free.set()
                # If it was the lifespan that ended, the engine still runs, and has tasks to hand back.
                if self._serving and not dispatcher.is_open:
                    self._serving.stop()
                    await in_own_thread(self._serving.join)
            serving.stop()
            serving.exit_within(_LIFESPAN_GRACE)

    async def _start(self, dispatcher: Dispatcher, listener: int, *, ends_process: bool) -> Serving:
        def start() -> Serving:
            self._serving = self._server._native.start(
                dispatcher.inbox, listener, self._address, ends_process
            )
            return self._serving

        if self._address is not None:
            try:
                return await in_own_thread(start)
            except OSError as fault:
                if f"(os error {errno.EADDRINUSE})" not in str(fault):
                    raise
                raise OSError(errno.EADDRINUSE, str(fault)) from None
        # Until the engine has the standard streams, a print in the lifespan's tasks would reach the client.
        with contextlib.redirect_stdout(sys.stderr):
            return await in_own_thread(start)

    def serve_blocking(self) -> None:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            loop = asyncio.new_event_loop()
        else:
            raise RuntimeError("run() starts an event loop; inside one, use `await run_async()`")
        asyncio.set_event_loop(loop)
        main = loop.create_task(self.serve(owns_process=True))
        with stopping_on_signals(lambda: self._stop(main)):
            try:
                loop.run_until_complete(main)
            except asyncio.CancelledError:
                if not self._is_signalled:
                    raise
            finally:
                _close(loop)
                if self._serving:
                    self._serving.exit_within(_EXIT_GRACE)

    def _stop(self, main: asyncio.Task[None]) -> None:
        self._is_signalled = True
        if self._serving:
            self._serving.stop()
            with contextlib.suppress(RuntimeError):  # The system allows no more threads.
                threading.Thread(target=self._exit_if_blocked, args=[self._serving], daemon=True).start()
        elif not main.done():
            main.get_loop().call_soon_threadsafe(main.cancel)

    def _exit_if_blocked(self, serving: Serving) -> None:
        """The program's own code is waited for, however long it holds the loop. A handler is not."""
        serving.join()
        while not self._loop_is_free.wait(_BLOCKED_GRACE):
            if (dispatcher := self._server._dispatcher) and dispatcher.is_held_by_handler:
                os._exit(0)


def _close(loop: asyncio.AbstractEventLoop) -> None:
    """As `asyncio.run` ends, but without waiting for ever on a task or thread that will not stop."""
    for task in asyncio.all_tasks(loop):
        task.cancel()
    if tasks := asyncio.all_tasks(loop):
        loop.run_until_complete(asyncio.wait(tasks, timeout=_TASK_GRACE))
    loop.run_until_complete(asyncio.wait([loop.create_task(loop.shutdown_asyncgens())], timeout=_TASK_GRACE))
    # Each abandoned task would otherwise be reported when it is collected.
    loop.set_exception_handler(lambda *_: None)
    asyncio.set_event_loop(None)
    loop.close()


@contextlib.contextmanager
def _streams_set_aside() -> Iterator[None]:
    """The engine guards the standard streams once it has them. This keeps the lifespan off them before."""
    saved = [os.dup(0), os.dup(1)]
    with open(os.devnull, "rb") as null:
        os.dup2(null.fileno(), 0)
    os.dup2(2, 1)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    try:
        yield
    finally:
        for number, copy in enumerate(saved):
            os.dup2(copy, number)
            os.close(copy)
