"""The ratios that have a target, as an SVG: a panel of bars for each language, on a logarithmic scale."""

import math
from collections.abc import Iterator, Sequence
from html import escape

from .plan import LANGUAGES
from .report import Figures, number, ratio_to_peers

MARGIN, LABELS, PANEL, ROW, TOP, FOOT = 16, 184, 168, 24, 78, 30
# Of a panel's width, what is kept for the figure after the longest bar.
FIGURE = 50
# The chart has its own background, since a page's theme need not be the one that the media query sees.
STYLE = """
text { font: 12px system-ui, 'Segoe UI', Helvetica, Arial, sans-serif; fill: #1f2328 }
.head { font-size: 14px; font-weight: 600 } .note { fill: #59636e }
.card { fill: #ffffff; stroke: #d1d9e0 } .band { fill: #f3f5f7 }
.ahead { fill: #3b8eea } .behind { fill: #e8833a } .peer { fill: #818b98 } .target { fill: #1f2328 }
@media (prefers-color-scheme: dark) {
  text, .target { fill: #f0f6fc } .note { fill: #9198a1 }
  .card { fill: #0d1117; stroke: #3d444d } .band { fill: #181e27 }
}
"""
TITLE = "Times better than the best tuned peer"
NOTE = "One logarithmic scale. A bar starts at the peer: blue is ahead, orange behind. A tick is the target."


def draw(figures: Figures, languages: Sequence[str]) -> str:
    metrics = [metric for metric in figures if metric.targets]
    bars = {
        (row, column): (ratio, metric.targets[LANGUAGES[name].family][1] or 1)
        for row, metric in enumerate(metrics)
        for column, name in enumerate(languages)
        if (ratio := ratio_to_peers(metric, figures[metric], name))
    }
    values = [1, 2, *(value for bar in bars.values() for value in bar)]
    scale = (PANEL - FIGURE) / math.log(max(values) / min(values))
    origins = [MARGIN + LABELS + PANEL * n - scale * math.log(min(values)) for n in range(len(languages))]
    width, height = 2 * MARGIN + LABELS + PANEL * len(LANGUAGES), TOP + ROW * len(metrics) + FOOT + MARGIN

    shapes = [
        _box("card", 0.5, 0.5, width - 1, height - 1),
        _text("head", MARGIN, 28, TITLE),
        _text("note", MARGIN, height - MARGIN, NOTE),
    ]
    for row, metric in enumerate(metrics):
        if row % 2 == 0:
            shapes.append(_box("band", MARGIN / 2, TOP + ROW * row, width - MARGIN, ROW))
        shapes.append(_text("label", MARGIN, TOP + ROW * row + 16, metric.title))
    for origin, name in zip(origins, languages, strict=True):
        shapes.append(_text("head", origin, TOP - 12, LANGUAGES[name].title))
        shapes.append(_box("peer", origin - 0.5, TOP, 1, ROW * len(metrics)))
    for (row, column), (ratio, target) in bars.items():
        shapes += _bar(origins[column], TOP + ROW * row, scale, ratio, target)
    size = f'width="{width}" height="{height}" viewBox="0 0 {width} {height}"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img">'
    return "\n".join([opening, f"<title>{TITLE}</title>", f"<style>{STYLE}</style>", *shapes, "</svg>\n"])


def _bar(origin: float, top: float, scale: float, ratio: float, target: float) -> Iterator[str]:
    end, tick = (origin + scale * math.log(value) for value in (ratio, target))
    yield _box("ahead" if ratio > 1 else "behind", min(origin, end), top + 6, abs(end - origin), ROW - 12)
    yield _box("target", tick - 0.75, top + 3, 1.5, ROW - 6)
    yield _text("figure", max(origin, end, tick) + 5, top + 16, number(ratio))


def _box(kind: str, x: float, y: float, width: float, height: float) -> str:
    return f'<rect class="{kind}" x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}"/>'


def _text(kind: str, x: float, y: float, words: str) -> str:
    return f'<text class="{kind}" x="{x:.1f}" y="{y:.1f}">{escape(words)}</text>'
