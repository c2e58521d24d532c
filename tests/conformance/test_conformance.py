"""The official conformance runner against each language, judged more strictly than by its exit status."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from harness.processes import NODE, TESTS
from harness.protocol import LEGACY, MODERN

RUNNER = TESTS / "node_modules" / ".bin" / "conformance"
# How many scenarios the pinned runner has, so that one that never ran cannot go unnoticed.
SCENARIOS = {MODERN: 50, LEGACY: 33}
# The runner skips this one for every server.
NEVER_RUN = {"tasks-status-notifications"}


def pending(revision):
    """Maps a listed scenario to the checks that it may fail; none named means any."""
    lines = Path(__file__).with_name("pending.txt").read_text().splitlines()
    rows = [line.split() for line in lines if line and not line.startswith("#")]
    return {scenario: set(checks) for listed, scenario, *checks in rows if listed == revision}


def faults(checks):
    found = {
        check["id"]: f"{check['status']}: {check.get('errorMessage')}"
        for check in checks
        if check["status"] in ("FAILURE", "WARNING", "SKIPPED")
    }
    succeeded = any(check["status"] == "SUCCESS" and check["id"] != "wire-schema-valid" for check in checks)
    return found or ({} if succeeded else {"nothing": "no check succeeded"})


@pytest.mark.timeout(600)
def test_conformance(serve, revision, tmp_path):
    command = [NODE, RUNNER, "server", "--url", serve().url, "--requirements", revision, "-o", tmp_path]
    run = subprocess.run(command, capture_output=True, text=True)
    results = {
        re.fullmatch(r"server-(.+)-\d{4}-\d\d-\d\dT.+", path.parent.name)[1]: faults(
            json.loads(path.read_bytes())
        )
        for path in tmp_path.glob("*/checks.json")
    }
    assert len(results) == SCENARIOS[revision], run.stdout + run.stderr

    listed = pending(revision)
    problems = [
        f"{scenario} is listed, but there is no such scenario" for scenario in listed.keys() - results
    ]
    for scenario in sorted(results.keys() - NEVER_RUN):
        found = results[scenario]
        excused = (listed[scenario] or set(found)) if scenario in listed else set()
        problems += [f"{scenario} {check} {found[check]}" for check in found.keys() - excused]
        problems += [
            f"{scenario} {check} passes: take it off pending.txt" for check in excused - found.keys()
        ]
        if scenario in listed and not found:
            problems.append(f"{scenario} passes: take it off pending.txt")
    assert not problems, "\n".join(problems)
