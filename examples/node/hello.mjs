import { McpServer } from "trunnion";

const server = new McpServer({ name: "hello", version: "1.0.0" });
const integer = { type: "integer" };
const inputSchema = { type: "object", properties: { a: integer, b: integer }, required: ["a", "b"] };

server.registerTool("add", { description: "Add two integers.", inputSchema }, ({ a, b }) => {
  // BigInt keeps a large sum exact.
  return BigInt(Number(a)) + BigInt(Number(b));
});
await server.run();
