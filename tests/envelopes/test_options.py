"""Bad envelope options stop a server at its start, and show no key."""

import pytest
from envelopes.parties import ADA, BOB, SERVER, answer_in, config, task
from harness.envelopes import Agent, Secret, base64url
from harness.processes import ENGINE_ONLY, Process, eventually

pytestmark = ENGINE_ONLY

# The curve's neutral element, under which one signature is good for every message.
WEAK_KEY = base64url(bytes.fromhex("302a300506032b657003210001") + bytes(31))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"id": " "}, "envelope.id must be"),
        ({"format": "cbor"}, "envelope.format: unknown variant `cbor`, expected one of `json`, `compact`"),
        ({"format": "binary"}, "envelope.format must be json or compact on stdio"),
        ({"max_ttl": 86_401}, "envelope.max_ttl must be"),
        ({"require_signature": False}, "unknown option"),
        ({"key": {"id": "k"}}, "envelope.key must be"),
        ({"key": ADA.key.text}, "envelope.key must be"),
        ({"key": {"id": "k", "secret": ""}}, "envelope.key.secret must not be empty"),
        ({"key": {"id": "k", "secret": "env:NO_SUCH_KEY"}}, "NO_SUCH_KEY, which is not set"),
        ({"key": {"id": "k", **BOB.key.public}}, "envelope.key.ed25519 must be a private key"),
        ({"peers": []}, "envelope.peers must be"),
        ({"peers": [ADA.as_peer(keyId="k")]}, 'the nearest is "envelope.peers[0].key_id"'),
        ({"peers": [ADA.as_peer(**BOB.key.public)]}, "envelope.peers[0] must be"),
        ({"peers": [ADA.as_peer(), ADA.as_peer()]}, "envelope.peers[1].key_id must be"),
        ({"peers": [ADA.as_peer(), ADA.as_peer(key_id="k", tenant="b")]}, "envelope.peers[1].tenant must be"),
        ({"peers": [BOB.as_peer(**BOB.key.private)]}, "envelope.peers[0].ed25519 must be a public key"),
        ({"peers": [BOB.as_peer(ed25519=WEAK_KEY)]}, "envelope.peers[0].ed25519 must be a public key"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_option_is_named(lang, own, options, complaint):
    server = own(Process(lang, config=config(envelope=options)))
    assert server.wait() != 0
    assert complaint in server.stderr
    assert not any(
        key in server.stderr for key in (ADA.key.text, SERVER.key.text, BOB.key.private["ed25519"])
    )


def test_a_short_secret_works_and_earns_a_warning(launch):
    short = Agent(ADA.id, Secret("k", "c2hvcnQ="))
    link = launch("stdio", envelope={"peers": [short.as_peer(secret="env:KEY")]}, env={"KEY": short.key.text})
    answer_in(link.trade(task(agent=short, messageId="1", nonce="1")))
    eventually(
        lambda: "envelope.peers[0].secret has fewer than 32 bytes" in link.server.stderr, "the warning"
    )
    assert short.key.text not in link.server.stderr
