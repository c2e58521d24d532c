import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { test } from "node:test";

import { CancelledError, Client } from "trunnion";

import { ANY_OBJECT, connected, deferred, newServer, post, textOf, z } from "./support.mjs";

const CANCELLATIONS = {
  client: ({ controller }) => controller.abort(),
  host: ({ server }) => assert.equal(server.cancelCall(server.calls()[0].id), true),
  timeout: () => {},
  shutdown: ({ server }) => server.close(),
};

for (const [kind, cancel] of Object.entries(CANCELLATIONS)) {
  test(`the signal's reason tells of a cancellation by ${kind}`, async (t) => {
    const { server, call } = await connected(t, { limits: { drain: 0 } });
    const { url } = await server.listen({ port: 0 });
    const [started, aborted, controller] = [deferred(), deferred(), new AbortController()];
    server.registerTool("wait", { timeout: kind === "timeout" ? 0.5 : 0 }, async (ctx) => {
      started.resolve();
      if (!ctx.signal.aborted) await once(ctx.signal, "abort");
      aborted.resolve(ctx);
    });
    const answer = kind === "client" ? call("wait", {}, { signal: controller.signal }) : post(url, "wait");
    const failed = answer.then(({ isError }) => isError, Boolean);
    await started;
    await cancel({ server, controller });
    assert.equal(await failed, true);
    const { signal, cancelled } = await aborted;
    assert.ok(signal.reason instanceof CancelledError);
    assert.deepEqual([signal.reason.kind, signal.reason.name, cancelled], [kind, "AbortError", true]);
  });
}

test("a handler that holds the loop sees its cancellation, and so does a signal read late", async (t) => {
  const { server, call } = await connected(t);
  const seen = deferred();
  server.registerTool("spin", { timeout: 0.5 }, (ctx) => {
    while (!ctx.cancelled);
    seen.resolve(ctx);
  });
  assert.match(textOf(await call("spin")), /timed out/);
  assert.equal((await seen).signal.reason.kind, "timeout");
});

test("a listener hears of a cancellation that came just before the signal was first read", async (t) => {
  const { server, call } = await connected(t);
  const heard = deferred();
  server.registerTool("late", {}, async (ctx) => {
    server.cancelCall(server.calls()[0].id);
    await once(ctx.signal, "abort");
    heard.resolve(ctx.signal.reason.kind);
  });
  assert.match(textOf(await call("late")), /cancelled/);
  assert.equal(await heard, "host");
});

test("a call that is cancelled before its turn, or during validation, never starts", async (t) => {
  const { server, call } = await connected(t);
  const cancelVictim = () => server.cancelCall(server.calls().find(({ name }) => name !== "first").id);
  const validated = deferred();
  const inputSchema = z
    .object({})
    .transform(async () => validated.resolve(server.calls().length && cancelVictim()));
  let runs = 0;
  server.registerTool("first", {}, cancelVictim);
  server.registerTool("second", {}, () => runs++);
  server.registerTool("checked", { inputSchema }, () => runs++);
  const [, second] = await Promise.all([call("first"), call("second")]);
  const checked = await call("checked");
  await validated;
  await new Promise(setImmediate);
  assert.deepEqual([second.isError, checked.isError, runs, server.calls()], [true, true, 0, []]);
});

test("a cancelled call is listed until its handler ends", async (t) => {
  const { server, call } = await connected(t);
  const [started, released] = [deferred(), deferred()];
  server.registerTool("slow", {}, () => {
    started.resolve();
    return released;
  });
  const pending = call("slow");
  await started;
  const [{ id, kind, name, state }] = server.calls();
  assert.deepEqual([kind, name, state], ["tool", "slow", "running"]);
  server.cancelCall(id);
  await pending;
  assert.equal(server.calls()[0].state, "stopping");
  released.resolve("late");
  await new Promise(setImmediate);
  assert.deepEqual([server.calls(), server.cancelCall(id)], [[], false]);
});

for (const protocolVersion of ["2026-07-28", "2025-11-25"]) {
  test(`progress and logs reach a ${protocolVersion} client, by our names and the SDK's`, async (t) => {
    const [logs, reports] = [[], []];
    const onnotification = ({ method, params }) => method.endsWith("/message") && logs.push(params);
    const { server, call } = await connected(t, {}, { protocolVersion, logLevel: "info", onnotification });
    server.registerTool("talk", {}, async (ctx) => {
      const sent = [
        ctx.reportProgress(1, 2, "half"),
        ctx.reportProgress(1),
        ctx.debug(0),
        ctx.info({ n: 1 }),
      ];
      sent.push(ctx.warning("w"), ctx.error("e"));
      await ctx.mcpReq.log("notice", "n", "db");
      await ctx.mcpReq.notify({ method: "notifications/progress", params: { progress: 2 } });
      await ctx.mcpReq.notify({ method: "notifications/message", params: { level: "alert", data: "a" } });
      await assert.rejects(ctx.mcpReq.notify({ method: "other" }), /not other/);
      return sent;
    });
    const result = await call("talk", {}, { onprogress: (report) => reports.push(report) });
    assert.deepEqual(result.structuredContent.result, [true, false, false, true, true, true]);
    assert.deepEqual(reports, [{ progress: 1, total: 2, message: "half" }, { progress: 2 }]);
    assert.deepEqual(
      logs.map(({ level }) => level),
      ["info", "warning", "error", "notice", "alert"],
    );
    assert.deepEqual([logs[0].data, logs[3].logger], [{ n: 1 }, "db"]);
  });

  test(`the context describes a ${protocolVersion} request, even after its end`, async (t) => {
    const [clientInfo, capabilities] = [{ name: "me", version: "2" }, { roots: {} }];
    const { server, client } = await connected(t, {}, { protocolVersion, clientInfo, capabilities });
    let ctx;
    server.registerTool("keep", { inputSchema: ANY_OBJECT }, (_, given) => void (ctx = given));
    await client.callTool({ name: "keep", _meta: { trace: 9007199254740993n } });
    assert.deepEqual([ctx.protocolVersion, ctx.clientInfo], [protocolVersion, clientInfo]);
    assert.deepEqual([ctx.clientCapabilities, ctx.meta.trace], [capabilities, 9007199254740993n]);
    const { id, method, _meta, signal } = ctx.mcpReq;
    assert.deepEqual([typeof id, id, method, _meta], ["number", ctx.requestId, "tools/call", ctx.meta]);
    assert.deepEqual(
      [signal === ctx.signal, signal.aborted, ctx.headers, ctx.http],
      [true, false, undefined, undefined],
    );
    assert.deepEqual(
      [ctx.reportProgress(1), ctx.error("late"), ctx.closeSseStream()],
      [false, false, undefined],
    );
  });
}

test("a handler sees the HTTP headers", async (t) => {
  const server = newServer(t, { http: { path: "/tools" } });
  server.registerTool("who", {}, (ctx) => {
    ctx.http.closeSSE();
    return [ctx.headers["x-user"], ctx.http.req.headers.get("X-User"), typeof ctx.headers.constructor];
  });
  const { host, port, url } = await server.listen({ port: 0 });
  assert.deepEqual([host, url], ["127.0.0.1", `http://127.0.0.1:${port}/tools`]);
  const result = await post(url, "who", "{}", { "X-User": "ada" });
  assert.deepEqual(result.structuredContent.result, ["ada", "ada", "undefined"]);
});

test("a handler runs in the async context of the transport, never in another call's", async (t) => {
  const storage = new AsyncLocalStorage();
  const server = storage.run("constructor", () => newServer(t));
  server.registerTool("look", {}, async () => {
    const first = storage.getStore();
    storage.enterWith("call");
    await null;
    return `${first} ${storage.getStore()}`;
  });
  const client = await storage.run("connect", () => Client.connect(server));
  assert.equal(textOf(await client.callTool({ name: "look" })), "connect call");
  await storage.run("listen", () => server.listen({ port: 0 }));
  const later = await storage.run("later", () => Client.connect(server));
  // More than one turn of the dispatcher.
  const results = await Promise.all(Array.from({ length: 300 }, () => later.callTool({ name: "look" })));
  assert.deepEqual(new Set(results.map(textOf)), new Set(["listen call"]));
});

test("closing a client rejects its requests, now and later", async (t) => {
  const { server, client, call } = await connected(t);
  server.registerTool("never", {}, () => new Promise(() => {}));
  await assert.rejects(call("never", {}, { signal: AbortSignal.abort(new Error("early")) }), /early/);
  const rejected = assert.rejects(call("never"), /closed/);
  await Promise.all([client[Symbol.asyncDispose](), client.close(), rejected]);
  await assert.rejects(call("never"), /closed/);
  await assert.rejects(Client.connect(server, { protocolVersion: "1999" }), /protocolVersion must be one of/);
});

test("an error is logged with its message", async (t) => {
  const logged = deferred();
  const onnotification = ({ params }) => params?.level && logged.resolve(params.data);
  const { server, call } = await connected(t, {}, { logLevel: "info", onnotification });
  server.registerTool("report", {}, (ctx) => ctx.error(new RangeError("too far")));
  await call("report");
  assert.equal(await logged, "RangeError: too far");
});

test("a handler is told what is called, and can take the context apart", async (t) => {
  const sent = [];
  const onnotification = ({ params }) => sent.push(params);
  const { server, call } = await connected(t, {}, { logLevel: "info", onnotification });
  server.registerTool("t", { inputSchema: { type: "object" } }, async (args, ctx) => {
    args.n++;
    const {
      kind,
      name,
      info,
      step,
      handles: { seal, open },
    } = ctx;
    info({ error: new RangeError("far") }, "mine");
    return [kind, name, ctx.arguments, await step("s", () => 5), await open("a", await seal("a", 6))];
  });
  assert.deepEqual((await call("t", { n: 1 })).structuredContent.result, ["tool", "t", { n: 1 }, 5, 6]);
  assert.deepEqual(sent, [{ level: "info", logger: "mine", data: { error: "RangeError: far" } }]);
});
