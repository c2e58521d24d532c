import { McpServer } from "trunnion";

const server = new McpServer({ name: "hello", version: "1.0.0" });
const integer = { type: "integer" };
const inputSchema = { type: "object", properties: { a: integer, b: integer }, required: ["a", "b"] };

// BigInt keeps a large sum exact.
const add = ({ a, b }) => BigInt(a) + BigInt(b);
server.registerTool("add", { description: "Add two integers.", inputSchema }, add);
await server.run();
