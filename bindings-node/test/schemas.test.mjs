import assert from "node:assert/strict";
import { test } from "node:test";

import { ToolError } from "trunnion";

import { connected, newServer, textOf, z } from "./support.mjs";

const FORMS = { "a zod object": (fields) => z.object(fields), "a record of fields": (fields) => fields };

for (const [form, make] of Object.entries(FORMS)) {
  test(`${form} is listed, and its defaults and transforms are applied`, async (t) => {
    const { server, client, call } = await connected(t);
    const inputSchema = make({
      name: z
        .string()
        .describe("Who.")
        .transform((name) => name.toUpperCase()),
      times: z.number().default(2),
      note: z.string().optional(),
    });
    server.registerTool("take", { inputSchema }, (args) => ({ entries: Object.entries(args) }));
    const { type, properties, required } = (await client.listTools()).tools[0].inputSchema;
    assert.deepEqual([type, required], ["object", ["name"]]);
    assert.deepEqual(properties.name, { type: "string", description: "Who." });
    const { entries } = (await call("take", { name: "ada", other: 1 })).structuredContent;
    assert.deepEqual(Object.fromEntries(entries), { name: "ADA", times: 2 });
    assert.equal(entries.length, 2);
  });

  test(`an async callback in ${form} runs once, and one that throws fails only its call`, async (t) => {
    const { server, call } = await connected(t);
    let runs = 0;
    const refuse = async () => {
      runs++;
      throw new ToolError("The database is down.");
    };
    const fields = [
      z.string().refine(refuse),
      z.string().refine(refuse).min(1).describe("Who.").optional(),
      z.string().superRefine(refuse),
      z.string().transform(refuse),
      z.preprocess(refuse, z.string()),
      z.lazy(() => z.union([z.number(), z.string().refine(refuse)])),
    ];
    for (const [n, user] of fields.entries()) {
      server.registerTool(`t${n}`, { inputSchema: make({ user }) }, () => "ran");
      assert.equal(textOf(await call(`t${n}`, { user: "ada" })), "The database is down.");
      assert.equal(runs, n + 1);
    }
  });

  test(`an exactly optional field of ${form} may be left out`, async (t) => {
    const { server, call } = await connected(t);
    server.registerTool("take", { inputSchema: make({ note: z.string().exactOptional() }) }, (args) => args);
    assert.deepEqual((await call("take", {})).structuredContent, {});
  });

  test(`the refinements of ${form} keep the handler from running, and name each path`, async (t) => {
    const { server, call } = await connected(t);
    const inputSchema = make({
      "a/b": z.array(z.number().refine((n) => n % 2 === 0, "must be even")),
      user: z.string().refine(async (user) => user === "ada", "is unknown"),
    });
    let runs = 0;
    server.registerTool("take", { inputSchema }, () => ++runs);
    const refused = await call("take", { "a/b": [2, 3], user: "bob" });
    assert.equal(refused.structuredContent.code, "invalidInput");
    assert.match(textOf(refused), /\/a~1b\/1: must be even; \/user: is unknown/);
    assert.deepEqual((await call("take", { "a/b": [2], user: "ada" })).structuredContent, { result: 1 });
  });

  test(`${form} has named types inline, and references only for recursion`, async (t) => {
    const { server, client, call } = await connected(t);
    const point = z.object({ x: z.number() }).meta({ id: `Point in ${form}`.replaceAll(" ", "") });
    const tree = z.object({ value: z.number(), children: z.lazy(() => z.array(tree)) });
    server.registerTool("flat", { inputSchema: make({ from: point, to: point }) }, () => "ok");
    server.registerTool("deep", { inputSchema: make({ "my tree": tree, list: z.array(tree) }) }, () => "ok");
    const [flat] = (await client.listTools()).tools;
    assert.doesNotMatch(JSON.stringify(flat), /\$ref|\$defs/);
    assert.deepEqual(flat.inputSchema.properties.to.properties, { x: { type: "number" } });
    const nest = (value) => ({ value: 1, children: [{ value: 2, children: [{ value, children: [] }] }] });
    assert.equal(textOf(await call("deep", { "my tree": nest(3), list: [nest(3)] })), "ok");
    const refused = await call("deep", { "my tree": nest("x"), list: [nest("x")] });
    const paths = refused.structuredContent.errors.map(({ path }) => path).sort();
    assert.deepEqual(paths, ["/list/0/children/0/children/0/value", "/my tree/children/0/children/0/value"]);
  });

  test(`${form} as an output schema fills in and strips what is sent`, async (t) => {
    const { server, client, call } = await connected(t);
    const outputSchema = make({ n: z.number(), unit: z.string().default("m") });
    server.registerTool("plain", { outputSchema }, () => ({ n: 1, secret: true }));
    server.registerTool("whole", { outputSchema }, () => ({ content: [], structuredContent: { n: 1 } }));
    const failure = { content: [{ type: "text", text: "no" }], isError: true };
    server.registerTool("failing", { outputSchema }, () => failure);
    assert.deepEqual((await client.listTools()).tools[0].outputSchema.required, ["n", "unit"]);
    for (const name of ["plain", "whole"]) {
      assert.deepEqual((await call(name)).structuredContent, { n: 1, unit: "m" });
    }
    assert.equal(textOf(await call("failing")), "no");
  });
}

test("a JSON Schema is listed unchanged and enforced", async (t) => {
  const { server, client, call } = await connected(t);
  const inputSchema = {
    type: "object",
    properties: { n: { $ref: "#/$defs/n" } },
    $defs: { n: { minimum: 1 } },
  };
  server.registerTool("take", { inputSchema }, (args) => args);
  assert.deepEqual((await client.listTools()).tools[0].inputSchema, inputSchema);
  assert.deepEqual((await call("take", { n: 1, more: 2 })).structuredContent, { n: 1, more: 2 });
  assert.equal((await call("take", { n: 0 })).isError, true);
});

test("a union of objects, and any library's Standard Schema, serve as input", async (t) => {
  const { server, call } = await connected(t);
  const union = z.discriminatedUnion("is", [
    z.object({ is: z.literal("a") }),
    z.object({ is: z.literal("b") }),
  ]);
  const jsonSchema = { input: () => ({ type: "object" }) };
  const callable = Object.assign(() => {}, {
    "~standard": { jsonSchema, validate: () => ({ value: "seen" }) },
  });
  server.registerTool("union", { inputSchema: union }, ({ is }) => is);
  server.registerTool("callable", { inputSchema: callable }, (value) => value);
  assert.equal(textOf(await call("union", { is: "b" })), "b");
  assert.equal(textOf(await call("callable")), "seen");
});

test("the context comes first without a schema, and second with an empty record", async (t) => {
  const { server, call } = await connected(t);
  const describe = (...given) => ({ count: given.length, version: given.at(-1).protocolVersion });
  server.registerTool("bare", {}, describe);
  server.registerTool("empty", { inputSchema: {} }, describe);
  assert.deepEqual((await call("bare")).structuredContent, { count: 1, version: "2026-07-28" });
  assert.deepEqual((await call("empty")).structuredContent, { count: 2, version: "2026-07-28" });
});

test("a bad definition is refused at registration, by name", (t) => {
  const server = newServer(t);
  const refuses = (config, message, callback = () => {}) =>
    assert.throws(() => server.registerTool("bad", config, callback), message);
  refuses({ inputSchema: "text" }, /tool "bad": inputSchema: expected a Standard Schema/);
  refuses({ inputSchema: { a: z.string(), b: { type: "string" } } }, /the field "b" is not a zod 4 schema/);
  refuses({ inputSchema: { when: z.date() } }, /tool "bad": inputSchema: Date cannot be represented/);
  refuses({ inputSchema: { "~standard": { validate() {} } } }, /cannot give its JSON Schema/);
  refuses({ inputSchema: z.string() }, /tool "bad": inputSchema must have "type": "object"/);
  refuses({ descripton: "x" }, /unknown key "descripton"; the nearest is "description"/);
  refuses({}, /tool "bad": the callback must be a function/, null);
});

test("a zod schema inside JSON Schema is refused, and one converted first is not", (t) => {
  const server = newServer(t);
  const register = (name) =>
    server.registerTool("take", { inputSchema: { type: "object", properties: { name } } }, () => {});
  assert.throws(() => register(z.string().min(3)), /\/properties\/name is a zod schema/);
  assert.ok(register(z.toJSONSchema(z.string().min(3))).enabled);
});

test("a pattern's flags hold, though JSON Schema has none", async (t) => {
  const { server, client, call } = await connected(t);
  const word = z.string().regex(/^a+$/i);
  const inputSchema = z.object({ one: word.describe("A word").optional(), two: word.regex(/^..$/) });
  server.registerTool("t", { inputSchema }, () => "ok");
  assert.equal(textOf(await call("t", { one: "A", two: "Aa" })), "ok");
  assert.equal((await call("t", { one: "b", two: "aa" })).isError, true);
  const { two } = (await client.listTools()).tools[0].inputSchema.properties;
  assert.deepEqual(two.allOf, [{ pattern: "^..$" }]);
});
