"""Builds examples/go against the installed library, and drives it in both eras."""

import os
import signal
import socket
import subprocess

import pytest
from abi.conftest import ROOT, _c_is_tested, launch, prefix  # noqa: F401
from harness.client import Client
from harness.http import HttpClient
from harness.processes import eventually, free_port
from harness.protocol import MODERN, error_text_of, text_of, tool_call
from harness.rounds import Dialogue, accept
from harness.stdio import StdioClient
from harness.tasks import TAKES_TASKS, Task

EXAMPLE = ROOT / "examples/go"
ENDLESS = 86400


@pytest.fixture(scope="session")
def go(prefix):  # noqa: F811
    subprocess.run([ROOT / "scripts/tools", "go"], check=True)
    environment = os.environ | {
        "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig"),
        "CGO_ENABLED": "1",
        "CGO_LDFLAGS": f"-Wl,-rpath,{prefix}/lib",
        "GOCACHE": str(ROOT / "target/go"),
        "GOFLAGS": "-buildvcs=false",
    }

    def run(program, *arguments):
        command = [ROOT / ".tools/go/bin" / program, *arguments]
        return subprocess.check_output(command, cwd=EXAMPLE, env=environment, text=True)

    return run


@pytest.fixture(scope="session")
def kitchen(go, tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "kitchen"
    go("go", "build", "-o", program)
    return program


@pytest.fixture
def start(kitchen, launch, own, tmp_path, monkeypatch):  # noqa: F811
    """Starts the example, with a store that outlives it, and gives a ready client."""
    (tmp_path / "config.toml").write_text("tasks.drain = 0.01\n")
    monkeypatch.setenv("TRUNNION_CONFIG", str(tmp_path / "config.toml"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))

    def run(transport, revision, capabilities=None):
        if transport == "stdio":
            return own(StdioClient(launch(kitchen), revision)).open(capabilities)
        port = free_port()
        server = launch(kitchen, "-http", f"127.0.0.1:{port}")
        server.port = port
        eventually(lambda: is_listening(port), "the server to listen")
        return own(HttpClient(server, revision)).open(capabilities)

    return run


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def await_line(client, line):
    eventually(lambda: line in client.server.stderr.splitlines(), repr(line))


def stop(client):
    """Gives the lines that the server logged."""
    client.server.child.send_signal(signal.SIGTERM)
    assert client.server.wait() == 0
    return client.server.stderr.splitlines()


def test_it_is_formatted_and_vetted(go):
    assert go("gofmt", "-l", ".") == ""
    go("go", "vet", "./...")


def test_a_plain_tool(start, revision):
    client = start("stdio", revision)
    assert client.call("scale", grams=200, people=6)["result"]["structuredContent"] == {"grams": 300}
    assert error_text_of(client.call("scale", grams=200, people=0)) == "Somebody has to eat it."
    assert "people" in error_text_of(client.call("scale", grams=200))
    client.finish()


def test_a_key_in_another_case_does_not_get_round_the_schema(start, revision):
    client = start("stdio", revision, {"elicitation": {}})
    assert error_text_of(client.call("cook", stages=[0], Stages=[-5])) == 'There is no field "Stages".'
    response = Dialogue(client, "order", {"dish": "soup"}).go_through(accept(portions=1, Portions=-5))
    assert error_text_of(response) == 'There is no field "Portions".'
    client.finish()


def test_keys_are_exact_at_every_depth(go):
    assert "--- PASS: TestKeysAreExactAtEveryDepth" in go("go", "test", "-v", "./trunnion")


def test_a_question(start, transport, revision):
    client = start(transport, revision, {"elicitation": {}})
    dialogue = Dialogue(client, "order", {"dish": 'crêpes "Suzette"'})
    assert dialogue.question()["params"]["message"] == 'How many portions of crêpes "Suzette"?'
    dialogue.answer(accept(portions=3))
    assert text_of(dialogue.response()) == 'Ordered 3 × crêpes "Suzette".'  # noqa: RUF001
    declined = Dialogue(client, "order", {"dish": "tripe"}).go_through({"action": "decline"})
    assert text_of(declined) == "Nothing was ordered."
    assert stop(client) == []


def test_a_call_reports_progress_holds_up_no_other_and_is_cancelled(start, transport, revision):
    client = start(transport, revision)
    client.send(tool_call("cook", {"stages": [0, ENDLESS]}, id="slow", meta={"progressToken": "p"}))
    progress = {"progressToken": "p", "progress": 1, "total": 2, "message": "stage 1 is done"}
    assert client.receive()["params"] == progress
    await_line(client, "stage 2 began")
    assert "result" in client.call("scale", grams=1, people=1)
    client.cancel("slow")
    await_line(client, "stage 2 ended early: context canceled")
    assert len(stop(client)) == 3


def test_a_task_gives_its_result(start, revision):
    client = start("stdio", revision, TAKES_TASKS)
    assert Task.start(client, "cook", stages=[0.25, 0]).text() == "Cooked for 0.25 seconds."


def test_a_task_resumes_after_a_restart_without_its_stored_steps(start, revision):
    first = start("stdio", revision, TAKES_TASKS)
    id = Task.start(first, "cook", stages=[0, ENDLESS]).id
    await_line(first, "stage 2 began")
    assert stop(first) == ["stage 1 began", "stage 2 began", "stage 2 ended early: context canceled"]
    second = start("stdio", revision, TAKES_TASKS)
    task = Task(second, id)
    await_line(second, "stage 2 began")
    task.until(lambda state: state.get("statusMessage") == "stage 2", "its status")
    task.cancel()
    await_line(second, "stage 2 ended early: context canceled")
    assert stop(second) == ["stage 2 began", "stage 2 ended early: context canceled"]


def test_a_client_that_stops_reading_does_not_kill_it(kitchen, launch):  # noqa: F811
    """Go's handler for SIGPIPE ends the process if that is raised on a thread that is not Go's."""
    server = launch(kitchen)
    server.child.stdout.close()
    server.child.stdin.write(Client(server, MODERN).encode({"id": 1, "method": "tools/list"}) + b"\n")
    server.child.stdin.flush()
    assert server.wait() == 0
