"""The echo server on `fastmcp`."""

import logging

import fastmcp
import serving

fastmcp.settings.telemetry_mode = "off"
logging.getLogger("fastmcp").setLevel(logging.ERROR)

options = serving.parse_options()
server = fastmcp.FastMCP("echo", dereference_schemas=False)
for name in serving.tool_names(options.tools):
    # With an output schema, the text would be sent twice.
    server.tool(serving.echo, name=name, description=serving.DESCRIPTION, output_schema=None)
for tool in serving.workload_tools(options.workload, fastmcp.Context):
    server.tool(tool, **({} if options.workload == "nested" else {"output_schema": None}))

if options.stdio:
    serving.serve_stdio(server.run_stdio_async(show_banner=False, log_level="ERROR"))
else:
    serving.serve_http(server.http_app(**serving.http_options(options.workload)), options.http)
