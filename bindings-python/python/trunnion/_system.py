"""All that differs between Windows and other systems."""

from __future__ import annotations

import asyncio
import os
import signal
import socket
import sys
from collections.abc import Callable


def watch_by_readiness(
    loop: asyncio.AbstractEventLoop, bell: int, rung: Callable[[], None]
) -> Callable[[], object]:
    """Calls `rung` whenever the socket `bell` is readable. Gives the function that ends this."""
    loop.add_reader(bell, rung)
    return lambda: loop.remove_reader(bell)


def watch_by_reading(
    loop: asyncio.AbstractEventLoop, bell: int, rung: Callable[[], None]
) -> Callable[[], object]:
    """The same for Windows, whose usual loop has no `add_reader`."""
    own = socket.socket(fileno=socket.dup(bell))
    own.setblocking(False)
    is_watching = True

    async def read() -> None:
        with own:
            while await loop.sock_recv(own, 16):
                loop.call_soon(lambda: rung() if is_watching else None)

    def end() -> None:
        nonlocal is_watching
        is_watching = False
        if not loop.is_closed():
            loop.call_soon_threadsafe(reading.cancel)

    reading = loop.create_task(read())
    reading.add_done_callback(lambda _: own.close())
    return end


if sys.platform == "win32":
    # Another process can send only the last.
    STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGBREAK)
    IGNORED_BY_PYTHON_ALONE: tuple[signal.Signals, ...] = ()
    watch_bell = watch_by_reading

    def after_fork(in_child: Callable[[], object]) -> None:
        """Windows has no fork."""

else:
    STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM)
    # Python also ignores SIGPIPE, but so does a native program.
    IGNORED_BY_PYTHON_ALONE: tuple[signal.Signals, ...] = (signal.SIGXFSZ,)
    watch_bell = watch_by_readiness

    def after_fork(in_child: Callable[[], object]) -> None:
        os.register_at_fork(after_in_child=in_child)
