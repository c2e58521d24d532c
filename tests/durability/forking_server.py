"""Makes a server, forks, and serves it on two ports: forking_server.py PORT PORT"""

import os
import sys
import threading

from trunnion import Context, MCPServer

mcp = MCPServer("forking")


@mcp.tool()
async def confirm(ctx: Context) -> str:
    return (await ctx.elicit("Go on?", {"type": "object"})).action


def end_with_the_input():
    os.read(0, 1)
    os._exit(0)


port = int(sys.argv[1 if os.fork() else 2])
threading.Thread(target=end_with_the_input, daemon=True).start()
mcp.run("streamable-http", port=port)
