import assert from "node:assert/strict";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";

import { post } from "./support.mjs";

export const ROUNDS = Number(process.env.TRUNNION_LIFETIMES ?? 2);
export const LINUX_ONLY = { skip: process.platform !== "linux" && "needs /proc" };
export const TIMER = "setInterval(() => {}, 1000);";

/** Source of a function that throws unless descriptors and threads come back to what one round left. */
export const LEAVES_NOTHING = `import { readdirSync } from "node:fs";
  async function leavesNothing(rounds, live) {
    const holdings = () => ["fd", "task"].map((kind) => readdirSync("/proc/self/" + kind).length);
    await live(0);
    const before = holdings();
    for (let round = 1; round <= rounds; round++) await live(round);
    const deadline = Date.now() + 20_000;
    while (holdings().some((count, kind) => count > before[kind])) {
      if (Date.now() > deadline) throw new Error("from " + before + " to " + holdings());
      gc();
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
  }`;

/** A port below the ephemeral range, so that no outgoing connection takes it before the server does. */
export async function freePort() {
  const port = randomInt(15_000, 32_000);
  const probe = createServer().listen(port, "127.0.0.1");
  try {
    await once(probe, "listening");
  } catch (error) {
    if (error.code !== "EADDRINUSE") throw error;
    return freePort();
  }
  await once(probe.close(), "close");
  return port;
}

/** Calls a tool as soon as the program listens, which `run` does not tell. */
export async function postWhenListening(program, port, name) {
  for (; ; await sleep(10)) {
    try {
      return await post(`http://127.0.0.1:${port}/mcp`, name);
    } catch (error) {
      const hasEnded = (program.child.exitCode ?? program.child.signalCode) !== null;
      if (hasEnded || error.cause?.code !== "ECONNREFUSED") throw error;
    }
  }
}

export async function assertQuietExit(program) {
  assert.deepEqual([await program.ended, program.stderr], [0, ""]);
}
