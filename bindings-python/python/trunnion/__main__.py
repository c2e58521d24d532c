"""The `trunnion` command, which is also `python -m trunnion`."""

import os
import signal
import sys

from ._native import run_command
from ._system import IGNORED_BY_PYTHON_ALONE


def main() -> int:
    # Python's handler would only note a Ctrl-C, for code that does not run until the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    for number in IGNORED_BY_PYTHON_ALONE:
        signal.signal(number, signal.SIG_DFL)
    # A standard stream that is closed would lend its number to the next file or socket.
    for stream in (sys.__stdin__, sys.__stdout__, sys.__stderr__):
        if stream is None:
            os.set_inheritable(os.open(os.devnull, os.O_RDWR), True)
    return run_command(["trunnion", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
