"""A server on the `mcp` package with the fixture's `manual` tool. usage: sdk_server.py NAME SECRET"""

import sys

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.request_state import RequestStateSecurity
from mcp.types import InputRequiredResult

name, secret = sys.argv[1:]
server = MCPServer(name, request_state_security=RequestStateSecurity(keys=[secret]))


@server.tool(structured_output=False)
def manual(ctx: Context) -> str | InputRequiredResult:
    if ctx.request_state is None:
        return InputRequiredResult(request_state="from the SDK, é😀")
    return f"state={ctx.request_state}"


server.run()
