import assert from "node:assert/strict";
import { test } from "node:test";

import { Client, completable, image, ResourceNotFoundError, ResourceTemplate, structured } from "trunnion";

import { connected, deferred, newServer, textOf, z } from "./support.mjs";

const names = (entries) => entries.map(({ name }) => name);

async function suggest(client, ref, name, context) {
  return (await client.complete({ ref, argument: { name, value: "v" }, context })).completion.values;
}

test("a resource returns text, bytes, JSON or a whole result", async (t) => {
  const { server, client } = await connected(t);
  const cases = [
    [(uri) => uri.host, { mimeType: "text/plain", text: "r0" }],
    [async () => Buffer.from("hi"), { mimeType: "application/octet-stream", blob: "aGk=" }],
    [() => structured({ contents: [] }), { mimeType: "application/json", text: '{"contents":[]}' }],
    [(uri, ctx) => ({ contents: [{ uri: uri.href, text: ctx.mcpReq.method }] }), { text: "resources/read" }],
  ];
  for (const [n, [callback, expected]] of cases.entries()) {
    const uri = `test://r${n}`;
    server.registerResource(`r${n}`, uri, { cache: { ttl: 2 } }, callback);
    const { contents, ttlMs } = await client.readResource({ uri });
    assert.deepEqual([contents, ttlMs], [[{ uri, ...expected }], 2000]);
  }
  assert.deepEqual(names((await client.listResources()).resources), ["r0", "r1", "r2", "r3"]);
  assert.throws(() => server.registerResource("bad", "no scheme", {}, () => ""), /not a URI/);
});

test("a template's variables take their declared types, and can be completed", async (t) => {
  const { server, client } = await connected(t);
  const complete = { id: (typed, context, ctx) => [typed, context.arguments.part, ctx.protocolVersion] };
  const template = new ResourceTemplate("test://item/{id}/{part}", { list: undefined, complete });
  const argsSchema = { id: z.int(), part: z.string() };
  server.registerResource("item", template, { argsSchema }, (uri, variables) => {
    if (variables.id === 0) throw new ResourceNotFoundError(uri.href);
    return variables;
  });
  const { contents } = await client.readResource({ uri: "test://item/7/a%20b" });
  assert.deepEqual(JSON.parse(contents[0].text), { id: 7, part: "a b" });
  const missing = "test://item/0/a";
  await assert.rejects(client.readResource({ uri: missing }), { code: -32602, data: { uri: missing } });
  const legacy = await Client.connect(server, { protocolVersion: "2025-06-18" });
  await assert.rejects(legacy.readResource({ uri: missing }), { code: -32002 });
  const ref = { type: "ref/resource", uri: template.uriTemplate };
  assert.deepEqual(await suggest(client, ref, "id", { arguments: { part: "p" } }), ["v", "p", "2026-07-28"]);
  assert.deepEqual(names((await client.listResourceTemplates()).resourceTemplates), ["item"]);
  assert.throws(() => new ResourceTemplate("test://{a}", { list() {} }), /cannot list/);
});

test("a prompt returns text, messages or a whole result", async (t) => {
  const { server, client } = await connected(t);
  const say = (role, text) => ({ role, content: { type: "text", text } });
  server.registerPrompt("typed", { argsSchema: z.object({ n: z.int() }) }, ({ n }) => `${n + 1}`);
  const reply = { role: "assistant", content: "b" };
  server.registerPrompt("list", {}, () => ["a", reply, image(Buffer.from("x"), "image/png")]);
  server.registerPrompt("whole", {}, () => ({ description: "d", messages: [say("user", "c")] }));
  assert.deepEqual((await client.listPrompts()).prompts[0].arguments, [{ name: "n", required: true }]);
  assert.deepEqual((await client.getPrompt({ name: "typed", arguments: { n: "1" } })).messages, [
    say("user", "2"),
  ]);
  const [first, second, third] = (await client.getPrompt({ name: "list" })).messages;
  assert.deepEqual([first, second, third.content.type], [say("user", "a"), say("assistant", "b"), "image"]);
  assert.equal((await client.getPrompt({ name: "whole" })).description, "d");
});

test("completable outlives zod's modifiers, and goes when an update drops it", async (t) => {
  const { server, client } = await connected(t);
  const field = completable(z.string(), async (typed) => [`${typed}1`]);
  const argsSchema = z.object({ a: field.describe("A.").optional(), b: z.string() });
  const complete = { b: () => ({ values: ["b"], hasMore: true }) };
  const prompt = server.registerPrompt("p", { argsSchema, complete }, () => "");
  const both = () =>
    Promise.all(["a", "b"].map((name) => suggest(client, { type: "ref/prompt", name: "p" }, name)));
  assert.deepEqual(await both(), [["v1"], ["b"]]);
  prompt.update({ complete: {} });
  assert.deepEqual(await both(), [["v1"], []]);
});

test("a method of the server's own is validated and served", async (t) => {
  const { server, client } = await connected(t);
  server.registerMethod("x/double", { inputSchema: { n: z.number() } }, ({ n }) => ({ n: n * 2 }));
  assert.equal((await client.request({ method: "x/double", params: { n: 2 } })).n, 4);
  await assert.rejects(client.request({ method: "x/double" }), { code: -32602 });
  assert.throws(() => server.registerMethod("tools/list", {}, () => {}), /belongs to the protocol/);
});

test("a handle updates, renames, disables and removes its definition", async (t) => {
  const { server, client, call } = await connected(t);
  const listed = async () => names((await client.listTools()).tools);
  const tool = server.registerTool("a", { title: "A" }, () => "old");
  server.registerTool("b", {}, () => "b");
  assert.throws(() => server.registerTool("b", {}, () => "again"), /"b"/);
  tool.update({ paramsSchema: { n: z.number() }, callback: ({ n }) => `new ${n}` });
  assert.deepEqual([await listed(), textOf(await call("a", { n: 1 }))], [["a", "b"], "new 1"]);
  tool.update({ inputSchema: { n: z.string() } });
  assert.equal(textOf(await call("a", { n: "one" })), "new one");
  assert.throws(() => tool.update({ name: "b" }), /"b"/);
  assert.throws(() => tool.update({ timeout: "soon" }), /timeout/);
  assert.deepEqual(await listed(), ["a", "b"]);
  tool.update({ name: "c" });
  assert.equal((await client.listTools()).tools[1].title, "A");
  tool.disable();
  assert.deepEqual([tool.enabled, await listed()], [false, ["b"]]);
  tool.enable();
  assert.deepEqual([tool.enabled, await listed()], [true, ["b", "c"]]);
  tool.remove();
  server.registerTool("c", {}, () => "another");
  tool.remove();
  assert.equal(textOf(await call("c")), "another");
  assert.throws(() => tool.enable(), /has been removed/);
});

test("definitions are removed by name, and a call that has arrived still runs", async (t) => {
  const { server, call } = await connected(t);
  server.registerTool("t", {}, () => "ran");
  server.registerPrompt("p", {}, () => "");
  server.registerResource("r", new ResourceTemplate("test://{r}"), {}, () => "");
  const pending = call("t");
  const removeAll = () => [
    server.removeTool("t"),
    server.removePrompt("p"),
    server.removeResource("test://{r}"),
  ];
  assert.deepEqual([removeAll(), removeAll()], [Array(3).fill(true), Array(3).fill(false)]);
  assert.equal(textOf(await pending), "ran");
  await assert.rejects(call("t"), { code: -32602 });
});

test("changes are announced to clients", async (t) => {
  const server = newServer(t, { instructions: "Be brief." });
  server.registerResource("r", "test://r", {}, () => "");
  server.registerPrompt("p", {}, () => "");
  server.registerTool("t", {}, () => "");
  let heard;
  const onnotification = ({ method }) => heard.resolve(method);
  const client = await Client.connect(server, { protocolVersion: "2025-11-25", onnotification });
  assert.deepEqual([client.protocolVersion, client.getInstructions()], ["2025-11-25", "Be brief."]);
  assert.equal(client.getServerCapabilities().tools.listChanged, true);
  await client.request({ method: "resources/subscribe", params: { uri: "test://r" } });
  for (const [change, method] of [
    [() => server.registerTool("new", {}, () => ""), "tools/list_changed"],
    [() => server.sendPromptListChanged(), "prompts/list_changed"],
    [() => server.sendToolListChanged(), "tools/list_changed"],
    [() => server.sendResourceListChanged(), "resources/list_changed"],
    [() => server.notifyResourceUpdated("test://r"), "resources/updated"],
  ]) {
    heard = deferred();
    change();
    // An idle client does not keep the loop alive, and a request does.
    await client.request({ method: "ping" });
    assert.equal(await heard, `notifications/${method}`);
  }
});

test("fields made from one schema keep their own suggestions, also under a transform", async (t) => {
  const { server, client } = await connected(t);
  const text = z.string();
  const argsSchema = {
    city: completable(text, () => ["Oslo"]),
    country: completable(text, () => ["Norway"]).transform((name) => name.trim()),
  };
  server.registerPrompt("trip", { argsSchema }, () => "");
  const ref = { type: "ref/prompt", name: "trip" };
  const suggest = async (name) =>
    (await client.complete({ ref, argument: { name, value: "" } })).completion.values;
  assert.deepEqual([await suggest("city"), await suggest("country")], [["Oslo"], ["Norway"]]);
});

test("a function among the settings is refused, not ignored", async (t) => {
  const { server } = await connected(t);
  assert.throws(() => server.registerTool("hidden", { guard: () => false }, () => {}), /function as "guard"/);
  await assert.rejects(connected(t, { guard: () => false }), /function as "guard"/);
});

test("removing by name ends a handle, enabled or not", (t) => {
  const server = newServer(t);
  const [enabled, disabled] = ["a", "old"].map((name) => server.registerTool(name, {}, () => name));
  disabled.update({ name: "b", enabled: false });
  assert.deepEqual(
    ["old", "a", "b", "b"].map((name) => server.removeTool(name)),
    [false, true, true, false],
  );
  for (const handle of [enabled, disabled]) assert.throws(() => handle.enable(), /has been removed/);
});
