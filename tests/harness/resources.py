"""What a server's process holds, as Linux reports it, and a cap on its memory."""

import os
import re
import threading
from pathlib import Path

import pytest

MIB = 1 << 20
NEEDS_PROC = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs /proc")


def _status(pid, name):
    """0 if the process has ended, or the system does not tell."""
    try:
        found = re.search(rf"^{name}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text(), re.MULTILINE)
    except OSError:
        return 0
    return int(found[1]) if found else 0


def private_bytes(pid):
    return _status(pid, "RssAnon") * 1024


def peak_bytes(pid):
    return _status(pid, "VmHWM") * 1024


def threads(pid):
    return _status(pid, "Threads")


def descriptors(pid):
    return len(os.listdir(f"/proc/{pid}/fd"))


class MemoryCap:
    """Kills a process whose resident size has passed the limit, and then fails its test.

    It reads the kernel's high-water mark, so no peak slips between two looks. A resource limit would count
    what is only reserved, such as threads' stacks and V8's code range, which differs by language far more
    than any leak does.
    """

    def __init__(self, child, limit=2048 * MIB):
        self.limit = limit
        self._child = child
        self._excess = None
        self._is_over = threading.Event()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def allow(self, more):
        """Lowers the limit to this much above the peak so far."""
        self.limit = peak_bytes(self._child.pid) + more

    def _watch(self):
        while not self._is_over.wait(0.1):
            self._look()

    def _look(self):
        # Once the child has been waited for, its id may be another's.
        if self._child.returncode is None and (peak := peak_bytes(self._child.pid)) > self.limit:
            self._excess = f"the server took {peak // MIB} MiB, over its cap of {self.limit // MIB}"
            self._child.kill()

    def end(self):
        """Takes a last look, and says how the limit was passed, if it was."""
        self._is_over.set()
        self._watcher.join()
        self._look()
        return self._excess
