"""What a newcomer's first mistakes are told."""

import socket

import pytest
from harness.processes import eventually
from harness.protocol import code_of, error_text_of, tool_call


@pytest.fixture(scope="session")
def program(root, compile_c):
    return compile_c(root / "tests/abi/mistakes.c")


@pytest.fixture
def refusal(program, launch):
    def run(options, address):
        server = launch(program, options, address)
        assert server.wait() == 1
        return server.stderr

    return run


def await_log(client, *parts):
    eventually(lambda: all(part in client.server.stderr for part in parts), f"{parts} in the log")


def test_a_misspelt_option(refusal):
    assert refusal('{"worker": 2}', "stdio") == 'unknown option "worker"; the nearest is "workers"\n'


def test_a_port_in_use(refusal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        message = refusal("", address)
        assert f"cannot listen on {address}: Address already in use" in message and "another port" in message


def test_an_empty_address(refusal):
    assert "the address is empty: give one such as 127.0.0.1:8000" in refusal("", "")


def test_a_handler_that_does_not_answer(program, talk_to):
    client = talk_to(program, "", "stdio")
    assert code_of(client.call("forgets")) == -32603
    await_log(client, '"forgets" failed', "without completing it", "call_complete_*", "call_retain")


def test_bad_json_in_a_result(program, talk_to):
    client = talk_to(program, "", "stdio")
    assert "log has the cause" in error_text_of(client.call("bad_json"))
    await_log(client, '"bad_json" failed', "invalid JSON at byte 1", "trunnion_json_quote")


def test_starting_without_dispatching(program, talk_to):
    client = talk_to(program, "", "idle")
    client.send(tool_call("forgets"))
    await_log(client, "nothing has dispatched", "trunnion_server_dispatch", "`workers`")
