"""The official conformance runner against the engine's client, judged as strictly as the servers are."""

import json
import re
import subprocess

import pytest
from conformance.runner import RUNNER, faults
from harness.processes import LANGUAGES, NODE, TESTS
from harness.protocol import LEGACY, MODERN

pytestmark = pytest.mark.skipif("rust" not in LANGUAGES, reason="the driver is built with the Rust fixture")

# From the repository's root, since the runner splits its command at spaces.
DRIVER = "target/release/conformance-client"
SCENARIOS = {
    "initialize": ["2025-06-18", LEGACY],
    "tools_call": ["2025-06-18", LEGACY, MODERN],
    "elicitation-sep1034-client-defaults": [LEGACY],
    "sse-retry": [LEGACY],
    "request-metadata": [MODERN],
    "sep-2322-client-request-state": [MODERN],
    "http-standard-headers": [MODERN],
    "http-custom-headers": [MODERN],
    "http-invalid-tool-headers": [MODERN],
    "json-schema-ref-no-deref": [MODERN],
    "json-schema-2020-12-preservation": [LEGACY, MODERN],
    "auth/client-credentials-basic": [LEGACY, MODERN],
    "auth/client-credentials-jwt": [LEGACY, MODERN],
}
# Skills, and the OAuth flows other than client credentials.
OUT_OF_SCOPE = re.compile(r"sep-2640-|auth/(?!client-credentials-)")
# The runner skips these unless a client sends them, but revision 2026-07-28 has no such messages.
NO_SUCH_MESSAGE = {"ClientMcpMethodHeader_initialize", "ClientMcpMethodHeader_notifications_initialized"}


def runner(*arguments):
    return subprocess.run([NODE, RUNNER, *arguments], capture_output=True, text=True, cwd=TESTS.parent)


def test_no_scenario_is_left_out():
    listed = re.findall(r"^  - (\S+) \[(.+)\]$", runner("list", "--client").stdout, re.MULTILINE)
    assert {
        name: [LEGACY, MODERN] if revisions == "extension" else revisions.split(",")
        for name, revisions in listed
        if not OUT_OF_SCOPE.match(name)
    } == SCENARIOS


@pytest.mark.parametrize(
    ("scenario", "revision"), [(name, one) for name, revisions in SCENARIOS.items() for one in revisions]
)
def test_client_conformance(scenario, revision, tmp_path):
    # Without --force, the runner skips an extension's scenario when it is given a revision.
    choice = ["--scenario", scenario, "--spec-version", revision, "--force"]
    run = runner("client", "--command", DRIVER, *choice, "-o", tmp_path)
    (report,) = tmp_path.rglob("checks.json")
    checks = [
        check
        for check in json.loads(report.read_bytes())
        if not (check["name"] in NO_SUCH_MESSAGE and check["status"] == "SKIPPED")
    ]
    assert faults(checks) == {}, run.stderr
    assert run.returncode == 0, run.stderr
