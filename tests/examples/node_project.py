"""A user's project with the Node examples in it."""

import shutil

import pytest
from harness.processes import LANGUAGES, TESTS

NEEDS_NODE = pytest.mark.skipif("node" not in LANGUAGES, reason="TRUNNION_LANGS leaves out node")


def copy_examples(folder):
    shutil.copytree(TESTS.parent / "examples/node", folder)
    modules = folder / "node_modules"
    modules.mkdir()
    (modules / "trunnion").symlink_to(TESTS.parent)
    for name in ("zod", "@types"):
        (modules / name).symlink_to(TESTS / "node_modules" / name)
    return folder
