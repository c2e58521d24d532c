"""Compiles and runs the programs in docs/c.md."""

import json
import re
import subprocess

import pytest
from harness.protocol import text_of, tool_call


@pytest.fixture(scope="session")
def programs(root, compile_c, tmp_path_factory):
    """Each program, by the name that it gives its server or its client."""
    built = {}
    for code in re.findall(r"^```c\n(.*?)^```", (root / "docs/c.md").read_text(), re.MULTILINE | re.DOTALL):
        source = tmp_path_factory.mktemp("guide") / "server.c"
        source.write_text(code)
        name = re.search(r"trunnion_(?:server_new|client_dial)\(.*?name\W+(\w+)", code, re.DOTALL)[1]
        built[name] = compile_c(source, "-Wno-unused-parameter")
    tested = ["demo", "planets", "caller", "shop", "bakery", "bank", "editor"]
    assert list(built) == tested, "each program needs a test here"
    return built


def test_the_first_server(programs, talk_to, checker):
    client = talk_to(*checker, programs["demo"])
    assert text_of(client.call("echo", text="héllo")) == "héllo"
    client.finish()


def test_the_test_client(programs, checker):
    printed = subprocess.run([*checker, programs["planets"]], check=True, stdout=subprocess.PIPE).stdout
    assert json.loads(printed)["contents"][0]["text"] == "Venus"


def test_the_remote_client(programs, checker, tmp_path):
    def run(*checker):
        return subprocess.run([*checker, programs["caller"]], stdout=subprocess.PIPE, text=True, cwd=tmp_path)

    without_server = run()
    assert without_server.returncode == 1 and "No such file" in without_server.stdout
    (tmp_path / "server").symlink_to(programs["demo"])
    done = run(*checker)
    assert (done.returncode, json.loads(done.stdout)["content"][0]["text"]) == (0, "hello")


def test_the_question(programs, checker):
    printed = subprocess.run(
        [*checker, programs["shop"]], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    assert printed.splitlines() == ["reserved", "ordered 3"]


def test_the_task(programs, checker):
    printed = subprocess.run([*checker, programs["bakery"]], check=True, stdout=subprocess.PIPE).stdout
    *work, log = printed.decode().splitlines()
    assert work == ["mix", "prove", "bake"]
    assert [event["type"] for event in json.loads(log)] == ["created", "completed"]


def test_the_own_rules(programs, talk_to, checker, monkeypatch):
    monkeypatch.setenv("TRUNNION_TOKEN", "demo-token")
    client = talk_to(*checker, programs["bank"])
    assert text_of(client.call("pay", amount=100)) == "Paid."
    refusal = {"code": -33003, "message": "That is over your limit.", "data": {"reason": "not_authorized"}}
    assert client.call("pay", amount=101)["error"] == refusal
    client.finish(quiet=False)
    events = [json.loads(line) for line in client.server.stderr.splitlines()]
    assert [event["phase"] for event in events] == [
        f"request_{phase}" for phase in ("received", "success", "received", "error")
    ]
    assert {event["subject"] for event in events} == {"ada"}


def test_the_own_loop(programs, talk_to, checker):
    client = talk_to(*checker, programs["editor"])
    assert text_of(client.ask(tool_call("render", {}, meta={"progressToken": 1}))) == "rendered"
    assert [message["params"]["progress"] for message in client.remaining()] == list(range(1, 11))
