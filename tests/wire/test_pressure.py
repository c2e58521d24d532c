"""Clients that send too much or read too little. Crowds of them are in `endurance/`."""

import json
import os
import signal
import socket
import subprocess

import pytest
from harness.http import JSON, SSE
from harness.patterns import expect
from harness.processes import EVERY_LANGUAGE_IN_SOAK, PATIENCE, RUN, eventually
from harness.protocol import FOREVER_MS, LEGACY, MODERN, MODERN_META, echo, text_of, tool_call

LARGE = "x" * (8 << 20)


def line(id, tool, **arguments):
    return (
        json.dumps({"jsonrpc": "2.0"} | tool_call(tool, arguments, id=id, meta=MODERN_META)).encode() + b"\n"
    )


def test_a_cancellation_passes_a_spent_byte_budget(connect):
    client = connect("[limits]\nbuffered_bytes = 2000")
    client.start(1, "sleep", ms=FOREVER_MS, padding="x" * 4000)
    client.await_count("started", "sleep", 1)
    client.cancel(1)
    client.await_count("cancelled", "sleep", 1)
    assert text_of(client.call("echo", text="y" * 1500)) == "y" * 1500


def test_an_unread_answer_is_counted_and_then_let_go(serve, join):
    client = join(serve("[limits]\nbuffered_bytes = 30000000\nread_timeout = 3"), MODERN)
    unread = client.post(tool_call("echo", {"text": LARGE * 3}))
    assert unread.status == 200
    medium = tool_call("echo", {"text": LARGE})
    assert client.post(medium).status == 429
    eventually(lambda: client.post(medium).status == 200, "the server to give up on the reader")


@EVERY_LANGUAGE_IN_SOAK
@pytest.mark.parametrize("accept", [JSON, SSE])
def test_unread_answers_hold_back_small_requests_but_no_cancellation(serve, join, accept):
    client = join(serve("[limits]\nbuffered_bytes = 1000000\nread_timeout = 1000"), MODERN)
    unread = client.post(echo(LARGE * 3), {"Accept": accept})
    assert unread.status == 200
    # The first byte of the body comes after it has been counted.
    assert unread.await_headers().read(1)
    refused = client.post(echo(id=2))
    assert (refused.status, refused.message["id"]) == (429, 2)
    assert client.post({"method": "notifications/cancelled", "params": {"requestId": 404}}).status == 202
    assert len(unread.body) > 3 * len(LARGE)
    eventually(lambda: client.post(echo()).status == 200, "requests to be taken again")


@EVERY_LANGUAGE_IN_SOAK
def test_a_client_that_does_not_read_gives_way_to_others(serve, join):
    client = join(serve(f"[limits]\nbuffered_bytes = 1000000\nread_timeout = {2 * PATIENCE}"), MODERN)
    assert client.post(echo(LARGE * 3)).status == 200
    eventually(lambda: client.post(echo()).status == 200, "the server to give up on the reader")


def test_a_large_last_answer_is_whole_when_the_input_has_ended(lang, tmp_path):
    (config := tmp_path / "config.toml").write_text(f"[limits]\neof_grace = {PATIENCE}")
    environment = os.environ | {"TRUNNION_CONFIG": str(config)}
    for _ in range(3):
        request = line(1, "echo", text=LARGE)
        ended = subprocess.run([RUN, lang, "--stdio"], input=request, capture_output=True, env=environment)
        assert (ended.returncode, text_of(json.loads(ended.stdout)) == LARGE) == (0, True)


def test_a_log_that_nobody_reads_stalls_nothing(lang):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([RUN, lang, "--stdio"], **pipes) as child:
        try:
            for id in range(1500):
                child.stdin.write(line(id, "crash"))
                child.stdin.flush()
                expect(json.loads(child.stdout.readline()), {"id": id, "result": {"isError": True}})
            child.stdin.close()
            assert child.wait(PATIENCE) == 0
        finally:
            child.kill()


def test_half_a_request_does_not_hold_up_a_stop(serve, join):
    server = serve("[limits]\ndrain = 1000\nread_timeout = 1000")
    with socket.create_connection(("127.0.0.1", server.port)) as stalled:
        stalled.sendall(b"POST /mcp HTTP/1.1\r\nHost: loc")
        join(server, MODERN).call("stats")
        server.child.send_signal(signal.SIGTERM)
        assert server.wait() == 0


def test_a_resume_from_far_back_still_gets_the_response(serve, join):
    client = join(serve(), LEGACY)
    events = list(client.post(tool_call("count", {"to": 8000}, meta={"progressToken": 1})).events())
    resumed = list(client.exchange("GET", {"Last-Event-ID": events[0]["id"]}).events())
    assert text_of(json.loads(resumed[-1]["data"])) == "counted"


def test_delivered_streams_do_not_push_out_an_undelivered_one(serve, join):
    client = join(serve(), LEGACY)
    event = next(client.post(tool_call("test_reconnection")).events())
    for _ in range(600):
        exchange = client.post(tool_call("count", {"to": 1}))
        assert b"counted" in exchange.body
        exchange.close()
    resumed = list(client.exchange("GET", {"Last-Event-ID": event["id"]}).events())
    expect(json.loads(resumed[-1]["data"]), {"id": 1, "result": {"isError": False}})
