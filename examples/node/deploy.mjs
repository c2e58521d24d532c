// Publishes folders as releases, once a second person has agreed. A deployment survives a restart.
//
//   npm install ./trunnion-0.1.0.tgz zod
//   export DEPLOY_ROOT=/srv/sites PORT=8000
//   export DEPLOY_TOKENS='[{"subject": "dev", "token": "env:DEV_TOKEN", "scopes": ["deploy"]},
//                          {"subject": "lead", "token": "env:LEAD_TOKEN", "scopes": ["approve"]}]'
//   node deploy.mjs
//
// Under DEPLOY_ROOT, `sources/SITE` is copied to `releases/SITE/ID`. Point a web server at the link
// `live/SITE`. Old releases are kept.

import { createHash } from "node:crypto";
import { createReadStream, existsSync } from "node:fs";
import { cp, mkdir, readdir, realpath, rename, rm, symlink } from "node:fs/promises";
import { dirname, join, relative, resolve } from "node:path";

import { McpServer, ToolError } from "trunnion";
import * as z from "zod";

const env = z
  .object({
    DEPLOY_ROOT: z.string().min(1),
    DEPLOY_TOKENS: z.string(),
    PORT: z.coerce.number().default(8000),
  })
  .parse(process.env);
const root = resolve(env.DEPLOY_ROOT);
const tokens = z
  .array(z.strictObject({ subject: z.string(), token: z.string(), scopes: z.array(z.string()) }))
  .parse(JSON.parse(env.DEPLOY_TOKENS));

const server = new McpServer(
  { name: "deploy", version: "1.0.0" },
  { auth: { tokens }, store: { url: `sqlite:${join(root, "tasks.db")}` } },
);

server.registerTool(
  "deploy",
  {
    description: "Builds a release of a site, waits for the approver, and makes it live.",
    inputSchema: {
      // It becomes part of paths, so it has no dot or slash.
      site: z.string().regex(/^[a-z0-9][a-z0-9-]{0,62}$/),
      approver: z.string().describe("Who must agree. It cannot be the caller."),
      reason: z.string().max(500).default("").describe("Shown to the approver."),
    },
    outputSchema: { isLive: z.boolean(), release: z.string(), digest: z.string() },
    scopes: ["deploy"],
    task: "required",
    restartable: true,
  },
  // This starts again from the top after the answer and after a crash. A finished step is not repeated,
  // but one that was cut short is, so each can safely run twice.
  async ({ site, approver, reason }, ctx) => {
    const caller = ctx.principal?.subject;
    checkApprover(approver, caller);
    const release = z.string().parse(ctx.taskId);
    const folder = join(root, "releases", site, release);

    /** @type {(done: number, status: string) => void} */
    const report = (done, status) => {
      ctx.setStatus(status);
      ctx.reportProgress(done, 4, status);
    };

    const digest = await ctx.step("build", async () => {
      report(0, "Building");
      await build(site, folder);
      return digestOf(folder, ctx.signal);
    });

    await ctx.step("announce", () => {
      report(1, "Waiting for approval");
      // The approver needs the task's id. Send this to your chat or your mail.
      console.log(JSON.stringify({ taskId: release, site, caller, approver, reason }));
    });

    // Quoted, so that the reason cannot pass for the server's own words.
    const question = `Make ${site} live at ${digest}? ${caller} says: ${JSON.stringify(reason)}`;
    const form = { ok: z.boolean() };
    const answer = await ctx.elicit(question, form, { key: "approval", approvers: [approver] });
    if (answer.action !== "accept" || !answer.content.ok) {
      await ctx.step("discard", () => rm(folder, { recursive: true, force: true }));
      return { isLive: false, release, digest };
    }

    await ctx.step("roll out", async () => {
      report(2, "Checking the release");
      if ((await digestOf(folder, ctx.signal)) !== digest) {
        throw new ToolError("The release has changed since it was built. Deploy again.");
      }
      ctx.signal.throwIfAborted();
      report(3, "Switching over");
      await point(join(root, "live", site), folder, release);
      report(4, "Live");
    });
    return { isLive: true, release, digest };
  },
);

/** @type {(approver: string, caller: string | undefined) => void} */
function checkApprover(approver, caller) {
  if (approver === caller) throw new ToolError("Name an approver other than yourself.");
  if (!tokens.some(({ subject, scopes }) => subject === approver && scopes.includes("approve"))) {
    throw new ToolError(`${JSON.stringify(approver)} may not approve deployments.`);
  }
}

/** @type {(site: string, folder: string) => Promise<void>} */
async function build(site, folder) {
  const source = join(root, "sources", site);
  if (!existsSync(source)) throw new ToolError(`There is no site "${site}".`);
  await rm(folder, { recursive: true, force: true });
  // The source itself may be a link, and a copy of that would go on changing.
  await cp(await realpath(source), folder, { recursive: true });
}

/**
 * A hash of the names and contents of a folder's files.
 * @type {(folder: string, signal: AbortSignal) => Promise<string>}
 */
async function digestOf(folder, signal) {
  const lines = [];
  for (const entry of await readdir(folder, { recursive: true, withFileTypes: true })) {
    if (entry.isDirectory()) continue;
    const path = join(entry.parentPath, entry.name);
    const name = JSON.stringify(relative(folder, path));
    // A link would publish whatever it leads to, now or later.
    if (!entry.isFile()) throw new ToolError(`${name} is not a plain file.`);
    const hash = createHash("sha256");
    for await (const chunk of createReadStream(path, { signal })) hash.update(chunk);
    lines.push(`${name} ${hash.digest("hex")}`);
  }
  return createHash("sha256").update(lines.sort().join("\n")).digest("hex");
}

/**
 * A rename is atomic, so the link always leads to the old release or the new one.
 * @type {(link: string, folder: string, release: string) => Promise<void>}
 */
async function point(link, folder, release) {
  const next = `${link}.${release}`;
  await mkdir(dirname(link), { recursive: true });
  await rm(next, { force: true });
  await symlink(relative(dirname(link), folder), next);
  await rename(next, link);
}

await server.run({ port: env.PORT });
