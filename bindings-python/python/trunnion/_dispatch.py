"""Running handlers as tasks of one asyncio loop, inside the server's lifespan."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import gc
import inspect
import sys
from collections.abc import AsyncIterator, Awaitable, Iterator
from typing import TYPE_CHECKING, Any

from ._context import Context, current
from ._forks import ForkWatch, end_child
from ._hub import Hub
from ._native import Call, Later
from ._observing import AuditReader, read_log
from ._results import Finish, fail
from ._stalls import StallWatch
from ._workers import Workers

if TYPE_CHECKING:
    from ._server import MCPServer

# The seconds that cancelled handlers get to end before the lifespan is left without them.
_UNWIND = 0.5


async def acquire(server: MCPServer) -> Dispatcher:
    """Transports and test clients that use a server at one time share a dispatcher, and so a lifespan."""
    loop = asyncio.get_running_loop()
    while dispatcher := server._dispatcher:
        if dispatcher.loop.is_closed():
            dispatcher.abandon()
        elif dispatcher.loop is not loop:
            raise RuntimeError("this server is being served on another event loop")
        elif dispatcher.users:
            break
        else:
            await asyncio.wait([dispatcher.life])
    else:
        dispatcher = server._dispatcher = Dispatcher(server)
    dispatcher.users += 1
    try:
        await asyncio.wait([dispatcher.ready, dispatcher.life], return_when=asyncio.FIRST_COMPLETED)
        if not dispatcher.ready.done():
            dispatcher.life.result()
            raise RuntimeError("the lifespan ended before the server started")
    except BaseException:
        await dispatcher.release()
        raise
    return dispatcher


@contextlib.asynccontextmanager
async def dispatching(server: MCPServer) -> AsyncIterator[Dispatcher]:
    dispatcher = await acquire(server)
    try:
        yield dispatcher
    finally:
        await dispatcher.release()


def _context_of(task: asyncio.Task[Any] | None) -> Context | None:
    if task is None:
        return None
    if sys.version_info >= (3, 12):
        return task.get_context().get(current)
    # Here only the collector is shown a task's variables. They come before those of its callbacks.
    return next((it.get(current) for it in gc.get_referents(task) if type(it) is contextvars.Context), None)


class Dispatcher(Hub):
    def __init__(self, server: MCPServer) -> None:
        super().__init__(server._native.open_inbox())
        self.server = server
        self._log = read_log()
        self.users = 0
        self.lifespan_state: Any = None
        # The context variables of mounted requests, for as long as the engine has their calls.
        self.requests: dict[int, contextvars.Context] = {}
        self.ready: asyncio.Future[None] = self.loop.create_future()
        self.fork = ForkWatch()
        self.workers = Workers(self)
        self.unused = asyncio.Event()
        self._handlers = server._handlers
        self._tasks: dict[int, asyncio.Task[Any] | None] = {}
        self._steps: dict[Call, set[asyncio.Future[None]]] = {}
        self._awaited: set[int] = set()
        self._variables = contextvars.Context()
        self._stalls = StallWatch(self, self._tasks)
        # A task of its own, because a lifespan has to be left in the task that entered it.
        self.life = self.loop.create_task(self._live())
        self.life.add_done_callback(self._detach)

    def holder(self) -> Context | None:
        """The call whose handler the loop is running now, or a task that the handler has started."""
        return _context_of(asyncio.current_task(self.loop))

    @property
    def is_held_by_handler(self) -> bool:
        """Whether there is a holder, whose handler has not returned."""
        holder = self.holder()
        # A copy, because another thread asks.
        return holder is not None and any(_context_of(task) is holder for task in self._tasks.copy().values())

    def variables_of(self, call: Call) -> contextvars.Context:
        if not self.requests or call.handler in self.server._hooks:
            return self._variables.copy()
        return self.requests.get(call.origin or 0, self._variables).copy()

    async def verdict(self, later: Later) -> tuple[str, str | None]:
        with self.expecting() as (listener, given):
            self._awaited.add(listener)
            try:
                later.then(self.inbox, listener)
                return await given
            finally:
                self._awaited.remove(listener)

    @contextlib.contextmanager
    def stepping(self, call: Call) -> Iterator[None]:
        """Marks a step as under way, which a question that is asked beside it then waits for."""
        ended: asyncio.Future[None] = self.loop.create_future()
        steps = self._steps.setdefault(call, set())
        steps.add(ended)
        try:
            yield
        finally:
            ended.set_result(None)
            steps.remove(ended)
            if not steps:
                del self._steps[call]

    async def release(self) -> None:
        """Undoes `acquire`. The last user waits for the lifespan's end, and gets its exception."""
        self.users -= 1
        if self.users and not self.life.done():
            return
        self.unused.set()
        if not self.ready.done():
            self.life.cancel()
        await asyncio.wait([self.life])
        if not self.life.cancelled():
            self.life.result()

    def abandon(self) -> None:
        """Lets go of all that it holds, when its loop has been stopped without cancelling its tasks."""
        self._let_go()
        self._stalls.wake()
        self._log.close()
        if self.server._dispatcher is self:
            self.server._dispatcher = None
        if not self.life.done() and not self.loop.is_closed():
            self.loop.call_soon_threadsafe(self.life.cancel)

    async def _live(self) -> None:
        lifespan = self.server._lifespan
        async with lifespan(self.server) if lifespan else contextlib.nullcontext() as self.lifespan_state:
            self._variables = contextvars.copy_context()
            if self.server._audit_sink is not None:
                AuditReader(self.server._audit_sink, self.inbox.audit())
            self.open()
            self.ready.set_result(None)
            try:
                await self.unused.wait()
                deadline = self.loop.time() + _UNWIND
                while self.server.calls() and self.loop.time() < deadline:
                    await asyncio.sleep(0.002)
            finally:
                self.shut()
                # Now, because leaving the lifespan may wait for whoever waits for these.
                for listener in self._awaited:
                    self.listeners[listener]("ended", None)
                for task in filter(None, self._tasks.values()):
                    task.cancel()

    def _detach(self, _: object) -> None:
        self.abandon()
        self.requests.clear()
        # There are listeners left only if the lifespan failed, or was cancelled, while the server was in use.
        for listener in list(self.listeners.values()):
            listener("ended", None)

    def _drain(self) -> None:
        for event in self.inbox.drain():
            if not isinstance(event, Call):
                self._hear(*event)
            elif self.requests:
                self.variables_of(event).run(self.loop.create_task, self.run_on_loop(event))
            else:
                self.loop.create_task(self.run_on_loop(event))

    def _hear(self, name: str, number: int, value: Any) -> None:
        if name == "cancelled":
            if task := self._tasks.get(number):
                task.cancel()
        elif name == "worker":
            self.workers.start(pool=value)
        elif name == "released":
            self.requests.pop(number, None)
        else:
            super()._hear(name, number, value)

    def enter(self, call: Call, arguments: dict[str, Any]) -> tuple[Any, Finish]:
        invoke, finish = self._handlers[call.handler]
        context: Context = Context(call, self)
        current.set(context)
        return invoke(arguments, context), finish

    async def run_on_loop(self, call: Call, begun: tuple[Awaitable[Any], Finish] | None = None) -> None:
        id = call.watch()
        self._tasks[id] = asyncio.current_task(self.loop)
        if self._stalls.is_asleep:
            self._stalls.wake()
        try:
            if begun:
                result, finish = begun
            elif (arguments := call.begin()) is None:
                return
            else:
                result, finish = self.enter(call, arguments)
            if inspect.isawaitable(result):
                result = await result
            if self.fork.is_child:
                end_child()
            finish(call, result)
        except BaseException as fault:
            if self.fork.is_child:
                end_child(fault)
            if isinstance(fault, KeyboardInterrupt):
                fail(call, fault)
                raise
            # A step that ended after its entry would go unrecorded, and so run again.
            if call in self._steps and call.suspended and not call.cancelled:
                with contextlib.suppress(asyncio.CancelledError):
                    await asyncio.wait(self._steps[call])
            if not await self._is_cut_off(call):
                fail(call, fault)
        finally:
            del self._tasks[id]

    async def _is_cut_off(self, call: Call) -> bool:
        """Whether a task's handler failed as the dispatcher went. Left open, the task is then handed back."""
        if call.task_id is None or call.cancelled or call.suspended:
            return False
        # When all of a loop's coroutines are cancelled at once, the dispatcher's may be the later to notice.
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(0)
        return not self.is_open
