"""Checks every message that a server sends: as JSON, and against its revision's schema."""

import json
import os
from functools import cache
from pathlib import Path

from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for

from harness.protocol import LEGACY, MODERN

DATA = os.environ.get("TRUNNION_TEST_DATA")

RESULTS = {
    "completion/complete": "CompleteResult",
    "initialize": "InitializeResult",
    "logging/setLevel": "EmptyResult",
    "ping": "EmptyResult",
    "prompts/get": "GetPromptResult",
    "prompts/list": "ListPromptsResult",
    "resources/list": "ListResourcesResult",
    "resources/read": "ReadResourceResult",
    "resources/subscribe": "EmptyResult",
    "resources/unsubscribe": "EmptyResult",
    "resources/templates/list": "ListResourceTemplatesResult",
    "server/discover": "DiscoverResult",
    "subscriptions/listen": "SubscriptionsListenResult",
    "tools/call": "CallToolResult",
    "tools/list": "ListToolsResult",
}
MAY_NEED_INPUT = {"prompts/get", "resources/read", "tools/call"}
REQUESTS = {
    "elicitation/create": "ElicitRequest",
    "roots/list": "ListRootsRequest",
    "sampling/createMessage": "CreateMessageRequest",
}
NOTIFICATIONS = {
    "notifications/cancelled": "CancelledNotification",
    "notifications/message": "LoggingMessageNotification",
    "notifications/progress": "ProgressNotification",
    "notifications/prompts/list_changed": "PromptListChangedNotification",
    "notifications/resources/list_changed": "ResourceListChangedNotification",
    "notifications/resources/updated": "ResourceUpdatedNotification",
    "notifications/subscriptions/acknowledged": "SubscriptionsAcknowledgedNotification",
    "notifications/tools/list_changed": "ToolListChangedNotification",
}
MODERN_ERRORS = {
    -32020: "HeaderMismatchError",
    -32021: "MissingRequiredClientCapabilityError",
    -32022: "UnsupportedProtocolVersionError",
}


def parse(data):
    """Reads what the strictest client would: UTF-8, no NaN, no repeated key, no raw line separator."""
    text = data.decode()
    assert "\u2028" not in text and "\u2029" not in text, f"a raw line separator in {text!r}"
    return json.loads(text, parse_constant=_refuse_constant, object_pairs_hook=_without_repeats)


def _refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


def _without_repeats(pairs):
    members = dict(pairs)
    assert len(members) == len(pairs), f"a repeated key in {pairs}"
    return members


def check(message, revision, method):
    """`method` is that of the request which `message` answers, if it answers one."""
    if not DATA:
        return
    old = revision < LEGACY
    if "error" in message:
        assert "result" not in message, message
        # The old schemas demand an id even when there was none to read; JSON-RPC says null.
        if old and message.get("id", 0) is None:
            message = message | {"id": 0}
        _validate(message, revision, "JSONRPCError" if old else "JSONRPCErrorResponse")
        if specific := MODERN_ERRORS.get(message["error"]["code"]):
            _validate(message, MODERN, specific)
    elif "result" in message:
        assert method in RESULTS, f"a result for {method}: {message}"
        _validate(message, revision, "JSONRPCResponse" if old else "JSONRPCResultResponse")
        needs_input = message["result"].get("resultType") == "input_required"
        assert not needs_input or (revision == MODERN and method in MAY_NEED_INPUT), message
        _validate(message["result"], revision, "InputRequiredResult" if needs_input else RESULTS[method])
    elif "id" in message:
        assert revision != MODERN and message.get("method") in REQUESTS, f"unexpected: {message}"
        _validate(message, revision, "JSONRPCRequest")
        _validate(message, revision, REQUESTS[message["method"]])
    else:
        assert message.get("method") in NOTIFICATIONS, f"unexpected: {message}"
        _validate(message, revision, "JSONRPCNotification")
        # A fractional token is echoed as it came, though the schemas admit only integers.
        if isinstance(message.get("params", {}).get("progressToken"), float):
            message = message | {"params": message["params"] | {"progressToken": 0}}
        _validate(message, revision, NOTIFICATIONS[message["method"]])


def _validate(value, revision, name):
    error = best_match(_validator(revision, name).iter_errors(value))
    assert error is None, f"no {name} of {revision}, at {error.json_path}: {error.message}\n{value}"


@cache
def _validator(revision, name):
    schema = json.loads(Path(DATA, "schema", f"mcp-{revision}.json").read_bytes())
    section = "$defs" if "$defs" in schema else "definitions"
    assert name in schema[section], f"{revision} has no {name}"
    return validator_for(schema)(schema | {"$ref": f"#/{section}/{name}"})
