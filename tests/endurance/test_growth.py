"""What a subscription, a session and a call cost in memory, and that more of them cost no more each."""

import json
import os
import resource
import socket
from http.client import HTTPConnection
from pathlib import Path

import pytest
from harness.processes import ENGINE_ONLY, PATIENCE, HttpServer, Process, eventually
from harness.protocol import FOREVER_MS, LEGACY, MODERN, MODERN_META, initialize, tool_call
from harness.sealing import KEYED

SIZE = int(os.environ.get("TRUNNION_GROWTH", "500"))
# The default of `limits.connections` and `limits.sessions`.
DEFAULT_LIMIT = 10_000
WARM_UP = 20
# A heap grows in steps of up to a huge page.
SLACK = 2 << 20

pytestmark = pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs /proc")


@pytest.fixture(autouse=True)
def descriptors():
    """Enough for this process, and for the servers that it starts."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, SIZE + 200), hard))
    yield
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def encode(message):
    return json.dumps({"jsonrpc": "2.0"} | message).encode()


def listen(id):
    wanted = {"toolsListChanged": True, "resourceSubscriptions": ["test://all", f"test://{id}"]}
    params = {"notifications": wanted, "_meta": MODERN_META}
    return {"id": id, "method": "subscriptions/listen", "params": params}


def call(tool, id="own", **arguments):
    return tool_call(tool, arguments, id=id, meta=MODERN_META)


class Pipe:
    def __init__(self, own, lang, config=None):
        self.server = own(Process(lang, config=config))

    def send(self, message):
        """Gives what to read the answers from."""
        self.server.child.stdin.write(encode(message) + b"\n")
        self.server.child.stdin.flush()
        return self.server.child.stdout


class Connections:
    """Each message has a connection, which stays open."""

    def __init__(self, own, lang, config=None):
        self._own, self.server = own, own(HttpServer(lang, config))

    def send(self, message):
        body, name = encode(message), message["params"].get("name")
        head = (
            "POST /mcp HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
            f"MCP-Protocol-Version: {MODERN}\r\nMcp-Method: {message['method']}\r\n"
            + (f"Mcp-Name: {name}\r\n" if name else "")
            + f"Accept: text/event-stream\r\nConnection: close\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        connection = self._own(socket.create_connection(("127.0.0.1", self.server.port), PATIENCE))
        connection.sendall(head.encode() + body)
        return self._own(connection.makefile("rb"))


BOTH_WAYS = pytest.mark.parametrize("way", [Pipe, Connections], ids=["stdio", "http"])


def receive(reader):
    return json.loads(next(line for line in reader if b'{"jsonrpc"' in line).removeprefix(b"data: "))


def growth(server, add, counts):
    """The bytes that the server holds more after each of `counts` in all have been added."""

    def held_after(numbers):
        add(numbers)
        return int(Path(f"/proc/{server.child.pid}/status").read_text().split("RssAnon:")[1].split()[0]) << 10

    before = held_after(range(WARM_UP))
    return [held_after(range(*ends)) - before for ends in zip([WARM_UP, *counts], counts, strict=False)]


def assert_linear(server, add, most_each):
    fifth, whole = growth(server, add, [SIZE // 5, SIZE])
    print(f"{whole / (SIZE - WARM_UP):.0f} bytes each")
    assert whole / (SIZE - WARM_UP) < most_each
    # Tables double, so one size may catch them full and the other half empty. It takes thousands to tell.
    assert whole / (SIZE - WARM_UP) < 2 * (max(fifth, 0) + SLACK) / (SIZE // 5 - WARM_UP)


def subscribe(link, id):
    reader = link.send(listen(id))
    assert receive(reader)["method"] == "notifications/subscriptions/acknowledged"
    return reader


@BOTH_WAYS
def test_idle_subscriptions_cost_under_30_kb_each_and_all_hear(own, lang, way):
    link, readers = way(own, lang, f"limits.connections = {SIZE + 10}"), []
    assert_linear(link.server, lambda ids: readers.extend(subscribe(link, id) for id in ids), 30_000)
    link.send(call("touch", uri="test://all"))
    metas = [receive(reader)["params"]["_meta"] for reader in readers]
    assert sorted(meta["io.modelcontextprotocol/subscriptionId"] for meta in metas) == list(range(SIZE))


@ENGINE_ONLY
@BOTH_WAYS
def test_subscriptions_up_to_the_limit_are_admitted_and_the_next_is_told_the_option(own, lang, way):
    link = way(own, lang, None if SIZE == DEFAULT_LIMIT else f"limits.connections = {SIZE}")
    for id in range(SIZE):
        subscribe(link, id)
    assert "limits.connections" in receive(link.send(listen(SIZE)))["error"]["message"]


@ENGINE_ONLY
def test_idle_sessions_cost_under_10_kb_each_and_the_next_is_told_the_option(own, serve):
    server = serve(None if SIZE == DEFAULT_LIMIT else f"limits.sessions = {SIZE}")
    connection = own(HTTPConnection("127.0.0.1", server.port, timeout=PATIENCE))

    def begin():
        connection.request("POST", "/mcp", encode(initialize(LEGACY)), {"Content-Type": "application/json"})
        return json.load(connection.getresponse())

    assert_linear(server, lambda ids: [begin()["result"] for _ in ids], 10_000)
    assert "limits.sessions" in begin()["error"]["message"]


@ENGINE_ONLY
@BOTH_WAYS
def test_calls_in_flight_cost_under_40_kb_each(own, lang, way):
    link = way(own, lang, f"[limits]\ncalls = {SIZE + 10}\nconnections = {SIZE + 100}\nslow_call = 0")

    def started():
        return receive(link.send(call("stats")))["result"]["structuredContent"]["started"].get("sleep")

    def start(ids):
        for id in ids:
            link.send(call("sleep", id, ms=FOREVER_MS))
        eventually(lambda: started() == ids.stop, "the calls to start")

    assert_linear(link.server, start, 40_000)


@ENGINE_ONLY
def test_replicas_that_count_sessions_seldom_still_stop_at_the_limit(serve, join, tmp_path):
    config = f'store.url = "sqlite:{tmp_path}/store.db"\nlimits.sessions = 100\n{KEYED}'
    first, second = (join(serve(config), LEGACY) for _ in range(2))
    statuses = [
        client.post(initialize(LEGACY), {"Mcp-Session-Id": None}).status
        for client in [first] * 30 + [second] * 70
    ]
    assert statuses == [200] * 98 + [429] * 2
