// `echo`, as the README teaches it: `(--stdio | --http PORT) [--tools N] [--workload NAME]`.

import { parseArgs } from "node:util";

// The files that "trunnion" and "zod" name in a program that has installed them.
import { McpServer } from "../../bindings-node/index.mjs";
import * as z from "../../tests/node_modules/zod/index.js";

const { values } = parseArgs({
  options: {
    stdio: { type: "boolean" },
    http: { type: "string" },
    tools: { type: "string", default: "0" },
    workload: { type: "string" },
  },
});

const server = new McpServer({ name: "bench", version: "1.0.0" });
for (let n = -1; n < Number(values.tools); n++) {
  server.registerTool(
    n < 0 ? "echo" : `tool_${n}`,
    { description: "Returns the text.", inputSchema: z.object({ text: z.string() }) },
    ({ text }) => text,
  );
}
const tool = values.workload && (await import("./workloads.mjs")).tools[values.workload];
if (tool) server.registerTool(...tool);
await server.run(values.http ? { port: Number(values.http) } : {});
