"""The client's side of notifications: those that are unread, and the callbacks that they start."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import itertools
import json
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from ._record import Record, from_wire

Callback = Callable[..., Any]

# Beyond this many unread notifications, or this much of their text, the oldest are dropped.
_MAX_UNREAD = 65_536
_MAX_UNREAD_CHARACTERS = 32 << 20
# While this many callbacks have not ended, notifications start no more.
_MAX_CALLBACKS = 65_536


class Hearing:
    def __init__(self, logging_callback: Callback | None, message_handler: Callback | None) -> None:
        self.callbacks: set[asyncio.Task[None]] = set()
        self._logging_callback = logging_callback
        self._message_handler = message_handler
        self._progress_callbacks: dict[str, Callback] = {}
        self._tokens = itertools.count()
        self._unread: deque[str] = deque()
        self._unread_characters = 0
        self._arrived = asyncio.Event()

    def hear(self, text: str, notification: dict[str, Any], params: dict[str, Any]) -> None:
        self._unread.append(text)
        self._unread_characters += len(text)
        while len(self._unread) > _MAX_UNREAD or (
            self._unread_characters > _MAX_UNREAD_CHARACTERS and len(self._unread) > 1
        ):
            self._take()
        self._arrived.set()
        self._call_back(self._message_handler, from_wire(notification))
        method, token = notification.get("method"), params.get("progressToken")
        if method == "notifications/message" and "level" in params:
            self._call_back(self._logging_callback, from_wire(params))
        elif method == "notifications/progress" and isinstance(token, str) and "progress" in params:
            report = map(params.get, ("progress", "total", "message"))
            self._call_back(self._progress_callbacks.get(token), *report)

    async def next(self) -> Record:
        while not self._unread:
            self._arrived.clear()
            await self._arrived.wait()
        notification: Record = from_wire(json.loads(self._take()))
        return notification

    @contextlib.contextmanager
    def progress(self, callback: Callback | None) -> Iterator[dict[str, str]]:
        """The metadata of a request whose progress goes to `callback`."""
        token = f"progress-{next(self._tokens)}"
        if callback:
            self._progress_callbacks[token] = callback
        try:
            yield {"progressToken": token} if callback else {}
        finally:
            self._progress_callbacks.pop(token, None)

    async def finish_callbacks(self) -> None:
        # A callback that makes a request of its own must not wait for itself.
        if asyncio.current_task() in self.callbacks:
            return
        for task in list(self.callbacks):
            await asyncio.wait([task])
            self.callbacks.discard(task)
            task.result()

    def _take(self) -> str:
        self._unread_characters -= len(self._unread[0])
        return self._unread.popleft()

    def _call_back(self, callback: Callback | None, *args: Any) -> None:
        async def run(callback: Callback) -> None:
            if inspect.isawaitable(result := callback(*args)):
                await result
            # One that fails stays, for the next request to raise its exception.
            self.callbacks.discard(task)

        if callback and len(self.callbacks) < _MAX_CALLBACKS:
            # Not `create_task`: a loop with an eager task factory would run it before it is recorded.
            task = asyncio.Task(run(callback))
            self.callbacks.add(task)
