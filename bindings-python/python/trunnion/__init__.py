"""MCP servers in Python, on an engine written in Rust."""

from ._access import TokenVerifier, get_access_token
from ._client import Client
from ._connection import StdioServerParameters
from ._content import (
    AssistantMessage,
    Audio,
    AudioContent,
    CallToolResult,
    Completion,
    ContentBlock,
    EmbeddedResource,
    Image,
    ImageContent,
    Message,
    PromptReference,
    ResourceLink,
    ResourceTemplateReference,
    TextContent,
    UserMessage,
)
from ._context import Context, LogLevel, SyncContext, get_context
from ._errors import MCPError, RefusedError, ResourceNotFoundError, ToolError
from ._middleware import CallNext
from ._principal import AccessToken, Principal
from ._questions import (
    AcceptedElicitation,
    CancelledElicitation,
    DeclinedElicitation,
    Elicit,
    ElicitationResult,
    ElicitUrl,
    InputRequiredResult,
    ListRoots,
    Sample,
)
from ._record import Record
from ._sealing import RequestStateCodec
from ._server import MCPServer

__all__ = [
    "AcceptedElicitation",
    "AccessToken",
    "AssistantMessage",
    "Audio",
    "AudioContent",
    "CallNext",
    "CallToolResult",
    "CancelledElicitation",
    "Client",
    "Completion",
    "ContentBlock",
    "Context",
    "DeclinedElicitation",
    "Elicit",
    "ElicitUrl",
    "ElicitationResult",
    "EmbeddedResource",
    "Image",
    "ImageContent",
    "InputRequiredResult",
    "ListRoots",
    "LogLevel",
    "MCPError",
    "MCPServer",
    "Message",
    "Principal",
    "PromptReference",
    "Record",
    "RefusedError",
    "RequestStateCodec",
    "ResourceLink",
    "ResourceNotFoundError",
    "ResourceTemplateReference",
    "Sample",
    "StdioServerParameters",
    "SyncContext",
    "TextContent",
    "TokenVerifier",
    "ToolError",
    "UserMessage",
    "get_access_token",
    "get_context",
]
