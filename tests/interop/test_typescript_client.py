"""The official TypeScript client against each language. The checks are in typescript-client.mjs."""

import subprocess
from pathlib import Path

from harness.processes import NODE, PATIENCE, RUN

SCRIPT = Path(__file__).with_name("typescript-client.mjs")


def test_typescript_client(lang, transport, revision, serve):
    target = [RUN, lang, "--stdio"] if transport == "stdio" else [serve().url]
    run = subprocess.run(
        [NODE, SCRIPT, revision, *target], capture_output=True, text=True, timeout=3 * PATIENCE
    )
    assert (run.returncode, run.stdout.split()[-1:]) == (0, ["passed"]), run.stdout + run.stderr
