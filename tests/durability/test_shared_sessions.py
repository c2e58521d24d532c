"""A legacy session on a shared store belongs to every replica."""

import itertools
import socket
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from durability.stores import config_for, on_sqlite
from harness.http import HttpClient
from harness.patterns import expect
from harness.processes import LANGUAGES, HttpServer, eventually, free_port
from harness.protocol import LEGACY, echo, initialize, text_of, tool_call
from harness.rounds import EVERYTHING, Dialogue, accept

PING = {"id": 1, "method": "ping"}


@pytest.fixture
def moved(own):
    """The same session through another replica."""

    def move(client, server):
        twin = own(HttpClient(server, client.revision))
        twin.session, twin.negotiated = client.session, client.negotiated
        return twin

    return move


def test_any_replica_serves_a_session_as_it_was_negotiated(replica, client, join, moved):
    first = replica()
    able, old = client(first, LEGACY), join(first, "2025-03-26")
    first.kill()
    second = replica()
    able, old = moved(able, second), moved(old, second)
    assert text_of(Dialogue(able, "confirm", {"item": "a"}).go_through(accept(ok=True))) == "deleted a"
    assert able.call("add", a=1, b=2)["result"]["structuredContent"] == {"sum": 3}
    expect(old.call("confirm", item="a"), {"result": {"isError": True}})
    expect(old.call("add", a=1, b=2), {"result": {"isError": False, "structuredContent": "$absent"}})
    assert able.post(PING, {"Mcp-Session-Id": "0" * len(able.session)}).status == 404


def test_initialized_set_level_and_delete_hold_everywhere(replica, own, moved):
    here = own(HttpClient(replica(), LEGACY))
    here.send(initialize(LEGACY, EVERYTHING))
    here.receive()
    there = moved(here, replica())
    there.send({"method": "notifications/initialized"})
    assert text_of(Dialogue(here, "confirm", {"item": "a"}).go_through(accept(ok=False))) == "kept a"

    for setter, caller in [(here, there), (there, here)]:
        for level, logs in [("error", 0), ("info", 2)]:
            assert setter.request("logging/setLevel", level=level)["result"] == {}
            assert len(caller.post(tool_call("count", {"to": 2})).messages()) == logs + 1

    stream = here.exchange("GET")
    assert stream.status == 200
    assert there.exchange("DELETE").status in (200, 204)
    assert [each.post(PING).status for each in (here, there)] == [404, 404]
    assert stream.messages() == []


def test_delete_cancels_the_sessions_calls_on_another_replica(replica, client, moved):
    here = client(replica(), LEGACY)
    here.start_endless(1)
    assert moved(here, replica()).exchange("DELETE").status in (200, 204)
    client(here.server).await_count("cancelled", "sleep", 1)


def test_answers_and_cancellations_find_the_replica_that_holds_their_request(replica, client, moved):
    here = client(replica(), LEGACY)
    there, stranger = moved(here, replica()), client(here.server, LEGACY)
    here.start(1, "confirm", item="a")
    answer = {"id": here.receive()["id"]}
    moved(stranger, there.server).send(answer | {"result": accept(ok=False)})
    there.send(answer | {"result": accept(ok=True)})
    assert text_of(here.receive()) == "deleted a"

    here.start_endless(2)
    there.cancel(2)
    here.await_count("cancelled", "sleep", 1)


class Forking(HttpServer):
    def command(self, lang, arguments):
        return [sys.executable, Path(__file__).with_name("forking_server.py"), str(self.port), *arguments]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@on_sqlite
@pytest.mark.skipif("python" not in LANGUAGES, reason="needs the Python package")
def test_workers_that_were_forked_from_one_server_are_replicas(store, client, moved, own):
    sibling = SimpleNamespace(port=free_port())
    here = client(own(Forking("python", config_for(store.url), arguments=[str(sibling.port)])), LEGACY)
    eventually(lambda: is_listening(sibling.port), "the other worker to listen")
    there = moved(here, sibling)
    here.start(1, "confirm")
    there.start(2, "confirm")
    mine, theirs = here.receive()["id"], there.receive()["id"]
    assert abs(mine - theirs) > 10, "each counts from a number of its own"
    there.send({"id": mine, "result": accept()})
    here.send({"id": theirs, "result": {"action": "decline"}})
    assert (text_of(here.receive()), text_of(there.receive())) == ("accept", "decline")


def test_what_cannot_be_passed_on_is_refused_and_holds_up_no_usual_answer(replica, client, moved):
    here, other = client(replica(), LEGACY), replica()
    flooder = client(other, LEGACY)

    def status(length):
        return flooder.post({"id": 7, "result": {"text": "x" * length}}).status

    here.start(1, "confirm", item="a")
    answer = {"id": here.receive()["id"], "result": accept(ok=True)}
    assert (status(3 << 20), status(2_000_000)) == (413, 202)
    eventually(lambda: status(2_000_000) == 429, "the allowance to be spent")
    assert moved(here, other).post(answer).status == 202
    assert text_of(here.receive()) == "deleted a"


@on_sqlite
def test_an_answer_that_is_taken_in_an_outage_arrives_after_it(store, replica, client, moved):
    here = client(replica(), LEGACY)
    there = moved(here, replica(store={"timeout": 0.2}))
    here.start(1, "confirm", item="a")
    answer = {"id": here.receive()["id"], "result": accept(ok=True)}
    assert there.post(PING).status == 200
    with store.outage("locked"):
        assert there.post(answer).status == 202
        large = ({"id": number, "result": {"text": "x" * 1_500_000}} for number in itertools.count())
        eventually(lambda: there.post(next(large)).status == 503, "the waiting messages to fill their room")
    assert text_of(here.receive()) == "deleted a"


def test_a_subscription_made_on_one_replica_is_served_by_another(replica, client, moved):
    here = client(replica(), LEGACY)
    there = moved(here, replica())
    here.listen()
    for uri in ("test://a", "test://b"):
        assert there.request("resources/subscribe", uri=uri)["result"] == {}
        there.call("touch", uri=uri)
        expect(here.receive(), {"method": "notifications/resources/updated", "params": {"uri": uri}})
    assert there.request("resources/unsubscribe", uri="test://a")["result"] == {}
    for uri in ("test://a", "test://b"):
        there.call("touch", uri=uri)
    expect(here.receive(), {"params": {"uri": "test://b"}})


def test_news_comes_on_one_stream_though_two_replicas_hold_one(replica, client, moved):
    here = client(replica(), LEGACY)
    there = moved(here, replica())
    uris = [f"test://{number}" for number in range(6)]
    for uri in uris:
        here.request("resources/subscribe", uri=uri)
    sources = [client(here.server), client(there.server)]
    here.listen()
    there.listen()

    def heard():
        return sorted(message["params"]["uri"] for each in (here, there) for message in each.unread())

    # The sources take turns, so a second copy of any change would come before the next change does.
    for number, uri in enumerate(uris):
        sources[number % 2].call("touch", uri=uri)
        eventually(lambda uri=uri: uri in heard(), f"news of {uri}")
    assert heard() == uris


def test_a_session_expires_only_when_it_is_idle_on_every_replica(replica, client, moved):
    first, second = (replica(limits={"session_idle": 2}) for _ in range(2))
    idle, calling, listening = (client(first, LEGACY) for _ in range(3))
    moved(listening, second).listen()
    assert text_of(moved(calling, second).call("sleep", ms=5000)) == "slept"
    assert [each.post(PING).status for each in (calling, listening)] == [200, 200]
    assert [each.post(PING).status for each in (moved(idle, second), idle)] == [404, 404]


def test_the_cap_on_sessions_counts_those_of_every_replica(replica, own):
    servers = [replica(limits={"sessions": 3}) for _ in range(2)]
    clients = [own(HttpClient(server, LEGACY)) for server in servers * 4]
    # One by one, since on PostgreSQL racing requests may pass the cap slightly.
    greetings = [client.post(initialize(LEGACY)).await_headers() for client in clients]
    assert [greeting.status for greeting in greetings] == [200] * 3 + [429] * 5
    session = greetings[0].headers["Mcp-Session-Id"]
    assert clients[0].exchange("DELETE", {"Mcp-Session-Id": session}).status in (200, 204)
    assert text_of(clients[1].open().ask(echo())) == "hi"
