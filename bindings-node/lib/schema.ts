// From the three ways to give a schema to JSON Schema for the engine, and a validator to run after the
// engine's.

import { inlineDefinitions, relocate } from "./json-schema.js";
import { isObject, pointerStep } from "./json.js";
import type { JsonObject } from "./protocol.js";

export interface Issue {
  readonly message: string;
  readonly path?: readonly (PropertyKey | { readonly key: PropertyKey })[] | undefined;
}

export type Verdict =
  { readonly value: unknown; readonly issues?: undefined } | { readonly issues: readonly Issue[] };
export type Validator = (value: unknown) => Verdict | Promise<Verdict>;
export type Side = "input" | "output";

/** A Standard Schema that can give its JSON Schema, as those of zod 4 can. */
export interface StandardSchema {
  readonly "~standard": {
    readonly validate: Validator;
    readonly jsonSchema: Record<Side, (options: { target: "draft-2020-12" }) => JsonObject>;
    readonly types?: Record<Side, unknown> | undefined;
  };
}

export type Fields = Record<string, StandardSchema>;
export type JsonSchema = JsonObject & { "~standard"?: never };
export type Schema = StandardSchema | Fields | JsonSchema;

type TypeOf<S extends StandardSchema, On extends Side> = NonNullable<S["~standard"]["types"]>[On];
type Flat<T> = { [K in keyof T]: T[K] } & {};
type OptionalKeys<T> = { [K in keyof T]: undefined extends T[K] ? K : never }[keyof T];
type WithOptionals<T> = Flat<Omit<T, OptionalKeys<T>> & Partial<Pick<T, OptionalKeys<T>>>>;

/** The type that a schema takes or gives. JSON Schema tells the compiler nothing, so it has `Otherwise`. */
export type Infer<S, On extends Side, Otherwise> = S extends StandardSchema
  ? TypeOf<S, On>
  : S extends Fields
    ? WithOptionals<{ -readonly [K in keyof S]: TypeOf<S[K], On> }>
    : Otherwise;

/** What zod says of a field that may be left out. Standard Schema has no word for it. */
interface ZodField extends StandardSchema {
  readonly _zod: { readonly optin?: string; readonly optout?: string };
}

interface ZodSchema extends StandardSchema {
  readonly _zod: {
    readonly def: {
      type: string;
      pattern?: RegExp;
      checks?: { _zod: { def: { check: string; pattern?: RegExp } } }[];
    };
  };
  safeParseAsync?(value: unknown): Promise<{ data?: unknown; error?: { issues: readonly Issue[] } }>;
}

export interface ReadSchema {
  json?: JsonObject;
  validate?: Validator;
}

/** An error's message names no more issues than this, however many a large input has. */
const MAX_ISSUES = 20;

const FOR_ZOD_3 =
  'it is from zod 3. Run "npm install zod@4" and import from "zod", or convert it with zod-to-json-schema';
const FOR_ZOD_MINI =
  'it is from zod/mini, or from zod before 4.2, such as the "zod/v4" in 3.25. ' +
  'Run "npm install zod@4" and import from "zod", or give z.toJSONSchema(z.object(…))';

/** `label` names the schema in errors. */
export function readSchema(schema: Schema | undefined, side: Side, label: string): ReadSchema {
  if (schema === undefined) return {};
  try {
    return read(schema, side);
  } catch (cause) {
    throw new TypeError(`${label}: ${(cause as Error).message}`, { cause });
  }
}

export function pointerOf({ path = [] }: Issue): string {
  return path.map((step) => `/${pointerStep(typeof step === "object" ? step.key : step)}`).join("");
}

export function describeIssues(issues: readonly Issue[]): string[] {
  return issues
    .slice(0, MAX_ISSUES)
    .map((issue) => [pointerOf(issue), issue.message].filter(Boolean).join(": "));
}

function read(schema: unknown, side: Side): ReadSchema {
  if (isZod3(schema)) throw new Error(`this schema cannot give its JSON Schema; ${FOR_ZOD_3}`);
  if (isStandard(schema)) {
    const { json, validate } = derive(schema, side);
    // A union of objects has no type of its own, and the protocol wants one.
    if (side === "input") json.type ??= "object";
    return { json, validate };
  }
  if (!isObject(schema))
    throw new Error("expected a Standard Schema, a record of zod fields or a JSON Schema");
  const members = Object.entries(schema);
  if (members.length > 0 && !members.some(([, member]) => isStandard(member) || isZod3(member))) {
    refuseNestedZod(schema);
    return { json: schema };
  }
  const stranger = members.find(([, member]) => !isStandard(member) || !("_zod" in member));
  if (stranger) {
    const cure = isZod3(stranger[1]) ? FOR_ZOD_3 : "make every field one, or use JSON Schema throughout";
    throw new Error(`the field "${stranger[0]}" is not a zod 4 schema; ${cure}`);
  }
  return readFields(members as [string, ZodField][], side);
}

export function isStandard(value: unknown): value is StandardSchema {
  // Some libraries' schemas are functions.
  return (isObject(value) || typeof value === "function") && "~standard" in value;
}

/** Before 3.24 it is no Standard Schema, and would pass for JSON Schema. */
function isZod3(value: unknown): boolean {
  return isObject(value) && isObject(value._def) && "typeName" in value._def && !("_zod" in value);
}

/** Written as JSON, a zod schema would list its internals and lose its rules. */
function refuseNestedZod(value: unknown, path = ""): void {
  if (typeof value !== "object" || value === null) return;
  if (isZod3(value) || (isStandard(value) && "_zod" in value))
    throw new Error(`${path} is a zod schema inside plain data; use z.object(), or JSON Schema throughout`);
  for (const [key, member] of Object.entries(value)) refuseNestedZod(member, `${path}/${pointerStep(key)}`);
}

function derive(schema: StandardSchema, side: Side): Required<ReadSchema> {
  const standard = schema["~standard"];
  if (!standard.jsonSchema) {
    const cure =
      "_zod" in schema ? FOR_ZOD_MINI : "convert it with its library's converter, or write JSON Schema";
    throw new Error(`this schema cannot give its JSON Schema; ${cure}`);
  }
  let hasCallbacks = false;
  const override = ({ zodSchema, jsonSchema }: { zodSchema: ZodSchema; jsonSchema: JsonObject }): void => {
    dropFlaggedPatterns(zodSchema, jsonSchema);
    hasCallbacks ||= mayRunCallback(zodSchema);
  };
  const libraryOptions = "_zod" in schema ? { override } : undefined;
  const options = { target: "draft-2020-12", libraryOptions } as const;
  const json = inlineDefinitions(standard.jsonSchema[side](options));
  const parseAsync = (schema as ZodSchema).safeParseAsync?.bind(schema);
  if (!hasCallbacks || !parseAsync) return { json, validate: (value) => standard.validate(value) };
  // zod's `validate` makes a synchronous attempt first and abandons its promises. An async callback would run
  // twice, and one that throws would end the process as an unhandled rejection.
  return {
    json,
    validate: (value) =>
      parseAsync(value).then(({ data, error }) => (error ? { issues: error.issues } : { value: data })),
  };
}

/** JSON Schema has no flags, so the engine would refuse what `/a/i` admits. zod still checks these. */
function dropFlaggedPatterns({ _zod: { def } }: ZodSchema, json: JsonObject): void {
  const patterns = [def.pattern, ...(def.checks ?? []).map((check) => check._zod.def.pattern)];
  for (const { source } of patterns.filter((pattern) => /[imsv]/.test(pattern?.flags ?? "")) as RegExp[]) {
    if (json.pattern === source) delete json.pattern;
    if (!Array.isArray(json.allOf)) continue;
    const kept = json.allOf.filter(({ pattern }) => pattern !== source);
    if (kept.length > 0) json.allOf = kept;
    else delete json.allOf;
  }
}

function mayRunCallback({ _zod: { def } }: ZodSchema): boolean {
  return def.type === "pipe" || (def.checks ?? []).some((check) => check._zod.def.check === "custom");
}

function readFields(fields: [string, ZodField][], side: Side): ReadSchema {
  const derived = fields.map(([key, field]) => ({ key, field, ...derive(field, side) }));
  const properties = derived.map(({ key, json }) => [key, relocate(json, ["properties", key])]);
  const required = fields.filter(([, { _zod }]) => !(side === "input" ? _zod.optin : _zod.optout));
  const json: JsonObject = { type: "object", properties: Object.fromEntries(properties) };
  if (required.length > 0) json.required = required.map(([key]) => key);
  return { json, validate: (value) => validateFields(derived, value) };
}

function validateFields(
  fields: { key: string; field: ZodField; validate: Validator }[],
  value: unknown,
): Verdict | Promise<Verdict> {
  if (!isObject(value)) return { issues: [{ message: "expected an object" }] };
  const verdicts = fields.map(({ key, validate }) =>
    validate(Object.hasOwn(value, key) ? value[key] : undefined),
  );
  const merge = (settled: Verdict[]): Verdict => {
    const entries: [string, unknown][] = [];
    const issues: Issue[] = [];
    fields.forEach(({ key, field: { _zod } }, index) => {
      const verdict = settled[index]!;
      if (!verdict.issues) {
        if (verdict.value !== undefined) entries.push([key, verdict.value]);
        return;
      }
      // An `exactOptional` field may be absent, though it refuses `undefined`.
      if (_zod.optin && _zod.optout && !Object.hasOwn(value, key)) return;
      for (const { message, path = [] } of verdict.issues) issues.push({ message, path: [key, ...path] });
    });
    return issues.length > 0 ? { issues } : { value: Object.fromEntries(entries) };
  };
  const isAsync = verdicts.some((verdict) => verdict instanceof Promise);
  return isAsync ? Promise.all(verdicts).then(merge) : merge(verdicts as Verdict[]);
}
