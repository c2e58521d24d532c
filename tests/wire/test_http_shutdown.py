import signal

import pytest
from harness.processes import eventually
from harness.protocol import FOREVER_MS, LEGACY, echo, text_of, tool_call


def is_refused(client):
    try:
        return client.post(echo()).status == 503
    except OSError:
        return True


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_calls_finish(serve, join, revision, stop):
    server = serve()
    client = join(server, revision)
    client.start(1, "sleep", ms=600)
    client.await_count("started", "sleep", 1)
    server.child.send_signal(stop)
    assert text_of(client.receive()) == "slept"
    assert server.wait() == 0


def test_new_work_is_refused_and_the_drain_has_an_end(serve, join, revision):
    server = serve("limits.drain = 3")
    client = join(server, revision)
    client.post(tool_call("sleep", {"ms": FOREVER_MS}))
    client.await_count("started", "sleep", 1)
    server.child.terminate()
    eventually(lambda: is_refused(client), "new work to be refused")
    assert server.child.poll() is None
    assert server.wait() == 0


def test_open_streams_and_idle_connections_do_not_delay_the_end(serve, join):
    server = serve("limits.drain = 600")
    stream = join(server, LEGACY).exchange("GET")
    assert stream.status == 200
    server.child.terminate()
    assert stream.messages() == []
    assert server.wait() == 0
