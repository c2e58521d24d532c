"""Clients that ask and never read."""

import json
import os
import select

from endurance.raw import CROWD, line, post
from harness.processes import EVERY_LANGUAGE_IN_SOAK, Process, eventually
from harness.protocol import MODERN, echo, text_of, tool_call
from harness.resources import MIB, NEEDS_PROC, descriptors

pytestmark = NEEDS_PROC

TEXT = "x" * (MIB // 4)


def write_until_stalled(server):
    """Sends requests until the server takes no more. Gives how many were begun, and the rest of the last."""
    pipe = server.child.stdin.fileno()
    os.set_blocking(pipe, False)
    poll = select.poll()
    poll.register(pipe, select.POLLOUT)
    template, begun, rest = line(echo(TEXT, id="ID")), 0, b""
    while poll.poll(400):
        if not rest:
            rest, begun = memoryview(template.replace(b'"ID"', b"%d" % begun)), begun + 1
            assert begun < 1000, "the server goes on reading"
        rest = rest[os.write(pipe, rest) :]
    os.set_blocking(pipe, True)
    return begun, bytes(rest)


def ready_for_stdio(own, lang, more=""):
    server = own(Process(lang, config=f"[limits]\nbuffered_bytes = {4 * MIB}\n{more}"))
    server.child.stdin.raw.write(line(echo()))
    assert text_of(json.loads(server.child.stdout.readline())) == "hi"
    server.memory.allow(160 * MIB)
    return server


def test_stdio_stops_reading_and_loses_nothing(own, lang):
    server = ready_for_stdio(own, lang)
    begun, rest = write_until_stalled(server)
    whole = begun - bool(rest)
    answers = [json.loads(server.child.stdout.readline()) for _ in range(whole)]
    assert sorted(answer["id"] for answer in answers) == list(range(whole))
    assert all(text_of(answer) == TEXT for answer in answers)


def test_stdio_that_is_not_read_still_stops_at_a_signal(own, lang):
    server = ready_for_stdio(own, lang, "drain = 0.1")
    write_until_stalled(server)
    server.child.terminate()
    assert (server.wait(), server.stderr) == (0, "")


def test_http_drops_them_and_serves_others(serve, dial, join, revision):
    server = serve(f"limits = {{ buffered_bytes = {16 * MIB}, read_timeout = 1 }}")
    client = join(server, revision)
    client.call("stats")
    before = descriptors(server.child.pid)
    server.memory.allow(192 * MIB)
    # An answer must be larger than what the sockets' own buffers take.
    request = post(echo("x" * 6 * MIB), client.session)
    for _ in range(8 + CROWD // 25):
        dial(server, request)
    eventually(lambda: client.post(echo()).status == 200, "another caller to be served")
    client.close()
    eventually(lambda: descriptors(server.child.pid) <= before, "the connections to be closed")
    assert len(text_of(dial(server).ask(echo("x" * 12 * MIB))[1])) == 12 * MIB


def test_http_stops_reading_a_pipeline_whose_answers_are_not_read(serve, dial):
    server = serve("limits.read_timeout = 0.5")
    assert dial(server).is_served()
    server.memory.allow(64 * MIB)
    deaf, request = dial(server), post(echo(TEXT))
    assert not all(deaf.send(request) for _ in range(1000))
    assert dial(server).is_served()


@EVERY_LANGUAGE_IN_SOAK
def test_unread_progress_shares_one_budget(serve, join, dial):
    server = serve(f"limits.buffered_bytes = {8 * MIB}")
    client = join(server, MODERN)
    client.call("stats")
    server.memory.allow(48 * MIB)
    for _ in range(12):
        dial(server, post(tool_call("count", {"to": 20_000}, meta={"progressToken": "t" * 800})))
    eventually(lambda: '"count":12' in str(client.call("stats")), "the calls to start")
    assert (
        text_of({"result": eventually(lambda: client.call("fence").get("result"), "their end")}) == "fenced"
    )
