"""Makes and opens `requestState` tokens with the `mcp` package's codec."""

import base64
import hashlib
import json
import time

from harness.patterns import ABSENT

SECRET = "the tests' own secret: café, 32 bytes or more"
OTHER_SECRET = "another secret, which is long enough too"
AUDIENCE = "trunnion-fixture"
INVALID_STATE = {
    "code": -32602,
    "message": "Invalid or expired requestState",
    "data": {"reason": "invalid_request_state"},
}


def with_secrets(*secrets):
    return f"[state]\nsecrets = {json.dumps(secrets)}\n"


KEYED = with_secrets(SECRET)


def _codec(secret):
    # Importing the package takes seconds, which most tests need not wait for.
    from mcp.server.request_state import AESGCMRequestStateCodec

    return AESGCMRequestStateCodec([secret])


def digest(arguments):
    canonical = json.dumps(arguments, sort_keys=True, separators=(",", ":"))
    return base64.urlsafe_b64encode(hashlib.sha256(canonical.encode()).digest()[:16]).decode().rstrip("=")


def seal(plaintext, secret=SECRET):
    return _codec(secret).seal(plaintext)


def mint(secret=SECRET, **changes):
    """A token for a call of `manual` without arguments. "$absent" keeps a claim out."""
    now = time.time()
    usual = {"v": 1, "iat": now, "exp": now + 600, "m": "tools/call", "t": "manual", "a": digest({})}
    claims = usual | {"s": "minted", "aud": AUDIENCE} | changes
    return seal(json.dumps({key: value for key, value in claims.items() if value != ABSENT}).encode(), secret)


def claims_of(token, secret=SECRET):
    return json.loads(_codec(secret).unseal(token))
