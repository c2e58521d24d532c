import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { test } from "node:test";

import * as esm from "trunnion";

import { guideExamples, Program, project, ROOT, textOf } from "./support.mjs";

const read = (path) => readFileSync(join(ROOT, path), "utf8");
// mounts.test.mjs runs the examples that are whole applications.
const [FIRST, ...FURTHER] = guideExamples().filter((code) => !code.includes("PORT"));

test("ESM and CommonJS export the same objects", () => {
  assert.deepEqual({ ...esm }, { ...createRequire(import.meta.url)("trunnion") });
});

test("the package has no dependency and no install script", () => {
  const manifest = JSON.parse(read("package.json"));
  assert.deepEqual(
    Object.keys(manifest).filter((key) => /dependencies/i.test(key)),
    ["devDependencies"],
  );
  assert.deepEqual(Object.keys(manifest.scripts), ["prepare"]);
});

test("handlers' types are inferred, from ESM and from CommonJS", (t) => {
  const source = read("bindings-node/test/inference.ts");
  const cwd = project(t, { "a.mts": source, "b.cts": source });
  const tsc = join(ROOT, "tests/node_modules/typescript/bin/tsc");
  const flags = "--noEmit --strict --module node16 --target es2022 --types node".split(" ");
  const { status, stdout } = spawnSync(process.execPath, [tsc, ...flags, "a.mts", "b.cts"], {
    cwd,
    encoding: "utf8",
  });
  assert.deepEqual([stdout, status], ["", 0]);
});

test("each exported type is used", () => {
  const lists = [...read("bindings-node/lib/index.ts").matchAll(/^export type \{(.*?)\}/gms)];
  const names = lists.flatMap(([, list]) => list.match(/\w+/g));
  const uses = read("bindings-node/test/inference.ts").replace(/^import .*?;$/gms, "");
  assert.ok(names.includes("ServerContext"));
  assert.deepEqual(
    names.filter((name) => !new RegExp(`\\b${name}\\b`).test(uses)),
    [],
  );
});

test("the tarball names the system that its addon is for", (t) => {
  const cwd = project(t, {});
  const packed = spawnSync(process.execPath, [join(ROOT, "bindings-node/pack.mjs"), cwd], {
    encoding: "utf8",
  });
  assert.equal(packed.status, 0, packed.stderr);
  spawnSync("tar", ["-xzf", readdirSync(cwd).find((name) => name.endsWith(".tgz"))], { cwd });
  const require = createRequire(join(cwd, "package/package.json"));
  const { os, cpu, libc, scripts } = require("./package.json");
  assert.deepEqual([os, cpu, scripts], [[process.platform], [process.arch], undefined]);
  assert.equal(libc !== undefined, process.platform === "linux");
  const loaded = spawnSync(process.execPath, ["-p", "require('./package').McpServer.name"], { cwd });
  assert.equal(String(loaded.stdout).trim(), "McpServer");
});

test("the hello example adds", async (t) => {
  const program = new Program(t, read("examples/node/hello.mjs"));
  assert.equal(textOf(await program.call("add", '{"a": 9007199254740991, "b": 2}')), "9007199254740993");
});

test("the guide's first example serves as it is, and with all the others", async (t) => {
  const whole = FIRST.replace("await server.run();", (run) => FURTHER.join("\n") + run);
  assert.ok(whole.includes("Client.connect"));
  for (const source of [FIRST, whole]) {
    const program = new Program(t, source);
    assert.equal(textOf(await program.call("echo", '{"text": "hi"}')), "hi");
    assert.deepEqual([await program.endInput(), program.stderr], [0, ""]);
  }
});
