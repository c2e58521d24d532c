import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { Client, McpServer, setLogger } from "trunnion";

export * as z from "../../tests/node_modules/zod/index.js";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));
export const ANY_OBJECT = { type: "object" };
const MEMORY_CAP_MIB = 512;
const META = {
  "io.modelcontextprotocol/protocolVersion": "2026-07-28",
  "io.modelcontextprotocol/clientCapabilities": {},
};

export function newServer(t, options) {
  const server = new McpServer({ name: "test", version: "1.0.0" }, options);
  t.after(() => server.close());
  return server;
}

/** A new server, a client of it, and a short way to call a tool. */
export async function connected(t, serverOptions, clientOptions) {
  const server = newServer(t, serverOptions);
  const client = await Client.connect(server, clientOptions);
  const call = (name, args, options) => client.callTool({ name, arguments: args }, options);
  return { server, client, call };
}

/** The messages that are logged during a test. Closing a server waits for them. */
export function logOf(t) {
  const messages = [];
  setLogger((_, message) => messages.push(message));
  t.after(() => setLogger(undefined));
  return messages;
}

export function guideExamples(page = "node.md") {
  const guide = readFileSync(join(ROOT, "docs", page), "utf8");
  return [...guide.matchAll(/^```js\n(.*?)^```/gms)].map(([, code]) => code);
}

export function textOf(result) {
  return result.content.map((block) => block.text).join("");
}

export async function until(isDone) {
  while (!isDone()) await sleep(5);
}

export function deferred() {
  let resolve;
  const promise = new Promise((settle) => (resolve = settle));
  return Object.assign(promise, { resolve });
}

/** A request as text. `args` is JSON text, so that a test decides how its numbers are spelt. */
export function toolCall(name, args = "{}") {
  const params = `{"name":"${name}","arguments":${args},"_meta":${JSON.stringify(META)}}`;
  return `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":${params}}`;
}

export function headersFor(name) {
  const mirrors = { "mcp-protocol-version": "2026-07-28", "mcp-method": "tools/call", "mcp-name": name };
  return { "content-type": "application/json", accept: "application/json", ...mirrors };
}

/** Calls a tool over HTTP and gives the response. */
export function send(url, name, args, headers) {
  return fetch(url, {
    method: "POST",
    headers: { ...headersFor(name), ...headers },
    body: toolCall(name, args),
  });
}

/** The same, and gives the tool's result. */
export async function post(...request) {
  return (await (await send(...request)).json()).result;
}

/** A folder outside the checkout in which `trunnion`, `zod` and the web frameworks resolve. */
export function project(t, files) {
  const folder = mkdtempSync(join(tmpdir(), "trunnion-node-"));
  t.after(() => rmSync(folder, { recursive: true }));
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(ROOT, join(folder, "node_modules/trunnion"));
  for (const name of ["zod", "@types", "express", "fastify", "hono", "@hono"]) {
    symlinkSync(join(ROOT, "tests/node_modules", name), join(folder, "node_modules", name));
  }
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
  return folder;
}

/** The most that a process has had resident, in MiB. It is 0 if it has ended, or the system does not tell. */
function peakOf(pid) {
  try {
    return /^VmHWM:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, "utf8"))[1] / 1024;
  } catch {
    return 0;
  }
}

/** Kills a child whose resident size, workers and addon included, has passed the cap, and fails its test. */
function capMemory(t, child) {
  let peak = 0;
  const watch = setInterval(() => {
    peak = Math.max(peak, peakOf(child.pid));
    if (peak > MEMORY_CAP_MIB) child.kill("SIGKILL");
  }, 50).unref();
  child.on("exit", () => clearInterval(watch));
  t.after(() => assert.ok(peak <= MEMORY_CAP_MIB, `the program took ${peak} MiB`));
}

/** A Node process that runs `source` as a module. */
export class Program {
  stderr = "";

  constructor(t, source, { flags = [], env, stderr = "pipe" } = {}) {
    const cwd = (this.cwd = project(t, { "main.mjs": source }));
    const options = { cwd, env: { ...process.env, ...env }, stdio: ["pipe", "pipe", stderr] };
    this.child = spawn(process.execPath, [...flags, "main.mjs"], options);
    this.child.stderr?.setEncoding("utf8").on("data", (text) => (this.stderr += text));
    this.lines = createInterface(this.child.stdout)[Symbol.asyncIterator]();
    /** The exit status, or the signal that ended it. */
    this.ended = once(this.child, "close").then(([status, signal]) => status ?? signal);
    t.after(() => this.child.kill("SIGKILL"));
    capMemory(t, this.child);
  }

  /** The same, with `server` made beforehand. */
  static withServer(t, source, options) {
    const preamble = `import { Client, McpServer, setLogger, ToolError } from "trunnion";
      const server = new McpServer({ name: "test" }, { limits: { eofGrace: 0.05 } });`;
    return new Program(t, `${preamble}\n${source}`, options);
  }

  send(name, args) {
    this.child.stdin.write(`${toolCall(name, args)}\n`);
  }

  async line() {
    return (await this.lines.next()).value;
  }

  async result() {
    const line = await this.line();
    if (line === undefined) throw new Error(`the program ended with ${await this.ended}: ${this.stderr}`);
    return JSON.parse(line).result;
  }

  call(name, args) {
    this.send(name, args);
    return this.result();
  }

  async logged(text) {
    while (!this.stderr.includes(text)) await once(this.child.stderr, "data");
  }

  endInput() {
    this.child.stdin.end();
    return this.ended;
  }
}
