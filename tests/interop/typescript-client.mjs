// Drives one fixture with the official TypeScript client, and exits with 0 if all is well.
// usage: node typescript-client.mjs REVISION (URL | COMMAND ARGUMENT...)
import assert from "node:assert/strict";
import { setTimeout as pause } from "node:timers/promises";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

const [revision, target, ...args] = process.argv.slice(2);
const modern = revision === "2026-07-28";
const client = new Client(
  { name: "trunnion-tests", version: "1" },
  { capabilities: { elicitation: {} }, versionNegotiation: { mode: modern ? "auto" : "legacy" } },
);
const call = (name, input = {}, options = {}) => client.callTool({ name, arguments: input }, options);

async function toolsAndTheirErrors() {
  const { tools } = await client.listTools();
  assert.deepEqual(tools.find((tool) => tool.name === "echo").inputSchema.required, ["text"]);
  assert.equal((await call("echo", { text: "é\u2028😀\n" })).content[0].text, "é\u2028😀\n");
  assert.deepEqual((await call("add", { a: 2, b: 3 })).structuredContent, { sum: 5 });
  const kinds = (await call("test_multiple_content_types")).content.map((block) => block.type);
  assert.deepEqual(kinds, ["text", "image", "resource"]);

  for (const name of ["add", "echo", "test_error_handling", "crash"]) {
    const result = await call(name);
    assert.equal(result.isError, true, name);
    assert.doesNotMatch(JSON.stringify(result), /secret-detail/);
  }
  await assert.rejects(call("unheard_of"), { code: -32602 });
}

async function progressAndLogs() {
  const progress = [];
  const levels = [];
  client.setNotificationHandler("notifications/message", ({ params }) => void levels.push(params.level));
  const _meta = modern ? { "io.modelcontextprotocol/logLevel": "info" } : {};
  await client.callTool(
    { name: "count", arguments: { to: 3 }, _meta },
    { onprogress: (report) => progress.push(report.progress) },
  );
  assert.deepEqual(progress, [1, 2, 3]);
  assert.deepEqual(levels, ["info", "info", "info"]);
}

async function cancellation() {
  const untilSleepIs = async (counter) => {
    while ((await call("stats")).structuredContent[counter].sleep !== 1) await pause(10);
  };
  const controller = new AbortController();
  const rejected = assert.rejects(call("sleep", { ms: 600_000 }, { signal: controller.signal }));
  await untilSleepIs("started");
  controller.abort();
  await rejected;
  await untilSleepIs("cancelled");
}

async function resources() {
  assert.ok((await client.listResources()).resources.some(({ uri }) => uri === "test://static-text"));
  const { resourceTemplates } = await client.listResourceTemplates();
  assert.ok(resourceTemplates.some(({ uriTemplate }) => uriTemplate === "test://template/{id}/data"));
  assert.ok((await client.readResource({ uri: "test://static-binary" })).contents[0].blob);
  assert.match((await client.readResource({ uri: "test://template/x42/data" })).contents[0].text, /x42/);
  await assert.rejects(client.readResource({ uri: "test://nowhere" }), { data: { uri: "test://nowhere" } });
}

async function promptsAndCompletion() {
  const name = "test_prompt_with_arguments";
  assert.ok((await client.listPrompts()).prompts.some((prompt) => prompt.name === name));
  const { messages } = await client.getPrompt({ name, arguments: { arg1: "one", arg2: "two" } });
  assert.match(messages[0].content.text, /one.*two/s);
  const { completion } = await client.complete({
    ref: { type: "ref/prompt", name },
    argument: { name: "arg1", value: "" },
  });
  assert.ok(completion.total >= completion.values.length);
}

async function questions() {
  const asked = [];
  client.setRequestHandler("elicitation/create", ({ params }) => {
    asked.push(params.message);
    const [field] = Object.keys(params.requestedSchema.properties);
    return { action: "accept", content: { [field]: { name: "Ada", color: "green" }[field] } };
  });
  assert.equal((await call("interview")).content[0].text, "Ada likes green");
  assert.deepEqual(asked, ["What is your name?", "Which color, Ada?"]);
}

await client.connect(
  args.length
    ? new StdioClientTransport({ command: target, args, env: process.env })
    : new StreamableHTTPClientTransport(new URL(target)),
);
try {
  assert.equal(client.getNegotiatedProtocolVersion(), revision);
  assert.equal(client.getServerVersion().name, "trunnion-fixture");
  const steps = [toolsAndTheirErrors, progressAndLogs, cancellation, resources, promptsAndCompletion, questions];
  for (const step of steps) {
    console.log(step.name);
    await step();
  }
  console.log("passed");
} finally {
  await client.close();
}
