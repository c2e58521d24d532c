"""Credentials and limits hold inside an application."""

import json

from endurance.raw import Caller, head, post
from harness.issuer import RESOURCE, Issuer
from harness.processes import eventually
from harness.protocol import FOREVER_MS, LEGACY, MODERN, echo, text_of, tool_call
from harness.resources import MIB, NEEDS_PROC, descriptors
from mounts.applications import EACH_KIND, PREFIXED, only

WELL_KNOWN = "/.well-known/oauth-protected-resource"


def subject(client):
    return json.loads(text_of(client.call("whoami")))["subject"]


def test_foreign_hosts_and_origins_are_refused(application, join):
    client = join(application, MODERN)
    for name, value, option in [("Host", "evil.test", "hosts"), ("Origin", "https://evil.test", "origins")]:
        refusal = client.post(echo(), {name: value})
        assert (refusal.status, f"http.allowed_{option}".encode() in refusal.body) == (403, True)
    preflight = client.exchange("OPTIONS", {"Origin": "http://localhost:5173"})
    assert (preflight.status, preflight.headers["Access-Control-Allow-Origin"]) == (
        204,
        "http://localhost:5173",
    )


def test_a_challenge_leads_to_the_metadata_of_the_prefixed_path(mount, join):
    server = mount('auth.tokens = [{ token = "t", subject = "alice" }]')
    stranger, origin = join(server, MODERN, headers={"X-User": "bob"}), f"http://127.0.0.1:{server.port}"
    refusal = stranger.post(echo())
    assert refusal.status == 401
    assert refusal.headers["WWW-Authenticate"] == f'Bearer resource_metadata="{origin}{WELL_KNOWN}{PREFIXED}"'
    assert json.loads(stranger.exchange("GET", path=WELL_KNOWN + PREFIXED).body)["resource"] == server.url
    assert stranger.post(echo("x" * 4 * MIB)).status == 401
    assert subject(join(server, LEGACY, headers={"Authorization": "Bearer t", "X-User": "bob"})) == "alice"


@EACH_KIND
def test_an_issuers_tokens_and_scopes_are_checked(mount, join, own):
    issuer = own(Issuer())
    server = mount(issuer.jwt_config() + 'auth.method_scopes = { "tools/call" = ["tools"] }')
    client = join(server, MODERN)
    assert json.loads(client.exchange("GET", path=WELL_KNOWN).body)["resource"] == RESOURCE
    tokens = {401: "forged", 403: issuer.mint(scope="other"), 200: issuer.mint(scope="tools")}
    for status, token in tokens.items():
        assert client.post(echo(), {"Authorization": f"Bearer {token}"}).status == status


def test_the_application_can_vouch_for_its_own_users(application, join):
    alice = join(application, LEGACY, headers={"X-User": "alice"})
    assert (subject(alice), subject(join(application, MODERN))) == ("alice", None)
    assert [alice.post(echo(), {"X-User": other}).status for other in ("bob", None)] == [404, 404]


@EACH_KIND
def test_large_slow_and_surplus_requests_are_refused(mount, join, own):
    server = mount(f"limits = {{ message_bytes = {MIB}, read_timeout = 1, connections = 3 }}")
    client = join(server, MODERN)
    large = client.encode(echo("x" * 3 * MIB))
    for body in (large, [large[:100], large[100:]]):
        assert client.exchange("POST", body=body).status == 413
    assert own(Caller(server, head({"Content-Length": 100}) + b"{")).answer()[0] == 408

    held = [client.post(tool_call("sleep", {"ms": FOREVER_MS})) for _ in range(2)]
    client.await_count("started", "sleep", 2)
    held.append(client.post(tool_call("sleep", {"ms": FOREVER_MS})))
    # The third may itself be the one too many, if a probe overtakes it.
    while (probe := client.post(echo())).status == 200:
        held.append(client.post(tool_call("sleep", {"ms": FOREVER_MS})))
    assert (probe.status, b"limits.connections;" in probe.body) == (429, True)
    for call in held:
        call.drop()
    eventually(lambda: client.post(echo()).status == 200, "room again")


@EACH_KIND
def test_clients_that_never_read_do_not_hold_others_back(mount, join, own):
    server = mount(f"limits = {{ buffered_bytes = {16 * MIB}, read_timeout = 2 }}")
    client, request = join(server, MODERN), post(echo("x" * 12 * MIB))
    statuses = [own(Caller(server, request)).socket.recv(12) for _ in range(3)]
    assert statuses[0] == b"HTTP/1.1 200"
    eventually(lambda: client.post(echo("x" * 12 * MIB)).status == 200, "another caller to be served")


@NEEDS_PROC
@only("express", in_soak=("fastify",))
def test_node_closes_the_socket_of_a_client_that_never_reads(mount, own):
    server = mount("limits.read_timeout = 2")
    deaf = own(Caller(server, post(echo("x" * 12 * MIB))))
    assert deaf.socket.recv(12) == b"HTTP/1.1 200"
    with_it = descriptors(server.child.pid)
    eventually(lambda: descriptors(server.child.pid) < with_it, "the connection to be closed")
