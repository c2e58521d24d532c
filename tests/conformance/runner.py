"""The official conformance runner, judged more strictly than by its exit status."""

import json
import re
import subprocess

from harness.processes import NODE, TESTS
from harness.protocol import LEGACY, MODERN

RUNNER = TESTS / "node_modules" / ".bin" / "conformance"
# How many scenarios the pinned runner has, so that one that never ran cannot go unnoticed.
SCENARIOS = {MODERN: 50, LEGACY: 33}
# The runner skips this one for every server.
NEVER_RUN = {"tasks-status-notifications"}


def faults(checks):
    found = {
        check["id"]: f"{check['status']}: {check.get('errorMessage')}"
        for check in checks
        if check["status"] in ("FAILURE", "WARNING", "SKIPPED")
    }
    succeeded = any(check["status"] == "SUCCESS" and check["id"] != "wire-schema-valid" for check in checks)
    return found or ({} if succeeded else {"nothing": "no check succeeded"})


def assert_conforms(url, revision, tmp_path):
    command = [NODE, RUNNER, "server", "--url", url, "--requirements", revision, "-o", tmp_path]
    run = subprocess.run(command, capture_output=True, text=True)
    results = {
        re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", path.parent.name)[1]: faults(
            json.loads(path.read_bytes())
        )
        for path in tmp_path.glob("*/checks.json")
    }
    assert len(results) == SCENARIOS[revision], run.stdout + run.stderr
    assert {name: found for name, found in results.items() if found and name not in NEVER_RUN} == {}
