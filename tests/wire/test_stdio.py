"""The pipes themselves: framing, bursts and the ways in which they end."""

import json
import os
import signal
import time

import pytest
from harness.client import Client
from harness.processes import ENGINE_ONLY, Process, eventually
from harness.protocol import FOREVER_MS, MODERN, echo, error_text_of, text_of, tool_call


def test_what_a_handler_prints_stays_out_of_stdout(stdio, revision):
    client = stdio(revision).open()
    assert text_of(client.call("noisy")) == "ok"
    client.finish(quiet=False)
    assert client.server.stderr.strip()


def test_no_input_at_all(stdio):
    stdio(MODERN).finish()


def test_a_last_line_needs_no_newline(stdio, revision):
    client = stdio(revision).open()
    client.send_raw(client.encode(echo("last")), end=b"")
    assert [text_of(message) for message in client.remaining()] == ["last"]


def test_a_message_may_arrive_in_pieces(stdio, revision):
    client = stdio(revision).open()
    client.call("stats")
    line = client.encode(echo("HERE")).replace(b"HERE", "😀".encode()) + b"\r\n"
    client.expect_answer_to(line)
    middle = line.index("😀".encode()) + 2
    for piece in (b"\xef", b"\xbb\xbf" + line[:middle], line[middle:-1], line[-1:]):
        client.write(piece)
        time.sleep(0.02)
    assert text_of(client.receive()) == "😀"
    client.finish()


def test_calls_in_flight_at_end_of_input_get_to_answer(stdio, revision):
    # A grace that no test could wait out: the server must leave as soon as it is done.
    client = stdio(revision, "limits.eof_grace = 600").open()
    client.start(1, "sleep", ms=300)
    assert [text_of(message) for message in client.remaining()] == ["slept"]


@pytest.mark.parametrize("config", [None, "limits.eof_grace = 0"])
def test_calls_that_outlast_the_grace_end_without_a_response(stdio, revision, config):
    client = stdio(revision, config).open()
    client.start_endless(1)
    client.finish()


def test_a_non_cancellable_tool_answers_after_end_of_input(stdio, revision):
    client = stdio(revision, "limits.eof_grace = 0.2").open()
    client.start_endless(1)
    client.start(2, "fence")
    assert [text_of(message) for message in client.remaining()] == ["fenced"]


@pytest.mark.parametrize("stdin_ends", [False, True], ids=["stdout closes", "the parent dies"])
def test_losing_the_reader_ends_the_process_silently(lang, own, stdin_ends):
    server = own(Process(lang))
    encode = Client(server, MODERN).encode
    for message in (tool_call("sleep", {"ms": FOREVER_MS}), echo(id=2)):
        server.child.stdin.write(encode(message) + b"\n")
    server.child.stdin.flush()
    assert b'"hi"' in server.child.stdout.readline()
    server.child.stdout.close()
    if stdin_ends:
        server.child.stdin.close()
    else:
        server.child.stdin.raw.write(encode(echo(id=3)) + b"\n")
    assert (server.wait(), server.stderr) == (0, "")


def test_a_burst_is_slowed_not_refused(stdio, revision):
    client = stdio(revision, "limits.calls = 4").open()
    for id in range(1500):
        client.send(echo(str(id), id=id))
    answers = [client.receive() for _ in range(1500)]
    assert {answer["id"]: text_of(answer) for answer in answers} == {id: str(id) for id in range(1500)}
    client.finish()


@ENGINE_ONLY
@pytest.mark.parametrize("output", ["file", "pipe"])
def test_quick_answers_of_a_burst_do_not_wait_for_its_slow_calls(lang, own, tmp_path, output):
    class WritingToFile(Process):
        def command(self, lang, arguments):
            return ["sh", "-c", 'exec "$@" >"$0"', path, *super().command(lang, arguments)]

    (path := tmp_path / "output").touch()
    server = own((WritingToFile if output == "file" else Process)(lang))
    reader = own(path.open("rb")) if output == "file" else server.child.stdout
    os.set_blocking(reader.fileno(), False)
    encode, slow, written = Client(server, MODERN).encode, {0, 50, 99}, bytearray()
    calls = [
        tool_call("sleep", {"ms": FOREVER_MS}, id=id) if id in slow else echo(id=id) for id in range(100)
    ]
    server.child.stdin.write(b"".join(encode(call) + b"\n" for call in calls))
    server.child.stdin.flush()

    def are_written():
        written.extend(reader.read() or b"")
        return written.count(b"\n") >= len(calls) - len(slow)

    eventually(are_written, "the quick answers")
    answers = {answer["id"]: text_of(answer) for answer in map(json.loads, written.splitlines())}
    assert answers == dict.fromkeys(set(range(100)) - slow, "hi")


def test_cancellations_get_through_a_full_server(stdio, revision):
    client = stdio(revision, "limits = { calls = 2, slow_call = 600 }").open()
    for id in range(10):
        client.start(id, "sleep", ms=FOREVER_MS)
    client.send(echo("through", id="last"))
    for id in range(10):
        client.cancel(id)
    assert text_of(client.receive()) == "through"
    client.finish()


def test_a_slow_reader_loses_nothing(lang, own):
    server = own(Process(lang, config="limits.eof_grace = 600"))
    encode = Client(server, MODERN).encode
    # The requests fit in their pipe; the progress that they cause is far more than the other pipe holds.
    for id in range(20):
        server.child.stdin.write(
            encode(tool_call("count", {"to": 100}, id=id, meta={"progressToken": id})) + b"\n"
        )
    server.child.stdin.close()
    server.child.stdout.peek()
    time.sleep(0.3)
    assert server.child.stdout.read().count(b'"counted"') == 20
    assert server.wait() == 0


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_calls_finish(stdio, revision, stop):
    client = stdio(revision).open()
    client.start(1, "sleep", ms=600)
    client.await_count("started", "sleep", 1)
    client.server.child.send_signal(stop)
    assert text_of(client.receive()) == "slept"
    assert client.server.wait() == 0
    client.finish()


def test_a_signal_ends_the_process_with_a_call_that_outlasts_the_drain(stdio):
    client = stdio(MODERN, "limits.drain = 0").open()
    client.start_endless(1)
    client.server.child.terminate()
    assert "shutting down" in error_text_of(client.receive())
    assert client.server.wait() == 0
    client.finish()
