import assert from "node:assert/strict";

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

export async function assertQuietExit(program) {
  assert.deepEqual([await program.ended, program.stderr], [0, ""]);
}
