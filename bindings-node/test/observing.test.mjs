import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { setLogger } from "trunnion";

import { connected, deferred, logOf, newServer, post, Program, project, textOf } from "./support.mjs";

const TRACEPARENT = `00-${"a".repeat(32)}-${"b".repeat(16)}-01`;
const CRASH = `server.registerTool("crash", {}, () => { throw new Error("the cause"); });
  const client = await Client.connect(server);
  const crash = () => client.callTool({ name: "crash" });`;
const count = (text, part) => text.split(part).length - 1;

/** It needs the event loop's timers, so it gets nothing done if closing holds the loop. */
function slowSink() {
  const events = [];
  const phases = () => events.filter(({ method }) => method === "tools/call").map(({ phase }) => phase);
  return { events, phases, auditSink: async (event) => events.push(await setTimeout(5, event)) };
}

test("closing a test client delivers the last events, which are those of the file", async (t) => {
  const { events, phases, auditSink } = slowSink();
  const path = join(project(t, {}), "audit.jsonl");
  const principal = { subject: "one" };
  const { server, client, call } = await connected(t, { auditSink, audit: { path } }, { principal });
  server.registerTool("t", {}, () => "ok");
  await call("t");
  await client.close();
  assert.deepEqual(phases(), ["request_received", "request_success"]);
  assert.deepEqual([events.at(-1).subject, events.at(-1).name], ["one", "t"]);
  assert.deepEqual(events, readFileSync(path, "utf8").trim().split("\n").map(JSON.parse));
});

test("closing a listener delivers the end of a call that it cuts short, before onclose", async (t) => {
  const { phases, auditSink } = slowSink();
  const [server, started] = [newServer(t, { auditSink, limits: { drain: 0.01 } }), deferred()];
  server.registerTool("t", {}, async ({ signal }) => {
    started.resolve();
    await once(signal, "abort");
  });
  const answered = post((await server.listen({ port: 0 })).url, "t");
  await started;
  server.onclose = () => assert.equal(phases().length, 2);
  await Promise.all([server.close(), answered]);
});

for (const [ending, end] of Object.entries({
  "the end of input": (program) => program.endInput(),
  SIGTERM: (program) => (program.child.kill("SIGTERM"), program.ended),
})) {
  test(`run delivers the last events before it returns at ${ending}`, async (t) => {
    const source = `import { setTimeout } from "node:timers/promises";
      import { McpServer } from "trunnion";
      const auditSink = async ({ phase }) => console.error(await setTimeout(20, phase));
      const server = new McpServer({ name: "test" }, { auditSink });
      server.registerTool("t", {}, () => (gc(), "ok"));
      await server.run();
      console.error("returned");`;
    const program = new Program(t, source, { flags: ["--expose-gc"] });
    await program.call("t");
    assert.deepEqual([await end(program), program.stderr], [0, "request_received\nrequest_success\nreturned\n"]);
  });
}

test("a stuck sink is given no more, and holds up neither calls nor the close", async (t) => {
  const [events, unstuck] = [[], deferred()];
  const auditSink = (event) => (events.push(event), unstuck);
  const { server, call } = await connected(t, { auditSink });
  for (const name of ["first", "last"]) {
    server.registerTool(name, {}, () => "ok");
    assert.equal(textOf(await call(name)), "ok");
  }
  await server.close();
  assert.equal(events.length, 1);
  unstuck.resolve();
  while (!events.some(({ name }) => name === "last")) await setTimeout(5);
});

test("a sink that fails changes no answer, gets the later events, and is logged once", async (t) => {
  const log = logOf(t);
  const phases = [];
  const auditSink = ({ phase }) =>
    phases.push(phase) % 2 ? assert.fail("sink is down") : Promise.reject(new Error("sink is down"));
  const { server, call } = await connected(t, { auditSink });
  server.registerTool("t", {}, () => "ok");
  assert.equal(textOf(await call("t")), "ok");
  await server.close();
  assert.deepEqual(phases.slice(-2), ["request_received", "request_success"]);
  assert.equal(log.filter((entry) => /the audit sink failed.*sink is down/s.test(entry)).length, 1);
});

test("hooks that lead back to their server keep neither it nor the process alive", async (t) => {
  const source = `setLogger(() => {});
    const weak = await (async () => {
      const hook = () => void other.calls();
      const other = new McpServer({ name: "other" }, { auditSink: hook, tokenVerifier: hook });
      other.use(hook);
      other.registerTool("t", { visible: hook }, hook);
      await (await Client.connect(other, { principal: { subject: "one" } })).listTools();
      return new WeakRef(other);
    })();
    for (let tries = 0; tries < 100 && weak.deref(); tries++) {
      await new Promise((resolve) => setTimeout(resolve, 1));
      gc();
    }
    console.log(weak.deref());`;
  const program = Program.withServer(t, source, { flags: ["--expose-gc"] });
  assert.deepEqual([await program.line(), await program.ended, program.stderr], ["undefined", 0, ""]);
});

for (const ending of ["", "process.exit();"]) {
  test(`the logger gets every entry before the process ends ${ending && "by exit"}`, async (t) => {
    const source = `setLogger((...entry) => console.log(JSON.stringify(entry)));
      ${CRASH}
      await Promise.all(Array.from({ length: 20 }, crash));
      ${ending}`;
    const program = Program.withServer(t, source);
    for (let entry = 0; entry < 20; entry++) {
      const [level, message] = JSON.parse(await program.line());
      assert.equal(level, "error");
      assert.match(message, /^tool "crash" failed: Error: the cause\n +at /);
    }
    assert.deepEqual([await program.ended, program.stderr], [0, ""]);
  });
}

test("an entry goes to stderr if the logger fails, is removed, or is stuck at exit", async (t) => {
  assert.throws(() => setLogger(console), /must be a function/);
  const source = `${CRASH}
    for (const logger of [() => { throw 1; }, () => Promise.reject(1), () => {}, undefined]) {
      setLogger(logger);
      await crash();
      await (await Client.connect(server)).close();
    }
    setLogger(() => new Promise(() => {}));
    await crash();`;
  const program = Program.withServer(t, source);
  assert.equal(await program.ended, 0);
  assert.equal(count(program.stderr, 'trunnion: error: tool "crash" failed'), 4);
});

test("the log survives a terminated worker that had taken it", async (t) => {
  const source = `import { once } from "node:events";
    import { isMainThread, parentPort, Worker } from "node:worker_threads";
    if (isMainThread) {
      const worker = new Worker(new URL(import.meta.url));
      await once(worker, "message");
      ${CRASH}
      await Promise.all([crash(), once(worker, "message")]);
      await worker.terminate();
      await crash();
      setLogger(undefined);
      await server.close();
    } else {
      setLogger(() => new Promise(() => parentPort.postMessage("stuck")));
      parentPort.on("message", () => {}).postMessage("ready");
    }`;
  const program = Program.withServer(t, source);
  assert.deepEqual([await program.ended, count(program.stderr, "the cause")], [0, 2]);
});

test("the trace context is the request's, and outlasts the call", async (t) => {
  const { server, client, call } = await connected(t);
  const contexts = [];
  server.registerTool("t", {}, (ctx) => contexts.push(ctx));
  const _meta = { traceparent: TRACEPARENT, tracestate: "a=b", baggage: "c=d" };
  await client.callTool({ name: "t", _meta });
  await call("t");
  assert.deepEqual([contexts[0].traceContext, contexts[1].traceContext], [_meta, undefined]);
});

test("spans go to the collector, under headers that keep their spelling", async (t) => {
  const received = deferred();
  const collector = createServer((request, response) => (received.resolve(request.headers), response.end()));
  await once(collector.listen(0, "127.0.0.1"), "listening");
  t.after(() => {
    collector.close();
    collector.closeAllConnections();
  });
  const otlp = `http://127.0.0.1:${collector.address().port}`;
  const { server, call } = await connected(t, { telemetry: { otlp, headers: { apiKey: "1", x_org: "2" } } });
  server.registerTool("t", {}, (ctx) => ctx.traceContext.traceparent);
  assert.match(textOf(await call("t")), /^00-\w{32}-\w{16}-01$/);
  await server.close();
  const { apikey, x_org } = await received;
  assert.deepEqual([apikey, x_org], ["1", "2"]);
});
