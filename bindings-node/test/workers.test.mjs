import assert from "node:assert/strict";
import { test } from "node:test";

import { assertQuietExit, LEAVES_NOTHING, LINUX_ONLY, ROUNDS, TIMER } from "./lifetime-support.mjs";
import { post, Program, textOf } from "./support.mjs";

test("workers can serve, and be ended with calls in flight", async (t) => {
  const program = Program.withServer(
    t,
    `import { once } from "node:events";
    import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
    if (isMainThread) {
      for (const how of ["terminate", "exit", "spin", "terminate"]) {
        const worker = new Worker(new URL(import.meta.url), { workerData: how });
        const ended = once(worker, "exit");
        worker.on("message", (url) => (url ? console.log(url) : worker.terminate()));
        await ended;
      }
      await once(process.stdin.resume(), "end");
    } else {
      server.registerTool("idle", {}, (ctx) => new Promise(() => ctx.signal));
      server.registerTool("last", {}, () => {
        if (workerData === "exit") process.exit();
        parentPort.postMessage("");
        while (workerData === "spin");
        return new Promise(() => {});
      });
      (await Client.connect(server)).callTool({ name: "idle" });
      parentPort.postMessage((await server.listen({ port: 0 })).url);
    }`,
  );
  for (let round = 0; round < 4; round++) {
    assert.match(textOf(await post(await program.line(), "last")), /shutting down/);
  }
  program.endInput();
  await assertQuietExit(program);
});

test("run in a worker serves stdio, and the end of input ends only that worker", async (t) => {
  const program = Program.withServer(
    t,
    `import { isMainThread, Worker } from "node:worker_threads";
    if (isMainThread) {
      new Worker(new URL(import.meta.url)).on("exit", () => setTimeout(() => (process.exitCode = 7), 2500));
    } else {
      ${TIMER}
      server.registerTool("hi", {}, () => "hi");
      await server.run();
    }`,
  );
  assert.equal(textOf(await program.call("hi")), "hi");
  assert.equal(await program.endInput(), 7);
});

test("a worker that serves stdio can be terminated with a call in flight", async (t) => {
  const program = Program.withServer(
    t,
    `import { isMainThread, parentPort, Worker } from "node:worker_threads";
    if (isMainThread) {
      const worker = new Worker(new URL(import.meta.url));
      worker.on("message", () => worker.terminate()).on("exit", () => (process.exitCode = 7));
    } else {
      server.registerTool("stuck", {}, () => new Promise(() => parentPort.postMessage("")));
      await server.run();
    }`,
  );
  assert.match(textOf(await program.call("stuck")), /shutting down/);
  assert.deepEqual([await program.ended, program.stderr], [7, ""]);
});

test("several workers serve at once, and the end of one costs the others nothing", async (t) => {
  const program = Program.withServer(
    t,
    `import { isMainThread, parentPort, Worker, workerData } from "node:worker_threads";
    if (isMainThread) {
      for (const name of ["a", "b", "c"]) {
        const worker = new Worker(new URL(import.meta.url), { workerData: name });
        worker.on("message", (url) => (url ? console.log(name, url) : worker.terminate()));
      }
    } else {
      server.registerTool("name", {}, async () => workerData);
      server.registerTool("last", {}, () => {
        parentPort.postMessage("");
        for (;;);
      });
      parentPort.postMessage((await server.listen({ port: 0 })).url);
    }`,
  );
  const workers = [];
  while (workers.length < 3) workers.push((await program.line()).split(" "));
  while (workers.length > 0) {
    const ending = post(workers.pop()[1], "last");
    const asked = Array.from({ length: 10 }, () => workers).flat();
    const answers = await Promise.all(asked.map(async ([, url]) => textOf(await post(url, "name"))));
    assert.deepEqual(
      answers,
      asked.map(([name]) => name),
    );
    assert.match(textOf(await ending), /shutting down/);
  }
  await assertQuietExit(program);
});

/** A worker that says when it has begun, and then starts to serve and keeps calling itself in both ways. */
const BUSY_WORKER = `import { isMainThread, parentPort, Worker } from "node:worker_threads";
  if (!isMainThread) {
    parentPort.postMessage("starting");
    server.registerTool("quick", {}, async (ctx) => void ctx.info("working"));
    server.registerTool("stuck", {}, (ctx) => new Promise(() => ctx.signal));
    const { url } = await server.listen({ port: 0 });
    for (const client of [await Client.connect(server), await Client.connect(url)]) {
      for (const name of ["stuck", "quick", "quick", "quick"]) {
        void (async () => { for (;;) await client.callTool({ name }); })();
      }
      await client.callTool({ name: "quick" });
    }
    parentPort.postMessage("busy");
  }
  function workerThatIs(state) {
    const worker = new Worker(new URL(import.meta.url));
    return new Promise((resolve) => worker.on("message", (said) => said === state && resolve(worker)));
  }`;

test("workers that are terminated as they start or under load leave nothing", LINUX_ONLY, async (t) => {
  const source = `${BUSY_WORKER} ${LEAVES_NOTHING}
    if (isMainThread) {
      await leavesNothing(${2 * ROUNDS}, (round) =>
        Promise.all(["starting", "busy"].map(async (state) => {
          const worker = await workerThatIs(state);
          await new Promise((resolve) => setTimeout(resolve, round % 10));
          await worker.terminate();
        })),
      );
    }`;
  await assertQuietExit(Program.withServer(t, source, { flags: ["--expose-gc"] }));
});

test("process.exit keeps its status while workers have calls in flight", async (t) => {
  const source = `${BUSY_WORKER}
    if (isMainThread) {
      await Promise.all([workerThatIs("busy"), workerThatIs("busy")]);
      process.exit(5);
    }`;
  for (let round = 0; round < ROUNDS; round++) {
    const program = Program.withServer(t, source);
    assert.deepEqual([await program.ended, program.stderr], [5, ""]);
  }
});
