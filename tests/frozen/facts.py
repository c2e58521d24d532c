"""A public surface as a set of lines, `PLACE :: FACT`, and what makes a later one break it."""

from collections.abc import Iterable
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
RELEASES = sorted(folder for folder in HERE.glob("[0-9]*") if folder.is_dir())

Facts = set[str]


def _place(line: str) -> str:
    return line.partition(" :: ")[0]


def _is_demand(line: str) -> bool:
    return line.partition(" :: ")[2].startswith("needs ")


def breaks(then: Facts, now: Facts) -> list[str]:
    """An offer may never be lost. A demand, `needs …`, may be lost, and added only to a new place."""
    places = {_place(line) for line in then}
    lost = [f"lost: {line}" for line in then - now if not _is_demand(line)]
    demanded = [f"new: {line}" for line in now - then if _is_demand(line) and _place(line) in places]
    return sorted(lost + demanded)


def read(path: Path) -> Facts:
    return set(path.read_text().splitlines())


def write(path: Path, facts: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in sorted(facts)))
