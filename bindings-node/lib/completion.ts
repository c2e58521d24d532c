// Suggestions for a prompt's arguments and a template's variables.

import type { ServerContext } from "./context.js";
import { isObject } from "./json.js";
import type { Completion } from "./protocol.js";
import type { Schema, StandardSchema } from "./schema.js";

/** Gets what has been typed so far, and the arguments that are already filled in. */
export type CompleteCallback = (
  value: string,
  context: { arguments: Record<string, string> },
  ctx: ServerContext,
) => readonly string[] | Completion | PromiseLike<readonly string[] | Completion>;

export type Completers = Record<string, CompleteCallback>;

/** How zod links a schema to the one that `.optional()`, `.describe()` and the like were called on. */
interface Derived {
  _zod?: { def: { innerType?: Derived; in?: Derived }; parent?: Derived };
  clone?(): unknown;
}

const completers = new WeakMap<object, CompleteCallback>();

/** Gives one field of an `argsSchema` its suggestions, and returns that field. */
export function completable<S extends StandardSchema>(schema: S, complete: CompleteCallback): S {
  // Two fields may be made from one schema, and each keeps its own suggestions.
  const field = completers.has(schema) ? (((schema as Derived).clone?.() ?? schema) as S) : schema;
  completers.set(field, complete);
  return field;
}

/** The callbacks that `completable` gave to the fields of a zod object or of a plain record. */
export function completersOf(schema: Schema | undefined): Completers {
  const fields = schema && "~standard" in schema ? (schema as { shape?: unknown }).shape : schema;
  const found = Object.entries(isObject(fields) ? fields : {}).map(([name, field]) => [
    name,
    completerOf(field),
  ]);
  return Object.fromEntries(found.filter(([, complete]) => complete));
}

function completerOf(field: unknown): CompleteCallback | undefined {
  if (!isObject(field)) return undefined;
  const { _zod } = field as Derived;
  const inner = _zod?.def.innerType ?? _zod?.def.in;
  return completers.get(field) ?? completerOf(_zod?.parent) ?? completerOf(inner);
}
