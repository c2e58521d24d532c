"""A legacy call waits in the server for its answers. These are the ways in which that wait ends."""

from contextlib import suppress

import pytest
from harness.http import JSON, HttpClient
from harness.patterns import expect
from harness.protocol import LEGACY, error_text_of, initialize, text_of, tool_call
from harness.rounds import ASKING_PROMPT, EVERYTHING, SAMPLE, THREE_AT_ONCE, Dialogue, accept

YES = accept(ok=True)
REFUSAL = {"code": -1, "message": "The user said no"}


@pytest.fixture
def revision():
    return LEGACY


def asked(client):
    """Starts a call, and gives the id of its question."""
    return Dialogue(client, "swallow").question()["id"]


def withdrawal(id):
    return {"method": "notifications/cancelled", "params": {"requestId": id}}


def response_after_withdrawing(client, *ids):
    """Withdrawals may come on another stream than the response, so in any order."""
    messages = [client.receive() for _ in range(len(ids) + 1)]
    expect(messages, [*map(withdrawal, ids), "..."])
    (response,) = (message for message in messages if "id" in message)
    return response


def listening(client):
    if isinstance(client, HttpClient):
        client.listen()
    return client


def test_an_error_from_the_client_fails_the_call(able):
    able.send({"id": asked(able), "error": REFUSAL})
    assert REFUSAL["message"] in error_text_of(able.receive())
    prompt = Dialogue(able, ASKING_PROMPT, method="prompts/get")
    able.send({"id": prompt.question()["id"], "error": REFUSAL})
    expect(prompt.response(), {"error": {"code": -32603}})


def test_an_error_to_any_question_withdraws_the_rest_of_its_round(able):
    for failing in range(3):
        ids = [question["id"] for question in Dialogue(able, THREE_AT_ONCE).questions(3)]
        able.send({"id": ids.pop(failing), "error": REFUSAL})
        assert REFUSAL["message"] in error_text_of(response_after_withdrawing(able, *ids))


def test_a_question_expires_and_a_late_answer_is_dropped(connect):
    client = listening(connect("state.ttl = 0.3", EVERYTHING))
    id = asked(client)
    assert "timed out" in error_text_of(response_after_withdrawing(client, id))
    client.send({"id": id, "result": YES})
    assert client.count("started", "swallow") == 1
    client.finish()


def test_a_cancelled_call_withdraws_its_question_and_is_not_answered(connect):
    client = listening(connect(capabilities=EVERYTHING))
    dialogue = Dialogue(client, "swallow")
    id = dialogue.question()["id"]
    client.cancel(dialogue.id)
    expect(client.receive(), withdrawal(id))
    client.send({"id": id, "result": YES})
    assert client.count("started", "swallow") == 1
    client.finish()


def test_the_host_can_cancel_a_call_that_waits(able):
    id = asked(listening(able))
    assert text_of(able.call("cancel_calls", tool="swallow")) == "cancelled 1"
    assert "cancelled" in error_text_of(response_after_withdrawing(able, id))


def test_only_the_first_response_with_the_exact_id_counts(able):
    id = asked(able)
    for other, result in [(str(id), {}), (-id, {}), (id + 1000, {}), (id, YES), (id, {})]:
        able.send({"id": other, "result": result})
    assert text_of(able.receive()) == "answered"


def test_a_waiting_call_and_an_exclusive_tool_do_not_hold_each_other_up(connect):
    client = connect(capabilities=EVERYTHING)
    ids = []
    for number in range(4):
        client.start(f"call-{number}", "swallow")
        ids.append(client.receive()["id"])
    assert text_of(client.call("fence")) == "fenced"
    client.start("sleep", "sleep", ms=200)
    client.start("fence", "fence")
    for id in ids:
        client.send({"id": id, "result": YES})
    assert sorted(text_of(client.receive()) for _ in range(6)) == ["answered"] * 4 + ["fenced", "slept"]


def test_the_end_of_input_ends_the_wait(stdio):
    client = stdio(LEGACY).open(EVERYTHING)
    asked(client)
    assert not any("id" in message for message in client.remaining())
    assert client.server.stderr == ""


def test_a_stop_ends_the_wait_within_the_drain(connect):
    client = connect("limits.drain = 0.2", EVERYTHING)
    asked(client)
    client.server.child.terminate()
    assert client.server.wait() == 0


def test_a_stop_does_not_wait_for_an_answer_that_cannot_come(serve, join):
    server = serve("limits.drain = 600")
    client = join(server, LEGACY, EVERYTHING)
    stream, id = client.exchange("GET"), asked(client)
    assert stream.status == 200
    server.child.terminate()
    assert stream.messages() == []
    with suppress(OSError):
        client.post({"id": id, "result": YES}).await_headers()
    assert server.wait() == 0
    expect(client.remaining(), [{"result": {"content": "$any"}}, "..."])


def test_the_end_of_the_session_ends_the_wait(shared_server, join):
    client = join(shared_server, LEGACY, EVERYTHING)
    asked(client)
    assert client.exchange("DELETE").status in (200, 204)
    assert not any("id" in message for message in client.remaining())
    assert text_of(join(shared_server, LEGACY).call("cancel_calls", tool="swallow")) == "cancelled 0"


def test_another_session_cannot_answer(shared_server, join):
    client, stranger = (join(shared_server, LEGACY, EVERYTHING) for _ in range(2))
    dialogue = Dialogue(client, "confirm", {"item": "a"})
    assert stranger.post({"id": dialogue.question()["id"], "result": YES}).status == 202
    dialogue.answer(accept(ok=False))
    assert text_of(dialogue.response()) == "kept a"


def test_a_client_that_takes_no_event_stream_is_told_so(shared_server, join):
    exchange = join(shared_server, LEGACY, EVERYTHING).post(tool_call("swallow"), {"Accept": JSON})
    assert "event stream" in error_text_of(exchange.message)


def test_no_question_comes_before_the_handshake_has_ended(shared_server, own):
    client = own(HttpClient(shared_server, LEGACY))
    client.ask(initialize(LEGACY, EVERYTHING))
    entries = client.count("started", "swallow")
    dialogue = Dialogue(client, "swallow")
    client.await_count("started", "swallow", entries + 1)
    assert text_of(client.call("sleep", ms=50)) == "slept"
    assert client.unread() == []
    client.send({"method": "notifications/initialized"})
    assert text_of(dialogue.go_through(YES)) == "answered"


def test_a_long_answer_passes_a_byte_budget_that_its_own_call_has_spent(connect):
    client = connect("limits.buffered_bytes = 2000", EVERYTHING)
    dialogue = Dialogue(client, "test_sampling", {"prompt": "x" * 4000})
    answer = SAMPLE | {"content": {"type": "text", "text": "y" * 1500}}
    assert "y" * 1500 in text_of(dialogue.go_through(answer))
