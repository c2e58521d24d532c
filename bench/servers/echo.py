"""`echo`, as the README teaches it: `(--stdio | --http PORT) [--tools N] [--workload NAME]`."""

import sys

from trunnion import MCPServer

mcp = MCPServer("bench")


def option(name: str) -> int:
    return int(sys.argv[sys.argv.index(name) + 1]) if name in sys.argv else 0


@mcp.tool()
async def echo(text: str) -> str:
    """Returns the text."""
    return text


for number in range(option("--tools")):
    mcp.add_tool(echo, f"tool_{number}")

if "--workload" in sys.argv:
    from workloads import TOOLS

    if tool := TOOLS.get(sys.argv[sys.argv.index("--workload") + 1]):
        mcp.add_tool(tool)

if "--http" in sys.argv:
    mcp.run("streamable-http", port=option("--http"))
else:
    mcp.run()
