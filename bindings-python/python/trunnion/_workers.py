"""The threads on which plain functions run."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import itertools
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._forks import end_child
from ._native import Call
from ._results import fail

if TYPE_CHECKING:
    from ._dispatch import Dispatcher

# The seconds between attempts to start a worker while the system allows no more threads.
_THREAD_RETRY = 0.1


class Workers:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        self._loop = dispatcher.loop
        self._inbox = dispatcher.inbox
        self._fork = dispatcher.fork
        self._numbers = itertools.count()
        self._errands: dict[int, Callable[[], None]] = {}

    async def run(self, call: Call, work: Callable[[], Any]) -> Any:
        """Runs a plain handler for its middleware.

        A thread cannot be stopped, and its call counts until it ends. So a cancellation waits for it, unless
        the dispatcher has gone.
        """
        ended: asyncio.Future[tuple[Any, BaseException | None]] = self._loop.create_future()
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
                self._loop.call_soon_threadsafe(ended.set_result, (result, fault))

        if self._dispatcher.is_open:
            number = next(self._numbers)
            self._errands[number] = run
            self._inbox.send_errand(call, number)
        while not ended.done():
            if not self._dispatcher.is_open:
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

    def start(self, pool: int) -> None:
        def retry() -> None:
            if self._dispatcher.is_open:
                self._loop.call_later(_THREAD_RETRY, self.start, pool)

        try:
            # A daemon, so that a function that never returns cannot keep the process alive.
            threading.Thread(target=self._work, args=[pool], name="trunnion-worker", daemon=True).start()
        except RuntimeError:  # The pool asks for each of its threads only once.
            with contextlib.suppress(RuntimeError):  # The loop is closed.
                self._loop.call_soon_threadsafe(retry)

    def _work(self, pool: int) -> None:
        while self._work_once(pool):
            pass

    def _work_once(self, pool: int) -> bool:
        work = self._inbox.next_for_worker(pool)
        if work is None:
            return False
        call, needs_spare = work
        if needs_spare:
            self.start(pool)
        if isinstance(call, int):
            self._errands.pop(call)()
        else:
            self._dispatcher.variables_of(call).run(self._run_in_thread, call)
        return True

    def _run_in_thread(self, call: Call) -> None:
        if (arguments := call.begin()) is None:
            return
        try:
            result, finish = self._dispatcher.enter(call, arguments)
            if self._fork.is_child:
                end_child()
            # A lambda, or a decorator's plain wrapper, may stand in front of a coroutine function.
            if hasattr(type(result), "__await__"):
                self._loop.call_soon_threadsafe(
                    self._loop.create_task, self._dispatcher.run_on_loop(call, (result, finish))
                )
            else:
                finish(call, result)
        except BaseException as fault:
            if self._fork.is_child:
                end_child(fault)
            if (
                self._dispatcher.is_open or call.task_id is None or call.suspended
            ):  # See `Dispatcher._is_cut_off`.
                fail(call, fault)
