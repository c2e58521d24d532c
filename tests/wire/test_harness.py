"""The checks that every other test leans on must be able to fail."""

import pytest
from harness import schemas
from harness.patterns import mismatch
from harness.protocol import LEGACY, MODERN, REVISIONS
from harness.transcripts import selects

AUDIO = {"content": [{"type": "audio", "data": "", "mimeType": "audio/wav"}]}
VISIT = {"mode": "url", "message": "Go.", "url": "https://example.com", "elicitationId": "1"}
ERROR = {"code": -32700, "message": "no"}


@pytest.mark.skipif(not schemas.DATA, reason="TRUNNION_TEST_DATA is not set: no message met its schema")
def test_messages_are_held_to_the_specific_type_in_their_revision():
    for message, method, good, bad in [
        ({"id": 1, "result": AUDIO}, "tools/call", LEGACY, "2024-11-05"),
        ({"id": 1, "result": {"tools": []}}, "tools/list", LEGACY, MODERN),
        ({"id": 1, "result": {"resultType": "input_required"}}, "tools/call", MODERN, LEGACY),
        ({"id": 1, "method": "roots/list"}, None, LEGACY, MODERN),
        ({"id": 1, "method": "elicitation/create", "params": VISIT}, None, LEGACY, "2025-06-18"),
        ({"id": None, "error": ERROR}, None, "2025-06-18", LEGACY),
        ({"error": ERROR}, None, LEGACY, "2025-06-18"),
    ]:
        schemas.check({"jsonrpc": "2.0"} | message, good, method)
        with pytest.raises(AssertionError):
            schemas.check({"jsonrpc": "2.0"} | message, bad, method)
    with pytest.raises(AssertionError):
        schemas.check({"jsonrpc": "2.0", "method": "notifications/progress", "params": {}}, LEGACY, None)


@pytest.mark.parametrize("data", [b"[NaN]", b'{"a": 1, "a": 1}', '"\u2028"'.encode()])
def test_output_that_clients_misread_is_refused(data):
    with pytest.raises(AssertionError):
        schemas.parse(data)


@pytest.mark.parametrize(
    ("pattern", "good", "bad"),
    [
        (77, 77.0, "77"),
        (1, 1, True),
        (9007199254740993, 9007199254740993, 9007199254740992.0),
        ({"a": None}, {"a": None, "b": 1}, {}),
        ({"a": "$absent"}, {}, {"a": None}),
        ({"a": "$any"}, {"a": None}, {}),
        ({"a": "$lacks x"}, {"a": ["y"]}, {"a": ["x"]}),
        ({}, {"a": 1}, []),
        ([1], [1], [1, 2]),
        ([2, "..."], [1, 2], [1]),
        ("$has a b", "b a", "a"),
        ('$json {"a": 1}', '{"a":1}', '{"a":2}'),
    ],
)
def test_patterns(pattern, good, bad):
    assert mismatch(pattern, good) is None
    assert mismatch(pattern, bad)


def test_selectors():
    def chosen(selector):
        return [revision for revision in REVISIONS if selects(selector, "stdio", revision)]

    assert chosen("") == list(REVISIONS)
    assert chosen("http") == []
    assert chosen("stdio eras") == [MODERN, LEGACY]
    assert chosen("..2024-11-05 2025-11-25..") == [MODERN, LEGACY, "2024-11-05"]
