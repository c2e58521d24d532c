"""SIGINT and SIGTERM under `run`: the first stops the server, and the second ends the process."""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator

from ._system import STOPPING_SIGNALS, after_fork


@contextlib.contextmanager
def stopping_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """`stop` is called once at most, on any thread. Outside the main thread, signals are left alone.

    Signals are counted in two places, since either can miss one. Python's handler waits for the main thread,
    which may be stuck in C code; the wake-up descriptor can be taken over by the program.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    first = threading.Lock()

    def counter() -> Callable[..., None]:
        earlier = itertools.count()

        def on_signal(number: int, _: object = None) -> None:
            if next(earlier):
                os._exit(128 + number)
            if first.acquire(blocking=False):
                stop()

        return on_signal

    reader, writer = socket.socketpair()
    reader.setblocking(True)  # Whatever `socket.setdefaulttimeout` says.
    writer.setblocking(False)
    threading.Thread(target=_watch, args=(reader, counter()), name="trunnion-signals", daemon=True).start()
    with contextlib.ExitStack() as undo:
        undo.enter_context(writer)
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer.fileno()))
        handler = counter()
        for number in STOPPING_SIGNALS:
            undo.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)
        # A signal to a forked child, as `multiprocessing` sends, must end the child and not the server.
        after_fork(undo.close)
        yield


def _watch(reader: socket.socket, on_signal: Callable[[int], None]) -> None:
    with reader:
        while number := reader.recv(1):
            if number[0] in STOPPING_SIGNALS:
                on_signal(number[0])
