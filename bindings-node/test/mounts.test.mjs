// What is particular to Node's mounts. tests/mounts drives them from outside.

import assert from "node:assert/strict";
import { AsyncLocalStorage } from "node:async_hooks";
import { once } from "node:events";
import { mkdirSync, rmSync } from "node:fs";
import { createServer, request as httpRequest } from "node:http";
import * as http2 from "node:http2";
import { createRequire } from "node:module";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";

import { Client } from "trunnion";

import { assertQuietExit, freePort, postWhenListening } from "./lifetime-support.mjs";
import { ANY_OBJECT, deferred, guideExamples, headersFor, logOf, newServer, post } from "./support.mjs";
import { Program, project, ROOT, send, textOf, toolCall, until } from "./support.mjs";

const require = createRequire(join(ROOT, "tests/"));
const express = require("express");
const { getRequestListener } = require("@hono/node-server");

const LOCAL = "http://localhost/mcp";

async function listening(t, listener) {
  const http = createServer(listener).listen(0, "127.0.0.1");
  t.after(() => {
    http.close();
    http.closeAllConnections();
  });
  await once(http, "listening");
  return `http://127.0.0.1:${http.address().port}/any/path`;
}

function callOf(name, { url = LOCAL, headers, ...init } = {}) {
  const all = { ...headersFor(name), ...headers };
  return new Request(url, { method: "POST", headers: all, body: toolCall(name), duplex: "half", ...init });
}

const resultOf = async (response) => (await (await response).json()).result;

const LISTENERS = {
  nodeHandler: (server) => (req, res) => server.nodeHandler()(req, res),
  fetch: ({ fetch }) => getRequestListener(fetch, { overrideGlobalObjects: false }),
};

for (const [kind, listenerOf] of Object.entries(LISTENERS)) {
  test(`${kind}: a handler has its own request's async context, and tasks and hooks have none`, async (t) => {
    const storage = new AsyncLocalStorage();
    const current = () => storage.getStore() ?? "none";
    const server = storage.run("the maker's", () => newServer(t, { store: { url: "memory:" } }));
    const [both, seenByHook] = [deferred(), new Set()];
    let waiting = 0;
    server.registerTool("whose", { visible: () => Boolean(seenByHook.add(current())) }, async () => {
      const before = current();
      if (++waiting === 2) both.resolve();
      await both;
      return `${before} ${current()}`;
    });
    server.registerTool("task", { task: true }, current);
    const listener = listenerOf(server);
    const url = await listening(t, (req, res) => storage.run(req.headers["x-who"], listener, req, res));

    const results = await Promise.all(["a", "b"].map((who) => post(url, "whose", "{}", { "x-who": who })));
    assert.deepEqual([results.map(textOf), [...seenByHook]], [["a a", "b b"], ["none"]]);
    await storage.run("a request's", () => Client.connect(server));
    const client = await Client.connect(url, { headers: { "x-who": "c" }, tasks: "wait" });
    t.after(() => client.close());
    assert.equal(textOf(await client.callTool({ name: "task" })), "none");
  });

  test(`${kind}: a closed server refuses requests, whether or not it had started`, async (t) => {
    for (const hasStarted of [true, false]) {
      const server = newServer(t);
      server.registerTool("t", {}, () => "ok");
      const url = await listening(t, listenerOf(server));
      if (hasStarted) assert.equal(textOf(await post(url, "t")), "ok");
      await server.close();
      assert.equal((await send(url, "t")).status, 503);
    }
  });

  test(`${kind}: a refusal reaches a client that sends all its body first, and closes`, async (t) => {
    const url = await listening(t, listenerOf(newServer(t, { limits: { messageBytes: 1024 } })));
    const headers = { ...headersFor("t"), connection: "close" };
    const request = httpRequest(url, { method: "POST", headers });
    request.end(toolCall("t", JSON.stringify({ text: "x".repeat(16 << 20) })));
    const [[response]] = await Promise.all([once(request, "response"), once(request, "finish")]);
    assert.deepEqual([response.statusCode, (await json(response)).id], [413, 1]);
  });
}

test("a body that Express has parsed is served, in any form", async (t) => {
  const server = newServer(t);
  server.registerTool("t", { inputSchema: ANY_OBJECT }, ({ text }) => text);
  const [app, handler, type] = [express(), server.nodeHandler(), "*/*"];
  for (const form of ["json", "text", "raw"]) app.use(`/${form}`, express[form]({ type }), handler);
  app.use("/third", express.json(), (req, res) =>
    handler(Object.assign(req, { body: 1 }), res, toolCall("t", '{"text":"é"}')),
  );
  app.use("/unread", (req, res) => handler(Object.assign(req, { body: {} }), res));
  const url = await listening(t, app);
  for (const path of ["/json", "/text", "/raw", "/third", "/unread"]) {
    assert.equal(textOf(await post(new URL(path, url), "t", '{ "text":  "é" }')), "é", path);
  }
  const zipped = { headers: { "content-encoding": "gzip" }, body: gzipSync(toolCall("t", '{"text":"z"}')) };
  assert.equal(textOf(await resultOf(fetch(callOf("t", { url: new URL("/json", url), ...zipped })))), "z");
  assert.equal((await send(new URL("/json", url), "t", '{"n": 1e999}')).status, 400);
});

test("a body that has been read is a mistake, unless it is passed on", async (t) => {
  const [server, log, request] = [newServer(t), logOf(t), callOf("t")];
  server.registerTool("t", {}, () => "ok");
  const parsedBody = await request.json();
  assert.equal(textOf(await resultOf(server.fetch(request, { parsedBody }))), "ok");
  assert.equal((await server.fetch(request)).status, 500);
  await until(() => log.length > 0);
  assert.match(log[0], /already been read. Mount the server before body parsers/);
  await assert.rejects(server.fetch({ url: "/mcp" }), /takes a Request.*nodeHandler/);
});

test("a repeated header is seen", async (t) => {
  const url = await listening(t, newServer(t).nodeHandler());
  const lines = [...Object.entries(headersFor("t")).flat(), "host", "localhost", "host", "other.test"];
  const [response] = await once(
    httpRequest(url, { method: "POST", headers: lines }).end(toolCall("t")),
    "response",
  );
  assert.match((await json(response)).error.message, /Host/);
});

test("the application's sign-in becomes the principal and authInfo", async (t) => {
  const [server, log] = [newServer(t), logOf(t)];
  const resource = new URL("https://example.com/mcp");
  const authInfo = { token: "k", clientId: "app", scopes: ["a"], resource, extra: { sub: "ann", key: "k" } };
  let seen;
  const look = (ctx) => void (seen = [ctx.principal, ctx.http.authInfo]);
  server.registerTool("t", { scopes: ["a"] }, look);
  const handler = server.nodeHandler();
  const url = await listening(t, (req, res) => handler(Object.assign(req, { auth: authInfo }), res));
  for (const call of [() => send(url, "t"), () => server.fetch(callOf("t"), { authInfo })]) {
    seen = undefined;
    await call();
    const principal = { subject: "ann", clientId: "app", scopes: ["a"], claims: { sub: "ann" } };
    assert.deepEqual(seen, [principal, { ...authInfo, expiresAt: undefined }]);
  }
  assert.equal((await server.fetch(callOf("t"), { authInfo: { user: "ann" } })).status, 500);
  await until(() => log.length > 0);
  assert.match(log[0], /user.*take an AuthInfo, or a principal/);

  const guarded = newServer(t, { tokenVerifier: () => ({ subject: "bob" }) });
  guarded.registerTool("t", {}, look);
  await guarded.fetch(callOf("t", { headers: { authorization: "Bearer b" } }), { authInfo });
  assert.deepEqual([seen[0].subject, seen[1].token], ["bob", "b"]);
});

test("a foreign req.auth is a mistake only where the server relies on it", async (t) => {
  const [guarded, open] = [newServer(t, { tokenVerifier: () => ({ subject: "bob" }) }), newServer(t)];
  const log = logOf(t);
  let auth;
  const [guardedUrl, openUrl] = await Promise.all(
    [guarded, open].map((server) => {
      server.registerTool("t", {}, (ctx) => ctx.principal.subject);
      return listening(t, (req, res) => server.nodeHandler()(Object.assign(req, { auth }), res));
    }),
  );
  const circular = {};
  circular.self = circular;
  const shapes = [{ sub: "ann" }, { user: "ann", password: "p" }, () => {}, "ann", circular];
  for (auth of shapes) {
    assert.equal(textOf(await post(guardedUrl, "t", "{}", { authorization: "Bearer b" })), "bob");
    assert.equal((await send(guardedUrl, "t")).status, 401);
    assert.equal((await send(openUrl, "t")).status, 500);
  }
  await until(() => log.some((entry) => /is not an object.*take an AuthInfo/.test(entry)));
});

test("the guide's middleware makes a principal of a JWT's payload", async (t) => {
  const source = guideExamples().find((code) => code.includes("function asPrincipal"));
  const asPrincipal = new Function(`return ${source}`)();
  const server = newServer(t);
  server.registerTool("t", { scopes: ["b"] }, (ctx) => ctx.principal.subject);
  const signIn = (req, _, next) => ((req.auth = { sub: "ann", scope: "a b", iat: 1 }), next());
  const url = await listening(t, express().use(signIn, asPrincipal, server.nodeHandler()));
  assert.equal(textOf(await post(url, "t")), "ann");
});

test("fetch believes a proxy only at the address that it is told", async (t) => {
  const server = newServer(t, { tokenVerifier: () => {}, http: { trustedProxies: ["192.0.2.0/24"] } });
  for (const [address, scheme] of [
    ["192.0.2.7", "https"],
    ["198.51.100.7", "http"],
    [undefined, "http"],
    [{ port: 80 }, "http"],
  ]) {
    const request = callOf("t", { headers: { "x-forwarded-proto": "https" } });
    const response = await server.fetch(request, { address });
    assert.match(response.headers.get("www-authenticate"), new RegExp(`"${scheme}://localhost/`));
  }
});

test("HTTP/2 is served, and of the application's headers only Vary is joined", async (t) => {
  const origin = "https://app.example";
  const server = newServer(t, { http: { allowedOrigins: [origin] } });
  server.registerTool("t", {}, () => "ok");
  const web = http2.createServer((req, res) => {
    res.setHeader("vary", "Cookie");
    res.setHeader("content-type", "text/html");
    return server.nodeHandler()(req, res);
  });
  await once(web.listen(0, "127.0.0.1"), "listening");
  const session = http2.connect(`http://127.0.0.1:${web.address().port}`);
  t.after(() => (session.destroy(), web.close()));
  const stream = session.request({ ":method": "POST", ":path": "/mcp", origin, ...headersFor("t") });
  const [headers] = await once(stream.end(toolCall("t")), "response");
  assert.deepEqual([headers[":status"], headers["content-type"]], [200, "application/json"]);
  assert.match(headers.vary, /^Cookie, Origin/i);
  assert.equal(textOf((await json(stream)).result), "ok");
});

test("a body is served after middleware has set its encoding", async (t) => {
  const server = newServer(t);
  server.registerTool("t", { inputSchema: ANY_OBJECT }, ({ text }) => text);
  const text = "é€".repeat(50_000);
  for (const encoding of ["utf8", "latin1", "base64"]) {
    const url = await listening(t, (req, res) => server.nodeHandler()(req.setEncoding(encoding), res));
    assert.equal(textOf(await post(url, "t", JSON.stringify({ text }))), text, encoding);
  }
});

test("a body's stream that gives no bytes is logged", async (t) => {
  const [server, log] = [newServer(t), logOf(t)];
  const body = new ReadableStream({ start: (stream) => stream.enqueue(toolCall("t")) });
  assert.equal((await server.fetch(callOf("t", { body }))).ok, false);
  await until(() => log.some((entry) => entry.includes("must give bytes")));
});

test("fetch serves a public name only if it is listed", async (t) => {
  for (const [http, status] of [
    [{}, 403],
    [{ allowedHosts: ["example.com"] }, 200],
  ]) {
    const server = newServer(t, { http });
    server.registerTool("t", {}, () => "ok");
    assert.equal((await server.fetch(callOf("t", { url: "https://example.com/mcp" }))).status, status);
  }
});

test("fetch cancels a call at the request's signal, and when its body is cancelled", async (t) => {
  const server = newServer(t);
  let started, cancelled;
  server.registerTool("t", {}, async (ctx) => {
    ctx.reportProgress(1);
    started.resolve();
    await once(ctx.signal, "abort");
    cancelled.resolve(ctx.signal.reason.kind);
  });
  const body = toolCall("t").replace('"_meta":{', '"_meta":{"progressToken":1,');
  for (const way of ["signal, before the response", "signal", "body"]) {
    [started, cancelled] = [deferred(), deferred()];
    const client = new AbortController();
    const streamed = way.includes("before")
      ? {}
      : { body, headers: { accept: "application/json, text/event-stream" } };
    const response = server.fetch(callOf("t", { signal: client.signal, ...streamed }));
    await (streamed.body ? response : started);
    if (way === "body") await (await response).body.cancel();
    else client.abort();
    assert.equal(await cancelled, "client", way);
    assert.equal((await response).status, streamed.body ? 200 : 499);
  }
});

test("fetch reads no more of a body than the engine wants", async (t) => {
  const [asked, verdict] = [deferred(), deferred()];
  const server = newServer(t, { tokenVerifier: () => (asked.resolve(), verdict) });
  server.registerTool("t", {}, () => "ok");
  const pieces = [...Buffer.from(toolCall("t"))];
  const whole = pieces.length;
  const pull = (stream) => (pieces.length ? stream.enqueue(Uint8Array.of(pieces.shift())) : stream.close());
  const body = new ReadableStream({ pull }, { highWaterMark: 0 });
  const response = server.fetch(callOf("t", { body, headers: { authorization: "Bearer a" } }));
  await asked;
  assert.equal(pieces.length, whole - 1);
  verdict.resolve({ subject: "a" });
  assert.equal(textOf(await resultOf(response)), "ok");
});

test("a client that does not read leaves the response in the engine", async (t) => {
  const server = newServer(t);
  server.registerTool("t", {}, () => "x".repeat(12 << 20));
  const handler = server.nodeHandler();
  let outgoing;
  const url = await listening(t, (req, res) => handler(req, (outgoing = res)));
  const request = httpRequest(url, { method: "POST", headers: headersFor("t") }).end(toolCall("t"));
  const [response] = await once(request, "response");
  for (let written; written !== outgoing.socket.bytesWritten; await sleep(100)) {
    written = outgoing.socket.bytesWritten;
  }
  assert.ok(outgoing.writableLength < 256 << 10, `${outgoing.writableLength} bytes wait in Node`);
  assert.equal(textOf((await json(response)).result).length, 12 << 20);
});

test("an idle mount keeps neither the process nor a request's values alive, and takes no signal", async (t) => {
  const source = `import { AsyncLocalStorage } from "node:async_hooks";
    import { setTimeout } from "node:timers/promises";
    const storage = new AsyncLocalStorage();
    server.registerTool("t", {}, () => setTimeout(20, "ok", { ref: false }));
    async function serve(headers, body) {
      const values = {};
      const request = new Request("${LOCAL}", { method: "POST", headers, body });
      console.log(await (await storage.run(values, server.fetch, request)).text());
      return new WeakRef(values);
    }
    const params = { protocolVersion: "2025-11-25", capabilities: {}, clientInfo: { name: "a", version: "1" } };
    const initialize = JSON.stringify({ jsonrpc: "2.0", id: 1, method: "initialize", params });
    server.nodeHandler();
    const kept = [
      await serve(${JSON.stringify(headersFor("t"))}, ${JSON.stringify(toolCall("t"))}),
      await serve({ "content-type": "application/json", accept: "application/json" }, initialize),
    ];
    while (kept.some((values) => values.deref())) await setTimeout(10).then(() => gc());
    console.log(process.listenerCount("SIGTERM") + process.listenerCount("SIGINT"));`;
  const program = Program.withServer(t, source, { flags: ["--expose-gc"] });
  assert.equal(textOf(await program.result()), "ok");
  assert.equal((await program.result()).protocolVersion, "2025-11-25");
  assert.equal(await program.line(), "0");
  await assertQuietExit(program);
});

test("a mount whose store is unusable answers 503, and starts once it is usable", async (t) => {
  const obstacle = join(project(t, { store: "" }), "store");
  const [server, log] = [
    newServer(t, { store: { url: `sqlite:${obstacle}/tasks.db`, timeout: 0.2 } }),
    logOf(t),
  ];
  server.registerTool("task", { task: true }, () => {});
  server.registerTool("t", {}, () => "ok");
  assert.equal((await server.fetch(callOf("t"))).status, 503);
  await until(() => log.some((entry) => entry.includes("the mount cannot start")));
  rmSync(obstacle);
  mkdirSync(obstacle);
  assert.equal(textOf(await resultOf(server.fetch(callOf("t")))), "ok");
});

test("nodeHandler recovers tasks before any request", async (t) => {
  const options = { store: { url: `sqlite:${join(project(t, {}), "tasks.db")}` }, tasks: { drain: 0 } };
  const [first, second] = [newServer(t, options), newServer(t, options)];
  const [started, recovered] = [deferred(), deferred()];
  const config = { task: true, restartable: true };
  first.registerTool("t", config, (ctx) => (started.resolve(), once(ctx.signal, "abort").then(() => {})));
  second.registerTool("t", config, (ctx) => recovered.resolve(ctx.taskId));
  // An idle client does not keep the process alive until the task starts.
  const alive = setInterval(() => {}, 1000);
  t.after(() => clearInterval(alive));
  const { taskId } = await (await Client.connect(first, { tasks: true })).callTool({ name: "t" });
  await started;
  await first.close();
  second.nodeHandler();
  assert.equal(await recovered, taskId);
});

test("the guide's applications serve, and end by themselves with a stream open", async (t) => {
  const [first, ...further] = guideExamples();
  const applications = further.filter((code) => code.includes("PORT"));
  assert.equal(applications.length, 3);
  for (const application of applications) {
    const port = await freePort();
    const program = new Program(t, first.replace("await server.run();", application), {
      env: { PORT: port },
    });
    await postWhenListening(program, port, "echo");
    const client = await Client.connect(`http://127.0.0.1:${port}/mcp`);
    t.after(() => client.close());
    await client.watch();
    assert.equal(textOf(await client.callTool({ name: "echo", arguments: { text: "hi" } })), "hi");
    program.child.kill();
    await assertQuietExit(program);
  }
});
