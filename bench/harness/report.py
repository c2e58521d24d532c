"""The results as Markdown."""

import json
import math
import platform
import re
import subprocess
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

import psutil

from .plan import FLOOR, LANGUAGES, Metric, Round, Target
from .servers import ROOT

# For each metric, each server's median.
Figures = dict[Metric, dict[str, float]]


def figures_table(figures: Figures, servers: Sequence[str]) -> str:
    rows = (
        [
            f"{metric.title} ({metric.unit})",
            *(number(medians[name]) if name in medians else "" for name in servers),
        ]
        for metric, medians in figures.items()
    )
    return _table(["Median", *(f"Trunnion {name}" if name in LANGUAGES else name for name in servers)], rows)


def ratios_table(figures: Figures, languages: Sequence[str]) -> str:
    rows = []
    for metric, medians in figures.items():
        row, floor_row = [metric.title], [f"{metric.title}, against the floor"]
        for name in languages:
            language = LANGUAGES[name]
            ratio = ratio_to_peers(metric, medians, name)
            row.append(_cell(ratio, metric.targets.get(language.family)) if name in medians else "")
            has_floor = metric.floor_target and language.family == "native"
            floor_row.append(
                _cell(_ratio(metric, medians[name], medians[FLOOR]), metric.floor_target) if has_floor else ""
            )
        rows += [row, floor_row] if any(floor_row[1:]) else [row]
    return (
        _table(["Times better", *(LANGUAGES[name].title for name in languages)], rows)
        + "\n\nEach cell is the ratio to the best of that language's peers, then the first / tuned targets."
        + "\n**Bold** is below the first target; ✓ has reached the tuned one."
    )


def ratio_to_peers(metric: Metric, medians: dict[str, float], language: str) -> float | None:
    if language not in medians:
        return None
    best = max if metric.higher_is_better else min
    return _ratio(metric, medians[language], best(medians[peer] for peer in LANGUAGES[language].peers))


def describe(name: str, turn: Round) -> str:
    return (
        f"  {name:8}{turn.calls / turn.seconds:10.1f} calls/s, p50 {turn.p50 * 1e3:.3f} ms, "
        f"p99 {turn.p99 * 1e3:.3f} ms, CPU a call: server {turn.server_cpu / turn.calls * 1e6:.1f} µs, "
        f"driver {turn.driver_cpu / turn.calls * 1e6:.1f} µs"
    )


def environment() -> str:
    model = re.search(r"^model name\s*: (.*)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    cores = len(psutil.Process().cpu_affinity())
    memory = psutil.virtual_memory().total / 2**30
    packages = json.loads((ROOT / "bench/package.json").read_text())["dependencies"]
    crates = re.findall(
        r'name = "(rmcp|hyper|tokio)"\nversion = "(.*)"', (ROOT / "bench/Cargo.lock").read_text()
    )
    python = ((name, version(name)) for name in ("mcp", "fastmcp", "uvicorn", "uvloop", "httptools"))
    return "\n".join(
        [
            f"- Machine: {model[1] if model else platform.machine()}, {cores} cores shared with the driver, "
            f"{memory:.0f} GiB, {platform.system()} {platform.release()}",
            f"- Trunnion: {_output('git', 'describe', '--always', '--dirty') or 'not a git checkout'}",
            f"- Python {platform.python_version()}: {_versions(python)}",
            f"- Node {_output('node', '--version')}: {_versions(packages.items())}",
            f"- Rust {_output('rustc', '--version').split()[1]}: {_versions(crates)}",
        ]
    )


def _ratio(metric: Metric, ours: float, theirs: float) -> float | None:
    # A very short round can end within one tick of the CPU clock.
    if not (ours and theirs):
        return None
    return ours / theirs if metric.higher_is_better else theirs / ours


def _cell(ratio: float | None, target: Target | None) -> str:
    if ratio is None:
        return "n/a"
    cell = number(ratio)
    if target is None:
        return cell
    first, tuned = target
    if first and ratio < first:
        cell = f"**{cell}**"
    elif tuned and ratio >= tuned:
        cell = f"✓ {cell}"
    return f"{cell} ({first or '-'} / {tuned or '-'})"


def number(value: float) -> str:
    """At least three significant digits, and no exponent."""
    decimals = max(0, 2 - math.floor(math.log10(value))) if value else 0
    return f"{value:,.{decimals}f}"


def _table(header: list[str], body: Iterable[list[str]]) -> str:
    rows = [header, *body]
    label_width, *widths = (max(4, *map(len, column)) for column in zip(*rows, strict=True))
    rows.insert(1, ["-" * label_width, *("-" * (width - 1) + ":" for width in widths)])
    padded = ([label.ljust(label_width), *map(str.rjust, cells, widths)] for label, *cells in rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def _versions(packages: Iterable[tuple[str, str]]) -> str:
    return ", ".join(f"{name} {release}" for name, release in packages)


def _output(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout.strip()
