"""Keeps a run's results, and copies them into the marked regions of the manual's page."""

import json
import re

from .servers import ROOT, BenchError

KEPT = ROOT / "target/bench/sections.json"
CHART = ROOT / "target/bench/performance.svg"
PAGE = ROOT / "docs/performance.md"


def _kept() -> dict[str, str]:
    return json.loads(KEPT.read_text()) if KEPT.exists() else {}


def keep(name: str, text: str) -> None:
    """Replaces the last result for the region of that name, or for "chart"."""
    KEPT.parent.mkdir(parents=True, exist_ok=True)
    KEPT.write_text(json.dumps({**_kept(), name: text}, indent=2))


def write_chart(drawing: str) -> None:
    CHART.parent.mkdir(parents=True, exist_ok=True)
    CHART.write_text(drawing, encoding="utf-8")


def publish() -> list[str]:
    """Returns the names of the regions that were rewritten."""
    sections = _kept()
    if not sections:
        raise BenchError("no run has been fit to publish: see Publishing in bench/README.md")
    drawing = sections.pop("chart", None)
    if drawing:
        sections["ratios"] = f"![The ratios below, as bars]({CHART.name})\n\n{sections['ratios']}"
    page = PAGE.read_text(encoding="utf-8")
    for name, text in sections.items():
        region = re.search(rf"<!-- bench:{name} -->\n(.*?)<!-- /?bench", page, re.DOTALL)
        if not region or not region[0].endswith("/bench"):
            raise BenchError(f"{PAGE} has no region from <!-- bench:{name} --> to <!-- /bench -->")
        page = f"{page[: region.start(1)]}\n{text}\n\n{page[region.end(1) :]}"
    if drawing:
        PAGE.with_name(CHART.name).write_text(drawing, encoding="utf-8")
    PAGE.write_text(page, encoding="utf-8")
    return list(sections)
