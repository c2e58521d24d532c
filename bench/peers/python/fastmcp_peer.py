"""The echo server on `fastmcp`."""

import fastmcp
import serving

fastmcp.settings.telemetry_mode = "off"

options = serving.parse_options()
server = fastmcp.FastMCP("echo", dereference_schemas=False)
for name in serving.tool_names(options.tools):
    # With an output schema, the text would be sent twice.
    server.tool(serving.echo, name=name, description=serving.DESCRIPTION, output_schema=None)

if options.stdio:
    serving.serve_stdio(server.run_stdio_async(show_banner=False, log_level="ERROR"))
else:
    serving.serve_http(server.http_app(stateless_http=True, json_response=True), options.http)
