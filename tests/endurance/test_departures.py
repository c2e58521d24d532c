"""Clients that vanish together, leave their sessions behind, or use up the descriptors."""

import resource
import time

from endurance.raw import CROWD, Caller, line, post
from harness.processes import EVERY_LANGUAGE_IN_SOAK, Process, eventually
from harness.protocol import FOREVER_MS, LEGACY, MODERN, code_of, echo, initialize, text_of, tool_call
from harness.resources import MIB, NEEDS_PROC, descriptors

pytestmark = NEEDS_PROC

LISTEN = {"id": 1, "method": "subscriptions/listen", "params": {"notifications": {"toolsListChanged": True}}}


def endless(id):
    return tool_call("sleep", {"ms": FOREVER_MS}, id=id)


def test_a_mass_disconnect_cancels_every_call_and_frees_every_place(serve, join, dial):
    server = serve(f"limits.calls = {CROWD + 1}")
    other, client = dial(server), join(server, MODERN)
    assert other.is_served()
    before = descriptors(server.child.pid)
    server.memory.allow(48 * MIB + CROWD * MIB // 8)
    for wave in range(1, 4):
        callers = [Caller(server, post(endless(id))) for id in range(CROWD)]
        callers += [Caller(server, data) for data in (post(LISTEN), post(echo())[:-9]) * (CROWD // 4)]
        client.await_count("started", "sleep", wave * CROWD)
        for number, caller in enumerate(callers):
            caller.reset() if number % 3 else caller.close()
        assert other.is_served()
        client.await_count("cancelled", "sleep", wave * CROWD)
    client.close()
    eventually(lambda: descriptors(server.child.pid) <= before, "the connections to be closed")
    assert (text_of(other.ask(tool_call("fence"))[1]), server.stderr) == ("fenced", "")


def test_a_stdio_client_that_dies_under_load_takes_the_server_with_it(own, lang):
    server = own(Process(lang))
    server.memory.limit = 256 * MIB
    # The listing is answered once all before it have been read.
    script = [*map(endless, range(20 * CROWD)), {"id": "last", "method": "prompts/list"}]
    server.child.stdin.writelines(map(line, script))
    server.child.stdin.flush()
    assert any(b'"id":"last"' in answer for answer in server.child.stdout)
    server.child.stdout.close()
    server.child.stdin.close()
    assert (server.wait(), server.stderr) == (0, "")


def test_the_calls_of_abandoned_sessions_time_out_and_the_sessions_follow(serve, join, dial):
    server = serve(f"limits = {{ calls = {2 * CROWD}, session_idle = 0.5, call_timeout = 0.5 }}")
    other = join(server, MODERN)
    other.call("stats")
    before = descriptors(server.child.pid)
    server.memory.allow(48 * MIB + CROWD * MIB // 8)
    callers = {}
    for _ in range(CROWD):
        caller = dial(server)
        assert caller.ask(initialize(LEGACY))[0] == 200
        callers[session := caller.headers["Mcp-Session-Id"]] = caller
        caller.send(post(endless(1), session))
    eventually(lambda: other.count("started", "sleep"), "the calls to start")
    for caller in callers.values():
        caller.reset()
    eventually(lambda: descriptors(server.child.pid) <= before, "the connections to be closed")
    eventually(lambda: other.count("started", "sleep") == other.count("cancelled", "sleep"), "the timeouts")
    # Asking whether a session has ended would keep it alive.
    time.sleep(0.75)
    asker = dial(server)
    assert {asker.ask(echo(), session)[0] for session in callers} == {404}


@EVERY_LANGUAGE_IN_SOAK
def test_a_flood_of_abandoned_sessions_is_refused_at_the_limit(serve, join, dial):
    server = serve(f"limits.sessions = {CROWD}")
    earlier, flood = join(server, LEGACY), dial(server)
    earlier.call("stats")
    server.memory.allow(16 * MIB + CROWD * (16 << 10))
    answers = [flood.ask(initialize(LEGACY)) for _ in range(5 * CROWD)]
    assert [status for status, _ in answers] == [200] * (CROWD - 1) + [429] * (4 * CROWD + 1)
    assert (code_of(answers[-1][1]), "limits.sessions" in str(answers[-1])) == (-33029, True)
    assert text_of(earlier.call("echo", text="still")) == "still"
    assert dial(server).is_served()


@EVERY_LANGUAGE_IN_SOAK
def test_sessions_with_large_handshakes_share_one_budget(serve, dial):
    flood = dial(server := serve("limits.buffered_bytes = 1_000_000"))
    server.memory.allow(16 * MIB)
    large = initialize(LEGACY, {"experimental": {"x": {"padding": "x" * 200_000}}})
    assert [flood.ask(large)[0] for _ in range(200)] == [200] * 4 + [429] * 196
    assert flood.ask(initialize(LEGACY))[0] == 200


def test_the_end_of_input_is_noticed_while_stdio_is_not_read(own, lang):
    server = own(Process(lang, config="limits = { buffered_bytes = 2000, eof_grace = 0.1 }"))
    large = [tool_call("sleep", {"ms": FOREVER_MS, "padding": "x" * 3000}, id=id) for id in range(2)]
    server.child.stdin.writelines(map(line, large))
    server.child.stdin.close()
    assert server.wait() == 0


def limit_descriptors(server, limit):
    resource.prlimit(server.child.pid, resource.RLIMIT_NOFILE, (limit, limit))


def assert_handlers_run(call):
    """Each for the first time, so that what a binding loads or starts lazily finds no descriptor."""
    assert text_of(call(tool_call("add", {"a": 1, "b": 2}))) == '{"sum":3}'
    assert text_of(call(tool_call("sleep", {"ms": 1}))) == "slept"
    assert "failed unexpectedly" in str(call(tool_call("crash")))


def test_http_without_descriptors_refuses_newcomers_serves_the_rest_and_recovers(serve, dial):
    server = serve("limits.read_timeout = 1000")
    earlier = dial(server)
    assert earlier.is_served()
    server.memory.allow(32 * MIB)
    limit_descriptors(server, descriptors(server.child.pid) + 10)
    idle = [dial(server) for _ in range(20)]
    newcomers = [dial(server, post(echo())) for _ in range(CROWD)]
    assert_handlers_run(lambda message: earlier.ask(message)[1])
    answers = [caller.answer() for caller in newcomers]
    assert {(status, code_of(response)) for status, (response,) in answers} == {(429, -33029)}
    eventually(lambda: "limit on open files" in server.stderr, "the warning")
    eventually(lambda: "secret-detail" in server.stderr, "the bug to be logged")
    for caller in idle:
        caller.close()
    eventually(lambda: dial(server).ask(echo())[0] == 200, "connections to be served again")


def test_stdio_needs_no_further_descriptor(stdio):
    client = stdio(MODERN)
    client.request("prompts/list")
    limit_descriptors(client.server, 3)
    assert_handlers_run(client.ask)
    client.finish(quiet=False)
    assert "secret-detail" in client.server.stderr
