// The echo server on @modelcontextprotocol/server, the official TypeScript SDK.

import { parseArgs } from "node:util";

import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import * as z from "zod";

const { values: options } = parseArgs({
  options: {
    stdio: { type: "boolean" },
    http: { type: "string" },
    tools: { type: "string", default: "0" },
    workload: { type: "string" },
  },
});

const workload = options.workload ? (await import("./typescript-workloads.mjs")).workloads[options.workload] : {};

const names = ["echo", ...Array.from({ length: Number(options.tools) }, (_, index) => `tool_${index}`)];
const tools = names.map((name) => ({
  name,
  config: { description: "Returns the text.", inputSchema: z.object({ text: z.string() }) },
}));

function createServer() {
  const server = new McpServer({ name: "echo", version: "1.0.0" }, workload.serverOptions);
  for (const { name, config } of tools) {
    server.registerTool(name, config, ({ text }) => ({ content: [{ type: "text", text }] }));
  }
  if (workload.tool) server.registerTool(...workload.tool);
  return server;
}

// The SDK wants a server object for each request in flight. One that has finished can serve the next,
// so the pool grows no larger than the number of connections.
const idle = [];

function borrowServer() {
  if (idle.length > 0) return idle.pop();
  const server = createServer();
  server.server.onclose = () => idle.push(server);
  return server;
}

if (options.stdio) {
  const { serveStdio } = await import("@modelcontextprotocol/server/stdio");
  serveStdio(createServer);
} else if (options.http) {
  const { serve } = await import("@hono/node-server");
  const handler =
    workload.sessionHandler?.(createServer) ??
    createMcpHandler(borrowServer, { legacy: "reject", responseMode: workload.responseMode ?? "json", logger: {} });
  // Given the parsed body, the SDK neither clones the request nor reads it through a web stream.
  const fetch = async (request) =>
    handler.fetch(request, { parsedBody: request.method === "POST" ? await request.json() : undefined });
  serve({ fetch, hostname: "127.0.0.1", port: Number(options.http) });
} else {
  throw new Error("usage: typescript-sdk.mjs (--stdio | --http PORT) [--tools N] [--workload NAME]");
}
