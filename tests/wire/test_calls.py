"""Calls in time: timeouts, the slow-call notice, ordering and races."""

import pytest
from harness.patterns import expect, mismatch
from harness.protocol import FOREVER_MS, LEGACY, PREFIX, code_of, text_of, tool_call

EAGER_NOTICE = "limits.slow_call = 0.2"


@pytest.mark.parametrize("option", ["call_timeout", "call_timeout_max"])
def test_a_timeout_cancels_the_handler_and_answers_with_an_error(connect, option):
    client = connect(f"limits.{option} = 1")
    assert client.call("sleep", ms=FOREVER_MS)["result"]["isError"] is True
    client.await_count("cancelled", "sleep", 1)
    client.finish(quiet=False)


def test_a_slow_call_gets_one_notice(connect):
    client = connect(EAGER_NOTICE)
    client.start("slow-one", "sleep", ms=1200)
    expect(client.await_notice(), "$has slow-one sleep running progress")
    assert text_of(client.receive()) == "slept"
    client.finish()


def test_no_notice_goes_to_a_call_with_a_token_or_to_a_client_that_wants_no_logs(connect):
    client = connect(EAGER_NOTICE)
    meta = {"progressToken": 1} | ({PREFIX + "logLevel": "debug"} if client.modern else {})
    assert text_of(client.ask(tool_call("sleep", {"ms": 400}, meta=meta))) == "slept"
    if not client.modern:
        client.request("logging/setLevel", level="warning")
    assert text_of(client.call("sleep", ms=400)) == "slept"
    client.finish()


def test_an_exclusive_tool_queues_behind_a_call_and_the_next_behind_it(connect):
    client = connect(EAGER_NOTICE)
    client.start("first", "sleep", ms=FOREVER_MS)
    expect(client.await_notice(), "$has first sleep")
    client.start("second", "fence")
    expect(client.await_notice(), "$has second fence queued")
    client.start("third", "echo", text="later")
    expect(client.await_notice(), "$has third echo queued")
    assert client.request("tools/list")["result"]["tools"]
    assert client.unread() == []
    client.cancel("first")
    assert {text_of(client.receive()) for _ in range(2)} == {"fenced", "later"}
    client.finish()


def test_a_non_cancellable_tool_runs_though_its_caller_gave_up(connect, transport):
    client = connect(EAGER_NOTICE)
    client.start("first", "sleep", ms=FOREVER_MS)
    client.await_notice()
    client.start("second", "fence")
    client.await_notice()
    if not client.modern:
        # On a loaded machine the polling below would earn notices of its own.
        client.request("logging/setLevel", level="warning")
    client.cancel("second")
    client.cancel("first")
    client.await_count("started", "fence", 1)
    # A modern HTTP client cancels by hanging up, so there is nowhere to send its answer.
    if not (client.modern and transport == "http"):
        assert text_of(client.receive()) == "fenced"
    client.finish()


def test_a_cancellation_that_races_the_answer_leaves_one_response_at_most(connect):
    client = connect()
    before = client.server.stderr
    for id in range(60):
        client.start(id, "sleep", ms=id % 3)
        client.cancel(id)
    # `fence` answers once every earlier call has ended.
    assert text_of(client.call("fence")) == "fenced"
    answered = [message["id"] for message in client.remaining()]
    assert len(answered) == len(set(answered))
    assert client.server.stderr == before


def test_progress_rises_and_ends_before_the_response_in_concurrent_calls(connect):
    client = connect()
    if not client.modern:
        client.request("logging/setLevel", level="error")
    seen = {id: [] for id in range(8)}
    for id in seen:
        client.send(tool_call("count", {"to": 25}, id=id, meta={"progressToken": id}))
    while seen:
        message = client.receive()
        if "id" in message:
            assert seen.pop(message["id"]) == list(range(1, 26))
        else:
            seen[message["params"]["progressToken"]].append(message["params"]["progress"])
    client.finish()


@pytest.mark.parametrize(
    "numbers", [(2**53 + 1, 0), (-(2**53) - 1, 0), (2**53 - 1, 2), (2**63 - 1, 1), (10**30 + 1, 0)]
)
def test_a_large_integer_is_exact_or_an_error(connect, numbers):
    result = connect().call("add", a=numbers[0], b=numbers[1])["result"]
    assert result["isError"] or result["structuredContent"] == {"sum": sum(numbers)}


def test_a_lone_surrogate_is_kept_or_an_error_but_never_replaced(connect):
    client = connect()
    result = client.call("echo", text="a\ud800b")["result"]
    assert result["isError"] or not mismatch([{"text": "a\ud800b"}], result["content"])
    assert code_of(client.request("prompts/get", name="unheard_of", later="\udc00")) == -32602


def test_only_the_caller_can_cancel(serve, join, revision):
    server = serve()
    caller = join(server, revision)
    caller.start_endless(1)
    join(server, LEGACY).cancel(1)
    stranger = join(server, revision)
    stranger.post({"method": "notifications/cancelled", "params": {"requestId": 1}}).await_headers()
    # Only a call that still runs can be ended by the host, with an answer.
    stranger.call("cancel_calls", tool="sleep")
    expect(caller.receive(), {"id": 1, "result": {"isError": True}})
