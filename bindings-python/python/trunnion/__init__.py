"""MCP servers in Python, on an engine written in Rust."""

from ._client import Client
from ._content import (
    AssistantMessage,
    Audio,
    AudioContent,
    CallToolResult,
    Completion,
    EmbeddedResource,
    Image,
    ImageContent,
    Message,
    PromptReference,
    Record,
    ResourceLink,
    ResourceTemplateReference,
    TextContent,
    UserMessage,
)
from ._context import Context, get_context
from ._errors import MCPError, ResourceNotFoundError, ToolError
from ._server import MCPServer

__all__ = [
    "AssistantMessage",
    "Audio",
    "AudioContent",
    "CallToolResult",
    "Client",
    "Completion",
    "Context",
    "EmbeddedResource",
    "Image",
    "ImageContent",
    "MCPError",
    "MCPServer",
    "Message",
    "PromptReference",
    "Record",
    "ResourceLink",
    "ResourceNotFoundError",
    "ResourceTemplateReference",
    "TextContent",
    "ToolError",
    "UserMessage",
    "get_context",
]
