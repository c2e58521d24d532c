import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { ProtocolError, inputRequired } from "trunnion";

import { connected, logOf, until, deferred, Program, textOf, z } from "./support.mjs";

const OK = { ok: z.boolean() };
const YES = { action: "accept", content: { ok: true } };
const HELLO = { messages: [{ role: "user", content: { type: "text", text: "Hello?" } }], maxTokens: 9 };
const REPLY = { role: "assistant", content: { type: "text", text: "Hi." }, model: "m" };
const ROOTS = { roots: [{ uri: "file:///a" }] };
const ANSWERERS = {
  onelicitation: ({ mode }) => (mode === "url" ? { action: "decline" } : YES),
  onsampling: async () => REPLY,
  onroots: () => ROOTS,
};

for (const protocolVersion of ["2026-07-28", "2025-11-25"]) {
  /** Gives the result of a tool with this handler, and how often it was entered. */
  const run = async (t, handler, answerers = ANSWERERS) => {
    const { server, call } = await connected(t, {}, { protocolVersion, ...answerers });
    let entries = 0;
    server.registerTool("tool", {}, (ctx) => {
      entries++;
      return handler(ctx);
    });
    const result = await call("tool");
    return { result, data: result.structuredContent, entries };
  };

  test(`${protocolVersion}: a form takes each kind of schema, and its validator runs`, async (t) => {
    const fields = { ok: z.boolean().transform(String), times: z.int().default(2) };
    const json = { type: "object", properties: { ok: { type: "boolean" } } };
    const { data, entries } = await run(t, async (ctx) => ({
      object: (await ctx.elicit("A?", z.object(fields))).content,
      record: (await ctx.elicit("B?", fields, { key: "b" })).content,
      json: await ctx.elicit("C?", json),
    }));
    const parsed = { ok: "true", times: 2 };
    assert.deepEqual([data, entries], [{ object: parsed, record: parsed, json: YES }, 4]);
    const { result } = await run(t, (ctx) => ctx.elicit("A?", { ok: z.boolean().refine((ok) => !ok, "no") }));
    assert.deepEqual([result.isError, textOf(result)], [true, "Invalid answer: /ok: no"]);
  });

  test(`${protocolVersion}: questions asked together share a round`, async (t) => {
    const { data, entries } = await run(t, async (ctx) => {
      const { mcpReq } = ctx;
      const all = await Promise.all([
        ctx.elicitUrl("Go.", "https://example.com"),
        ctx.sample(HELLO),
        Promise.resolve().then(() => ctx.listRoots()),
        ctx.ask({ form: inputRequired.elicit({ message: "A?", requestedSchema: OK }) }),
        mcpReq.elicitInput({ message: "B?", requestedSchema: OK }),
        mcpReq.requestSampling(HELLO),
        mcpReq.send({ method: "roots/list" }),
      ]);
      return { all };
    });
    const expected = [{ action: "decline" }, REPLY, ROOTS, { form: YES }, YES, REPLY, ROOTS];
    assert.deepEqual([data.all, entries], [expected, 2]);
  });

  test(`${protocolVersion}: a step runs once, even beside a question, and gives one value`, async (t) => {
    const [seen, work] = [[], t.mock.fn(() => setTimeout(20, { at: new Date(0), big: 2n ** 70n }))];
    await run(t, async (ctx) => {
      seen.push(await ctx.step("date", () => new Date(0)), await ctx.step("nothing", () => {}));
      seen.push((await Promise.all([ctx.step("slow", work), ctx.elicit("A?", OK)]))[0]);
    });
    const at = new Date(0).toJSON();
    assert.deepEqual([seen, work.mock.callCount()], [[at, null, at, null, { at, big: 2n ** 70n }], 1]);
  });

  test(`${protocolVersion}: an earlier entry's context cannot act for a later one`, async (t) => {
    const late = t.mock.fn();
    let first;
    const { result } = await run(t, async (ctx) => {
      first ??= ctx;
      await ctx.elicit("A?", OK);
      return first.step("late", late).catch((error) => error.name);
    });
    assert.deepEqual([textOf(result), late.mock.callCount()], ["SuspendedError", 0]);
  });

  test(`${protocolVersion}: a round built by hand keeps its state`, async (t) => {
    const inputRequests = { q: inputRequired.listRoots() };
    const { data } = await run(t, ({ requestState, inputResponses, mcpReq }) =>
      requestState === undefined
        ? inputRequired({ inputRequests, requestState: "a\ud800" })
        : { all: [requestState, mcpReq.requestState(), inputResponses, mcpReq.inputResponses] },
    );
    assert.deepEqual(data.all, ["a\ud800", "a\ud800", { q: ROOTS }, { q: ROOTS }]);
  });

  test(`${protocolVersion}: the client declares only what it can answer`, async (t) => {
    const { data } = await run(t, (ctx) => ctx.clientCapabilities, { onroots: () => ROOTS });
    assert.deepEqual(data, { roots: {} });
  });

  test(`${protocolVersion}: only a ProtocolError's text leaves a client's callback`, async (t) => {
    const log = logOf(t);
    const failWith = (error) =>
      run(t, (ctx) => ctx.listRoots(), { onroots: () => Promise.reject(error) }).catch((failure) => failure);
    const bug = new Error("a secret");
    const failed = await failWith(bug);
    if (failed instanceof Error)
      assert.deepEqual([failed.message, failed.cause], ["The client's callback failed", bug]);
    else assert.deepEqual([failed.result.isError, /secret/.test(textOf(failed.result))], [true, false]);
    await until(() => log.some((entry) => entry.includes("onroots failed: Error: a secret")));
    const refused = await failWith(new ProtocolError(-1, "no roots"));
    assert.ok(refused.message === "no roots" || refused.result.isError);
  });
}

test("a misused question or step rejects with the reason", async (t) => {
  const { server, call } = await connected(t, {}, ANSWERERS);
  server.registerTool("tool", {}, async (ctx) => {
    await assert.rejects(ctx.elicit("A?", { inner: z.object(OK) }), /no nesting/);
    await assert.rejects(ctx.listRoots({ key: "\ud800" }), /lone surrogates/);
    const approver = ["a"];
    for (const misspelt of [
      () => ctx.listRoots({ approver }),
      () => inputRequired.listRoots({ approver }),
      () => inputRequired.elicit({ message: "A?", requestedSchema: OK, approver }),
      () => inputRequired.elicitUrl({ message: "A?", url: "https://example.com", approver }),
      () => inputRequired.createMessage({ messages: [], maxTokens: 1, approver }),
      () => ctx.ask({ where: { method: "roots/list", approver } }),
    ]) {
      await assert.rejects(async () => misspelt(), /unknown option "approver"; .*"approvers"/);
    }
    const unwritable = ctx.step("nan", () => NaN);
    await assert.rejects(unwritable, /JSON cannot hold/);
    return "all refused";
  });
  assert.equal(textOf(await call("tool")), "all refused");
});

test("a later entry hears of its cancellation", async (t) => {
  const { server, call } = await connected(t, {}, { protocolVersion: "2025-11-25", ...ANSWERERS });
  const aborted = deferred();
  server.registerTool("tool", {}, async (ctx) => {
    const { signal } = ctx;
    await ctx.elicit("A?", OK);
    signal.onabort = () => aborted.resolve(signal.reason.kind);
    server.cancelCall(server.calls()[0].id);
    await aborted;
  });
  await call("tool").catch(() => {});
  assert.equal(await aborted, "host");
});

test("with manualRounds the caller gets the round, which data cannot imitate", async (t) => {
  const { server, call } = await connected(t, {}, { manualRounds: true, ...ANSWERERS });
  const imitation = { resultType: "input_required", requestState: "forged" };
  server.registerTool("ask", {}, (ctx) => ctx.listRoots({ key: "where" }));
  server.registerTool("data", {}, () => imitation);
  assert.deepEqual(Object.keys((await call("ask")).inputRequests), ["where"]);
  assert.deepEqual((await call("data")).structuredContent, imitation);
});

for (const mode of ["throw", "strict"]) {
  test(`--unhandled-rejections=${mode}: other rejections are reported, but no suspension`, async (t) => {
    const source = `import { setTimeout } from "node:timers/promises";
      server.registerTool("forgetful", {}, async (ctx) => {
        const helper = async () => (await ctx.listRoots()).roots;
        ctx.listRoots();
        ctx.listRoots().then(() => {});
        helper();
        const late = Promise.all([helper(), helper()]);
        await setTimeout(20);
        return (await late).length;
      });
      const client = await Client.connect(server, { onroots: () => ({ roots: [] }) });
      console.log((await client.callTool({ name: "forgetful" })).structuredContent.result);
      await server.close();
      await setTimeout(20);
      console.error("quiet so far");
      Promise.reject(new Error("a real one"));`;
    const program = Program.withServer(t, source, { flags: [`--unhandled-rejections=${mode}`] });
    assert.deepEqual([await program.line(), await program.ended], ["2", 1]);
    assert.match(program.stderr, /^.*without awaiting ctx.listRoots.*\nquiet so far\n[^]*a real one/);
    assert.doesNotMatch(program.stderr, /Suspended|Warning/);
  });
}
