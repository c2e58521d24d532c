"""The cap on memory that every other test relies on."""

import signal
from contextlib import suppress

import pytest
from endurance.raw import line
from harness.processes import Process
from harness.protocol import echo
from harness.resources import MIB, NEEDS_PROC


@NEEDS_PROC
def test_a_server_over_its_cap_is_killed_and_fails_its_test(lang):
    server = Process(lang)
    try:
        server.child.stdin.raw.write(line(echo()))
        assert server.child.stdout.readline()
        server.memory.allow(4 * MIB)
        with suppress(BrokenPipeError):
            server.child.stdin.write(line(echo("x" * 16 * MIB)))
        assert server.wait() == -signal.SIGKILL
    finally:
        with pytest.raises(AssertionError, match="over its cap"):
            server.close()
