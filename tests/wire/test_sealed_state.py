"""What a `requestState` is bound to, and the one answer to every bad one."""

import base64
import string
import time

import pytest
from harness.patterns import ABSENT, expect
from harness.processes import eventually
from harness.protocol import LEGACY, MODERN, code_of, text_of
from harness.rounds import ASKING_PROMPT, EVERYTHING, accept, attempt, round_of, state_of
from harness.sealing import AUDIENCE, INVALID_STATE, KEYED, OTHER_SECRET, claims_of, digest, mint, seal

CLAIMS = ("v", "iat", "exp", "m", "t", "a", "s", "aud")
ALPHABET = string.ascii_uppercase + string.ascii_lowercase + string.digits + "-_"


def flipped(token, index):
    return token[:index] + ALPHABET[ALPHABET.find(token[index]) ^ 1] + token[index:][1:]


def with_spare_bits():
    """A token whose last character has bits that encode nothing."""
    return next(token for size in range(3) if len(token := mint(iat=1, exp=9e9, s="x" * size)) % 4 == 1)


BAD = {
    "altered": lambda: flipped(mint(), 40),
    "cut short": lambda: mint()[:-4],
    "extended": lambda: mint() + "AAAA",
    "padded": lambda: with_spare_bits() + "==",
    "stray bits": lambda: flipped(with_spare_bits(), -1),
    "space around": lambda: f" {mint()}\n",
    "other prefix": lambda: "v2" + mint()[2:],
    "prefix alone": lambda: "v1.",
    "empty": lambda: "",
    "plaintext": lambda: "minted",
    "lone surrogate": lambda: mint() + "\ud800",
    "unknown key": lambda: mint(OTHER_SECRET),
    "expired": lambda: mint(exp=time.time() - 0.001),
    "future": lambda: mint(iat=time.time() + 120),
    "other method": lambda: mint(m="prompts/get"),
    "other target": lambda: mint(t="confirm"),
    "other arguments": lambda: mint(a=digest({"a": 1})),
    "other audience": lambda: mint(aud="billing"),
    "principal on one side": lambda: mint(p="A" * 32),
    "other version": lambda: mint(v=2),
    "time as text": lambda: mint(exp="9999999999"),
    "time is NaN": lambda: mint(exp=float("nan")),
    "state is no string": lambda: mint(s={"a": "minted"}),
    "journal is no object": lambda: mint(j="minted"),
    "journal of another version": lambda: mint(
        j={"v": 2, "rounds": 1, "answers": {}, "steps": {}, "awaited": {}}
    ),
    "claims are no JSON": lambda: seal(b"minted"),
    "claims are no object": lambda: seal(b'["minted"]'),
    "claims are no UTF-8": lambda: seal(b"\xff"),
    "number": lambda: 0,
    "false": lambda: False,
    "list": lambda: [mint()],
    "object": lambda: {},
} | {f"no {name}": lambda name=name: mint(**{name: ABSENT}) for name in CLAIMS}


def logged_since(client, position):
    """The lines that the log has gained. A refusal for another tool marks their end."""
    attempt(client, "noisy", requestState="")
    eventually(lambda: "noisy" in client.server.stderr[position:], "a warning")
    return client.server.stderr[position:].partition("noisy")[0].split("\n")[:-1]


@pytest.mark.parametrize("fault", BAD)
def test_a_bad_token_gets_the_fixed_error_and_one_discreet_warning(keyed, fault):
    token, entries = BAD[fault](), keyed.count("started", "manual")
    logged_since(keyed, len(keyed.server.stderr))
    position = len(keyed.server.stderr)
    assert attempt(keyed, "manual", requestState=token).get("error") == INVALID_STATE
    assert keyed.count("started", "manual") == entries
    (warning,) = logged_since(keyed, position)
    assert "warning" in warning.lower() and "minted" not in warning
    assert len(str(token)) < 40 or str(token)[20:32] not in warning


def test_no_character_of_a_token_can_change(keyed):
    token = state_of(attempt(keyed, "manual"))
    for index in range(len(token)):
        altered = flipped(token, index) if token[index] != "." else token.replace(".", "-")
        assert attempt(keyed, "manual", requestState=altered).get("error") == INVALID_STATE, index
    assert text_of(attempt(keyed, "manual", requestState=token)) == "state=round-1"
    logged_since(keyed, len(keyed.server.stderr))


def test_a_good_token_gives_the_handler_its_state(keyed):
    for token in (mint(), mint(iat=time.time() + 55), mint(iat=1, exp=9_000_000_000), mint(later="claim")):
        assert text_of(attempt(keyed, "manual", requestState=token)) == "state=minted"
    assert text_of(attempt(keyed, "manual", requestState=with_spare_bits())).startswith("state=")
    assert text_of(attempt(keyed, "manual", requestState=mint(s=""))) == "state="


def test_the_claims_of_a_round_built_by_hand(keyed):
    before, token, after = time.time(), state_of(attempt(keyed, "manual", {"b": 1})), time.time()
    claims = claims_of(token)
    issued, expires = claims.pop("iat"), claims.pop("exp")
    assert before <= issued <= after and expires - issued == pytest.approx(600)
    binding = {"m": "tools/call", "t": "manual", "a": digest({"b": 1}), "aud": AUDIENCE}
    assert claims == {"v": 1, "s": "round-1"} | binding
    assert b"round-1" not in base64.urlsafe_b64decode(token[3:] + "==")


def test_each_round_is_sealed_afresh(keyed):
    first = round_of(attempt(keyed, "interview"))
    answers = dict.fromkeys(first["inputRequests"], accept(name="Ada"))
    tokens = [first["requestState"]]
    tokens.append(state_of(attempt(keyed, "interview", requestState=tokens[0], inputResponses=answers)))
    earlier, later = map(claims_of, tokens)
    assert earlier["exp"] < later["exp"] and "Ada" in str(later["j"])
    nonces = {base64.urlsafe_b64decode(token[3:] + "==")[4:16] for token in tokens}
    assert len(nonces) == 2


def test_a_token_fits_only_its_own_call_and_refusals_do_not_spoil_it(keyed):
    token = state_of(attempt(keyed, "manual", {"a": 1, "b": [2]}))
    for tool, arguments in [("manual", {"a": 1.0, "b": [2]}), ("manual", {}), ("echo", {"a": 1, "b": [2]})]:
        assert attempt(keyed, tool, arguments, requestState=token).get("error") == INVALID_STATE
    assert text_of(attempt(keyed, "manual", {"b": [2], "a": 1}, requestState=token)) == "state=round-1"


def test_absent_arguments_are_empty_and_a_null_state_is_absent(keyed):
    token = state_of(keyed.request("tools/call", name="manual", requestState=None))
    assert text_of(attempt(keyed, "manual", {}, requestState=token)) == "state=round-1"


def test_prompts_are_sealed_too(keyed):
    token = state_of(keyed.request("prompts/get", name=ASKING_PROMPT))
    expect(claims_of(token), {"m": "prompts/get", "t": ASKING_PROMPT, "a": digest({})})
    for bad in (flipped(token, 40), mint(t=ASKING_PROMPT)):
        assert (
            keyed.request("prompts/get", name=ASKING_PROMPT, requestState=bad).get("error") == INVALID_STATE
        )


def test_a_read_is_bound_to_its_uri_and_is_not_cached_after_a_round(stdio):
    client = stdio(MODERN, KEYED + "[cache]\nttl = 60\npublic = true")
    uri = "test://template/1/data"
    token = mint(m="resources/read", t=uri)
    expect(client.request("resources/read", uri=uri), {"result": {"ttlMs": 60000, "cacheScope": "public"}})
    retried = client.request("resources/read", uri=uri, requestState=token)
    expect(retried, {"result": {"ttlMs": 0, "cacheScope": "private"}})
    other = client.request("resources/read", uri="test://template/2/data", requestState=token)
    assert other.get("error") == INVALID_STATE


def test_other_methods_are_untouched(keyed):
    for method in ("tools/list", "server/discover", "resources/list"):
        for state in ("not a token", 7):
            assert keyed.request(method, requestState=state)["result"] == keyed.request(method)["result"]


def test_a_legacy_client_cannot_hand_a_handler_state(shared_server, join):
    response = attempt(join(shared_server, LEGACY), "manual", requestState="forged")
    assert response.get("error") == INVALID_STATE


def test_lone_surrogates_in_arguments_are_bound_exactly(keyed):
    token = state_of(attempt(keyed, "swallow", {"\udc00": "\ud800"}))
    retry = {"requestState": token, "inputResponses": {"q": accept(ok=True)}}
    assert text_of(attempt(keyed, "swallow", {"\udc00": "\ud800"}, **retry)) == "answered"
    for other in ("\ud801", "\ufffd"):
        assert attempt(keyed, "swallow", {"\udc00": other}, **retry).get("error") == INVALID_STATE


def test_lone_surrogates_in_state_are_sealed_again_exactly(keyed):
    token = state_of(attempt(keyed, "interview", requestState=mint(t="interview", s="\udc00é\ud800")))
    assert claims_of(token)["s"] == "\udc00é\ud800"


def test_single_use_spends_a_token_only_when_its_round_is_accepted(stdio):
    client = stdio(MODERN, "state.single_use = true").open(EVERYTHING)
    token = state_of(attempt(client, "confirm", {"item": "a"}))

    def retry(item, ok):
        answers = {"confirm": accept(ok=ok)}
        return attempt(client, "confirm", {"item": item}, requestState=token, inputResponses=answers)

    assert retry("b", True).get("error") == INVALID_STATE
    assert retry("a", "yes")["error"] != INVALID_STATE
    assert text_of(retry("a", True)) == "deleted a"
    assert retry("a", True).get("error") == INVALID_STATE
    assert client.count("started", "confirm") == 2


def test_of_simultaneous_uses_one_is_accepted_and_full_memory_forgets_none(serve, join):
    client = join(serve("state.single_use = true\nlimits.marks = 1"), MODERN, EVERYTHING)
    first, second = (state_of(attempt(client, "manual")) for _ in range(2))
    retry = {"id": 1, "method": "tools/call", "params": {"name": "manual", "requestState": first}}
    errors = [exchange.message.get("error") for exchange in [client.post(retry) for _ in range(16)]]
    assert (errors.count(None), errors.count(INVALID_STATE)) == (1, 15)
    full = attempt(client, "manual", requestState=second)
    assert code_of(full) != -32602 and "limits.marks" in full["error"]["message"]
    assert attempt(client, "manual", requestState=first).get("error") == INVALID_STATE
