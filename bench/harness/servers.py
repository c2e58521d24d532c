"""Starts and stops a server, and gives it to the driver for a round."""

import json
import os
import resource
import signal
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from .plan import LANGUAGES, Round, Workload

ROOT = Path(__file__).resolve().parents[2]
DRIVER = ROOT / "target/release/bench-driver"
START_SECONDS = 60
# How far a round may overrun before it fails.
OVERRUN_SECONDS = 120


class BenchError(Exception):
    pass


def launcher(name: str) -> Path:
    return ROOT / "bench" / ("server" if name in LANGUAGES else "peer")


@dataclass(frozen=True)
class Server:
    name: str
    # The driver's options that reach this server.
    address: list[str]
    # None where the driver starts the server itself.
    process: psutil.Process | None = None
    pipes: tuple[int, ...] = ()
    # A process that works for it without being its child.
    upstream: psutil.Process | None = None

    def drive(self, workload: Workload, *, seconds: float, calls: int = 1) -> Round:
        extent = ["--seconds", str(seconds), "--calls", str(calls)]
        command = [str(DRIVER), *extent, *workload.driver_options, *self.address]
        server_cpu, driver_cpu = self._cpu_seconds(), _finished_children_cpu_seconds()
        with process_group(command, stdin=subprocess.DEVNULL, pass_fds=self.pipes) as driver:
            try:
                figures, _ = driver.communicate(timeout=seconds + OVERRUN_SECONDS)
            except subprocess.TimeoutExpired:
                raise BenchError(f"{self.name} overran its round by {OVERRUN_SECONDS} seconds") from None
        if driver.returncode != 0:
            raise BenchError(f"{self.name} failed its round")
        return Round(
            **json.loads(figures),
            server_cpu=self._cpu_seconds() - server_cpu,
            driver_cpu=_finished_children_cpu_seconds() - driver_cpu,
            resident_bytes=sum(process.memory_info().rss for process in self._processes()),
        )

    def _processes(self) -> list[psutil.Process]:
        roots = filter(None, (self.process, self.upstream))
        return [process for root in roots for process in (root, *root.children(recursive=True))]

    def _cpu_seconds(self) -> float:
        times = (process.cpu_times() for process in self._processes())
        return sum(spent.user + spent.system + spent.children_user + spent.children_system for spent in times)


@contextmanager
def serving(name: str, workload: Workload, config: Path | None = None) -> Iterator[Server]:
    """`config` does not reach a server that the driver starts."""
    command = [str(launcher(name)), name]
    extra_tools = ["--tools", str(workload.extra_tools)] if workload.extra_tools else []
    extra_tools += ["--workload", workload.variant] if workload.variant else []

    if workload.transport == "start":
        yield Server(name, ["--", *command, "--stdio", *extra_tools])
    elif workload.transport == "stdio":
        command += ["--stdio", *extra_tools]
        with process_group(command, stdin=subprocess.PIPE, env=_environment(config)) as process:
            assert process.stdin and process.stdout
            stdin, stdout = process.stdin.fileno(), process.stdout.fileno()
            address = ["--server-stdin", f"/dev/fd/{stdin}", "--server-stdout", f"/dev/fd/{stdout}"]
            yield Server(name, address, psutil.Process(process.pid), (stdin, stdout))
    else:
        with listening(name, [*command, *extra_tools], config) as (server, _):
            yield server


@contextmanager
def listening(
    name: str, command: list[str], config: Path | None
) -> Iterator[tuple[Server, "subprocess.Popen[bytes]"]]:
    """Runs a command with `--http` and a free port."""
    port, env = free_port(), _environment(config)
    address = ["--http", str(port)]
    with process_group(
        command + address, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, env=env
    ) as process:
        await_listening(name, process, port)
        yield Server(name, address, psutil.Process(process.pid)), process


def _environment(config: Path | None) -> dict[str, str] | None:
    return {**os.environ, "TRUNNION_CONFIG": str(config)} if config else None


@contextmanager
def process_group(
    command: list[str],
    *,
    stdin: int,
    stdout: int = subprocess.PIPE,
    pass_fds: tuple[int, ...] = (),
    env: dict[str, str] | None = None,
) -> Iterator["subprocess.Popen[bytes]"]:
    """Runs a command, and leaves none of its processes behind."""
    with subprocess.Popen(
        command, cwd=ROOT, stdin=stdin, stdout=stdout, pass_fds=pass_fds, env=env, start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def await_listening(name: str, process: "subprocess.Popen[bytes]", port: int) -> None:
    deadline = time.monotonic() + START_SECONDS
    while time.monotonic() < deadline:
        if process.poll() is not None:
            raise BenchError(f"{name} exited with status {process.returncode} before it listened")
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port), START_SECONDS):
            return
        time.sleep(0.02)
    raise BenchError(f"{name} did not listen within {START_SECONDS} seconds")


def _finished_children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
