"""An application starts, stops and runs on several processes."""

import signal

from durability.stores import config_for
from harness.processes import eventually
from harness.protocol import FOREVER_MS, LEGACY, MODERN, text_of, tool_call
from harness.rounds import EVERYTHING, Dialogue, accept
from mounts.applications import EACH_KIND, Application, only

# uvicorn raises the signal again when it has stopped.
ORDERLY = (0, -signal.SIGTERM)
LISTEN = {"id": 9, "method": "subscriptions/listen", "params": {"notifications": {"toolsListChanged": True}}}


def test_a_stop_lets_calls_finish_and_ends_open_streams(mount, join):
    server = mount("limits.drain = 600")
    modern, legacy = join(server, MODERN), join(server, LEGACY)
    news, subscription = legacy.exchange("GET"), modern.post(LISTEN)
    assert (news.status, subscription.status) == (200, 200)
    calls = [client.post(tool_call("sleep", {"ms": 1500})) for client in (modern, legacy)]
    modern.await_count("started", "sleep", 2)
    server.child.terminate()
    assert [text_of(call.messages()[-1]) for call in calls] == ["slept", "slept"]
    assert news.messages() == []
    assert "result" in subscription.messages()[-1]
    assert (server.wait() in ORDERLY, server.stderr) == (True, "")


@EACH_KIND
def test_the_drain_has_an_end(mount, join):
    server = mount("limits.drain = 0.2")
    client = join(server, MODERN)
    call = client.post(tool_call("sleep", {"ms": FOREVER_MS}))
    client.await_count("started", "sleep", 1)
    server.child.terminate()
    result = call.messages()[-1]["result"]
    assert result["isError"] and "cancelled because the server" in result["content"][0]["text"]
    assert server.wait() in ORDERLY


@only("fastapi", in_soak=("starlette",))
def test_workers_that_share_a_store_serve_each_others_clients(framework, own, join, tmp_path):
    server = own(Application(framework, config_for(f"sqlite:{tmp_path}/store.db"), {"FIXTURE_WORKERS": "2"}))
    try:
        modern, legacy = join(server, MODERN, EVERYTHING), join(server, LEGACY, EVERYTHING)
        # Each process counts its own steps, so a count that falls short shows that another took some.
        counts = []

        def has_met_both():
            for client in (modern, legacy):
                asking = Dialogue(client, "confirm", {"item": "a"})
                assert text_of(asking.go_through(accept(ok=True))) == "deleted a"
            counts.append(modern.steps())
            return counts[-1] < 2 * len(counts)

        eventually(has_met_both, "both workers to serve")
        for _ in range(10):
            has_met_both()
    finally:
        server.child.terminate()
        assert server.wait() in ORDERLY
