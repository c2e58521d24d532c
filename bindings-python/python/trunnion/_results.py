"""Ending a call with what its handler returned or raised. The engine wraps, checks and shapes the rest."""

from __future__ import annotations

import asyncio
import functools
import sys
import traceback
from collections.abc import Callable
from typing import Any, Literal

from ._content import as_blocks
from ._errors import ArgumentError, MCPError, RefusedError, ResourceNotFoundError, Suspended, ToolError
from ._json import as_protocol_value, encode, is_protocol_type
from ._mistakes import cure_of
from ._native import Call
from ._porting import replacement_of

Finish = Callable[[Call, Any], None]

_BLOCKS = {"ContentBlock", "TextContent", "ImageContent", "AudioContent", "EmbeddedResource", "ResourceLink"}
_RESULTS = {"CallToolResult", "ReadResourceResult", "GetPromptResult", "CompleteResult"}


@functools.lru_cache(maxsize=1024)
def form_of(cls: type) -> Literal["block", "whole", "round", "data"]:
    """By name, because the official SDK's classes count too."""
    if own := replacement_of(cls):
        raise TypeError(
            f"{cls.__module__}.{cls.__name__} cannot be sent; use `{own}`, imported from trunnion"
        )
    names = {base.__name__ for base in cls.__mro__} if is_protocol_type(cls) else set()
    if "InputRequiredResult" in names:
        return "round"
    return "block" if names & _BLOCKS else "whole" if names & _RESULTS else "data"


def finish(call: Call, value: Any) -> None:
    if type(value) is str and call.complete_text(value):
        return
    if isinstance(value, bytes | bytearray | memoryview):
        call.complete_bytes(bytes(value))
    elif (form := _form(value)) == "whole":
        call.complete_whole(encode(value))
    elif form == "round":
        fields = as_protocol_value(value)
        call.input_required(encode(fields.get("inputRequests")), encode(fields.get("requestState")))
    else:
        call.complete_json(encode(value))


def finish_prompt(call: Call, value: Any) -> None:
    finish(call, value if _form(value) in ("whole", "round") else as_protocol_value(value))


def finish_tool(call: Call, value: Any) -> None:
    if type(value) is str and call.complete_text(value):
        return
    if _is_content(value):
        call.complete_content(encode(as_blocks(value if isinstance(value, list | tuple) else [value])))
    else:
        finish(call, value)


def finish_unstructured_tool(call: Call, value: Any) -> None:
    is_data = value is not None and _form(value) == "data" and not _is_content(value)
    finish_tool(call, encode(value) if is_data and not isinstance(value, str) else value)


def fail(call: Call, fault: BaseException) -> None:
    try:
        if call.suspended:  # The questions are sent, whatever the handler ended in.
            call.complete_nothing()
        elif _is_suspension(fault):  # The task is no longer this worker's, which is no bug.
            call.tool_error("The handler was interrupted.", None)
        elif isinstance(fault, ArgumentError):
            call.invalid_arguments(fault.pointer, str(fault))
        elif isinstance(fault, ToolError):
            call.tool_error(str(fault), _encode_given(fault.structured_content))
        elif isinstance(fault, RefusedError):
            call.refuse(str(fault))
        elif isinstance(fault, ResourceNotFoundError):
            call.resource_not_found()
        elif isinstance(fault, MCPError):
            call.rpc_error(fault.code, fault.message, _encode_given(fault.data))
        elif isinstance(fault, asyncio.CancelledError | GeneratorExit) and call.cancelled:
            call.complete_nothing()
        else:
            own = replacement_of(type(fault))
            cure = f"To show this to the client, raise `{own}`, imported from trunnion.\n" if own else ""
            call.fail("".join(traceback.format_exception(fault)) + (cure or cure_of(fault)))
    except Exception:  # The error's own members could not be sent.
        call.fail(traceback.format_exc())


def _is_suspension(fault: BaseException) -> bool:
    if sys.version_info >= (3, 11) and isinstance(fault, BaseExceptionGroup):  # noqa: F821
        return all(map(_is_suspension, fault.exceptions))
    return isinstance(fault, Suspended)


def _form(value: Any) -> str:
    cls: type = type(value)
    return form_of(cls)


def _is_content(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return "block" in map(form_of, set(map(type, value)))
    return _form(value) == "block"


def _encode_given(value: Any) -> str | None:
    return None if value is None else encode(value)
