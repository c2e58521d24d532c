import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";

import { Client, inputRequired } from "trunnion";

import { deferred, Program, textOf, z } from "./support.mjs";
import { begin, FORM, taskClient, taskServer, textAtEnd, until, YES } from "./task-support.mjs";

const as = (server, subject) => taskClient(server, { principal: { subject, tenant: "acme" } });

test("one handler serves as a task in both eras, and as a plain call", async (t) => {
  const server = taskServer(t, undefined, { pollInterval: 0.25 });
  server.registerTool("which", { task: true }, (ctx) => ctx.taskId ?? "no task");
  server.registerTool("always", { task: "required" }, () => "ran");

  const modern = await taskClient(server);
  const task = await begin(modern, "which");
  assert.equal(await textAtEnd(modern, task), task.taskId);
  assert.equal((await modern.getTask(task)).pollIntervalMs, 250);

  const legacy = await Client.connect(server, { protocolVersion: "2025-11-25" });
  const { taskId } = (await legacy.callTool({ name: "which", task: {} })).task;
  assert.equal(textOf(await legacy.request({ method: "tasks/result", params: { taskId } })), taskId);

  const plain = await Client.connect(server);
  assert.equal(textOf(await plain.callTool({ name: "which" })), "no task");
  await assert.rejects(plain.callTool({ name: "always" }), { code: -32021 });
});

test("a task has its maker's principal, and is as none to another", async (t) => {
  const server = taskServer(t);
  server.registerTool("who", { task: true }, ({ principal, headers }) => ({ principal, headers }));
  const principal = { subject: "owner", clientId: "app", scopes: ["read"], claims: { level: 3 } };
  const [owner, other] = [await taskClient(server, { principal }), await as(server, "other")];
  const task = await begin(owner, "who");
  assert.deepEqual((await until(owner, task)).result.structuredContent, { principal });

  const unknown = task.taskId.replace(/^./, (first) => (first === "a" ? "b" : "a"));
  const none = await other.getTask({ taskId: unknown }).catch((error) => error);
  assert.equal(none.code, -32602);
  await assert.rejects(other.getTask(task), none);
  await assert.rejects(other.updateTask({ ...task, inputResponses: {} }), none);
  await assert.rejects(other.cancelTask(task), none);

  const anonymous = await Client.connect(server);
  assert.deepEqual((await anonymous.callTool({ name: "who" })).structuredContent, {});
  await assert.rejects(Client.connect(server, { principal: { tenant: "acme" } }), /subject or a clientId/);
});

const approvers = ["approver"];
const DEFAULTED = { ok: z.boolean(), note: z.string().default("none") };
for (const [way, ask] of Object.entries({
  elicit: (ctx) => ctx.elicit("May I?", DEFAULTED, { key: "q", approvers }),
  async ask(ctx) {
    const q = inputRequired.elicit({ message: "May I?", requestedSchema: DEFAULTED, approvers });
    return (await ctx.ask({ q })).q;
  },
})) {
  test(`an approver answers, and the owner cannot, by ${way}`, async (t) => {
    const server = taskServer(t);
    server.registerTool("pay", { task: true }, async (ctx) => (await ask(ctx)).content);
    const [owner, approver] = [await as(server, "owner"), await as(server, "approver")];
    const task = await begin(owner, "pay");
    await until(owner, task);
    await owner.updateTask({ ...task, inputResponses: { q: { action: "accept", content: { ok: false } } } });
    assert.equal((await approver.getTask(task)).status, "input_required");
    await approver.updateTask({ ...task, inputResponses: { q: YES } });
    assert.deepEqual((await until(owner, task)).result.structuredContent, { ok: true, note: "none" });

    const log = await server.taskLog(task.taskId);
    assert.ok(log.every(({ at }) => Math.abs(Date.now() - at) < 600_000));
    assert.deepEqual(
      log.map(({ type, key, by }) => [type, key, by]),
      [
        ["created", undefined, "owner"],
        ["input_requested", "q", undefined],
        ["input_resolved", "q", "approver"],
        ["completed", undefined, undefined],
      ],
    );
    assert.equal(await server.taskLog("unknown"), undefined);
  });
}

test("every kind of question takes approvers, beside its parameters", () => {
  for (const make of ["elicit", "elicitUrl", "createMessage", "listRoots"]) {
    const question = inputRequired[make]({ ...(make === "elicit" && { requestedSchema: FORM }), approvers });
    assert.deepEqual([question.approvers, question.params?.approvers], [approvers, undefined]);
  }
});

test("a mistake in naming approvers never leaves the question to the caller", async (t) => {
  const server = taskServer(t);
  const mistakes = [{ approver: "a" }, { approvers: null }, { approvers: () => [] }, { approvers: [] }];
  server.registerTool("pay", { task: true }, async (ctx) => {
    const outcomes = await Promise.allSettled(mistakes.map(async (it) => ctx.elicit("May I?", FORM, it)));
    return String(outcomes.filter(({ reason }) => /approvers/.test(reason.message)).length);
  });
  const client = await taskClient(server);
  assert.equal(await textAtEnd(client, await begin(client, "pay")), "4");
});

test("a step is taken once, even beside a question", async (t) => {
  const server = taskServer(t);
  let taken = 0;
  server.registerTool("work", { task: true }, async (ctx) => {
    const first = await ctx.step("first", () => ++taken);
    const slowly = () => new Promise((resolve) => setTimeout(resolve, 20, ++taken));
    const [second, { action }] = await Promise.all([
      ctx.step("second", slowly),
      ctx.elicit("Go on?", FORM, { key: "q" }),
    ]);
    return `${first} ${second} ${action}`;
  });
  const client = await taskClient(server);
  const task = await begin(client, "work");
  assert.equal((await until(client, task)).inputRequests.q.params.message, "Go on?");
  await client.updateTask({ ...task, inputResponses: { q: YES } });
  assert.deepEqual([await textAtEnd(client, task), taken], ["1 2 accept", 2]);
});

test("a deferred task is made after its questions", async (t) => {
  const server = taskServer(t);
  const entries = [];
  server.registerTool("later", { task: true, deferTask: true }, async (ctx) => {
    entries.push(ctx.taskId);
    const { action } = await ctx.elicit("Go on?", FORM);
    await ctx.continueAsTask();
    entries.push("continued");
    return action;
  });
  server.registerTool("never", {}, (ctx) => ctx.continueAsTask().catch((error) => error.message));
  const client = await taskClient(server, { onelicitation: () => YES });
  const task = await begin(client, "later");
  assert.equal(await textAtEnd(client, task), "accept");
  assert.deepEqual(entries, [undefined, undefined, task.taskId, "continued"]);

  const plain = await Client.connect(server, { onelicitation: () => YES });
  assert.equal(textOf(await plain.callTool({ name: "later" })), "accept");
  assert.match(textOf(await client.callTool({ name: "never" })), /only a tool that can be a task/);
});

for (const [kind, cancel] of Object.entries({
  client: (_, client, task) => client.cancelTask(task),
  host: (server, _, { taskId }) => server.cancelCall(server.calls().find((it) => it.taskId === taskId).id),
})) {
  test(`a task shows its status, and cancellation by the ${kind} reaches its handler`, async (t) => {
    const server = taskServer(t);
    const reason = deferred();
    server.registerTool("wait", { task: true }, async (ctx) => {
      ctx.setStatus("waiting");
      await once(ctx.signal, "abort");
      reason.resolve(ctx.signal.reason.kind);
    });
    const client = await taskClient(server);
    const task = await begin(client, "wait");
    await until(client, task, ({ statusMessage }) => statusMessage === "waiting");
    await cancel(server, client, task);
    assert.equal(await reason, kind);
    assert.equal((await until(client, task)).status, "cancelled");
  });
}

test("a cancelled task unwinds silently at its step, and a stuck one does not outlast close", async (t) => {
  const program = new Program(
    t,
    `import { once } from "node:events";
    import { Client, McpServer } from "trunnion";
    const server = new McpServer({ name: "test" }, { store: { url: "memory:" } });
    server.registerTool("stuck", { task: true }, () => new Promise(() => {}));
    server.registerTool("work", { task: true }, async (ctx) => {
      try {
        const cancel = () => client.cancelTask({ taskId: ctx.taskId });
        await ctx.step("a", () => Promise.all([once(ctx.signal, "abort"), cancel()]).then(() => 1));
        console.log("went on");
      } finally {
        console.log("unwound");
        server.close();
      }
    });
    const client = await Client.connect(server, { tasks: true });
    await client.callTool({ name: "stuck" });
    while (server.calls().length === 0) await new Promise(setImmediate);
    await client.callTool({ name: "work" });`,
  );
  assert.deepEqual([await program.line(), await program.ended, program.stderr], ["unwound", 0, ""]);
});
