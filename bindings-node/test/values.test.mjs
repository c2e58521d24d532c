import assert from "node:assert/strict";
import { test } from "node:test";

import { audio, image, ProtocolError, ProtocolErrorCode, structured, ToolError } from "trunnion";

import { ANY_OBJECT, connected, newServer, post, Program, textOf } from "./support.mjs";

const text = (words) => ({ type: "text", text: words });
const PICTURE = { type: "image", data: "AgM=", mimeType: "image/png" };
const picture = image(new Uint8Array([1, 2, 3, 4]).subarray(1, 3), "image/png");
const sound = audio(new Uint8Array([1]).buffer, "audio/wav");

const RESULTS = {
  text: ["hi", [text("hi")]],
  "a lone surrogate": ["a\ud800", [text("a\ud800")]],
  nothing: [undefined, []],
  null: [null, []],
  "an object": [{ a: [1] }, [text('{"a":[1]}')], { a: [1] }],
  "a number": [0, [text("0")], { result: 0 }],
  "a list": [["a"], [text('["a"]')], { result: ["a"] }],
  "a BigInt": [{ n: -(10n ** 30n) - 1n }, [text(`{"n":-1${"0".repeat(29)}1}`)], { n: -(10n ** 30n) - 1n }],
  "a large double": [2 ** 60, [text("1152921504606846976")], { result: 2n ** 60n }],
  "digits in a string": ['"12345678901234567890"', [text('"12345678901234567890"')]],
  "an image": [picture, [PICTURE]],
  blocks: [
    ["see", sound],
    [text("see"), { type: "audio", data: "AQ==", mimeType: "audio/wav" }],
  ],
  "a whole result": [{ content: [picture], structuredContent: { a: 1 } }, [PICTURE], { a: 1 }],
  "data with a result's other members": [
    { structuredContent: 1, isError: true },
    [text('{"structuredContent":1,"isError":true}')],
    { structuredContent: 1, isError: true },
  ],
  "data shaped like a result": [structured({ content: [1] }), [text('{"content":[1]}')], { content: [1] }],
  "a thenable": [{ then: (resolve) => resolve("late") }, [text("late")]],
};

for (const [name, [value, content, structuredContent]] of Object.entries(RESULTS)) {
  test(`a tool returns ${name}`, async (t) => {
    const { server, call } = await connected(t);
    server.registerTool("give", {}, () => value);
    const result = await call("give");
    assert.deepEqual(
      [result.isError, result.content, result.structuredContent],
      [false, content, structuredContent],
    );
  });
}

test("a number arrives exactly, or the call fails and names its place", async (t) => {
  const server = newServer(t);
  const seen = [];
  server.registerTool("take", { inputSchema: ANY_OBJECT }, ({ "a/b": [, n] }) => void seen.push(n));
  const { url } = await server.listen({ port: 0 });
  const send = (number) => post(url, "take", `{"s": "9007199254740993", "a/b": [1, ${number}]}`);
  for (const number of ["9007199254740991", "9007199254740992", "2.0", "1e3", "0.1", "6.02e23", "-1e300"]) {
    assert.equal((await send(number)).isError, false, number);
    assert.equal(seen.pop(), Number(number));
  }
  const inexact = ["9007199254740993", "-9007199254740993", "9007199254740993.0", "9.007199254740993e15"];
  for (const number of [...inexact, "1234567890123456800", "1e999"]) {
    const { code, errors } = (await send(number)).structuredContent;
    assert.deepEqual([code, errors[0].path], ["invalidInput", "/a~1b/1"], number);
  }
  assert.deepEqual(seen, []);
});

test("lone surrogates and a __proto__ key arrive as they were sent", async (t) => {
  const { server, call } = await connected(t);
  server.registerTool("mirror", { inputSchema: ANY_OBJECT }, (args) => args);
  const args = JSON.parse('{"text": "\\udc00x", "__proto__": {"admin": true}}');
  assert.deepEqual((await call("mirror", args)).structuredContent, args);
});

test("deliberate errors reach the client", async (t) => {
  const { server, call } = await connected(t);
  server.registerTool("tool", {}, async () => {
    throw new ToolError("No stock.", { structuredContent: { left: 0 } });
  });
  server.registerTool("rpc", {}, () => {
    throw new ProtocolError(ProtocolErrorCode.InvalidParams, "No.", { why: "late" });
  });
  const result = await call("tool");
  assert.deepEqual(
    [result.isError, textOf(result), result.structuredContent],
    [true, "No stock.", { left: 0 }],
  );
  await assert.rejects(call("rpc"), new ProtocolError(-32602, "No.", { why: "late" }));
  assert.throws(() => new ProtocolError("bad", "No."), /code must be an integer/);
  assert.throws(() => image("AgM=", "image/png"), /Uint8Array/);
});

test("a bug is hidden from the client and logged, and the next call is served", async (t) => {
  const bugs = [
    ['() => { throw new Error("secret", { cause: new Error("root cause") }); }', "root cause"],
    ['async () => { await null; throw new RangeError("secret"); }', "RangeError: secret\n    at "],
    ["() => { throw undefined; }", "failed: undefined"],
    ["() => { throw new Proxy({}, { getPrototypeOf() { throw 1; } }); }", "its error cannot be sent"],
    ['() => { throw new DOMException("not a cancellation", "AbortError"); }', "not a cancellation"],
    ['() => { throw new ToolError("secret", { structuredContent: [-Infinity] }); }', "hold -Infinity"],
    ["() => ({ ratio: NaN })", 'hold NaN (at "ratio")'],
    ["async () => ({ content: [], structuredContent: { n: Infinity } })", "hold Infinity"],
    ["() => ({ all: new Map([[1, 2]]) })", "hold a Map"],
    ["() => new Response('text')", "hold a Response"],
    ["() => ({ file: new Blob(['text']) })", "hold a Blob"],
    ["() => ({ names: new Map([[1, 2]]).keys() })", "hold a Map Iterator"],
    ["function* () { yield 1; }", "hold a Generator"],
    ["() => [Symbol()]", "of type symbol"],
    ["() => ({ when: new Date(NaN) })", "hold an invalid Date"],
    ["() => () => {}", "of type function"],
    ["() => { const loop = {}; loop.loop = loop; return loop; }", "circular"],
    ['() => ({ get then() { throw new Error("in a getter"); } })', "in a getter"],
    ["() => ({ content: [{ type: 1 }] })", "in its result"],
    ["(ctx) => ctx.log('loud', 1)", '"loud" is not a logging level'],
    ["() => ({ n: 3 })", "/n: is odd", "{ outputSchema: { n: z.number().refine(() => false, 'is odd') } }"],
    [
      "() => 1",
      "in a validator",
      "{ inputSchema: z.object({}).transform(() => { throw 'in a validator'; }) }",
    ],
  ];
  const tools = bugs.map(
    ([handler, , config = "{}"], n) => `server.registerTool("t${n}", ${config}, ${handler});`,
  );
  const program = Program.withServer(t, `import * as z from "zod"; ${tools.join("\n")} await server.run();`);
  for (const [n, [handler, detail]] of bugs.entries()) {
    const result = await program.call(`t${n}`);
    assert.deepEqual([result.isError, /failed unexpectedly/.test(textOf(result))], [true, true], handler);
    await program.logged(`tool "t${n}" failed`);
    assert.ok(program.stderr.includes(detail), `${detail} is not in ${program.stderr}`);
  }
  assert.equal(await program.endInput(), 0);
});
