"""Compares a message with a pattern. tests/README.md describes the patterns."""

import json

ABSENT = "$absent"
KINDS = {"$string": str, "$integer": int, "$any": object}


def mismatch(pattern, value, path="$"):
    """Says where `value` first departs from `pattern`, or gives None."""
    if isinstance(pattern, dict) and isinstance(value, dict):
        found = (mismatch(want, value.get(key, ABSENT), f"{path}.{key}") for key, want in pattern.items())
        return next(filter(None, found), None)
    if isinstance(pattern, list) and isinstance(value, list):
        return _list_mismatch(pattern, value, path)
    return None if _fits(pattern, value) else f"{path} is {value!r}, not {pattern!r}"


def expect(value, pattern):
    problem = mismatch(pattern, value)
    assert problem is None, f"{problem}\nin {json.dumps(value)[:2000]}"


def _list_mismatch(pattern, value, path):
    if pattern[-1:] == ["..."]:
        missing = [want for want in pattern[:-1] if all(mismatch(want, item) for item in value)]
        return f"{path} holds nothing like {missing[0]!r}" if missing else None
    if len(pattern) != len(value):
        return f"{path} has {len(value)} items, not {len(pattern)}"
    found = (mismatch(want, value[index], f"{path}[{index}]") for index, want in enumerate(pattern))
    return next(filter(None, found), None)


def _fits(pattern, value):
    if ABSENT in (pattern, value) or not isinstance(pattern, str):
        return pattern == value and isinstance(pattern, bool) == isinstance(value, bool)
    if pattern in KINDS:
        return isinstance(value, KINDS[pattern])
    operator, _, operand = pattern.partition(" ")
    text = value if isinstance(value, str) else json.dumps(value)
    match operator:
        case "$has":
            return all(word in text for word in operand.split())
        case "$lacks":
            return operand not in text
        case "$json":
            return isinstance(value, str) and json.loads(value) == json.loads(operand)
    return pattern == value
