"""The parts of a snapshot that are generated or copied."""

import argparse
import importlib
import re
import shutil
from pathlib import Path

from frozen import facts, python_surface, stored, surfaces
from frozen.facts import HERE, ROOT


def python(release: Path) -> None:
    facts.write(release / "python.txt", python_surface.facts_of(importlib.import_module("trunnion")))


def node(release: Path) -> None:
    facts.write(release / "node.txt", surfaces.node_facts(ROOT))
    program = (ROOT / "bindings-node/test/inference.ts").read_text()
    (release / "inference.mts").write_text(re.sub(r'from "\.\.[^"]*"', 'from "trunnion"', program))


def c(release: Path) -> None:
    shutil.copyfile(ROOT / "include/trunnion.h", release / "trunnion.h")


def cpp(release: Path) -> None:
    shutil.copytree(ROOT / "tests/cpp/cases", release / "cpp", dirs_exist_ok=True)


def features(release: Path) -> None:
    facts.write(release / "features.txt", surfaces.feature_facts())


def command(release: Path) -> None:
    facts.write(release / "command.txt", set(surfaces.command_facts()))


PARTS = {part.__name__: part for part in (python, node, c, cpp, features, command)} | {"stored": stored.take}

if __name__ == "__main__":
    parser = argparse.ArgumentParser("take")
    parser.add_argument("release", help="such as 0.1")
    parser.add_argument("parts", nargs="*", metavar="part", help=f"any of {', '.join(PARTS)}; by default all")
    arguments = parser.parse_args()
    if not re.fullmatch(r"\d+(\.\d+)+", arguments.release) or not PARTS.keys() >= set(arguments.parts):
        parser.error(f"give a release such as 0.1, and any of {', '.join(PARTS)}")
    (HERE / arguments.release).mkdir(exist_ok=True)
    for part in arguments.parts or PARTS:
        PARTS[part](HERE / arguments.release)
