import assert from "node:assert/strict";
import { closeSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";

import { Client } from "trunnion";

import {
  assertQuietExit,
  freePort,
  LEAVES_NOTHING,
  LINUX_ONLY,
  postWhenListening,
  ROUNDS,
  TIMER,
} from "./lifetime-support.mjs";
import { deferred, newServer, post, Program, project, textOf } from "./support.mjs";

const STUCK = `server.registerTool("stuck", {}, () => new Promise(() => console.error("started")));`;
const SPIN = `server.registerTool("spin", {}, () => { console.error("spinning"); for (;;); });`;

test("close lets a call finish, frees the port, and then calls onclose once", async (t) => {
  const server = newServer(t);
  const [started, released, order] = [deferred(), deferred(), []];
  server.registerTool("slow", {}, async () => {
    started.resolve();
    await released;
    order.push("handler");
    return "done";
  });
  server.onclose = async () => order.push(await "onclose");
  const { url, port } = await server.listen({ port: 0 });
  const answer = post(url, "slow");
  await started;
  const closing = Promise.all([server.close(), server[Symbol.asyncDispose]()]);
  setImmediate(released.resolve);
  await closing;
  assert.deepEqual([textOf(await answer), order], ["done", ["handler", "onclose"]]);
  await assert.rejects(server.listen({ port: 0 }), /closed/);
  await assert.rejects(Client.connect(server), /closed/);
  assert.equal((await newServer(t).listen({ port })).port, port);
});

test("an idle server and client do not keep the process alive, and a call does", async (t) => {
  const program = Program.withServer(
    t,
    `server.registerTool("never", { timeout: 0.05 }, () => new Promise(() => {}));
    const client = await Client.connect(server);
    console.log((await client.callTool({ name: "never" })).content[0].text);`,
  );
  assert.equal(await program.line(), "The call timed out");
  await assertQuietExit(program);
});

test("listen keeps the process alive and leaves signals alone", async (t) => {
  const program = Program.withServer(
    t,
    `server.registerTool("hi", {}, () => "hi");
    console.log((await server.listen({ port: 0 })).url);`,
  );
  assert.equal(textOf(await post(await program.line(), "hi")), "hi");
  program.child.kill("SIGTERM");
  assert.equal(await program.ended, "SIGTERM");
});

test("after close nothing keeps the process alive, not even a stuck call", async (t) => {
  const program = new Program(
    t,
    `import { McpServer } from "trunnion";
    const server = new McpServer({ name: "test" }, { limits: { drain: 0.05 } });
    server.registerTool("stuck", {}, () => new Promise(() => server.close()));
    console.log((await server.listen({ port: 0 })).url);`,
  );
  assert.match(textOf(await post(await program.line(), "stuck")), /shutting down/);
  await assertQuietExit(program);
});

test("a server that is out of use is collected, and so is a removed handler", async (t) => {
  const source = `const weak = await (async () => {
      const [other, handler] = [new McpServer({ name: "other" }), function () {}];
      other.registerTool("t", {}, () => other.calls().length);
      await (await Client.connect(other)).callTool({ name: "t" });
      server.registerTool("t", {}, handler).remove();
      return [new WeakRef(other), new WeakRef(handler)];
    })();
    for (let tries = 0; tries < 100 && weak.some((it) => it.deref()); tries++) {
      await new Promise((resolve) => setTimeout(resolve, 1));
      gc();
    }
    console.log(weak.filter((it) => it.deref()).length, server.calls().length);`;
  const program = Program.withServer(t, source, { flags: ["--expose-gc"] });
  assert.equal(await program.line(), "0 0");
  await assertQuietExit(program);
});

for (const before of ["", "process.stdout.write('');"]) {
  test(`prints go to stderr, if process.stdout was ${before ? "" : "not "}in use before`, async (t) => {
    const source = `import { execFileSync } from "node:child_process";
      ${before}
      server.registerTool("noisy", {}, async () => {
        console.log("one");
        await new Promise((resolve) => process.stdout.write("x".repeat(500_000) + "\\n", resolve));
        execFileSync("echo", ["three"], { stdio: "inherit" });
        return "ok";
      });
      await server.run();`;
    const path = join(project(t, {}), "stderr");
    const file = openSync(path, "w");
    t.after(() => closeSync(file));
    for (const stderr of ["pipe", file]) {
      const program = Program.withServer(t, source, { stderr });
      assert.equal(textOf(await program.call("noisy")), "ok");
      assert.deepEqual([await program.endInput(), await program.line()], [0, undefined]);
      const written = stderr === file ? readFileSync(path, "utf8") : program.stderr;
      assert.equal(
        written.replace(/x+/, (run) => run.length),
        "one\n500000\nthree\n",
      );
    }
  });
}

test("the end of input ends the process after its clean-up, despite a timer and a stuck call", async (t) => {
  const program = Program.withServer(
    t,
    `import { AsyncLocalStorage } from "node:async_hooks";
    const storage = new AsyncLocalStorage();
    server.registerTool("store", {}, () => storage.getStore());
    ${STUCK} ${TIMER}
    server.onclose = () => console.error("onclose");
    await storage.run("of run", () => server.run());
    console.error("after");`,
  );
  assert.equal(textOf(await program.call("store")), "of run");
  program.send("stuck");
  await program.logged("started");
  assert.deepEqual([await program.endInput(), program.stderr], [0, "started\nonclose\nafter\n"]);
});

test("the end of input ends a process whose event loop is blocked", async (t) => {
  const program = Program.withServer(t, `${SPIN} await server.run();`);
  program.send("spin");
  await program.logged("spinning");
  assert.equal(await program.endInput(), 0);
});

test("a program that closes the server itself goes on", async (t) => {
  const program = Program.withServer(
    t,
    `server.registerTool("quit", {}, () => void server.close());
    await server.run();
    setTimeout(() => (process.exitCode = 7), 3500);`,
  );
  await program.call("quit");
  assert.equal(await program.ended, 7);
});

for (const signal of ["SIGINT", "SIGTERM"]) {
  test(`${signal} lets a call finish and ends the process silently, despite a timer`, async (t) => {
    const program = Program.withServer(
      t,
      `${TIMER}
      server.registerTool("signal", {}, async () => {
        await new Promise((resolve) => process.once("${signal}", resolve).kill(process.pid, "${signal}"));
        return new Promise((resolve) => setTimeout(resolve, 50, "finished"));
      });
      await server.run();`,
    );
    assert.equal(textOf(await program.call("signal")), "finished");
    await assertQuietExit(program);
  });
}

for (const [listener, ending] of [
  ["once", "SIGINT"],
  ["on", 130],
]) {
  test(`a second signal ends the process, with the program listening by ${listener}`, async (t) => {
    const program = Program.withServer(
      t,
      `${STUCK}
      process.${listener}("SIGINT", () => setImmediate(() => console.error("signalled")));
      await server.run();`,
    );
    program.send("stuck");
    for (const awaited of ["started", "signalled"]) {
      await program.logged(awaited);
      program.child.kill("SIGINT");
    }
    assert.equal(await program.ended, ending);
  });
}

describe("SIGTERM ends a process whose handler blocks the event loop", { concurrency: true }, () => {
  for (const [transport, run] of [
    ["stdio", "first"],
    ["HTTP", "first"],
    ["stdio", "second"],
    ["HTTP", "second"],
  ]) {
    for (const [signals, ending, drain] of [
      [1, 0, 0],
      [2, 143, 1000],
    ]) {
      test(`${signals} × SIGTERM, on ${transport}, in its ${run} run`, async (t) => {
        const [earlierPort, port] = [await freePort(), await freePort()];
        const program = Program.withServer(
          t,
          `server.registerTool("quit", {}, () => void server.close());
          ${run === "second" ? `await server.run({ port: ${earlierPort} });` : ""}
          const blocked = new McpServer({ name: "blocked" }, { limits: { drain: ${drain} } });
          blocked.registerTool("block", {}, () => {
            console.error("started");
            Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
          });
          await blocked.run(${transport === "HTTP" ? `{ port: ${port} }` : ""});`,
        );
        if (run === "second") await postWhenListening(program, earlierPort, "quit");
        const call = transport === "HTTP" ? postWhenListening(program, port, "block") : program.call("block");
        const answer = call.then(textOf, () => "no answer");
        await program.logged("started");
        program.child.kill("SIGTERM");
        // Signals that arrive together count as one.
        const again = signals > 1 ? setInterval(() => program.child.kill("SIGTERM"), 200) : undefined;
        t.after(() => clearInterval(again));
        assert.equal(await program.ended, ending);
        assert.match(await answer, signals > 1 ? /no answer/ : /shutting down/);
      });
    }
  }
});

test("process.exit with calls in flight keeps its status", async (t) => {
  const program = Program.withServer(
    t,
    `let calls = 0;
    server.registerTool("t", {}, (ctx) => (++calls < 200 ? new Promise(() => ctx.signal) : process.exit(5)));
    console.log((await server.listen({ port: 0 })).url);
    const client = await Client.connect(server);
    for (let n = 0; n < 190; n++) client.callTool({ name: "t" });`,
  );
  const url = await program.line();
  await Promise.allSettled(Array.from({ length: 40 }, () => post(url, "t")));
  assert.deepEqual([await program.ended, program.stderr], [5, ""]);
});

test("a handler that blocks the event loop delays neither its timeout nor what needs no handler", async (t) => {
  const program = Program.withServer(
    t,
    `server.registerTool("block", { timeout: 0.5 }, () => {
      console.error("blocking");
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
    });
    server.registerTool("typed", { inputSchema: { type: "object", required: ["a"] } }, () => {});
    console.log((await server.listen({ port: 0 })).url);`,
  );
  const url = await program.line();
  const blocked = post(url, "block");
  await program.logged("blocking");
  assert.equal((await post(url, "typed")).isError, true);
  assert.equal(textOf(await blocked), "The call timed out");
});

test("servers that close with calls in flight leave no descriptor or thread", LINUX_ONLY, async (t) => {
  const program = new Program(
    t,
    `import { Client, McpServer } from "trunnion";
    ${LEAVES_NOTHING}
    await leavesNothing(${5 * ROUNDS}, async () => {
      const server = new McpServer({ name: "test" }, { limits: { drain: 0 } });
      let started = 0;
      server.registerTool("waits", {}, (ctx) => {
        if (++started === 10) void server.close();
        return new Promise((resolve) => ctx.signal.addEventListener("abort", () => resolve()));
      });
      const client = await Client.connect((await server.listen({ port: 0 })).url);
      const results = await Promise.all(Array.from({ length: 10 }, () => client.callTool({ name: "waits" })));
      if (!results.every((result) => /shutting down/.test(result.content[0].text))) throw results;
      await Promise.all([client.close(), server.close()]);
    });`,
    { flags: ["--expose-gc"] },
  );
  await assertQuietExit(program);
});
