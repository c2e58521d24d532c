"""The headers in which a modern request repeats its body."""

from base64 import b64encode

import pytest
from harness.protocol import MODERN, VERSION_KEY, code_of, echo, text_of, tool_call

READ = {"id": 1, "method": "resources/read", "params": {"uri": "test://static-text"}}
PROMPT = {"id": 1, "method": "prompts/get", "params": {"name": "test_simple_prompt"}}


@pytest.fixture
def revision():
    return MODERN


def wrapped(text):
    return f"=?base64?{b64encode(text.encode()).decode()}?="


def expect_mismatch(answer):
    assert (answer.status, code_of(answer.message), answer.message["id"]) == (400, -32020, 1)


@pytest.mark.parametrize(
    ("message", "header", "value"),
    [
        (echo(), "MCP-Protocol-Version", None),
        (echo(), "MCP-Protocol-Version", "2025-11-25"),
        (echo(), "MCP-Protocol-Version", "2099-01-01"),
        (tool_call("stats", meta={VERSION_KEY: "2099-01-01"}), "MCP-Protocol-Version", MODERN),
        (tool_call("stats", meta={VERSION_KEY: "2099-01-01"}), "Mcp-Method", "tools/list"),
        (echo(), "Mcp-Method", None),
        (echo(), "Mcp-Method", "tools/list"),
        (echo(), "Mcp-Method", "Tools/Call"),
        (echo(), "Mcp-Name", None),
        (echo(), "Mcp-Name", "add"),
        (echo(), "Mcp-Name", "Echo"),
        (echo(), "Mcp-Name", b"echo\xff"),
        (echo(), "Mcp-Name", wrapped("add")),
        (echo(), "Mcp-Name", "=?base64?ZWNobw?="),
        (echo(), "Mcp-Name", "=?base64?ZW!obw==?="),
        (echo(), "Mcp-Name", "=?BASE64?ZWNobw==?="),
        # A second header, since names are not case-sensitive.
        (echo(), "mcp-name", "add"),
        (READ, "Mcp-Name", None),
        (READ, "Mcp-Name", "test://static-binary"),
        (PROMPT, "Mcp-Name", None),
        (PROMPT, "Mcp-Name", "test_prompt_with_image"),
    ],
)
def test_a_header_that_is_missing_or_disagrees_is_refused(http, message, header, value):
    expect_mismatch(http.post(message, {header: value}))


@pytest.mark.parametrize(
    "headers",
    [
        {"Mcp-Name": wrapped("echo")},
        {"Mcp-Name": "  echo\t", "Mcp-Method": " tools/call "},
        {"Mcp-Name": None, "MCP-NAME": "echo"},
        {"Mcp-Param-Unheard-Of": "ignored"},
    ],
)
def test_other_spellings_agree(http, headers):
    assert text_of(http.post(echo(), headers).message) == "hi"


@pytest.fixture
def mirrored(http):
    """Calls the first tool that mirrors an argument, with a value for the argument and one for the header."""
    tool, argument, header = next(
        (tool["name"], argument, schema["x-mcp-header"])
        for tool in http.request("tools/list")["result"]["tools"]
        for argument, schema in tool["inputSchema"].get("properties", {}).items()
        if "x-mcp-header" in schema
    )
    return lambda value, sent: http.post(tool_call(tool, {argument: value}), {f"Mcp-Param-{header}": sent})


def test_a_mirrored_argument_that_agrees_is_served(mirrored):
    plain = ["west", "=?base64?d2VzdA==", "d2VzdA==?="]
    encoded = ["west", " padded ", "世界", "a\nb", "=?base64?literal?="]
    for value, sent in [(text, text) for text in plain] + [(text, wrapped(text)) for text in encoded]:
        assert mirrored(value, sent).message["result"]["isError"] is False, value


@pytest.mark.parametrize(
    ("value", "sent"),
    [("west", None), ("west", "West"), ("west", "=?base64?d2VzdA?="), ("é", "é".encode()), (None, "west")],
)
def test_a_mirrored_argument_that_disagrees_is_refused(mirrored, value, sent):
    expect_mismatch(mirrored(value, sent))


def test_a_null_argument_needs_no_header(mirrored):
    assert mirrored(None, None).status == 200
