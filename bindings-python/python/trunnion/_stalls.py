"""Finding the async handler that blocks the event loop. A thread looks, so that calls measure nothing."""

from __future__ import annotations

import contextlib
import inspect
import sys
import threading
import time
import weakref
from collections.abc import Sized
from types import FrameType
from typing import TYPE_CHECKING

from ._native import log_error

if TYPE_CHECKING:
    from ._dispatch import Dispatcher

# Looks are counted, and not seconds: a process that the system does not run gets no looks either.
_BETWEEN_LOOKS = 0.1
_LOOKS_AT_ONE_PLACE = 8
_LOOKS_IN_ONE_TURN = 50
# Each handler is reported once, and this many in all.
_MAX_REPORTS = 256


class StallWatch:
    """It sleeps while `calls` is empty. Whoever adds one calls `wake` afterwards, if `is_asleep`."""

    def __init__(self, dispatcher: Dispatcher, calls: Sized) -> None:
        self.is_asleep = True
        # The thread outlasts a stop by one look, and must not keep the server for that long.
        self._dispatcher: Dispatcher = weakref.proxy(dispatcher)
        self._calls = calls
        self._loop_thread = threading.get_ident()
        self._woken = threading.Event()
        self._is_started = False
        self._reported: set[str] = set()

    def wake(self) -> None:
        self.is_asleep = False
        self._woken.set()
        if not self._is_started and self._dispatcher.is_open:
            self._is_started = True
            with contextlib.suppress(RuntimeError):  # The system allows no more threads.
                threading.Thread(target=self._watch, name="trunnion-stalls", daemon=True).start()

    def _watch(self) -> None:
        with contextlib.suppress(ReferenceError):
            self._look_while_open()

    def _look_while_open(self) -> None:
        while self._dispatcher.is_open:
            time.sleep(_BETWEEN_LOOKS)
            if self._dispatcher.holder():
                with contextlib.suppress(RuntimeError):  # The loop is closed.
                    self._follow_turn()
            self._woken.clear()
            self.is_asleep = True
            if not self._calls and self._dispatcher.is_open:
                self._woken.wait()
            self.is_asleep = False

    def _follow_turn(self) -> None:
        """One turn of the loop may be long for its many calls, so only a single holder counts."""
        holder, turned = self._dispatcher.holder(), threading.Event()
        self._dispatcher.loop.call_soon_threadsafe(turned.set)
        last, repeats = None, 0
        for look in range(1, _LOOKS_IN_ONE_TURN + 1):
            frame = sys._current_frames().get(self._loop_thread)
            if not (frame and holder and holder is self._dispatcher.holder()) or turned.is_set():
                return
            place = (frame.f_code, frame.f_lasti)
            last, repeats = place, repeats + 1 if place == last else 1
            if repeats == _LOOKS_AT_ONE_PLACE or look == _LOOKS_IN_ONE_TURN:
                self._report(f"{holder.kind} {holder.name!r}", frame)
                return
            time.sleep(_BETWEEN_LOOKS)

    def _report(self, handler: str, frame: FrameType | None) -> None:
        while frame and not frame.f_code.co_flags & inspect.CO_COROUTINE:
            frame = frame.f_back
        if not frame or handler in self._reported or len(self._reported) >= _MAX_REPORTS:
            return
        code = frame.f_code
        if frame.f_globals.get("__package__") != __package__:
            where = f"{code.co_name} ({code.co_filename}:{frame.f_lineno})"
        elif code.co_name == "step":
            where = "the function of a ctx.step"
        else:  # A plain function that has asked for the loop, by `run_in_thread=False`.
            return
        self._reported.add(handler)
        log_error(
            f"the {handler} is blocking the event loop, and so all other async handlers, in {where}. "
            "Write it with plain `def`, which runs in a thread, or await `asyncio.to_thread(...)` there"
        )
