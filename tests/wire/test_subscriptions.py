"""Subscriptions whose readers fall behind, and how the server ends them."""

import json

import pytest
from harness.patterns import expect
from harness.processes import Process
from harness.protocol import LEGACY, MODERN, MODERN_META, PREFIX, text_of, tool_call

# Long, so that a few events fill the pipe or the socket.
URI = "test://" + "x" * 100_000
LAST = "test://last"
TOUCHES = 300


def listen(id, *uris):
    params = {"notifications": {"resourceSubscriptions": uris}}
    return {"id": id, "method": "subscriptions/listen", "params": params}


def about(id):
    return {"_meta": {PREFIX + "subscriptionId": id}}


def until_last(messages):
    """How many events came before the one for `LAST`."""
    uris = (message.get("params", {}).get("uri") for message in messages)
    return list(iter(lambda: next(uris), LAST)).count(URI)


@pytest.mark.parametrize("revision", [MODERN])
def test_a_stop_closes_each_subscription_with_a_result(connect, transport):
    client = connect("limits.drain = 600")
    client.send(listen("s", LAST))
    expect(client.receive(), {"method": "notifications/subscriptions/acknowledged", "params": about("s")})
    client.server.child.terminate()
    expect(client.receive(), {"id": "s", "result": about("s")})
    if transport == "stdio":
        expect(client.receive(), {"method": "notifications/cancelled", "params": {"requestId": "s"}})
    assert client.server.wait() == 0
    client.finish()


def test_repeats_merge_for_a_slow_http_reader_and_no_change_is_lost(shared_server, join, revision):
    reader, writer = join(shared_server, revision), join(shared_server, MODERN)
    if revision == MODERN:
        stream = reader.post(listen("s", URI, LAST))
    else:
        for uri in (URI, LAST):
            assert reader.request("resources/subscribe", uri=uri)["result"] == {}
        stream = reader.exchange("GET")
    assert stream.status == 200
    for uri in [URI] * TOUCHES + [LAST]:
        assert text_of(writer.call("touch", uri=uri)) == "touched"
    assert 0 < until_last(item.message for item in stream.received()) < TOUCHES


def test_a_listener_that_falls_behind_on_ever_new_changes_is_closed(shared_server, join):
    client = join(shared_server, MODERN)
    # Each event repeats the id, which makes it large.
    id, uris = URI * 10, [f"test://{number}" for number in range(40)]
    stream = client.post(listen(id, *uris))
    assert stream.status == 200
    for uri in uris:
        assert text_of(client.call("touch", uri=uri)) == "touched"
    _acknowledgement, *changes, end = stream.messages()
    assert [change["params"]["uri"] for change in changes] == uris[: len(changes)] != uris
    assert end["result"]["_meta"][PREFIX + "subscriptionId"] == id


def test_what_waits_for_a_legacy_reader_is_bounded(serve, join):
    client = join(serve(), LEGACY)
    client.request("resources/subscribe", uri=LAST)
    stream = client.exchange("GET")
    assert stream.status == 200
    uris = [f"{URI * 10}{number}" for number in range(40)]
    for uri in uris:
        for method in ("resources/subscribe", "tools/call", "resources/unsubscribe"):
            params = {"name": "touch", "arguments": {"uri": uri}} if method == "tools/call" else {"uri": uri}
            assert client.post({"id": 1, "method": method, "params": params}).status == 200
    heard = 0
    for item in stream.received():
        if item.message["params"]["uri"] == LAST:
            break
        heard += 1
        client.call("touch", uri=LAST)
    assert 0 < heard < len(uris)


def test_a_stdio_reader_that_pauses_loses_no_change(lang, own):
    child = own(Process(lang)).child
    touches = [tool_call("touch", {"uri": URI}, id=id) for id in range(20)]
    for message in [listen("s", URI, LAST), *touches, tool_call("touch", {"uri": LAST}, id="last")]:
        message["params"]["_meta"] = MODERN_META
        child.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
    child.stdin.flush()
    assert json.loads(child.stdout.readline())["method"] == "notifications/subscriptions/acknowledged"
    assert until_last(map(json.loads, child.stdout)) > 0


def test_a_subscription_holds_a_bounded_number_of_resources(shared_server, join):
    uris = [f"{URI}{number}" for number in range(11)]
    expect(join(shared_server, MODERN).ask(listen("s", *uris)), {"error": {"code": -32602}})
    client = join(shared_server, LEGACY)
    refused = ["error" in client.request("resources/subscribe", uri=uri) for uri in uris]
    assert refused == [False] * 10 + [True]
