"""Values that a tool seals for later calls."""

import json
import time

from harness.patterns import expect
from harness.protocol import LEGACY, MODERN, error_text_of, text_of
from harness.rounds import attempt, state_of
from harness.sealing import INVALID_STATE, KEYED, OTHER_SECRET, SECRET, mint, with_secrets


def new(client, scope="files", value="kept", **options):
    return text_of(client.call("handle_new", value=value, scope=scope, **options))


def opens(client, handle, scope="files"):
    response = client.call("handle_use", handle=handle, scope=scope)
    if response["result"]["isError"]:
        assert "new one" in error_text_of(response)
        return False
    assert text_of(response) == "kept"
    return True


def revoke(client, scope):
    assert text_of(client.call("handle_revoke", scope=scope)) == "revoked"


def test_a_handle_gives_its_value_back_in_its_scope_only(able):
    value = {"path": "é😀", "list": [1, 2.5, None, True]}
    handle = new(able, value=value)
    for _ in range(2):
        assert json.loads(text_of(able.call("handle_use", handle=handle, scope="files"))) == value
    assert not any(opens(able, handle, scope) for scope in ("", "file", "Files", "files/a"))


def test_a_damaged_handle_says_to_get_a_new_one(http):
    handle = new(http)
    altered = handle[:30] + ("A" if handle[30] != "A" else "B") + handle[31:]
    assert not any(opens(http, bad) for bad in ("", "kept", altered, handle[:-1], handle + "A"))
    assert opens(http, f" {handle}\n")


def test_a_handle_outlives_its_session_and_era(shared_server, join):
    client = join(shared_server, LEGACY)
    handle = new(client)
    assert client.exchange("DELETE").status in (200, 204)
    assert opens(join(shared_server, MODERN), handle)


def test_a_single_use_handle_is_spent_only_by_opening(able):
    handle, twin = new(able, once=True), new(able, once=True)
    assert not opens(able, handle, "other")
    assert [opens(able, each) for each in (handle, handle, f"{handle} ", twin)] == [True, False, False, True]


def test_revocation_kills_the_earlier_handles_of_one_scope(able):
    bystander, earlier = new(able), []
    for _ in range(3):
        earlier.append(new(able, "doomed"))
        assert opens(able, earlier[-1], "doomed")
        revoke(able, "doomed")
        assert not any(opens(able, handle, "doomed") for handle in earlier)
    assert opens(able, bystander)


def test_a_handle_expires(stdio):
    client = stdio(MODERN, "state.ttl = 0.2")
    handle = new(client)
    time.sleep(0.25)
    assert not opens(client, handle)


def test_full_memory_refuses_and_forgets_nothing(stdio):
    client = stdio(MODERN, "limits.marks = 1")
    used, unused = new(client, once=True), new(client, once=True)
    assert opens(client, used)
    assert "limits.marks" in error_text_of(client.call("handle_use", handle=unused, scope="files"))
    assert "limits.marks" in error_text_of(client.call("handle_revoke", scope="files"))
    assert not opens(client, used)


def test_with_default_secrets_a_handle_is_stale_elsewhere(shared_server, join, lasting_stdio):
    assert not opens(lasting_stdio(MODERN), new(join(shared_server, MODERN)))


def test_with_configured_secrets_a_handle_opens_wherever_key_and_audience_fit(keyed, stdio):
    handle = new(keyed)
    assert opens(stdio(MODERN, with_secrets(OTHER_SECRET, SECRET)), handle)
    assert not opens(stdio(MODERN, KEYED + 'audience = "billing"'), handle)


def test_with_configured_secrets_remembering_needs_a_store(keyed):
    once = keyed.call("handle_new", value="kept", scope="files", once=True)
    for response in (once, keyed.call("handle_revoke", scope="files")):
        expect(error_text_of(response), "$has name store")


def test_a_handle_is_no_request_state_and_the_reverse(keyed):
    handle = new(keyed)
    for token in (handle, "v1." + handle[3:]):
        assert attempt(keyed, "manual", requestState=token).get("error") == INVALID_STATE
    for token in (state_of(attempt(keyed, "manual")), mint(scope="files", once=False, value="kept")):
        assert not opens(keyed, token) and not opens(keyed, handle[:3] + token[3:])
