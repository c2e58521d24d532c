import assert from "node:assert/strict";
import { test } from "node:test";

import { McpServer, ToolError } from "trunnion";

import { connected, textOf } from "./support.mjs";

const onroots = () => ({ roots: [] });

/** Gives a function that runs code in a call, and passes on what it gives or throws. */
async function caller(t, state, hooks) {
  const { server, client } = await connected(t, { state, ...hooks });
  let action, outcome;
  server.registerTool("tool", {}, async (ctx) => {
    outcome = action(ctx.handles);
    await outcome.catch(() => {});
  });
  return async (next, _meta) => {
    action = next;
    await client.callTool({ name: "tool", _meta });
    return outcome;
  };
}

test("a handle opens for its scope, until it is used up, expired or revoked", async (t) => {
  const within = await caller(t);
  const value = { id: 2n ** 70n, text: "\ud800" };
  await within(async (handles) => {
    const [kept, once, brief] = await Promise.all(
      [{}, { once: true }, { ttl: 0 }].map((options) => handles.seal("a", value, options)),
    );
    assert.deepEqual([await handles.open("a", kept), await handles.open("a", once)], [value, value]);
    await assert.rejects(handles.open("b", kept), ToolError);
    await assert.rejects(handles.open("a", once), ToolError);
    await assert.rejects(handles.open("a", brief), ToolError);
    await handles.revoke("a");
    await assert.rejects(handles.open("a", kept), ToolError);
    await assert.rejects(handles.seal("a", 1, { ttl: -1 }), TypeError);
    await assert.rejects(handles.seal("a", 1, { onse: true }), /unknown option "onse"/);
    await assert.rejects(handles.revoke("\ud800"), TypeError);
    await assert.rejects(handles.open("a", 1), (error) => !(error instanceof ToolError));
  });
});

test("a secret as bytes is the same as in base64", async (t) => {
  const secret = new Uint8Array(40).map((_, index) => 255 - index).subarray(4);
  const first = await caller(t, { secrets: [secret] });
  const second = await caller(t, { secrets: [`base64:${Buffer.from(secret).toString("base64")}`] });
  const handle = await first((handles) => handles.seal("a", 7));
  assert.equal(await second((handles) => handles.open("a", handle)), 7);
});

test("the principal hook binds handles to their caller", async (t) => {
  const within = await caller(t, undefined, { statePrincipal: async (ctx) => ctx.meta.user });
  const handle = await within((handles) => handles.seal("a", 7), { user: "one" });
  const open = (handles) => handles.open("a", handle);
  assert.equal(await within(open, { user: "one" }), 7);
  for (const meta of [{ user: "two" }, {}]) await assert.rejects(within(open, meta), ToolError);
});

async function round(t, options) {
  const { server, call } = await connected(t, options, { onroots });
  server.registerTool("tool", {}, (ctx) => ctx.listRoots().then(() => "answered"));
  return call("tool").then(textOf, () => "refused");
}

test("a codec carries the state, and a hook that fails or gives no text refuses the request", async (t) => {
  const codec = {
    kept: [],
    seal(claims) {
      return String(this.kept.push(claims) - 1);
    },
    async unseal(token) {
      return this.kept[token];
    },
  };
  assert.deepEqual([await round(t, { stateCodec: codec }), codec.kept.length], ["answered", 1]);
  for (const bad of [() => Promise.reject(new Error("no")), () => 1, () => new Date()]) {
    for (const stateCodec of [
      { ...codec, seal: bad },
      { ...codec, unseal: bad },
    ]) {
      assert.notEqual(await round(t, { stateCodec }), "answered");
    }
    assert.notEqual(await round(t, { statePrincipal: bad }), "answered");
  }
});

test("bad state options are refused at once", () => {
  for (const [options, message] of [
    [{ stateCodec: { seal: String } }, /stateCodec must have/],
    [{ statePrincipal: "me" }, /statePrincipal must be a function/],
    [{ state: { secrets: [new Uint8Array(8)] } }, /32 bytes/],
    [{ state: { singleUse: true }, stateCodec: { seal: String, unseal: String } }, /state.singleUse/],
  ]) {
    assert.throws(() => new McpServer({ name: "test" }, options), message);
  }
});
