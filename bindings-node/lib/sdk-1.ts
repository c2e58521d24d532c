// What a program that was written for version 1 of the official SDK meets.

import { isObject } from "./json.js";
import type { JsonObject } from "./protocol.js";

/** What has no counterpart. The members have these texts as types, so the compiler names the cure too. */
export const CURES = {
  connect: "there are no transport objects; end with await server.run(), or run({ port }) for HTTP",
  server: "there is no low-level server; use registerTool, registerMethod, notifyResourceUpdated or ctx",
  sendLoggingMessage: "a log message belongs to a call; use ctx.log(level, data), or console.error",
  sendRequest: "ask with ctx.elicit, ctx.sample or ctx.listRoots; the handler then starts again",
  requestInfo: "read ctx.headers",
  sessionId: "a client may have no session; keep state by ctx.principal, or in ctx.handles",
} as const;

export type Cure<Name extends keyof typeof CURES> = (typeof CURES)[Name];

const ANNOTATIONS = ["title", "readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];
const DERIVED_CAPABILITIES = ["tools", "resources", "prompts", "completions", "logging"];

export function refuse(owner: string, name: keyof typeof CURES): never {
  throw new TypeError(`${owner}.${name}: ${CURES[name]}`);
}

/** What to add to the log of an error that looks meant for the client, which the SDK would have sent. */
export function adviceOn(error: unknown, method: string): string {
  const name = error instanceof Error ? error.name : undefined;
  const isFromTool = name === "Error" && method === "tools/call";
  const cure = name === "McpError" ? "ProtocolError" : isFromTool && "ToolError";
  return cure ? `\nTo show the client a message, throw ${cure} from "trunnion".` : "";
}

/** The engine declares these by what is registered. Any other would be dropped without a word. */
export function checkCapabilities(capabilities: object = {}): void {
  for (const [name, value] of Object.entries(capabilities)) {
    if (value === undefined || DERIVED_CAPABILITIES.includes(name)) continue;
    throw new TypeError(`leave out "capabilities.${name}"; capabilities follow from what is registered`);
  }
}

/** Reads what follows the name in `tool` or `prompt`. All but the callback is optional. */
export function readPositional(
  label: string,
  schemaKey: "inputSchema" | "argsSchema",
  args: unknown[],
): [config: JsonObject, callback: never] {
  const rest = args.slice(0, -1);
  const config: JsonObject = {};
  if (typeof rest[0] === "string" || rest[0] === undefined) config.description = rest.shift();
  if (rest.length > 0 && !isAnnotations(rest[0])) config[schemaKey] = rest.shift();
  if (rest.length > 0 && schemaKey === "inputSchema") config.annotations = rest.shift();
  if (rest.length > 0) throw new TypeError(`${label}: expected a description, a schema and then a callback`);
  return [config, args.at(-1) as never];
}

/** An empty object is a schema, and so is one whose `title` is a zod field. */
function isAnnotations(value: unknown): boolean {
  const members = isObject(value) ? Object.entries(value) : [];
  return members.length > 0 && members.every(([key, it]) => ANNOTATIONS.includes(key) && !isObject(it));
}
