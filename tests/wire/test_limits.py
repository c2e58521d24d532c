"""Too much of anything gets the stated error, and the next request is served."""

import json
import socket

import pytest
from harness.patterns import expect
from harness.processes import PATIENCE, eventually
from harness.protocol import FOREVER_MS, MODERN, PREFIX, code_of, echo, text_of, tool_call

SIZE = 65_536
SMALL_MESSAGES = f"limits.message_bytes = {SIZE}"


def padded(client, size):
    """A request of exactly `size` bytes with a small answer."""
    request = {"id": 7, "method": "prompts/list"}
    bare = len(client.encode(request | {"params": {"pad": ""}}))
    return client.encode(request | {"params": {"pad": "x" * (size - bare)}})


def nested(client, depth):
    """A request that nests exactly `depth` levels, counting itself and its params."""
    data = client.encode({"id": 7, "method": "prompts/list", "params": {"pad": "HERE"}})
    return data.replace(b'"HERE"', b"[" * (depth - 2) + b"]" * (depth - 2))


def expect_refusal(client, limit, status):
    refusal = client.next()
    expect(refusal.message, {"id": 7, "error": {"code": -32600, "message": f"$has {limit}"}})
    assert refusal.status in (None, status)
    assert text_of(client.call("echo", text="next")) == "next"
    client.finish()


def test_message_bytes(connect):
    client = connect(SMALL_MESSAGES)
    client.send_raw(padded(client, SIZE))
    expect(client.receive(), {"id": 7, "result": {}})
    client.send_raw(padded(client, SIZE + 1))
    expect_refusal(client, "message_bytes", 413)


def test_a_message_far_too_large_still_gets_its_answer(connect):
    client = connect(SMALL_MESSAGES)
    client.send_raw(padded(client, 100 * SIZE))
    expect_refusal(client, "message_bytes", 413)


def test_a_chunked_body_has_the_same_limit(serve, join, revision):
    client = join(serve(SMALL_MESSAGES), revision)
    for size, status in [(SIZE, 200), (SIZE + 1, 413)]:
        data = padded(client, size)
        answer = client.exchange("POST", body=[data[at : at + 1000] for at in range(0, size, 1000)])
        assert (answer.status, answer.message["id"]) == (status, 7)


def test_a_result_has_the_same_bound(connect):
    client = connect(SMALL_MESSAGES)
    # Each separator takes three bytes on the way in and six on the way out.
    request = json.loads(client.encode(echo("\u2028" * (SIZE // 4))))
    client.send_raw(json.dumps(request, ensure_ascii=False).encode())
    answer = client.next()
    assert len(answer.data) <= SIZE
    assert "error" in answer.message or answer.message["result"]["isError"]
    assert text_of(client.call("echo", text="next")) == "next"


def test_megabytes_pass_by_default(connect):
    text = "0123456é\n" * 400_000
    assert text_of(connect().call("echo", text=text)) == text


@pytest.mark.parametrize(("config", "depth"), [(None, 100), ("limits.depth = 20", 20)])
def test_depth(connect, config, depth):
    client = connect(config)
    client.send_raw(nested(client, depth))
    expect(client.receive(), {"id": 7, "result": {}})
    assert text_of(client.call("echo", text="[{" * depth)) == "[{" * depth
    client.send_raw(nested(client, depth + 1))
    expect_refusal(client, "depth", 400)


def test_great_depth_overflows_no_stack(connect):
    client = connect()
    client.send_raw(nested(client, 500_000))
    expect_refusal(client, "depth", 400)


def test_calls_beyond_capacity_are_told_to_retry(serve, join, revision):
    client = join(serve("limits = { calls = 1, slow_call = 0.05 }"), revision)
    client.start("holder", "sleep", ms=FOREVER_MS)
    client.await_notice()
    refusal = client.post(echo(id=2))
    assert (refusal.status, code_of(refusal.message), refusal.message["id"]) == (429, -33029, 2)
    assert int(refusal.headers["Retry-After"]) >= 1
    client.cancel("holder")
    eventually(lambda: client.post(echo()).status == 200, "the freed place")


@pytest.mark.parametrize(
    "start",
    [
        b"",
        b"POST /mcp HTTP/1.1\r\nHost: local",
        b"POST /mcp HTTP/1.1\r\nHost: localhost\r\n"
        b"Content-Type: application/json\r\nContent-Length: 9\r\n\r\n{",
    ],
    ids=["nothing", "headers", "body"],
)
def test_a_request_that_stalls_loses_its_connection(serve, join, start):
    server = serve("limits.read_timeout = 0.5")
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as stalled:
        stalled.sendall(start)
        with stalled.makefile("rb") as answer:
            assert not answer.read().startswith(b"HTTP/1.1 2")
    # The limit is on reading the request, not on answering it.
    assert text_of(join(server, MODERN).call("sleep", ms=700)) == "slept"


def test_buffered_bytes_come_back_however_a_message_ends(connect):
    client = connect(f"limits = {{ message_bytes = {SIZE}, buffered_bytes = {2 * SIZE} }}")
    for _ in range(5):
        for data in (padded(client, SIZE + 1), padded(client, SIZE)[:-1], padded(client, SIZE)):
            client.send_raw(data)
            answer = client.receive()
        expect(answer, {"id": 7, "result": {}})


def test_a_connection_beyond_the_limit_is_not_served_until_one_ends(serve, join):
    client = join(serve("limits = { connections = 1, slow_call = 0.05 }"), MODERN)
    holder = tool_call("sleep", {"ms": FOREVER_MS}, meta={PREFIX + "logLevel": "info"})

    def served(message, wait):
        try:
            exchange = client.post(message)
            exchange.socket.settimeout(wait)
            return exchange if exchange.status == 200 else None
        except OSError:
            return None

    held = eventually(lambda: served(holder, PATIENCE), "the one connection")
    assert not served(echo(), 0.5)
    held.drop()
    client.close()
    eventually(lambda: served(echo(), PATIENCE), "the freed connection")
