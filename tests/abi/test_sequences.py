"""Seeded random sequences of calls, good and bad, against the model in `sequences/`."""

import os
import re
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SOURCES = sorted((HERE / "sequences").glob("*.c"))
SEQUENCES = int(os.environ.get("TRUNNION_SEQUENCES", "1"))
STEPS = 400
SABOTAGE = {
    "finalizes early": "ward->is_released",
    "finalizes twice": "ward->finalized++ == 0",
    "never finalizes": "finalized == 1",
    "loses an answer": "isError",
    "takes a late answer": "got TRUNNION_OK",
    "panics": "got TRUNNION_PANIC",
}

# The program ends itself if one step takes a minute.
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
def sequences(compile_c):
    return compile_c(*SOURCES)


@pytest.fixture(scope="module")
def sabotaged(compile_c):
    wrapped = re.findall(r"^WRAP\(\w+, (\w+)", (HERE / "sabotage.c").read_text(), re.MULTILINE)
    return compile_c(*SOURCES, HERE / "sabotage.c", *(f"-Wl,--wrap=trunnion_{name}" for name in wrapped))


def run(command, first_seed, seeds, **options):
    command = [*command, str(first_seed), str(seeds), str(STEPS)]
    return subprocess.run(command, capture_output=True, text=True, errors="replace", **options)


def assert_passed(done):
    last_sequence = done.stdout[done.stdout.rfind("seed ") :]
    assert (done.returncode, done.stderr) == (0, ""), f"{last_sequence}\n{done.stderr}"
    assert done.stdout.endswith("passed\n")


def test_sequences_keep_the_headers_promises(sequences):
    assert_passed(run([sequences], 1000, 5 * SEQUENCES))


def test_sequences_leak_nothing_and_touch_nothing_that_was_freed(sequences, checker):
    assert_passed(run([*checker, sequences], 1, 3 + SEQUENCES // 2))


@pytest.mark.parametrize("fault", SABOTAGE)
def test_a_broken_promise_is_noticed(sabotaged, fault):
    done = run([sabotaged], 1, 10, env=os.environ | {"SABOTAGE": fault})
    assert done.returncode == 1
    assert SABOTAGE[fault] in done.stderr
