"""The Node examples pass a strict compiler, which knows their handlers' types."""

import re
import subprocess

from examples.node_project import NEEDS_NODE, copy_examples
from harness.processes import NODE, TESTS

pytestmark = NEEDS_NODE

TSC = [NODE, TESTS / "node_modules/typescript/bin/tsc", "--noEmit", "--strict", "--checkJs", "--skipLibCheck"]
TARGET = ["--module", "node16", "--target", "es2022", "--types", "node"]
# A text of deploy.mjs, a mistake to put in its place, and the compiler's complaint.
MISTAKES = {
    "type": ("checkApprover(approver, caller);", "approver.toFixed();", "'toFixed' .* type 'string'"),
    "argument": ("reason }, ctx)", "reason, branch }, ctx)", "'branch' does not exist"),
    "answer": ("answer.content.ok", "answer.content.yes", "'yes' .* type '{ ok: boolean; }'"),
    "step": ("live at ${digest}", "live at ${digest.size}", "'size' .* type 'string'"),
    "result": ("isLive: true", 'isLive: "yes"', "not assignable"),
}


def test_the_examples_compile_and_mistakes_in_them_do_not(tmp_path):
    project = copy_examples(tmp_path / "project")
    source = (project / "deploy.mjs").read_text()
    for name, (right, wrong, _) in MISTAKES.items():
        assert source.count(right) == 1, right
        (project / f"wrong-{name}.mjs").write_text(source.replace(right, wrong))

    # One run for all, because the compiler is slow to start.
    files = [path.name for path in project.glob("*.mjs")]
    report = subprocess.run([*TSC, *TARGET, *files], cwd=project, capture_output=True, text=True).stdout

    assert set(re.findall(r"^[^\s(]+", report, re.M)) == {f"wrong-{name}.mjs" for name in MISTAKES}, report
    for name, (_, _, complaint) in MISTAKES.items():
        assert re.search(rf"^wrong-{name}\.mjs.*{complaint}", report, re.M), report
