"""Starts and ends fixture servers."""

import os
import random
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from harness.resources import MemoryCap

TESTS = Path(__file__).resolve().parent.parent
RUN = TESTS / "fixture" / "run"
NODE = TESTS / "node_modules" / "node" / "bin" / "node"
LANGUAGES = os.environ.get("TRUNNION_LANGS", "rust,c,python,node").split(",")
# Runs the combinations that are otherwise left to the first language.
EVERY_LANGUAGE = bool(os.environ.get("TRUNNION_EVERY_LANGUAGE"))
# Marks a test of what no binding has a part in, which one language is enough to show.
ENGINE_ONLY = pytest.mark.parametrize("lang", LANGUAGES[:1], indirect=True)
# The same, for what must also be seen to hold in each language's process.
EVERY_LANGUAGE_IN_SOAK = pytest.mark.parametrize(
    "lang", LANGUAGES if EVERY_LANGUAGE else LANGUAGES[:1], indirect=True
)

# Seconds to wait for what must happen. Only a failing test waits this long.
PATIENCE = 20


def eventually(condition, what):
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)
    return value


def free_port():
    """A port below the ephemeral range, so that no outgoing connection takes it before the server does."""
    for port in random.SystemRandom().sample(range(15_000, 32_000), 100):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
            return port
    raise AssertionError("no free port")


class Process:
    """One fixture server. `config` is the text or the bytes of its `TRUNNION_CONFIG` file."""

    def __init__(self, lang, arguments=("--stdio",), config=None, config_name="config.toml", env=None):
        self._folder = tempfile.TemporaryDirectory(prefix="trunnion-")
        folder = Path(self._folder.name)
        environment = {key: value for key, value in os.environ.items() if key != "TRUNNION_CONFIG"}
        environment["XDG_STATE_HOME"] = str(folder / "state")
        if config is not None:
            (folder / config_name).write_bytes(config.encode() if isinstance(config, str) else config)
            environment["TRUNNION_CONFIG"] = str(folder / config_name)
        self._log = folder / "stderr"
        with self._log.open("wb") as log:
            self.child = subprocess.Popen(
                self.command(lang, arguments),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env=environment | (env or {}),
            )
        self.memory = MemoryCap(self.child)

    def command(self, lang, arguments):
        return [RUN, lang, *arguments]

    @property
    def stderr(self):
        return self._log.read_text(errors="replace")

    def wait(self):
        return self.child.wait(PATIENCE)

    def close(self):
        excess = self.memory.end()
        self.child.kill()
        self.child.wait()
        self.child.stdin.raw.close()
        self.child.stdout.close()
        # pytest shows this beside a failure.
        print(self.stderr, end="")
        self._folder.cleanup()
        assert not excess, excess


class HttpServer(Process):
    def __init__(self, lang, config=None, *, port=None, arguments=None, env=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}/mcp"
        super().__init__(lang, arguments or ("--http", str(self.port)), config, env=env)
        try:
            eventually(self._has_started, "the server to listen")
        except BaseException:
            self.close()
            raise

    def _has_started(self):
        assert self.child.poll() is None, f"the server ended: {self.stderr}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0
