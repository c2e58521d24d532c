"""The `[state]` options: where secrets come from, rings, the audience and the lifetime."""

import base64
import json
import time

import pytest
from harness.patterns import expect
from harness.processes import Process
from harness.protocol import MODERN, text_of
from harness.rounds import EVERYTHING, attempt, state_of
from harness.sealing import INVALID_STATE, KEYED, OTHER_SECRET, SECRET, claims_of, mint, with_secrets

TELLTALE = "hunter2"
LONG = TELLTALE * 5


@pytest.fixture
def start(stdio):
    return lambda config=None, **options: stdio(MODERN, config, **options).open(EVERYTHING)


def opens(client, token):
    response = attempt(client, "manual", requestState=token)
    assert response.get("error") == INVALID_STATE or text_of(response).startswith("state=")
    return "result" in response


def token_of(client):
    return state_of(attempt(client, "manual"))


def test_without_secrets_each_process_has_its_own_key(start):
    one, other = start(), start()
    assert [opens(client, token_of(one)) for client in (one, other, one)] == [True, False, True]


def test_the_first_of_a_ring_seals_and_all_open(start, keyed):
    rotated = start(with_secrets(OTHER_SECRET, SECRET))
    assert claims_of(token_of(rotated), OTHER_SECRET)["s"] == "round-1"
    assert opens(rotated, token_of(keyed)) and opens(rotated, token_of(rotated))
    assert not opens(keyed, token_of(rotated))


def test_secrets_come_from_the_environment_files_and_base64(start, tmp_path):
    secrets = [f"{number}: {SECRET}" for number in range(5)] + [bytes(range(224, 256))]
    sources = ["env:TEST_SECRET"]
    for index, layout in enumerate(["{}", "{}\n", "{}\r\n", "\ufeff{}\r\n"], 1):
        (path := tmp_path / f"secret{index}").write_bytes(layout.format(secrets[index]).encode())
        sources.append(f"file:{path}")
    sources.append("base64:" + base64.b64encode(secrets[-1]).decode())
    client = start(with_secrets(*sources), env={"TEST_SECRET": secrets[0]})
    assert [opens(client, mint(secret)) for secret in secrets] == [True] * len(secrets)


def test_the_audience_and_a_fractional_lifetime_can_be_set(start):
    client = start(KEYED + 'audience = "billing"\nttl = 0.25')
    assert opens(client, mint(aud="billing")) and not opens(client, mint())
    claims = claims_of(token := token_of(client))
    assert (claims["aud"], claims["exp"] - claims["iat"]) == ("billing", pytest.approx(0.25, abs=1e-4))
    time.sleep(0.3)
    assert not opens(client, token)


BAD_OPTIONS = {
    "short": (with_secrets(SECRET, LONG[:31]), "state.secrets[1] 32"),
    "repeated": (with_secrets(LONG, SECRET, LONG), "state.secrets[2]"),
    "short in the environment": (with_secrets("env:SHORT_SECRET"), "state.secrets[0] 32"),
    "unset": (with_secrets("env:UNSET_SECRET"), "state.secrets[0] UNSET_SECRET"),
    "no file": (with_secrets("file:no-such-file"), "state.secrets[0] no-such-file"),
    "bad base64": (with_secrets(f"base64:{LONG}!"), "state.secrets[0] base64"),
    "no list": (f'state.secrets = "{LONG}"', "state.secrets"),
    "list in a list": (f'state.secrets = [["{LONG}"]]', "state.secrets"),
    "misspelt": (f'state.secret = ["{LONG}"]', "secrets"),
    "unclosed": (f'state.secrets = ["{LONG}]', "config.toml"),
    "single use with no store": (with_secrets(LONG) + "single_use = true", "single_use store"),
    "no lifetime": (with_secrets(LONG) + "ttl = 0", "state.ttl"),
}


@pytest.mark.parametrize("fault", BAD_OPTIONS)
def test_bad_options_stop_start_up_without_showing_a_secret(lang, own, fault):
    config, named = BAD_OPTIONS[fault]
    server = own(Process(lang, config=config, env={"SHORT_SECRET": TELLTALE}))
    server.child.stdin.close()
    assert server.wait() > 0
    expect(server.stderr, f"$has {named}")
    assert TELLTALE not in server.stderr


def test_a_json_file_with_a_misplaced_secret_does_not_show_it(lang, own):
    server = own(Process(lang, config=json.dumps({"state": LONG}), config_name="config.json"))
    assert server.wait() > 0
    assert "state" in server.stderr and TELLTALE not in server.stderr
