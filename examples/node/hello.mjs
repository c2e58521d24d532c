import { McpServer } from "trunnion";

const server = new McpServer({ name: "hello", version: "1.0.0" });
const inputSchema = {
  type: "object",
  properties: { a: { type: "integer" }, b: { type: "integer" } },
  required: ["a", "b"],
};
server.registerTool("add", { description: "Add two integers.", inputSchema }, ({ a, b }) => BigInt(a) + BigInt(b));
await server.run();
