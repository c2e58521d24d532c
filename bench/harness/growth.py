"""What one unit of work costs the server in CPU time and memory, at a usual size and at ten times that."""

import ctypes
import json
import os
import re
import resource
import socket
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from .servers import ROOT, BenchError, await_listening, free_port, process_group

USUAL, LARGE = 1000, 10_000
MODERN, LEGACY = "2026-07-28", "2025-11-25"
META = {"io.modelcontextprotocol/protocolVersion": MODERN, "io.modelcontextprotocol/clientCapabilities": {}}
FIXTURE = [str(ROOT / "tests/fixture/run"), "rust"]
# Room for the largest size, and for the client that measures beside it.
LIMITS = dict.fromkeys(["calls", "connections", "sessions"], 2 * LARGE)
PATIENCE_SECONDS = 30

Json = dict[str, Any]
# By the title of a row: seconds of CPU for each unit, and bytes for each if the row has them.
Costs = dict[str, tuple[float, float | None]]


def request(method: str, id: int | str = "own", **params: Any) -> Json:
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": {**params, "_meta": META}}


def call(tool: str, id: int | str = "own", **arguments: Any) -> Json:
    return request("tools/call", id, name=tool, arguments=arguments)


class Pipe:
    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin and process.stdout
        self._writer, self._reader = process.stdin, process.stdout

    def send(self, message: Json) -> None:
        self._writer.write(json.dumps(message, separators=(",", ":")).encode() + b"\n")
        self._writer.flush()

    def expect(self, mark: bytes) -> bytes:
        """The next message, which must hold `mark`."""
        return checked(self._reader.readline(), mark)


class Connection:
    def __init__(self, port: int) -> None:
        self._socket = socket.create_connection(("127.0.0.1", port), PATIENCE_SECONDS)
        # Without lingering, tens of thousands of closed connections use up no ports.
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self._reader, self._is_stream, self.head = self._socket.makefile("rb"), False, b""

    def send(self, message: Json, session: str | None = None) -> None:
        body, params = json.dumps(message, separators=(",", ":")), message.get("params", {})
        headers = {
            "Host": "localhost",
            "Content-Type": "application/json",
            "Accept": "text/event-stream" if "notifications" in params else "application/json",
            "Content-Length": len(body),
            "MCP-Protocol-Version": MODERN if "_meta" in params else LEGACY,
            "Mcp-Method": message["method"],
            "Mcp-Name": params.get("name"),
            "Mcp-Session-Id": session,
        }
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items() if value)
        self._socket.sendall(f"POST /mcp HTTP/1.1\r\n{lines}\r\n{body}".encode())

    def expect(self, mark: bytes) -> bytes:
        """The next body or event, which must hold `mark`."""
        if not self._is_stream:
            self.head = checked(b"".join(self._lines_before(b"\r\n")), b"HTTP/1.1 20")
            if length := re.search(rb"content-length: (\d+)", self.head):
                return checked(self._reader.read(int(length[1])), mark)
            self._is_stream = True
        return checked(next((line for line in self._reader if line.startswith(b"data: ")), b""), mark)

    def _lines_before(self, end: bytes) -> Iterator[bytes]:
        while (line := self._reader.readline()) not in (end, b""):
            yield line

    def close(self) -> None:
        self._reader.close()
        self._socket.close()


Link = Pipe | Connection


def checked(message: bytes, mark: bytes) -> bytes:
    if mark not in message:
        raise BenchError(f"expected {mark!r}, and got {message[:300]!r}")
    return message


def ask(link: Link, message: Json, mark: bytes) -> bytes:
    link.send(message)
    return link.expect(mark)


def echo(link: Link) -> None:
    ask(link, call("echo", text="marker"), b'"text":"marker"')


@dataclass(frozen=True)
class Meter:
    pid: int
    # How long a quick operation is repeated.
    seconds: float

    def cpu_seconds(self) -> float:
        """psutil's figure moves only in hundredths of a second."""
        clock = ctypes.c_int()
        ctypes.CDLL(None).clock_getcpuclockid(self.pid, ctypes.byref(clock))
        return time.clock_gettime(clock.value)

    def memory(self, field: str) -> int:
        return int(Path(f"/proc/{self.pid}/status").read_text().split(f"{field}:")[1].split()[0]) * 1024

    def once(self, units: int, work: Callable[[], object]) -> tuple[float, float]:
        """The memory is what the work leaves held."""
        cpu, held = self.cpu_seconds(), self.memory("RssAnon")
        work()
        return (self.cpu_seconds() - cpu) / units, (self.memory("RssAnon") - held) / units

    def repeated(self, units: int, work: Callable[[], object]) -> float:
        cpu, deadline, times = self.cpu_seconds(), time.monotonic() + self.seconds, 0
        while times < 3 or time.monotonic() < deadline:
            work()
            times += 1
        return (self.cpu_seconds() - cpu) / times / units


@contextmanager
def serving(
    transport: str, seconds: float, command: list[str] = FIXTURE, *, shared: bool = False
) -> Iterator[tuple[Meter, Callable[[], Any]]]:
    """A new server that has answered a call, and a way to get its one pipe or a new connection."""
    with ExitStack() as stack:
        folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), free_port()
        store = {"store": {"url": f"sqlite:{folder}/store.db"}, "state": {"secrets": ["s" * 32]}}
        (folder / "config.json").write_text(json.dumps({"limits": LIMITS, **(store if shared else {})}))
        address = ["--stdio"] if transport == "stdio" else ["--http", str(port)]
        environment = {**os.environ, "TRUNNION_CONFIG": str(folder / "config.json")}
        process = stack.enter_context(
            process_group(command + address, stdin=subprocess.PIPE, env=environment)
        )

        def link() -> Link:
            if transport == "stdio":
                return Pipe(process)
            stack.callback((connection := Connection(port)).close)
            return connection

        if transport != "stdio":
            await_listening("the fixture", process, port)
        echo(link())
        yield Meter(process.pid, seconds), link


def messages(transport: str, is_valid: bool, kilobytes: int, seconds: float) -> Costs:
    if is_valid:
        kind, message, mark = "text", call("echo", text=("x" * 998 + "\n") * kilobytes), b'x\\n"'
    else:
        kind, message, mark = "invalid digits", call("add", a=[0] * 500 * kilobytes, b=1), b"/a: "
    with serving(transport, seconds) as (meter, connect):
        before = meter.memory("VmRSS")
        cpu = meter.repeated(kilobytes, partial(ask, connect(), message, mark))
        peak = (meter.memory("VmHWM") - before) / kilobytes
        return {f"Message, {transport}: a kB of {kind}, at the peak": (cpu, peak)}


def tools(count: int, seconds: float) -> Costs:
    def list_all(link: Link) -> None:
        page: Json = {"nextCursor": None}
        listed = 0
        while "nextCursor" in page:
            message = request("tools/list", cursor=page["nextCursor"])
            page = json.loads(ask(link, message, b'"tools"'))["result"]
            listed += len(page["tools"])
        if listed != count + 1:
            raise BenchError(f"{listed} of {count + 1} tools were listed")

    command = [str(ROOT / "bench/server"), "rust", "--tools"]
    with serving("stdio", seconds, [*command, "0"]) as (meter, _):
        cpu, held = meter.cpu_seconds(), meter.memory("RssAnon")
    with serving("stdio", seconds, [*command, str(count)]) as (meter, connect):
        added = (meter.cpu_seconds() - cpu) / count, (meter.memory("RssAnon") - held) / count
        return {
            "Tools: registering one": added,
            "Tools: listing one": (meter.repeated(count, partial(list_all, connect())), None),
            "Tools: a call among them": (meter.repeated(1, partial(echo, connect())), None),
        }


def calls(count: int, seconds: float) -> Costs:
    def send_all(link: Link, message_of: Callable[[int], Json], counter: str) -> None:
        for id in range(count):
            link.send(message_of(id))
        stats = partial(ask, link, call("stats"), b"structuredContent")
        while json.loads(stats())["result"]["structuredContent"][counter].get("sleep") != count:
            time.sleep(0.002)

    def cancellation(id: int) -> Json:
        return {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": id}}

    with serving("stdio", seconds) as (meter, connect):
        link = connect()
        begun = meter.once(count, partial(send_all, link, partial(call, "sleep", ms=200_000), "started"))
        beside = meter.repeated(1, partial(echo, link))
        ended, _ = meter.once(count, partial(send_all, link, cancellation, "cancelled"))
        return {
            "Calls in flight: beginning one": begun,
            "Calls in flight: a call beside them": (beside, None),
            "Calls in flight: cancelling one": (ended, None),
        }


def connections(count: int, seconds: float) -> Costs:
    with serving("HTTP", seconds) as (meter, connect):
        opened = meter.once(count, lambda: [echo(connect()) for _ in range(count)])
        return {
            "Connections: opening one, with a call": opened,
            "Connections: a call beside them": (meter.repeated(1, partial(echo, connect())), None),
        }


def sessions(shared: bool, count: int, seconds: float) -> Costs:
    client = {"protocolVersion": LEGACY, "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}
    initialize = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": client}

    def begin(link: Connection) -> str:
        ask(link, initialize, b"serverInfo")
        return link.head.split(b"mcp-session-id: ")[1].split()[0].decode()

    def use(link: Connection, session: str) -> None:
        link.send({**call("echo"), "params": {"name": "echo", "arguments": {"text": "marker"}}}, session)
        link.expect(b'"text":"marker"')

    with serving("HTTP", seconds, shared=shared) as (meter, connect):
        link, title = connect(), "Sessions in a shared store" if shared else "Sessions"
        first = begin(link)
        return {
            f"{title}: beginning one": meter.once(count, lambda: [begin(link) for _ in range(count)]),
            f"{title}: a call in one": (meter.repeated(1, partial(use, link, first)), None),
        }


def subscribers(transport: str, count: int, seconds: float) -> Costs:
    links: list[Link] = []

    def subscribe(connect: Callable[[], Link]) -> None:
        for id in range(count):
            wanted = {"toolsListChanged": True, "resourceSubscriptions": ["test://all", f"test://{id}"]}
            links.append(connect())
            ask(links[-1], request("subscriptions/listen", id, notifications=wanted), b"acknowledged")

    def announce(link: Link, uri: str, hearers: list[Link]) -> None:
        link.send(call("touch", uri=uri))
        for hearer in hearers:
            hearer.expect(uri.encode())
        link.expect(b"touched")

    with serving(transport, seconds) as (meter, connect):
        title, link = f"Subscribers, {transport}", connect()
        opened = meter.once(count, partial(subscribe, connect))
        for_one = meter.repeated(1, partial(announce, link, "test://0", links[:1]))
        for_all = meter.repeated(count, partial(announce, link, "test://all", links))
        return {
            f"{title}: opening an idle subscription": opened,
            f"{title}: news for one of them": (for_one, None),
            f"{title}: news for all, for each": (for_all, None),
        }


CASES: list[Callable[[int, float], Costs]] = [
    partial(messages, "stdio", True),
    partial(messages, "HTTP", True),
    partial(messages, "stdio", False),
    tools,
    calls,
    connections,
    partial(sessions, False),
    partial(sessions, True),
    partial(subscribers, "stdio"),
    partial(subscribers, "HTTP"),
]


def compared(turns: list[list[Costs]], title: str, column: int, scale: float, digits: int) -> str:
    """The cells for the usual size, the large one and their ratio."""
    if turns[0][0][title][column] is None:
        return "| |"
    usual, large = (
        statistics.median((costs[title][column] or 0) * scale for costs in size)
        for size in zip(*turns, strict=True)
    )
    ratio = f"{large / usual:.2f}" if usual > 0 else ""
    return f"{usual:,.{digits}f} | {large:,.{digits}f} | {ratio}"


def report(rounds: int, seconds: float) -> str:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard < LARGE + 100:
        raise BenchError(f"growth needs a hard limit of {LARGE + 100} open files, and has {hard}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, LARGE + 100), hard))
    print("measuring growth", file=sys.stderr)
    lines = [
        f"| Growth, for each unit | CPU µs at {USUAL:,} | at {LARGE:,} | ratio "
        f"| bytes at {USUAL:,} | at {LARGE:,} | ratio |",
        "|---" + "|--:" * 6 + "|",
    ]
    for case in CASES:
        # CPU time varies far less than a rate does.
        turns = [[case(size, seconds / 10) for size in (USUAL, LARGE)] for _ in range(min(rounds, 3))]
        for title in turns[0][0]:
            cpu, memory = compared(turns, title, 0, 1e6, 2), compared(turns, title, 1, 1, 0)
            lines.append(f"| {title} | {cpu} | {memory} |")
    return "\n".join(lines)
