"""The engine's log and audit trail. Each has a thread, so that a slow reader holds up nothing else."""

from __future__ import annotations

import asyncio
import atexit
import contextlib
import contextvars
import functools
import inspect
import json
import os
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from . import _native

AuditSink = Callable[[dict[str, Any]], object]

# The levels that `logging` lacks.
_LEVELS = {"notice": "info", "alert": "critical", "emergency": "critical"}


def read_log() -> _native.Mailbox:
    """Passes the log to `logging`, until the mailbox is closed."""
    _end_log_at_exit(os.getpid())
    mailbox = _native.open_log()
    _read(mailbox, "trunnion-log", _log)
    return mailbox


class AuditReader:
    """Passes events to a sink in order, until the mailbox is closed."""

    def __init__(self, sink: AuditSink, mailbox: _native.Mailbox) -> None:
        self._sink = sink
        self._loop = asyncio.get_running_loop()
        self._is_failing = False
        _read(mailbox, "trunnion-audit", self._deliver)

    def _deliver(self, lines: list[str]) -> bool:
        pending = self._call_sink(lines)
        # The rest of the batch moves to the loop too. At one event a turn, a busy loop would lose most.
        if (first := next(pending, None)) is not None:
            asyncio.run_coroutine_threadsafe(self._await_all(first, pending), self._loop).result()
        return True

    def _call_sink(self, lines: list[str]) -> Iterator[Awaitable[object]]:
        for line in lines:
            try:
                result = self._sink(json.loads(line))
            except BaseException:
                self._report()
                continue
            if inspect.isawaitable(result):
                yield result
            else:
                self._is_failing = False

    async def _await_all(self, result: Awaitable[object] | None, rest: Iterator[Awaitable[object]]) -> None:
        while result is not None:
            try:
                await result
                self._is_failing = False
            except (Exception, SystemExit):
                self._report()
            result = next(rest, None)

    def _report(self) -> None:
        """Only the first of several failures in a row, or there would be two for each request."""
        if not self._is_failing:
            _native.log_error(f"the audit sink failed: {traceback.format_exc()}")
        self._is_failing = True


def _read(mailbox: _native.Mailbox, name: str, deliver: Callable[[list[str]], bool]) -> None:
    def read() -> None:
        while (lines := mailbox.receive()) is not None:
            was_taken = False
            # The engine's thread is waiting, and must be answered whatever happens.
            with contextlib.suppress(BaseException):
                was_taken = deliver(lines)
            mailbox.acknowledge(was_taken)

    try:
        threading.Thread(target=contextvars.copy_context().run, args=[read], name=name, daemon=True).start()
    except RuntimeError:
        mailbox.close()
        raise


def _log(entry: list[str]) -> bool:
    import logging

    level, message = entry
    logger = logging.getLogger("trunnion")
    if not logger.hasHandlers():
        return False
    logger.log(getattr(logging, _LEVELS.get(level, level).upper()), message)
    return True


@functools.cache
def _end_log_at_exit(process: int) -> None:
    # A forked child has none of the threads that this would wait for.
    atexit.register(lambda: _native.end_log() if os.getpid() == process else None)
