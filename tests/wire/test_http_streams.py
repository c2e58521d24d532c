"""Streams that break: what a disconnect means in each era, and resuming with Last-Event-ID."""

from pathlib import Path

import pytest
from harness.patterns import expect
from harness.processes import eventually
from harness.protocol import FOREVER_MS, LEGACY, MODERN, REVISIONS, text_of, tool_call

EAGER_NOTICE = "limits.slow_call = 0.05"
ENDLESS = tool_call("sleep", {"ms": FOREVER_MS})


def resume(client, event):
    stream = client.exchange("GET", {"Last-Event-ID": event["id"].decode()})
    stream.requests = [tool_call("any")]
    return stream


def first_message_event(exchange):
    return next(event for event in exchange.events() if event.get("data"))


def test_a_modern_disconnect_cancels_a_call_that_already_streams(serve, join):
    client = join(serve(EAGER_NOTICE), MODERN)
    client.start(1, "sleep", ms=FOREVER_MS)
    client.await_notice()
    client.await_count("started", "sleep", 1)
    client.cancel(1)
    client.await_count("cancelled", "sleep", 1)


def test_a_legacy_disconnect_cancels_nothing(serve, join):
    client = join(serve(), LEGACY)
    call = client.post(tool_call("sleep", {"ms": 700}))
    client.await_count("started", "sleep", 1)
    call.drop()
    assert text_of(client.call("fence")) == "fenced"
    assert client.count("cancelled", "sleep") == 0


@pytest.mark.parametrize("revision", REVISIONS[1:])
def test_a_broken_stream_resumes_with_its_own_answer(serve, join, revision):
    client = join(serve(EAGER_NOTICE), revision)
    calls = [client.post(ENDLESS | {"id": id}) for id in (1, 2)]
    events = [first_message_event(call) for call in calls]
    assert events[0]["id"] != events[1]["id"]
    client.await_count("started", "sleep", 2)
    calls[0].drop()
    client.call("cancel_calls", tool="sleep")
    expect(resume(client, events[0]).messages(), [{"id": 1, "result": {"isError": True}}])


def test_the_server_may_close_a_stream_and_answer_on_the_resumed_one(shared_server, join):
    client = join(shared_server, LEGACY)
    events = list(client.post(tool_call("test_reconnection")).events())
    assert events[0]["id"] and not any(event.get("data") for event in events)
    assert any(int(event.get("retry", 0)) for event in events)
    expect(resume(client, events[0]).messages(), [{"id": 1, "result": {"isError": False}}])


def test_only_the_session_can_resume_its_stream(shared_server, join):
    owner, stranger = join(shared_server, LEGACY), join(shared_server, LEGACY)
    event = next(owner.post(tool_call("test_reconnection")).events())
    attempts = [resume(stranger, event), resume(stranger, {"id": b"not an event"})]
    assert all(attempt.status < 500 for attempt in attempts)
    assert resume(owner, event).message["id"] == 1
    stranger.exchange("DELETE").await_headers()
    assert not any(b"result" in attempt.body for attempt in attempts)


@pytest.mark.parametrize("revision", REVISIONS[2:])
def test_clients_older_than_priming_get_no_empty_event(http):
    events = list(http.post(tool_call("count", {"to": 2})).events())
    assert [bool(event.get("data")) for event in events if "" not in event] == [True] * 3


def test_a_modern_stream_is_not_resumable(shared_server, join):
    call = join(shared_server, MODERN).post(tool_call("count", {"to": 2}, meta={"progressToken": 1}))
    assert ["id" in event for event in call.events() if "" not in event] == [False] * 3


def test_the_get_stream_resumes_with_what_it_missed(serve, join):
    client = join(serve(), LEGACY)
    stream = client.exchange("GET")
    assert stream.headers["X-Accel-Buffering"] == "no"
    client.call("test_trigger_tool_change")
    event = first_message_event(stream)
    stream.drop()
    client.call("test_trigger_prompt_change")
    missed = next(resume(client, event).received())
    assert missed.message["method"] == "notifications/prompts/list_changed"


def test_a_change_reaches_every_session_on_one_stream_each(serve, join):
    server = serve()
    twice, once = join(server, LEGACY), join(server, "2025-03-26")
    twice.listen()
    twice.listen()
    once.listen()
    for kind in ("tool", "prompt"):
        join(server, MODERN).call(f"test_trigger_{kind}_change")
        for client in (twice, once):
            assert client.receive()["method"] == f"notifications/{kind}s/list_changed"
    assert twice.unread() == []


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs /proc")
def test_the_server_lets_go_of_connections_whose_clients_left(serve, join, revision):
    server = serve()
    descriptors = Path(f"/proc/{server.child.pid}/fd")
    client = join(server, revision)
    client.call("stats")
    before = len(list(descriptors.iterdir()))
    for id in range(20):
        client.post(ENDLESS | {"id": id})
        client.exchange("GET")
    client.await_count("started", "sleep", 20)
    client.close()
    eventually(lambda: len(list(descriptors.iterdir())) <= before, "the connections to be closed")
