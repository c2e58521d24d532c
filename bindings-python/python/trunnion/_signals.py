"""SIGINT and SIGTERM under `run`: the first stops the server, and the second ends the process."""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import threading
from collections.abc import Callable, Iterator

_STOPPING = (signal.SIGINT, signal.SIGTERM)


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

    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    threading.Thread(target=_watch, args=(reader, counter()), name="trunnion-signals", daemon=True).start()
    with contextlib.ExitStack() as undo:
        undo.callback(os.close, writer)
        undo.callback(signal.set_wakeup_fd, signal.set_wakeup_fd(writer))
        handler = counter()
        for number in _STOPPING:
            undo.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)
        # A signal to a forked child, as `multiprocessing` sends, must end the child and not the server.
        os.register_at_fork(after_in_child=undo.close)
        yield


def _watch(reader: int, on_signal: Callable[[int], None]) -> None:
    with open(reader, "rb", buffering=0) as numbers:
        while number := numbers.read(1):
            if number[0] in _STOPPING:
                on_signal(number[0])
