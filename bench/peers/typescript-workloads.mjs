// What each `--workload` changes in the TypeScript SDK's server.

import { randomBytes, randomUUID } from "node:crypto";

import {
  acceptedContent,
  createRequestStateCodec,
  inputRequired,
  WebStandardStreamableHTTPServerTransport,
} from "@modelcontextprotocol/server";
import * as z from "zod";

import { invoice, schemas } from "../servers/orders.mjs";

const REPORTS = 100;
const takesText = { inputSchema: z.object({ text: z.string() }) };
const person = z.object({ name: z.string() });
const question = inputRequired.elicit({ message: "What is your name?", requestedSchema: person });
const codec = createRequestStateCodec({ key: randomBytes(32) });

const textResult = (text) => ({ content: [{ type: "text", text }] });

function structuredInvoice(args) {
  const structuredContent = invoice(args);
  return { content: [{ type: "text", text: JSON.stringify(structuredContent) }], structuredContent };
}

async function count({ text }, { mcpReq }) {
  const { progressToken } = mcpReq._meta;
  for (let progress = 1; progress <= REPORTS; progress++) {
    await mcpReq.notify({ method: "notifications/progress", params: { progressToken, progress, total: REPORTS } });
  }
  return textResult(text);
}

// The state holds the argument, which binds it to the request for less than the codec's `bind` costs.
async function greet({ text }, { mcpReq }) {
  const answer = mcpReq.requestState() === text && acceptedContent(mcpReq.inputResponses, "who", person);
  if (answer) return textResult(`${text} ${answer.name}`);
  return inputRequired({ inputRequests: { who: question }, requestState: await codec.mint(text) });
}

/** Serves legacy sessions, each with a server and a transport of its own. */
function sessionHandler(createServer) {
  const sessions = new Map();
  return {
    async fetch(request, options) {
      const id = request.headers.get("mcp-session-id");
      if (id) return sessions.get(id)?.handleRequest(request, options) ?? new Response(null, { status: 404 });
      const transport = new WebStandardStreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        enableJsonResponse: true,
        onsessioninitialized: (opened) => sessions.set(opened, transport),
        onsessionclosed: (closed) => sessions.delete(closed),
      });
      await createServer().connect(transport);
      return transport.handleRequest(request, options);
    },
  };
}

export const workloads = {
  nested: { tool: ["invoice", schemas(z), structuredInvoice] },
  // JSON responses would drop the reports.
  progress: { tool: ["count", takesText, count], responseMode: "sse" },
  question: { tool: ["greet", takesText, greet], serverOptions: { requestState: { verify: codec.verify } } },
  legacy: { sessionHandler },
};
