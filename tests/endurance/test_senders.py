"""Clients that send too much, too slowly, or never to the end."""

import select
import time

import pytest
from endurance.raw import CROWD, head, line, post
from harness.patterns import expect
from harness.processes import EVERY_LANGUAGE_IN_SOAK, PATIENCE, eventually
from harness.protocol import MODERN, code_of, echo, text_of
from harness.resources import MIB, NEEDS_PROC, descriptors

pytestmark = [NEEDS_PROC, EVERY_LANGUAGE_IN_SOAK]

OPENING = b'{"jsonrpc": "2.0", "id": 7, "method": "prompts/list", "params": {"pad": '
# What a connection may cost beside `limits.buffered_bytes`: mostly its read buffer.
CONNECTION_BYTES = 160 << 10


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def has_news(caller):
    poll = select.poll()
    poll.register(caller.socket, select.POLLIN)
    return bool(poll.poll(0))


def test_a_line_without_an_end_is_not_kept_and_holds_up_no_answer(stdio):
    client = stdio(MODERN, f"limits.message_bytes = {MIB}")
    client.start_endless("running")
    client.server.memory.allow(16 * MIB)
    client.start("short", "sleep", ms=50)
    client.write(OPENING + b'"')
    for _ in range(32 + CROWD // 5):
        client.write(b"x" * MIB)
    assert text_of(client.take(lambda message: message.get("id") == "short")) == "slept"
    client.write(b'"}}\n')
    refusal = client.take(lambda message: message.get("id") == 7)
    expect(refusal, {"error": {"code": -32600, "message": "$has message_bytes"}})
    assert text_of(client.call("echo", text="next")) == "next"


def test_lines_that_are_too_large_or_too_deep_are_refused_between_good_ones(stdio):
    client = stdio(MODERN, f"limits.message_bytes = {MIB // 4}")
    client.call("stats")
    client.server.memory.allow(16 * MIB)
    for _ in range(20 + CROWD // 20):
        for limit, pad in [("message_bytes", b'"%s"' % (b"x" * MIB)), ("depth", b"[" * (MIB // 8))]:
            client.write(OPENING + pad + b"}}\n")
            expect(client.receive(), {"id": 7, "error": {"code": -32600, "message": f"$has {limit}"}})
        assert text_of(client.call("echo", text="between")) == "between"


def test_lines_may_come_a_byte_at_a_time(stdio):
    client = stdio(MODERN)
    client.call("stats")
    for id in range(CROWD // 50):
        client.expect_answer_to(data := line(echo("HERE", id=id)).replace(b"HERE", "é😀".encode()))
        for byte in data:
            client.write(bytes([byte]))
            time.sleep(0.0001)
        assert text_of(client.receive()) == "é😀"
    client.finish()


def test_bodies_that_are_too_large_or_too_deep_are_refused_all_at_once(serve, dial):
    server = serve(f"limits.message_bytes = {MIB // 4}")
    other = dial(server)
    assert other.is_served()
    server.memory.allow(16 * MIB + CROWD * CONNECTION_BYTES)
    kinds = [(413, "message_bytes", b'"%s"' % (b"x" * MIB)), (400, "depth", b"[" * (MIB // 8))]
    requests = [head({"Content-Length": len(OPENING + pad)}) + OPENING + pad for *_, pad in kinds]
    callers = [dial(server, requests[number % 2]) for number in range(CROWD)]
    assert other.is_served()
    for number, caller in enumerate(callers):
        status, limit, _ = kinds[number % 2]
        expect(list(caller.answer()), [status, [{"id": 7, "error": {"message": f"$has {limit}"}}]])


def test_a_body_that_flows_for_ever_is_refused_and_then_cut_off(serve, dial):
    server = serve(f"limits.message_bytes = {MIB}")
    other = dial(server)
    assert other.is_served()
    server.memory.allow(16 * MIB)
    sender = dial(server, head({"Transfer-Encoding": "chunked"}) + chunk(OPENING + b'"'))
    more = chunk(b"x" * (MIB // 4))
    eventually(lambda: sender.send(more) and has_news(sender), "the refusal")
    expect(list(sender.answer()), [413, [{"id": 7, "error": {"message": "$has message_bytes"}}]])
    eventually(lambda: other.is_served() and not sender.send(more), "the connection to be closed")


@pytest.mark.parametrize("framing", ["length", "chunks"])
def test_bodies_that_never_finish_share_one_budget_and_give_it_back(serve, dial, framing):
    server = serve(f"limits = {{ buffered_bytes = {8 * MIB}, read_timeout = {2 + CROWD / 1000} }}")
    assert dial(server).is_served()
    server.memory.allow(24 * MIB + CROWD * CONNECTION_BYTES)
    start = OPENING + b'"' + b"x" * MIB
    if framing == "length":
        start = head({"Content-Length": 2 * MIB}) + start
    else:
        start = head({"Transfer-Encoding": "chunked"}) + chunk(start)
    callers = [dial(server, start) for _ in range(CROWD)]
    assert dial(server).is_served()
    reasons = {408: "read_timeout", 429: "buffered_bytes"}
    answers = [caller.answer() for caller in callers]
    assert all(reasons[status] in response["error"]["message"] for status, (response,) in answers)
    assert {status for status, _ in answers} == set(reasons)
    assert len(text_of(dial(server).ask(echo("x" * 6 * MIB))[1])) == 6 * MIB


@pytest.mark.parametrize("part", ["headers", "body", "chunks"])
def test_a_byte_at_a_time_buys_no_more_time(serve, dial, part):
    server = serve(f"limits.read_timeout = {0.5 + CROWD / 1000}")
    assert dial(server).is_served()
    before = descriptors(server.child.pid)
    server.memory.allow(16 * MIB + CROWD * CONNECTION_BYTES)
    start, drip = {
        "headers": (head({})[:-2] + b"X-Slow: ", b"x"),
        "body": (head({"Content-Length": MIB}), b" "),
        "chunks": (head({"Transfer-Encoding": "chunked"}), chunk(b" ")),
    }[part]
    callers = dripping = [dial(server, start) for _ in range(CROWD)]
    deadline = time.monotonic() + PATIENCE
    while dripping := [caller for caller in dripping if not has_news(caller) and caller.send(drip)]:
        assert time.monotonic() < deadline, f"{len(dripping)} are still being waited for"
        other = dial(server)
        assert other.is_served()
        other.close()
        time.sleep(0.05)
    if part != "headers":
        answers = [caller.answer() for caller in callers]
        assert {(status, code_of(response)) for status, (response,) in answers} == {(408, -32600)}
    eventually(lambda: descriptors(server.child.pid) <= before, "the connections to be closed")


def test_a_request_may_come_a_byte_at_a_time(serve, dial):
    caller = dial(serve())
    for byte in post(echo("slow")):
        caller.send(bytes([byte]))
        time.sleep(0.0001)
    status, (response,) = caller.answer()
    assert (status, text_of(response)) == (200, "slow")
