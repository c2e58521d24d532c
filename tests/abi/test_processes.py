"""How a whole C process serves and ends."""

import json
import signal
import socket
from contextlib import suppress
from pathlib import Path

import pytest
from harness.client import Client
from harness.processes import eventually, free_port
from harness.protocol import MODERN, error_text_of, text_of, tool_call

WORKERS = pytest.mark.parametrize("workers", ["null", "2"], ids=["one thread", "workers"])


@pytest.fixture(scope="session")
def host(compile_c):
    return compile_c(Path(__file__).parent / "host.c")


@pytest.fixture
def reach(transport, talk_to, launch, join):
    """Starts the host on each transport, and gives its client."""

    def over_http(*command):
        port = free_port()
        server = launch(*command, f"127.0.0.1:{port}")
        server.port = port

        def is_listening():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        eventually(is_listening, "the server to listen")
        return join(server, MODERN)

    return talk_to if transport == "stdio" else over_http


@pytest.fixture
def name_header(transport):
    """What the tool `header` answers."""
    return "none" if transport == "stdio" else "header"


def get_stuck(client):
    client.start(1, "stuck")
    eventually(lambda: "stuck" in client.server.stderr, "the handler to start")


@WORKERS
@pytest.mark.parametrize("mode", ["run", "loop"])
def test_stdio_is_served_and_everything_is_freed(host, talk_to, checker, mode, workers):
    client = talk_to(*checker, host, f'{{"workers": {workers}}}', mode)
    assert text_of(client.call("header")) == "none"
    client.finish(quiet=False)
    assert client.server.stderr == "returned\nfinalized\n"


@WORKERS
@pytest.mark.parametrize("transport", ["http"])
def test_http_is_served_and_everything_is_freed(host, reach, checker, workers):
    client = reach(*checker, host, f'{{"workers": {workers}}}', "run")
    assert text_of(client.call("header")) == "header"
    client.server.child.terminate()
    assert (client.server.wait(), client.server.stderr) == (0, "returned\nfinalized\n")


@WORKERS
def test_a_stuck_handler_does_not_outlive_the_input(host, talk_to, workers):
    client = talk_to(host, f'{{"workers": {workers}, "limits": {{"eof_grace": 0}}}}', "run")
    get_stuck(client)
    client.finish(quiet=False)
    assert ("returned" in client.server.stderr) == (workers != "null")


def test_a_program_that_lingers_cleans_up_and_is_then_ended(host, talk_to):
    client = talk_to(host, "", "linger")
    client.finish(quiet=False)
    assert client.server.stderr == "returned\nfinalized\n"


@WORKERS
def test_a_stuck_handler_does_not_outlive_a_signal(host, reach, workers):
    client = reach(host, f'{{"workers": {workers}, "limits": {{"drain": 0}}}}', "run")
    get_stuck(client)
    client.server.child.terminate()
    assert "shutting down" in client.receive()["result"]["content"][0]["text"]
    assert client.server.wait() == 0


@WORKERS
def test_a_stuck_handler_times_out_and_holds_up_only_its_own_thread(host, reach, name_header, workers):
    client = reach(host, f'{{"workers": {workers}, "limits": {{"call_timeout": 1}}}}', "run")
    get_stuck(client)
    assert "timed out" in error_text_of(client.receive())
    assert client.request("tools/list")["result"]["tools"]
    if workers != "null":
        assert text_of(client.call("header")) == name_header


@pytest.mark.parametrize("mode", ["run", "loop"])
def test_exit_with_calls_in_flight_keeps_its_status(host, reach, transport, mode):
    client = reach(host, '{"workers": 3}', mode)
    get_stuck(client)
    calls = [tool_call("quit" if id == 50 else "header", id=id) for id in range(2, 100)]
    if transport == "stdio":
        client.write(b"".join(client.encode(call) + b"\n" for call in calls))
    else:
        with suppress(ConnectionError):  # It may be gone before the last is sent.
            for call in calls:
                client.post(call)
    assert (client.server.wait(), client.server.stderr) == (5, "stuck\n")


def test_a_forked_child_exits_and_its_parent_goes_on_with_its_calls(host, reach, transport, name_header):
    client = reach(host, '{"workers": 3, "limits": {"eof_grace": 0, "drain": 0}}', "run")
    get_stuck(client)
    calls = {id: "header" if id % 10 else "fork" for id in range(2, 100)}
    for id, tool in calls.items():
        client.start(id, tool)
    answers = {answer["id"]: text_of(answer) for answer in (client.receive() for _ in calls)}
    assert answers == {id: name_header if tool == "header" else "exited" for id, tool in calls.items()}
    if transport == "http":
        client.server.child.terminate()
        assert "shutting down" in error_text_of(client.receive())
        assert client.server.wait() == 0
    client.finish(quiet=False)


@WORKERS
def test_a_server_made_before_a_fork_serves_in_the_child(host, talk_to, workers):
    client = talk_to(host, f'{{"workers": {workers}}}', "forked")
    assert text_of(client.call("header")) == "none"
    client.finish(quiet=False)


def test_a_second_signal_ends_the_drain(host, talk_to):
    client = talk_to(host, '{"limits": {"drain": 600}}', "run")
    get_stuck(client)
    client.server.child.send_signal(signal.SIGINT)
    client.server.child.send_signal(signal.SIGTERM)
    assert client.server.wait() in (128 + signal.SIGINT, 128 + signal.SIGTERM)


@pytest.mark.parametrize("mode", ["run", "loop"])
def test_writing_to_a_client_that_left_is_not_fatal(host, launch, mode):
    server = launch(host, "", mode)
    server.child.stdout.close()
    server.child.stdin.raw.write(Client(server, MODERN).encode(tool_call("header", {})) + b"\n")
    assert server.wait() == 0


def test_a_verified_and_audited_server_is_freed_with_its_threads(compile_c, launch, join, checker, tmp_path):
    trail = tmp_path / "audit"
    options = {"audit": {"path": str(trail)}, "auth": {"timeout": 60}, "limits": {"drain": 0}}
    # A thread that is still there shows as memory from pthread_create that is possibly lost.
    checker = checker and [*checker, "--show-leak-kinds=definite,indirect,possible"]
    server = launch(*checker, compile_c(Path(__file__).parent / "guarded.c"), json.dumps(options))
    server.port = int(server.child.stdout.readline())
    client = join(server, MODERN)

    def post(token, tool="expiry"):
        return client.post(tool_call(tool, {}), {"Authorization": f"Bearer {token}"})

    assert text_of(post("good").message) == "4102444800"
    tokens = ["secret-bad", "secret-fails", "secret-garbled", "secret-dropped"]
    assert [post(token).status for token in tokens] == [401, 503, 503, 503]
    assert "shutting down" in str(post("good", "stop").message)
    assert server.wait() == 0, server.stderr
    events = server.child.stdout.read().decode()
    assert events == trail.read_text()
    assert len(events.splitlines()) == 8
    assert "the last entry" in server.stderr
    assert "pthread_create" not in server.stderr
    assert "secret" not in events + server.stderr
