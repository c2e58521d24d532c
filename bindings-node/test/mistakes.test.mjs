// What a newcomer gets wrong. Each message must name the cause and the cure.

import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Client, McpServer } from "trunnion";

import * as mini from "../../tests/node_modules/zod/mini/index.js";
import * as z3 from "../../tests/node_modules/zod/v3/index.js";
import { freePort } from "./lifetime-support.mjs";
import { connected, logOf, newServer, Program, textOf, z } from "./support.mjs";

const onelicitation = () => ({ action: "accept", content: { ok: true } });

/** Calls a tool twice, and gives its result and all that was logged. */
async function tried(t, config, callback, args) {
  const log = logOf(t);
  const { server, call } = await connected(t, {}, { onelicitation });
  server.registerTool("mine", config, callback);
  await call("mine", args);
  const result = await call("mine", args);
  await server.close();
  return { result, log };
}

const FORGETFUL = {
  elicit: (ctx) => (ctx.elicit("Sure?", { ok: z.boolean() }).action === "accept" ? "yes" : "no"),
  step: async (ctx) => `Order ${ctx.step("order", () => 1)}`,
};

for (const [method, handler] of Object.entries(FORGETFUL)) {
  test(`a forgotten await on ctx.${method} is logged once`, async (t) => {
    assert.deepEqual((await tried(t, {}, handler)).log, [
      `tool "mine" ended without awaiting ctx.${method}, which gives a promise; put await before it`,
    ]);
  });
}

test("a forgotten await is logged beside the error that it leads to", async (t) => {
  const { log } = await tried(t, {}, (ctx) => ctx.elicit("Sure?", { ok: z.boolean() }).content.ok);
  assert.match(log.join("\n"), /without awaiting ctx.elicit.*Cannot read properties of undefined/s);
});

test("a promise that is awaited late, gathered or returned is not forgotten", async (t) => {
  const { result, log } = await tried(t, {}, async (ctx) => {
    const late = ctx.step("late", () => 1);
    await Promise.all([ctx.elicit("Sure?", { ok: z.boolean() }), ctx.step("gathered", () => 2)]);
    await late;
    return ctx.step("returned", () => "done");
  });
  assert.deepEqual([textOf(result), log], ["done", []]);
});

const cycle = { child: {} };
cycle.child.parent = cycle;

for (const [what, value, message] of [
  ["a promise", { rows: Promise.resolve([]) }, /a Promise \(at "rows"\); await it/],
  ["a cycle", cycle, /'parent' closes the circle\s+Leave that property out/],
  ["a function", { total: () => 1 }, /function \(at "total"\); call it, or leave it out/],
  ["an Error", { error: new Error("no") }, /an Error \(at "error"\); give its message, or throw a ToolError/],
  ["a Map", { all: new Map() }, /a Map \(at "all"\); convert it with Object.fromEntries/],
  ["a Set", { all: new Set() }, /a Set \(at "all"\); spread it into an array/],
  ["a RegExp", [/a/], /a RegExp \(at "0"\); give its source/],
]) {
  test(`${what} in a result fails the call`, async (t) => {
    const { result, log } = await tried(t, {}, () => value);
    assert.equal(result.isError, true);
    assert.match(log[0], /^tool "mine" failed/);
    assert.match(log[0], message);
  });
}

test("a BigInt in a result is no mistake", async (t) => {
  const { result, log } = await tried(t, {}, () => ({ id: 2n ** 64n }));
  assert.deepEqual([textOf(result), log], ['{"id":18446744073709551616}', []]);
});

test("a port in use", async (t) => {
  const { port } = await newServer(t).listen({ port: 0 });
  for (const serve of ["run", "listen"]) {
    await assert.rejects(newServer(t)[serve]({ port }), new RegExp(`${port}.* in use.*another port`));
  }
});

test("a misspelt or misplaced option", async (t) => {
  const server = newServer(t);
  const register = (config) => () => server.registerTool("mine", config, () => "");
  assert.throws(() => new McpServer("demo"), /takes an object, such as \{ name: "demo" \}/);
  assert.throws(() => newServer(t, { instruction: "" }), /"instruction"; the nearest is "instructions"/);
  assert.throws(register({ inputschema: { type: "object" } }), /"inputschema"; the nearest is "inputSchema"/);
  assert.throws(
    register({ inputShema: z.object({ a: z.string() }) }),
    /"inputShema"; .* goes in "inputSchema"/,
  );
  assert.throws(register({ text: z.string() }), /"text".*inputSchema/);
  assert.throws(register(z.object({ text: z.string() })), /is a schema; write \{ inputSchema/);
  await assert.rejects(server.run({ prot: 80 }), /unknown option "prot"; serving takes only "port", "host"/);
  await assert.rejects(server.run(8000), /expected an object; serving takes only "port", "host"/);
  await assert.rejects(server.run({ port: "80" }), /must be an integer.*Number\(\)/);
});

test("a bad option of a client is told from a server that is away", async () => {
  const url = `http://127.0.0.1:${await freePort()}/mcp`;
  await assert.rejects(Client.connect(url, { timeot: 1 }), {
    name: "TypeError",
    message: /"timeot".*"timeout"/,
  });
  await assert.rejects(Client.connect(url), { name: "Error", code: "ERR_CONNECTION_FAILED" });
});

test("a schema that is no object, or that cannot be read", async (t) => {
  const { server, call } = await connected(t);
  const register = (inputSchema) => () => server.registerTool("mine", { inputSchema }, ({ a }) => a);
  for (const schema of [z.string(), z.array(z.string()), { type: "string" }]) {
    assert.throws(register(schema), /tool "mine": inputSchema.*"object".*z\.object\(/);
  }
  assert.throws(register({ a: "string" }), /inputSchema.*"object".*z\.object\(/);
  const beforeStandardSchema = { _def: { typeName: "ZodString" } };
  for (const schema of [z3.object({}), { a: z3.string() }, { a: beforeStandardSchema }]) {
    assert.throws(register(schema), /from zod 3. Run "npm install zod@4"/);
  }
  const small = mini.object({ a: mini._default(mini.string(), "default") });
  for (const schema of [small, small.shape]) assert.throws(register(schema), /zod\/mini.*z\.toJSONSchema/);
  register(mini.toJSONSchema(small))();
  assert.equal(textOf(await call("mine")), "default");
});

test("arguments in the wrong order", async (t) => {
  const withText = { inputSchema: { text: z.string() } };
  const firstLogged = async (config, callback) => (await tried(t, config, callback, { text: "a" })).log[0];
  assert.match(
    await firstLogged(withText, async (ctx, { text }) => text),
    /tool "mine": .* named "ctx", but gets the arguments; write \(args, ctx\)/,
  );
  for (const callback of [({ text }) => text, (args, ctx) => [args.text, ctx]]) {
    assert.match(
      await firstLogged({}, callback),
      /gets the context alone; add an inputSchema, or write \(ctx\)/,
    );
  }
  assert.equal(await firstLogged({}, ({ requestId }) => requestId), undefined);
  assert.equal(await firstLogged({ inputSchema: { ctx: z.any().optional() } }, ({ ctx }) => ctx), undefined);
  for (const rest of [[() => ""], [() => "", withText]]) {
    assert.throws(() => newServer(t).registerTool("mine", ...rest), /comes last, after the configuration/);
  }
});

/** Its tools block until the file `go` exists, and then take it away. */
const BLOCKING = `import { existsSync, rmSync } from "node:fs";
  import { setTimeout } from "node:timers/promises";
  function block() {
    while (!existsSync("go")) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    rmSync("go");
  }
  server.registerTool("patient", {}, (ctx) => (console.error("waiting"), setTimeout(1e6, "", { signal: ctx.signal })));
  server.registerTool("at_once", {}, block);
  server.registerTool("later", {}, () => setTimeout(1).then(block));
  await server.run();`;

test("a blocking call is logged while it blocks", async (t) => {
  const program = Program.withServer(t, BLOCKING);
  for (const [name, cause] of [
    ["at_once", 'tool "at_once" has held the event loop for over a second'],
    ["later", `by the application's own code, or by one of these after an await: tool "later"`],
  ]) {
    program.send(name);
    await program.logged(`${cause}. All other calls wait. Await an asynchronous function`);
    writeFileSync(join(program.cwd, "go"), "");
    assert.equal((await program.result()).isError, false);
  }
  assert.equal(program.stderr.trim().split("\n").length, 2);
});

test(
  "neither a long wait nor a process that gets no processor is taken for blocking",
  { skip: process.platform === "win32" },
  async (t) => {
    const program = Program.withServer(t, BLOCKING);
    program.send("patient");
    await program.logged("waiting");
    program.child.kill("SIGSTOP");
    await sleep(1500);
    program.child.kill("SIGCONT");
    await sleep(1500);
    await program.endInput();
    assert.doesNotMatch(program.stderr, /event loop/);
  },
);
