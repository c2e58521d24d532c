"""What the official SDK and the `fastmcp` package have and this package lacks, each with its cure."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from ._mistakes import refuse_unknown

_PATH = 'use MCPServer(http={"path": ...})'
_LOGGING = 'use logging.basicConfig(level=...), which covers the logger "trunnion"'
_DUPLICATES = "remove it, since a name that is taken is an error unless its definition has replace=True"
_FILTERS = 'use MCPServer(policy={"tools": [...], "deny_tools": [...]}), or `visible=` on a definition'
_CLIENT = "ask through `async with trunnion.Client(mcp) as client`"
_GATEWAY = "register all functions on one server, or join servers with `trunnion gateway`"
NO_SSE = 'the old SSE transport is not offered; use "streamable-http", whose clients connect to /mcp'

# Of the constructor, `run` and `streamable_http_app`.
SERVER_KEYWORDS = {
    "auth_server_provider": "the server issues no tokens; check an issuer's with auth={...}",
    "cache_hints": 'use MCPServer(cache={"ttl": ...})',
    "debug": _LOGGING,
    "dependencies": "remove it, and list them in pyproject.toml",
    "event_store": 'streams resume without one, and replicas share MCPServer(store={"url": ...})',
    "host": 'the web server binds the address; name public ones in MCPServer(http={"allowed_hosts": [...]})',
    "json_cancel_on_disconnect": "remove it, since the protocol's revision decides what a disconnect cancels",
    "json_response": "remove it, since an answer is JSON unless it has something to stream",
    "log_level": _LOGGING,
    "mask_error_details": "remove it, since clients see only the text of a ToolError or MCPError",
    "max_request_body_size": 'use MCPServer(limits={"message_bytes": ...})',
    "max_sessions": 'use MCPServer(limits={"sessions": ...})',
    "request_state_security": 'use MCPServer(state={"secrets": [...]}), state_codec= and state_principal=',
    "resources": "call mcp.add_resource(fn, uri) for each",
    "retry_interval": "remove it, since the engine tells clients when to come back",
    "session_idle_timeout": 'use MCPServer(limits={"session_idle": ...})',
    "show_banner": "remove it, since there is no banner",
    "stateless_http": "remove it, since only old clients get sessions, "
    'which replicas share through MCPServer(store={"url": ...})',
    "strict_input_validation": 'remove it; MCPServer(protocol={"coerce": True}) is the lenient way',
    "tools": "call mcp.add_tool(fn) for each",
    "transport_security": 'use MCPServer(http={"allowed_hosts": [...], "allowed_origins": [...]})',
    **dict.fromkeys(["path", "streamable_http_path"], _PATH),
    **dict.fromkeys(["sse_path", "message_path", "mount_path"], NO_SSE),
    **dict.fromkeys(["include_tags", "exclude_tags"], _FILTERS),
    "on_duplicate": _DUPLICATES,
    **{
        f"{prefix}on_duplicate_{kind}": _DUPLICATES
        for prefix in ("", "warn_")
        for kind in ("tools", "resources", "prompts")
    },
}
CONSTRUCTOR_KEYWORDS = SERVER_KEYWORDS | {
    name: f'{name} is an option of run, as in mcp.run("streamable-http", host="127.0.0.1", port=8000)'
    for name in ("transport", "host", "port")
}
DEFINITION_KEYWORDS = {
    "enabled": "register it only when it is wanted, or use `visible=`",
    "exclude_args": "register a function that lacks those parameters",
    "tags": 'remove it, or show them to clients with meta={"tags": [...]}; to filter, ' + _FILTERS,
}
SERVER_ATTRIBUTES = {
    "add_middleware": "use MCPServer(middleware=[fn]), with `async def fn(ctx, call_next)`",
    "custom_route": "mount mcp.streamable_http_app() in a Starlette or FastAPI application with the route; "
    'a health check is MCPServer(http={"health": "/health"})',
    "get_context": "use trunnion.get_context()",
    "http_app": "use mcp.streamable_http_app()",
    "run_stdio_async": "use `await mcp.run_async()`",
    "settings": 'give options to MCPServer(...), and the address to mcp.run("streamable-http", port=8000)',
    "_tool_manager": f"give a tool its own input_schema= or output_schema=; to list tools, {_CLIENT}",
    **dict.fromkeys(["sse_app", "run_sse_async"], NO_SSE),
    **dict.fromkeys(["mount", "import_server"], _GATEWAY),
    **dict.fromkeys(
        ["run_http_async", "run_streamable_http_async"], 'use `await mcp.run_async("streamable-http")`'
    ),
    **dict.fromkeys(
        ["list_tools", "call_tool", "list_resources", "read_resource", "list_prompts", "get_prompt"],
        f"register each function with @mcp.tool, @mcp.resource or @mcp.prompt; to use them, {_CLIENT}",
    ),
}
CONTEXT_ATTRIBUTES = {
    "client_id": "use ctx.principal.client_id",
    "fastmcp": "use ctx.mcp_server",
    "read_resource": "call the resource's function",
    "request": "use ctx.headers",
    "session": "use ctx.sample, ctx.list_roots, ctx.log, ctx.client_info and the ctx.notify_ methods",
    **dict.fromkeys(
        ["session_id", "get_state", "set_state"], "keep state by ctx.principal, or seal it with ctx.handles"
    ),
}
# Their classes that mean nothing here, and this package's that take their place.
_CLASSES = {
    "Audio": "Audio",
    "Context": "Context",
    "File": "EmbeddedResource",
    "Image": "Image",
    "MCPError": "MCPError",
    "McpError": "MCPError",
    "ResourceError": "ToolError",
    "ResourceNotFoundError": "ResourceNotFoundError",
    "ToolError": "ToolError",
    "ToolResult": "CallToolResult",
}


def refuse_keywords(given: Iterable[str], cures: Mapping[str, str]) -> None:
    """Names them all at once, so that a port need not meet them one by one."""
    if refusals := [f"{name} is not an option here: {cures[name]}" for name in given if name in cures]:
        raise TypeError("\n".join(refusals)) from None


def refuse_transport_keywords(given: Collection[str], known: Collection[str]) -> None:
    refuse_keywords(given, SERVER_KEYWORDS)
    refuse_unknown(given, known)


def missing_attribute(owner: object, name: str, cures: Mapping[str, str]) -> AttributeError:
    cure = f": {cures[name]}" if name in cures else ""
    return AttributeError(f"{type(owner).__name__!r} object has no attribute {name!r}{cure}")


def replacement_of(cls: type) -> str | None:
    """The name of this package's class, if a port has forgotten to import it in place of `cls` or a base."""
    for base in cls.__mro__:
        name = base.__name__.partition("[")[0]
        if name in _CLASSES and base.__module__.partition(".")[0] in ("mcp", "fastmcp"):
            return _CLASSES[name]
    return None
