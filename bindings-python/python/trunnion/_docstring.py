"""Splitting a docstring into a description and what it says of each parameter."""

from __future__ import annotations

import inspect
import re

_TITLES = (
    "Args",
    "Arguments",
    "Parameters",
    "Params",
    "Keyword Args",
    "Keyword Arguments",
    "Other Parameters",
)
_GOOGLE_ENTRY = r"(\*{0,2}\w+)\s*(?:\(.*?\))?\s*:(.*)"
_NUMPY_ENTRY = r"(\*{0,2}\w+(?:\s*,\s*\w+)*)\s*(?::.+)?()"
_SPHINX_ENTRY = r":(param|parameter|arg|argument|key|keyword|type)\s+(?:[^:]*\s)?(\w+)\s*:(.*)"


def split(docstring: str | None) -> tuple[str | None, dict[str, str]]:
    """Understands the Google, NumPy and Sphinx styles. Other sections stay in the description."""
    lines = inspect.cleandoc(docstring or "").splitlines()
    kept: list[str] = []
    parameters: dict[str, str] = {}
    at = 0
    while at < len(lines):
        line = lines[at].strip()
        if line.endswith(":") and line[:-1] in _TITLES:
            end = _read_entries(lines, at + 1, _GOOGLE_ENTRY, parameters, _indent(lines[at]) + 1 if at else 0)
        elif line in _TITLES and _is_underlined(lines, at):
            end = _read_entries(lines, at + 2, _NUMPY_ENTRY, parameters, _indent(lines[at]))
        elif line.startswith(":") and (field := re.fullmatch(_SPHINX_ENTRY, line)):
            text, end = _entry_text(lines, at, field[3])
            if field[1] != "type":
                parameters[field[2]] = text
        else:
            end = None
        if end is None and (line or (kept and kept[-1])):
            kept.append(lines[at] if line else "")
        at = end or at + 1
    return "\n".join(kept).strip() or None, parameters


def _read_entries(lines: list[str], at: int, pattern: str, into: dict[str, str], indent: int) -> int | None:
    """Gives the line after the last entry, or None if there is no entry."""
    end = None
    while at < len(lines):
        if not lines[at].strip():
            at += 1
            continue
        entry = re.fullmatch(pattern, lines[at].strip())
        if not entry or _indent(lines[at]) < indent or _is_underlined(lines, at):
            break
        indent = _indent(lines[at])
        text, at = _entry_text(lines, at, entry[2])
        into.update((name.strip(), text) for name in entry[1].split(","))
        end = at
    return end


def _entry_text(lines: list[str], at: int, first: str) -> tuple[str, int]:
    """An entry goes on for as long as lines are indented further than its first."""
    end = at + 1
    for index in range(at + 1, len(lines)):
        if lines[index].strip():
            if _indent(lines[index]) <= _indent(lines[at]):
                break
            end = index + 1
    return " ".join(" ".join([first, *lines[at + 1 : end]]).split()), end


def _is_underlined(lines: list[str], at: int) -> bool:
    return at + 1 < len(lines) and set(lines[at + 1].strip()) == {"-"}


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
