"""The echo server on `mcp`, the official Python SDK."""

import serving
from mcp.server._otel import OpenTelemetryMiddleware
from mcp.server.mcpserver import Context, MCPServer

options = serving.parse_options()
server = MCPServer("echo", log_level="ERROR")
server.middleware[:] = [step for step in server.middleware if not isinstance(step, OpenTelemetryMiddleware)]
for name in serving.tool_names(options.tools):
    # With structured output, the text would be sent twice.
    server.add_tool(serving.echo, name=name, description=serving.DESCRIPTION, structured_output=False)
for tool in serving.workload_tools(options.workload, Context):
    server.add_tool(tool, structured_output=options.workload == "nested")

if options.stdio:
    serving.serve_stdio(server.run_stdio_async())
else:
    serving.serve_http(server.streamable_http_app(**serving.http_options(options.workload)), options.http)
