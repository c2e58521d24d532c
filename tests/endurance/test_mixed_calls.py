"""Many calls of many kinds, failures among them, leave nothing behind."""

import os
import platform
import random
import re
import signal

import pytest
from endurance.raw import Caller, cancellation, line, post
from harness.processes import HttpServer, Process, eventually
from harness.protocol import FOREVER_MS, PREFIX, tool_call
from harness.resources import MIB, NEEDS_PROC, descriptors, private_bytes, threads

CALLS = int(os.environ.get("TRUNNION_MIXED_CALLS", "4000"))
BATCH = 100
# How far each may move by itself. Heaps and thread pools do; what is counted after a collection hardly does.
SLACK = {
    "resident": 24 * MIB,
    "threads": 8,
    "descriptors": 0,
    "malloc": MIB,
    "objects": 500,
    "blocks": 2000,
    "heap": MIB // 2,
}

pytestmark = [
    NEEDS_PROC,
    pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="counts with glibc's mallinfo2"),
    pytest.mark.timeout(180 + CALLS // 1000),
]

META = {PREFIX + "clientCapabilities": {"elicitation": {}}, PREFIX + "logLevel": "info", "progressToken": 1}


def tool(name, **arguments):
    return tool_call(name, arguments, id="ID", meta=META)


def request(method, **params):
    return {"id": "ID", "method": method, "params": params}


# Each with its weight, and what only its right answer holds.
KINDS = [
    (25, tool("echo", text="marker"), b'"text":"marker"'),
    (15, tool("add", a=1, b=2), b'"structuredContent":{"sum":3}'),
    (10, tool("add", a="one"), b"/a: "),
    (5, tool("missing"), b"Unknown tool"),
    (10, tool("count", to=2), b'"text":"counted"'),
    (10, tool("confirm", item="x"), b'"resultType":"input_required"'),
    (5, tool("handle_use", handle="h1.forged", scope="s"), b"handle"),
    (5, tool("test_error_handling"), b'"isError":true'),
    (5, request("resources/read", uri="test://template/7/data"), b"Data for 7"),
    (5, request("prompts/get", name="test_simple_prompt"), b'"messages"'),
    (1, tool("crash"), b"failed unexpectedly"),
]
ENDLESS = tool_call("sleep", {"ms": FOREVER_MS}, id="endless")
RESPONSE = re.compile(rb'^(?:data: )?\{"jsonrpc":"2.0","id":(\d+),.*')


class Pipe:
    encode = staticmethod(line)

    def __init__(self, own, lang, env):
        self.server = own(Process(lang, env=env))

    def trade(self, requests):
        self.server.child.stdin.write(requests)
        self.server.child.stdin.flush()
        return self.server.child.stdout

    def start_endless(self, id):
        self.trade(line(ENDLESS | {"id": id}))
        return lambda: self.trade(line(cancellation(id)))


class Connection:
    encode = staticmethod(post)

    def __init__(self, own, lang, env):
        self.server = own(HttpServer(lang, env=env))
        self._socket = own(Caller(self.server)).socket
        self._reader = own(self._socket.makefile("rb"))

    def trade(self, requests):
        self._socket.sendall(requests)
        # A JSON body ends in no newline.
        for text in self._reader:
            if text.startswith(b"content-length: "):
                while self._reader.readline() != b"\r\n":
                    pass
                yield self._reader.read(int(text.split()[1]))
            else:
                yield text

    def start_endless(self, id):
        return Caller(self.server, post(ENDLESS | {"id": id})).reset


def make_calls(link, chance, count):
    kinds = [(link.encode(message), sign) for _, message, sign in KINDS]
    for batch in range(count // BATCH):
        cancel = link.start_endless(f"endless-{batch}")
        owed = dict(enumerate(chance.choices(kinds, [kind[0] for kind in KINDS], k=BATCH)))
        # The same length, so that Content-Length stays true.
        lines = link.trade(b"".join(data.replace(b'"ID"', b"%4d" % id) for id, (data, _) in owed.items()))
        for response in filter(None, map(RESPONSE.match, lines)):
            assert owed.pop(int(response[1]))[1] in response[0], response[0]
            if not owed:
                break
        assert not owed
        cancel()


def census(server, number):
    """What `allocations.c`, or the fixture of a language that collects garbage, reports at this signal."""

    def reports():
        return re.findall(r"census: (.*\d)\n", server.stderr)

    before = len(reports())
    server.child.send_signal(number)
    words = eventually(lambda: reports()[before:], "the census")[0].split()
    return dict(zip(words[::2], map(int, words[1::2]), strict=True))


def holdings(server, lang):
    pid = server.child.pid
    held = census(server, signal.SIGUSR2) if lang in ("python", "node") else {}
    held |= census(server, signal.SIGURG)
    return held | {"resident": private_bytes(pid), "threads": threads(pid), "descriptors": descriptors(pid)}


def growth(server, lang, before):
    """What has grown by more than its slack."""
    grown = {name: amount - before[name] for name, amount in holdings(server, lang).items()}
    return {name: amount for name, amount in grown.items() if amount > SLACK[name]}


def assert_flat(server, lang, before):
    def is_flat():
        print(grown := growth(server, lang, before))
        return not grown

    eventually(is_flat, "the last calls to be let go")


@pytest.mark.parametrize("way", [Pipe, Connection], ids=["stdio", "http"])
def test_memory_threads_descriptors_and_host_objects_stay_flat(own, lang, countable, way):
    link, chance = way(own, lang, countable), random.Random(5)
    link.server.memory.limit = 256 * MIB
    make_calls(link, chance, CALLS // 4)
    before = holdings(link.server, lang)
    make_calls(link, chance, CALLS - CALLS // 4)
    assert_flat(link.server, lang, before)


def test_the_census_sees_calls_that_are_held(own, lang, countable):
    link = Pipe(own, lang, countable)
    make_calls(link, random.Random(5), BATCH)
    before = holdings(link.server, lang)
    for id in range(1000):
        link.trade(line(tool_call("sleep", {"ms": FOREVER_MS, "pad": "x" * 2000}, id=f"held-{id}")))
    counts = before.keys() - {"resident", "threads", "descriptors"}
    eventually(lambda: counts <= growth(link.server, lang, before).keys(), f"{counts} to grow")
