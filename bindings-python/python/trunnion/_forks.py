"""A child that a handler forks must not come back to the server, or it would answer its parent's call."""

from __future__ import annotations

import os
import sys
import traceback
import weakref
from typing import NoReturn

from ._system import after_fork


class ForkWatch:
    """Tells whether this process was forked since the watch was made, with no system call."""

    def __init__(self) -> None:
        self.is_child = False
        _watches.add(self)


_watches: weakref.WeakSet[ForkWatch] = weakref.WeakSet()


def _mark_watches() -> None:
    for watch in _watches:
        watch.is_child = True


after_fork(_mark_watches)


def end_child(fault: BaseException | None = None) -> NoReturn:
    """Ends with the status that a script would have, but runs none of the parent's clean-up."""
    status = 1
    try:
        if fault is None:
            status = 0
        elif not isinstance(fault, SystemExit):
            traceback.print_exception(fault)
        elif fault.code is None or isinstance(fault.code, int):
            status = (fault.code or 0) & 0xFF
        else:
            print(fault.code, file=sys.stderr)
        sys.stdout.flush()
        sys.stderr.flush()
    finally:
        os._exit(status)
