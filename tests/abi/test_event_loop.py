"""Drives examples/c/event_loop.c, a server inside a program's own poll loop."""

import re
import signal

import pytest
from harness.http import HttpClient
from harness.processes import eventually
from harness.protocol import MODERN, tool_call

ENDLESS = 10**9


@pytest.fixture(scope="session")
def program(root, compile_c):
    return compile_c(root / "examples/c/event_loop.c", "-pedantic")


@pytest.fixture
def start(program, checker, launch, tmp_path, monkeypatch):
    def run(config=""):
        (tmp_path / "config.toml").write_text(config)
        monkeypatch.setenv("TRUNNION_CONFIG", str(tmp_path / "config.toml"))
        server = launch(*checker, program, "127.0.0.1:0")
        server.port = int(eventually(lambda: re.search(r"port (\d+)\n", server.stderr), "its port")[1])
        return server

    return run


def begin(client, frames):
    """Starts a render, and waits for its first frame."""
    client.send(tool_call("render", {"frames": frames}, id="render", meta={"progressToken": "p"}))
    assert client.receive()["params"] == {"progressToken": "p", "progress": 1, "total": frames}


def caller_in(response):
    return response["result"]["content"][1]["text"]


def stop(server):
    server.child.send_signal(signal.SIGTERM)
    assert server.wait() == 0


def test_progress_streams_until_the_client_cancels(start, join, revision):
    """A modern client cancels by hanging up."""
    server = start()
    client = join(server, revision)
    begin(client, ENDLESS)
    assert [client.receive()["params"]["progress"] for _ in range(3)] == [2, 3, 4]
    assert caller_in(client.call("render", frames=2)) == "anyone"
    client.cancel("render")
    eventually(lambda: "a render was cancelled" in server.stderr, "the cancellation")
    stop(server)


def test_credentials_reach_a_call_that_is_answered_later(start, own, revision):
    server = start('auth.tokens = [{token = "the-token-of-ada-0123456789abcdef", subject = "ada"}]')
    for headers in ({}, {"Authorization": "Bearer another"}):
        stranger = own(HttpClient(server, MODERN, headers))
        assert stranger.post(tool_call("render", {"frames": 1})).status == 401
    ada = own(HttpClient(server, revision, {"Authorization": "Bearer the-token-of-ada-0123456789abcdef"}))
    assert caller_in(ada.open().call("render", frames=1)) == "ada"
    stop(server)


def test_a_stop_lets_a_call_finish(start, join, revision):
    server = start()
    client = join(server, revision)
    begin(client, 50)
    stop(server)
    *progress, response = client.remaining()
    assert [message["params"]["progress"] for message in progress] == list(range(2, 51))
    assert caller_in(response) == "anyone"


def test_a_call_that_outlasts_the_drain_gets_an_error(start, join):
    server = start("limits.drain = 0.1")
    client = join(server, MODERN)
    begin(client, ENDLESS)
    stop(server)
    assert "shutting down" in str(client.remaining()[-1])
