import assert from "node:assert/strict";
import { test } from "node:test";

import { McpServer, ResourceTemplate } from "trunnion";

import { connected, guideExamples, logOf, newServer, post, Program, textOf, z } from "./support.mjs";

test("tool takes a description, a schema and annotations, each of them optional", async (t) => {
  const { server, client, call } = await connected(t);
  const hints = { readOnlyHint: true, title: "Hinted" };
  const descriptions = [[], ["Described."], [undefined]];
  const schemas = [[], [{}], [{ title: z.string() }], [z.object({ title: z.string() })]];
  let count = 0;
  for (const description of descriptions) {
    for (const [kind, schema] of schemas.entries()) {
      for (const annotations of [[], [hints]]) {
        const name = `tool${count++}`;
        server.tool(name, ...description, ...schema, ...annotations, (it) => it.title ?? it.name ?? "empty");
        const listed = (await client.listTools()).tools.find((tool) => tool.name === name);
        assert.deepEqual(
          [listed.description, listed.inputSchema.required, listed.annotations],
          [description[0], kind > 1 ? ["title"] : undefined, annotations[0]],
        );
        const result = await call(name, kind > 1 ? { title: "given" } : {});
        assert.equal(textOf(result), [name, "empty", "given", "given"][kind]);
      }
    }
  }
  assert.throws(() => server.tool("long", "", {}, hints, {}, () => ""), /tool "long": expected/);
  assert.throws(() => server.tool("short", "Described."), /the callback must be a function/);
});

test("prompt and resource take their arguments as in version 1", async (t) => {
  const { server, client } = await connected(t);
  server.prompt("bare", () => "Hello");
  server.prompt("greet", "Greets.", { title: z.string() }, ({ title }) => `Hello, ${title}`);
  server.resource("plain", "test://plain", (uri) => uri.href);
  const template = new ResourceTemplate("test://item/{id}", { list: undefined });
  server.resource("item", template, { mimeType: "text/csv" }, (uri, { id }) => id);

  const said = async (params) => (await client.getPrompt(params)).messages[0].content.text;
  assert.equal(await said({ name: "bare" }), "Hello");
  assert.equal(await said({ name: "greet", arguments: { title: "Dr" } }), "Hello, Dr");
  assert.equal((await client.readResource({ uri: "test://plain" })).contents[0].text, "test://plain");
  const [{ text, mimeType }] = (await client.readResource({ uri: "test://item/7" })).contents;
  assert.deepEqual([text, mimeType], ["7", "text/csv"]);
});

test("capabilities are accepted in either argument, unless they would be lost", async (t) => {
  const capabilities = { tools: { listChanged: true }, logging: {} };
  const { client } = await connected(t, { capabilities, instructions: "Be brief." });
  assert.equal(client.getInstructions(), "Be brief.");
  await new McpServer({ name: "test", capabilities }).close();
  assert.throws(() => newServer(t, { capabilities: { experimental: {} } }), /leave out "capabilities.exp/);
});

test("a handler reports progress through extra", async (t) => {
  const { server, call } = await connected(t);
  server.tool("work", async ({ _meta, sendNotification }) => {
    const params = { progressToken: _meta.progressToken, progress: 1, total: 2 };
    if (params.progressToken === undefined) return;
    await sendNotification({ method: "notifications/progress", params });
  });
  const reports = [];
  await call("work", {}, { onprogress: (it) => reports.push(it) });
  assert.deepEqual(reports, [{ progress: 1, total: 2 }]);
});

test("extra.authInfo is the caller's", async (t) => {
  const server = newServer(t, { tokenVerifier: () => ({ clientId: "till", scopes: ["sell"] }) });
  server.tool("who", ({ authInfo }) => `${authInfo.clientId} ${authInfo.scopes} ${authInfo.token}`);
  const { url } = await server.listen({ port: 0 });
  assert.equal(textOf(await post(url, "who", "{}", { authorization: "Bearer key" })), "till sell key");
});

test("what has no counterpart names its cure", async (t) => {
  const log = logOf(t);
  const { server, call } = await connected(t);
  assert.throws(() => server.connect({}), /await server\.run\(\)/);
  assert.throws(() => server.server.setRequestHandler(), /no low-level server; use registerTool/);
  assert.throws(() => server.sendLoggingMessage({}), /use ctx\.log/);
  server.tool("use", { member: z.string() }, ({ member }, extra) => extra[member]());
  const cures = { sendRequest: /ctx\.elicit/, requestInfo: /ctx\.headers/, sessionId: /ctx\.principal/ };
  for (const member of Object.keys(cures)) assert.equal((await call("use", { member })).isError, true);
  await server.close();
  for (const cure of Object.values(cures)) assert.match(log.join("\n"), cure);
});

test("the log says how to show an error that the SDK would have shown", async (t) => {
  const log = logOf(t);
  const { server, call } = await connected(t);
  server.tool("fail", { name: z.string() }, ({ name }) => {
    throw Object.assign(new Error("secret"), { name });
  });
  for (const name of ["Error", "McpError", "TypeError"]) {
    assert.doesNotMatch(textOf(await call("fail", { name })), /secret/);
  }
  await server.close();
  assert.deepEqual(
    log.map((entry) => /throw (\w+) from "trunnion"/.exec(entry)?.[1]),
    ["ToolError", "ProtocolError", undefined],
  );
});

test("the porting guide's examples serve", async (t) => {
  const [first, ...further] = guideExamples("porting-node.md");
  const program = new Program(
    t,
    first.replace("await server.run();", (run) => further.join("\n") + run),
  );
  assert.equal(textOf(await program.call("count", '{"item": "tea"}')), "3");
  assert.equal(textOf(await program.call("count", '{"item": "rice"}')), "There is no rice.");
  assert.equal(textOf(await program.call("shout", '{"text": "hi"}')), "HI");
  assert.equal((await program.call("shout", '{"text": 1}')).structuredContent.code, "invalidInput");
  program.send("count", '{"item": ""}');
  assert.deepEqual(JSON.parse(await program.line()).error, { code: -32602, message: "Name an item." });
  assert.deepEqual([await program.endInput(), program.stderr], [0, ""]);
});
