"""Running handlers: coroutines as tasks of one asyncio loop, and plain functions on worker threads."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import gc
import inspect
import itertools
import sys
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import TYPE_CHECKING, Any

from ._context import Context, current
from ._forks import ForkWatch, end_child
from ._native import Call, Later
from ._observing import AuditReader, read_log
from ._results import Finish, fail

if TYPE_CHECKING:
    from ._server import MCPServer

Listener = Callable[[str, Any], None]

# The seconds that cancelled handlers get to end before the lifespan is left without them.
_UNWIND = 0.5
# The seconds between attempts to start a worker while the system allows no more threads.
_THREAD_RETRY = 0.1


@contextlib.asynccontextmanager
async def dispatching(server: MCPServer) -> AsyncIterator[Dispatcher]:
    """Transports and test clients that use a server at one time share a dispatcher, and so a lifespan."""
    loop = asyncio.get_running_loop()
    while (dispatcher := server._dispatcher) and not dispatcher.loop.is_closed():
        if dispatcher.loop is not loop:
            raise RuntimeError("this server is being served on another event loop")
        if dispatcher.users:
            break
        await asyncio.wait([dispatcher.life])
    else:
        dispatcher = server._dispatcher = Dispatcher(server)
    dispatcher.users += 1
    try:
        await asyncio.wait([dispatcher.ready, dispatcher.life], return_when=asyncio.FIRST_COMPLETED)
        if not dispatcher.ready.done():
            dispatcher.life.result()
            raise RuntimeError("the lifespan ended before the server started")
        yield dispatcher
    finally:
        dispatcher.users -= 1
        if not dispatcher.users or dispatcher.life.done():
            await dispatcher.close()


def _context_of(task: asyncio.Task[Any] | None) -> Context | None:
    if task is None:
        return None
    if sys.version_info >= (3, 12):
        return task.get_context().get(current)
    # Here only the collector is shown a task's variables. They come before those of its callbacks.
    return next((it.get(current) for it in gc.get_referents(task) if type(it) is contextvars.Context), None)


class Dispatcher:
    def __init__(self, server: MCPServer) -> None:
        self.server = server
        self.loop = asyncio.get_running_loop()
        self.inbox = server._native.open_inbox()
        self._log = read_log()
        self.users = 0
        # Whether what arrives in the inbox will be read.
        self.is_open = False
        self.lifespan_state: Any = None
        self.listeners: dict[int, Listener] = {}
        self.ready: asyncio.Future[None] = self.loop.create_future()
        self._unused = asyncio.Event()
        self._handlers = server._handlers
        self._numbers = itertools.count(1)
        self._tasks: dict[int, asyncio.Task[Any] | None] = {}
        self._steps: dict[Call, set[asyncio.Future[None]]] = {}
        self._awaited: set[int] = set()
        self._errands: dict[int, Callable[[], None]] = {}
        self._variables = contextvars.Context()
        self._fork = ForkWatch()
        # A task of its own, because a lifespan has to be left in the task that entered it.
        self.life = self.loop.create_task(self._live())
        self.life.add_done_callback(self._detach)

    @property
    def is_held_by_handler(self) -> bool:
        """Whether the loop is running a handler that has not returned, or a task that one has started."""
        holder = _context_of(asyncio.current_task(self.loop))
        # A copy, because another thread asks.
        return holder is not None and any(_context_of(task) is holder for task in self._tasks.copy().values())

    def listen(self, listener: Listener) -> int:
        number = next(self._numbers)
        self.listeners[number] = listener
        return number

    async def verdict(self, later: Later) -> tuple[str, str | None]:
        given: asyncio.Future[tuple[str, str | None]] = self.loop.create_future()
        listener = self.listen(lambda *verdict: None if given.done() else given.set_result(verdict))
        self._awaited.add(listener)
        try:
            later.then(self.inbox, listener)
            return await given
        finally:
            self._awaited.remove(listener)
            del self.listeners[listener]

    async def in_worker(self, call: Call, work: Callable[[], Any]) -> Any:
        """Runs a plain handler for its middleware.

        A thread cannot be stopped, and its call counts until it ends. So a cancellation waits for it, unless
        the dispatcher has gone.
        """
        ended: asyncio.Future[tuple[Any, BaseException | None]] = self.loop.create_future()
        variables = contextvars.copy_context()
        cancellation: asyncio.CancelledError | None = None

        def run() -> None:
            result, fault = None, None
            try:
                if cancellation or call.cancelled:
                    raise cancellation or asyncio.CancelledError
                result = variables.run(work)
            except BaseException as raised:
                fault = raised
            if self._fork.is_child:
                end_child(fault)
            with contextlib.suppress(RuntimeError):  # The loop is closed.
                self.loop.call_soon_threadsafe(ended.set_result, (result, fault))

        if self.is_open:
            number = next(self._numbers)
            self._errands[number] = run
            self.inbox.send_errand(call, number)
        while not ended.done():
            if not self.is_open:
                raise cancellation or asyncio.CancelledError
            try:
                await asyncio.wait([ended])
            except asyncio.CancelledError as cancelled:
                cancellation = cancelled
        result, fault = ended.result()
        if fault is not None:
            raise fault
        if cancellation:
            if inspect.iscoroutine(result):
                result.close()
            raise cancellation
        return result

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

    async def close(self) -> None:
        self._unused.set()
        if not self.ready.done():
            self.life.cancel()
        await asyncio.wait([self.life])
        if not self.life.cancelled():
            self.life.result()

    async def _live(self) -> None:
        lifespan = self.server._lifespan
        async with lifespan(self.server) if lifespan else contextlib.nullcontext() as self.lifespan_state:
            # The reader keeps the variables that are set now, and each task that it makes copies them.
            self._variables = contextvars.copy_context()
            if self.server._audit_sink is not None:
                AuditReader(self.server._audit_sink, self.inbox.audit())
            self.loop.add_reader(self.inbox.fileno(), self._drain)
            self.is_open = True
            self.ready.set_result(None)
            try:
                await self._unused.wait()
                deadline = self.loop.time() + _UNWIND
                while self.server.calls() and self.loop.time() < deadline:
                    await asyncio.sleep(0.002)
            finally:
                self._drain()
                self.is_open = False
                self.inbox.close()
                # Now, because leaving the lifespan may wait for whoever waits for these.
                for listener in self._awaited:
                    self.listeners[listener]("ended", None)
                for task in filter(None, self._tasks.values()):
                    task.cancel()

    def _detach(self, _: object) -> None:
        self.loop.remove_reader(self.inbox.fileno())
        self.inbox.close()
        self._log.close()
        self.server._dispatcher = None
        # There are listeners left only if the lifespan failed, or was cancelled, while the server was in use.
        for listener in self.listeners.values():
            listener("ended", None)

    def _drain(self) -> None:
        for event in self.inbox.drain():
            if isinstance(event, Call):
                self.loop.create_task(self._run_on_loop(event))
                continue
            name, number, value = event
            if name == "cancelled":
                if task := self._tasks.get(number):
                    task.cancel()
            elif name == "worker":
                self._start_worker(pool=value)
            elif listener := self.listeners.get(number):
                listener(name, value)

    def _enter(self, call: Call, arguments: dict[str, Any]) -> tuple[Any, Finish]:
        invoke, finish = self._handlers[call.handler]
        context: Context = Context(call, self)
        current.set(context)
        return invoke(arguments, context), finish

    async def _run_on_loop(self, call: Call, begun: tuple[Awaitable[Any], Finish] | None = None) -> None:
        id = call.watch()
        self._tasks[id] = asyncio.current_task(self.loop)
        try:
            if begun:
                result, finish = begun
            elif (arguments := call.begin()) is None:
                return
            else:
                result, finish = self._enter(call, arguments)
            if inspect.isawaitable(result):
                result = await result
            if self._fork.is_child:
                end_child()
            finish(call, result)
        except BaseException as fault:
            if self._fork.is_child:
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

    def _start_worker(self, pool: int) -> None:
        def retry() -> None:
            if self.is_open:
                self.loop.call_later(_THREAD_RETRY, self._start_worker, pool)

        try:
            # A daemon, so that a function that never returns cannot keep the process alive.
            threading.Thread(target=self._work, args=[pool], name="trunnion-worker", daemon=True).start()
        except RuntimeError:  # The pool asks for each of its threads only once.
            with contextlib.suppress(RuntimeError):  # The loop is closed.
                self.loop.call_soon_threadsafe(retry)

    def _work(self, pool: int) -> None:
        while self._work_once(pool):
            pass

    def _work_once(self, pool: int) -> bool:
        work = self.inbox.next_for_worker(pool)
        if work is None:
            return False
        call, needs_spare = work
        if needs_spare:
            self._start_worker(pool)
        if isinstance(call, int):
            self._errands.pop(call)()
        else:
            self._variables.copy().run(self._run_in_thread, call)
        return True

    def _run_in_thread(self, call: Call) -> None:
        if (arguments := call.begin()) is None:
            return
        try:
            result, finish = self._enter(call, arguments)
            if self._fork.is_child:
                end_child()
            # A lambda, or a decorator's plain wrapper, may stand in front of a coroutine function.
            if hasattr(type(result), "__await__"):
                self.loop.call_soon_threadsafe(
                    self.loop.create_task, self._run_on_loop(call, (result, finish))
                )
            else:
                finish(call, result)
        except BaseException as fault:
            if self._fork.is_child:
                end_child(fault)
            if self.is_open or call.task_id is None or call.suspended:  # See `_is_cut_off`.
                fail(call, fault)
