"""Requests and streams pass through a mount as they do through the listener."""

import pytest
from conformance.runner import assert_conforms
from endurance.raw import Caller, head
from harness.patterns import expect
from harness.protocol import FOREVER_MS, LEGACY, MODERN, echo, text_of, tool_call
from harness.rounds import EVERYTHING, Dialogue, accept
from mounts.applications import only


@pytest.mark.timeout(600)
@only("fastapi", "express", in_soak=("starlette", "fastify", "hono", "axum"))
def test_conformance(mount, revision, tmp_path):
    assert_conforms(mount().url, revision, tmp_path)


def test_the_application_keeps_its_own_routes(application, join, revision):
    client = join(application, revision)
    assert client.exchange("GET", path="/hello").body == b"hello"
    for other in ("/api/other", "/api/", "/api/mcp//"):
        assert client.post(echo(), path=other).status == 404
    assert client.exchange("GET", path="/.well-known/oauth-protected-resource/api/mcp").status == 404
    assert text_of(client.post(echo("café \U0001f600"), path="/api/mcp?x=1").message) == "café \U0001f600"


def test_large_bodies_pass_whole_in_both_directions(application, join, revision):
    client = join(application, revision)
    text = "".join(f"{number}é" for number in range(400_000))
    body = client.encode(echo(text))
    pieces = [body[start : start + 50_001] for start in range(0, len(body), 50_001)]
    for sent in (body, pieces):
        answer = client.exchange("POST", body=sent)
        assert text_of(answer.message) == text
        assert int(answer.headers["Content-Length"]) == len(answer.body)


def test_the_body_reaches_the_engine_unparsed(application, join):
    client = join(application, MODERN)
    assert client.post(echo() | {"id": 2**70}).message["id"] == 2**70
    repeated = client.encode(echo()).replace(b'"text"', b'"text": "first", "text"')
    assert client.exchange("POST", body=repeated).status == 400
    expect(client.exchange("POST", body=b"{").message, {"error": {"code": -32700}})


def test_progress_and_questions_are_streamed(application, join, revision):
    client = join(application, revision, EVERYTHING)
    messages = client.post(tool_call("count", {"to": 300}, meta={"progressToken": 1})).messages()
    reports = [each["params"] for each in messages if each.get("method") == "notifications/progress"]
    assert [report["progress"] for report in reports] == list(range(1, 301))
    assert text_of(messages[-1]) == "counted"
    assert text_of(Dialogue(client, "confirm", {"item": "a"}).go_through(accept(ok=True))) == "deleted a"


def test_a_session_has_news_resumes_and_ends(application, join):
    client = join(application, LEGACY)
    stream = client.exchange("GET")
    assert stream.headers["X-Accel-Buffering"] == "no"
    client.call("test_trigger_tool_change")
    assert next(stream.received()).message["method"] == "notifications/tools/list_changed"

    first, *_ = client.post(tool_call("test_reconnection")).events()
    resumed = client.exchange("GET", {"Last-Event-ID": first["id"].decode()})
    resumed.requests = [tool_call("any")]
    expect(resumed.messages(), [{"id": 1, "result": {"isError": False}}])

    assert client.exchange("DELETE").status == 200
    assert (stream.messages(), client.post(echo()).status) == ([], 404)


def test_a_disconnect_cancels_a_modern_call_and_no_legacy_one(mount, join):
    server = mount("limits.slow_call = 0.05")
    modern, legacy = join(server, MODERN), join(server, LEGACY)
    modern.start(1, "sleep", ms=FOREVER_MS)
    modern.await_notice()
    silent = modern.post(tool_call("sleep", {"ms": FOREVER_MS}))
    kept = legacy.post(tool_call("sleep", {"ms": FOREVER_MS}))
    modern.await_count("started", "sleep", 3)
    kept.drop()
    modern.cancel(1)
    modern.await_count("cancelled", "sleep", 1)
    silent.drop()
    modern.await_count("cancelled", "sleep", 2)
    legacy.call("cancel_calls", tool="sleep")
    modern.await_count("cancelled", "sleep", 3)


def test_a_client_that_leaves_in_its_body_does_no_harm(application, own):
    for leave in (Caller.close, Caller.reset):
        leave(Caller(application, head({"Content-Length": 1000}) + b'{"jsonrpc"'))
    assert own(Caller(application)).is_served()
    assert application.stderr == ""
