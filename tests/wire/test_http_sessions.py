"""Legacy sessions: how they begin, stay apart and end."""

import re
import time

import pytest
from harness.http import HttpClient
from harness.protocol import LEGACY, MODERN, code_of, echo, initialize, text_of, tool_call

PING = {"id": 1, "method": "ping"}


@pytest.fixture
def revision():
    return LEGACY


def test_session_ids_are_long_visible_and_unrelated(shared_server, join):
    ids = [join(shared_server, LEGACY).session for _ in range(10)]
    assert all(re.fullmatch(r"[!-~]{22,}", id) for id in ids)
    assert len({id[:10] for id in ids}) == len({id[-10:] for id in ids}) == 10


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Mcp-Session-Id": None}, 400),
        ({"Mcp-Session-Id": None, "MCP-Protocol-Version": None}, 400),
        ({"Mcp-Session-Id": "0" * 32}, 404),
        ({"Mcp-Session-Id": "not a session"}, 404),
        ({"MCP-Protocol-Version": "1999-01-01"}, 400),
        ({"MCP-Protocol-Version": "latest"}, 400),
        ({"MCP-Protocol-Version": None}, 200),
    ],
)
def test_session_and_version_headers(http, headers, status):
    answer = http.post(echo(), headers)
    assert (answer.status, answer.message["id"]) == (status, 1)
    assert text_of(http.post(echo()).message) == "hi"


@pytest.mark.parametrize("verb", ["GET", "DELETE"])
def test_other_verbs_check_the_headers_too(http, verb):
    assert http.exchange(verb, {"Mcp-Session-Id": "0" * 32}).status == 404
    assert http.exchange(verb, {"MCP-Protocol-Version": "1999-01-01"}).status == 400


def test_the_get_stream_must_be_acceptable(http):
    assert http.exchange("GET", {"Accept": "application/json"}).status == 406


def test_eras_and_sessions_share_the_endpoint_and_no_state(shared_server, join):
    quiet, other, modern = (join(shared_server, revision) for revision in (LEGACY, "2025-03-26", MODERN))
    quiet.request("logging/setLevel", level="error")
    count = tool_call("count", {"to": 2})
    assert [len(client.post(count).messages()) for client in (quiet, other, modern)] == [1, 3, 1]
    assert "Mcp-Session-Id" not in modern.post(echo()).headers


def test_delete_ends_a_session_with_its_calls_and_streams_and_no_other(serve, join):
    server = serve()
    leaving, staying = join(server, LEGACY), join(server, LEGACY)
    stream = leaving.exchange("GET")
    assert stream.status == 200
    leaving.start_endless(1)
    assert leaving.exchange("DELETE").status in (200, 204)
    staying.await_count("cancelled", "sleep", 1)
    assert stream.messages() == []
    assert not any(message.get("result", {}).get("isError") is False for message in leaving.remaining())
    assert [leaving.post(PING).status, leaving.exchange("GET").status, leaving.exchange("DELETE").status] == [
        404
    ] * 3


def test_an_idle_session_is_freed_but_not_one_with_a_running_call(serve, join):
    server = serve("limits.session_idle = 1.5")
    idle, busy = join(server, LEGACY), join(server, LEGACY)
    assert text_of(busy.call("sleep", ms=3000)) == "slept"
    assert busy.post(PING).status == 200
    assert idle.post(PING).status == 404


def test_there_are_never_more_sessions_than_the_limit(serve, own):
    server = serve("limits.sessions = 3")
    clients = [own(HttpClient(server, LEGACY)) for _ in range(6)]
    for client in clients:
        client.send(initialize(LEGACY))
        answer = client.next()
        assert answer.status == 200 or (answer.status, code_of(answer.message)) == (429, -33029)
    alive = [client for client in clients if client.session and client.post(PING).status == 200]
    assert len(alive) == 3
    alive[0].exchange("DELETE").await_headers()
    assert own(HttpClient(server, LEGACY)).open().post(PING).status == 200


def test_abandoned_sessions_give_their_places_back(serve, own):
    server = serve("limits = { sessions = 1, session_idle = 0.3 }")
    for _ in range(2):
        assert own(HttpClient(server, LEGACY)).post(initialize(LEGACY)).status == 200
        time.sleep(1)
