"""Reading an inbox on an event loop, and passing its events to those who listen."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from ._native import Inbox
from ._system import watch_bell

Listener = Callable[[str, Any], None]

# The whole process's, because a mounted request's number may outlive the hub that gave it.
_numbers = itertools.count(1)


class Hub:
    def __init__(self, inbox: Inbox) -> None:
        self.loop = asyncio.get_running_loop()
        self.inbox = inbox
        # Whether what arrives in the inbox will be read.
        self.is_open = False
        self.listeners: dict[int, Listener] = {}
        self._stop_watching: Callable[[], object] = lambda: None

    def open(self) -> None:
        """The context variables that are set now are those of all that the events start."""
        self._stop_watching = watch_bell(self.loop, self.inbox.fileno(), self._drain)
        self.is_open = True

    def shut(self) -> None:
        """Delivers what has arrived, and takes no more."""
        if self.is_open:
            self._drain()
        self._let_go()

    def listen(self, listener: Listener) -> int:
        self.listeners[number := next(_numbers)] = listener
        return number

    @contextlib.contextmanager
    def expecting(self) -> Iterator[tuple[int, asyncio.Future[tuple[str, Any]]]]:
        """A listener, and the first event that it hears."""
        heard: asyncio.Future[tuple[str, Any]] = self.loop.create_future()
        listener = self.listen(lambda *event: None if heard.done() else heard.set_result(event))
        try:
            yield listener, heard
        finally:
            del self.listeners[listener]

    def _let_go(self) -> None:
        if self.is_open:
            self.is_open = False
            self._stop_watching()
        self.inbox.close()

    def _drain(self) -> None:
        for event in self.inbox.drain():
            if isinstance(event, tuple):
                self._hear(*event)

    def _hear(self, name: str, number: int, value: Any) -> None:
        if listener := self.listeners.get(number):
            listener(name, value)
