import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { test } from "node:test";

import { RefusedError, ResourceTemplate, ToolError } from "trunnion";

import { connected, deferred, logOf, newServer, post, textOf, z } from "./support.mjs";
import { begin, FORM, taskClient, taskServer, textAtEnd, YES } from "./task-support.mjs";

test("middleware sees each kind of call, with the arguments as they were sent", async (t) => {
  const { server, client, call } = await connected(t, {}, { principal: { subject: "one" } });
  const contexts = [];
  server.registerTool("t", { inputSchema: { n: z.int().positive().default(2) } }, ({ n }) => `${n}`);
  server.registerResource("r", new ResourceTemplate("a://{id}"), {}, () => "");
  server.registerPrompt("p", { complete: { topic: () => [] } }, () => "");
  server.registerMethod("x/m", {}, () => {});
  server.use((ctx, next) => (contexts.push(ctx), next()));
  assert.throws(() => server.use({}), /must be a function/);

  assert.equal(textOf(await call("t")), "2");
  assert.equal((await call("t", { n: -1 })).isError, true);
  await client.readResource({ uri: "a://1" });
  await client.getPrompt({ name: "p" });
  await client.request({ method: "x/m", params: { a: 1 } });
  await client.complete({ ref: { type: "ref/prompt", name: "p" }, argument: { name: "topic", value: "v" } });
  const seen = contexts.map((ctx) => [ctx.kind, ctx.name, ctx.uri, ctx.principal.subject]);
  assert.deepEqual(seen, [
    ["tool", "t", undefined, "one"],
    ["resource", "a://{id}", "a://1", "one"],
    ["prompt", "p", undefined, "one"],
    ["method", "x/m", undefined, "one"],
    ["completion", "p", undefined, "one"],
  ]);
  const [tool, resource, , method, completion] = contexts.map((ctx) => ctx.arguments);
  assert.deepEqual([tool.n, resource.id, method.a, completion.argument.value], [undefined, "1", 1, "v"]);
});

test("the first middleware is outermost, and can set the handler's async context", async (t) => {
  const { server, call } = await connected(t);
  const storage = new AsyncLocalStorage();
  server.use(async (_, next) => `outer(${await storage.run("stored", next)})`);
  server.use(async (_, next) => `inner(${await next()})`);
  server.registerTool("t", {}, () => storage.getStore());
  assert.equal(textOf(await call("t")), "outer(inner(stored))");
});

test("middleware can refuse, answer in the handler's place, or catch its error", async (t) => {
  const { server, call } = await connected(t);
  let starts = 0;
  const layers = {
    refuse: () => Promise.reject(new RefusedError("Not you.")),
    answer: () => ({}),
    recover: (next) => next().catch((error) => ({ note: error.message })),
  };
  server.use((ctx, next) => layers[ctx.name](next));
  for (const name of Object.keys(layers)) {
    server.registerTool(name, { outputSchema: { note: z.string().default("none") } }, () => {
      throw new ToolError(`start ${++starts}`);
    });
  }
  await assert.rejects(call("refuse"), { code: -33003, message: "Not you." });
  assert.deepEqual((await call("answer")).structuredContent, { note: "none" });
  assert.deepEqual((await call("recover")).structuredContent, { note: "start 1" });
});

test("next starts no handler twice, after the answer, or after a cancellation", async (t) => {
  const log = logOf(t);
  const { server, call } = await connected(t);
  const [starts, late, waiting, outcome] = [[], deferred(), deferred(), deferred()];
  const layers = {
    twice: (_, next) => next().then(next),
    late: (_, next) => late.resolve(next),
    async cancelled({ signal }, next) {
      waiting.resolve();
      await once(signal, "abort");
      outcome.resolve(await next().catch((error) => error.kind));
    },
  };
  server.use((ctx, next) => layers[ctx.name](ctx, next));
  for (const name of Object.keys(layers)) server.registerTool(name, {}, () => starts.push(name));

  assert.equal((await call("twice")).isError, true);
  await call("late");
  await assert.rejects(await late, /the call is over/);
  const controller = new AbortController();
  void waiting.then(() => controller.abort());
  await assert.rejects(call("cancelled", {}, { signal: controller.signal }));
  assert.equal(await outcome, "client");
  assert.deepEqual(starts, ["twice"]);
  await server.close();
  assert.match(log.join(), /next only once/);
});

for (const protocolVersion of ["2026-07-28", "2025-11-25"]) {
  test(`a question unwinds through middleware, even if it is caught (${protocolVersion})`, async (t) => {
    const { server, call } = await connected(t, {}, { protocolVersion, onelicitation: () => YES });
    const endings = [];
    server.use(async (_, next) => {
      endings.push(await next().catch((error) => error.name));
      return endings.at(-1);
    });
    server.registerTool("t", {}, async (ctx) => (await ctx.elicit("?", FORM)).action);
    assert.equal(textOf(await call("t")), "accept");
    assert.deepEqual(endings, ["SuspendedError", "accept"]);
  });
}

test("middleware wraps a task's handler", async (t) => {
  const server = taskServer(t);
  server.use(async (ctx, next) => `${await next()} ${ctx.taskId}`);
  server.registerTool("t", { task: true }, () => "in");
  const client = await taskClient(server);
  const task = await begin(client, "t");
  assert.equal(await textAtEnd(client, task), `in ${task.taskId}`);
});

test("middleware wraps no hook", async (t) => {
  const [ran, hook] = [new Set(), (name, value) => () => (ran.add(name), value)];
  const server = newServer(t, {
    tokenVerifier: hook("verifier", { subject: "one" }),
    statePrincipal: hook("principal", "one"),
  });
  const wrapped = [];
  server.use((ctx, next) => (wrapped.push(ctx.name), next()));
  server.registerTool("t", { visible: hook("visible", true) }, () => "ok");
  const { url } = await server.listen({ port: 0 });
  assert.equal(textOf(await post(url, "t", "{}", { authorization: "Bearer k" })), "ok");
  assert.deepEqual([[...ran].sort(), wrapped], [["principal", "verifier", "visible"], ["t"]]);
});
