// What is registered, and the handles by which a program changes it.

import { visibilityHook } from "./access.js";
import type { Access } from "./access.js";
import type { Handler } from "./call.js";
import { inCamelCase } from "./casing.js";
import { refuseFunctions } from "./checks.js";
import type { Dispatcher } from "./dispatcher.js";
import { stringify } from "./json.js";
import { logError } from "./native.js";
import type { Kind } from "./native.js";
import { isStandard } from "./schema.js";

export interface Entry {
  /** The object that the engine reads, but for a `visible` test. */
  fields: object;
  handler: Handler;
}

export interface Definition extends Entry {
  kind: Kind;
  /** The name, URI or URI template. */
  key: string;
  completions?: Entry[];
  /** How the callback's parameters seem to be mistaken. */
  misfit?: string | undefined;
}

/**
 * A definition's handle. Each change is announced to clients, and calls that are under way go on as they
 * began.
 */
export interface Registered<Updates> {
  /** Whether clients can see it. */
  readonly enabled: boolean;
  enable(): void;
  disable(): void;
  /** Changes the fields given and keeps the others. If that fails, nothing has changed. */
  update(updates: Updates & { enabled?: boolean }): void;
  remove(): void;
}

export class Catalog {
  readonly #dispatcher: Dispatcher;
  /** What the engine has, by kind and key. */
  readonly #listed = new Map<string, Definition>();
  /** What ends each handle, enabled or not, by kind and key. */
  readonly #handles = new Map<string, Set<() => void>>();

  constructor(dispatcher: Dispatcher) {
    this.#dispatcher = dispatcher;
  }

  /** `define` makes a definition from all that the program has said of it. */
  register<Spec extends object>(spec: Spec, define: (spec: Spec) => Definition): Registered<Partial<Spec>> {
    let current = define(spec);
    let isRemoved = false;
    this.#add(current, false);
    const isListed = (): boolean => this.#listed.get(slot(current)) === current;
    const end = (): void => void (isRemoved = true);
    this.#track(current, end);
    const update = ({ enabled = isListed(), ...changes }: Partial<Spec> & { enabled?: boolean }): void => {
      if (isRemoved) throw new Error(`${current.kind} "${current.key}" has been removed`);
      const isChanged = Object.keys(changes).length > 0;
      if (!isChanged && enabled === isListed()) return;
      const changed = { ...spec, ...changes };
      const next = isChanged ? define(changed) : current;
      this.#swap(isListed() ? current : undefined, enabled ? next : undefined);
      this.#untrack(current, end);
      this.#track(next, end);
      [spec, current] = [changed, next];
    };
    return {
      get enabled() {
        return isListed();
      },
      enable: () => update({ enabled: true } as never),
      disable: () => update({ enabled: false } as never),
      update,
      remove: () => {
        if (isListed()) this.#unlist(current.kind, current.key);
        this.#untrack(current, end);
        end();
      },
    };
  }

  /** Also removes what is disabled. */
  remove(kind: Kind, key: string): boolean {
    const wasListed = this.#unlist(kind, key);
    this.#handles.get(slot({ kind, key }))?.forEach((end) => end());
    return this.#handles.delete(slot({ kind, key })) || wasListed;
  }

  #track(definition: Definition, end: () => void): void {
    this.#handles.set(slot(definition), (this.#handles.get(slot(definition)) ?? new Set()).add(end));
  }

  #untrack(definition: Definition, end: () => void): void {
    const ends = this.#handles.get(slot(definition));
    if (ends?.delete(end) && ends.size === 0) this.#handles.delete(slot(definition));
  }

  #unlist(kind: Kind, key: string): boolean {
    const wasListed = translated(() => this.#dispatcher.engine.remove(kind, key));
    this.#listed.delete(slot({ kind, key }));
    return wasListed;
  }

  /** The new one goes in first, because only that can be refused. */
  #swap(old: Definition | undefined, next: Definition | undefined): void {
    const isInPlace = old?.key === next?.key;
    if (next) this.#add(next, isInPlace);
    if (!old) return;
    const losesCompletions = (old.completions ?? []).some(
      ({ fields }) => !next?.completions?.some((kept) => stringify(kept.fields) === stringify(fields)),
    );
    if (isInPlace && !losesCompletions) return;
    // The engine drops completions only with their owner.
    this.#unlist(old.kind, old.key);
    if (isInPlace && next) this.#add(next, false);
  }

  #add(definition: Definition, replace: boolean): void {
    const label = `${definition.kind} "${definition.key}"`;
    const define = (kind: Kind, entry: Entry): void => {
      const { visible, ...fields }: Access = entry.fields;
      refuseFunctions(fields, label);
      const [misplaced] =
        Object.entries(fields).find(([key, value]) => !key.endsWith("putSchema") && isStandard(value)) ?? [];
      if (misplaced) {
        const place = kind === "prompt" || kind === "resource" ? "argsSchema" : "inputSchema";
        throw new TypeError(`${label}: unknown key "${misplaced}"; the arguments' schema goes in "${place}"`);
      }
      const [text, test] = [stringify(fields), visibilityHook(visible, label)];
      const handler = { ...entry.handler, target: { kind, name: definition.key } };
      translated(() => this.#dispatcher.define(kind, text, handler, test, replace));
    };
    define(definition.kind, definition);
    this.#listed.set(slot(definition), definition);
    if (definition.misfit) logError(`${label}: ${definition.misfit}`);
    for (const completion of definition.completions ?? []) define("completion", completion);
  }
}

function slot({ kind, key }: Pick<Definition, "kind" | "key">): string {
  return `${kind} ${key}`;
}

function translated<T>(action: () => T): T {
  try {
    return action();
  } catch (error) {
    const complaint = inCamelCase(error);
    if (complaint.message.endsWith('inputSchema must have "type": "object"')) {
      complaint.message += "; name each argument, as in z.object({ text: z.string() })";
    }
    throw complaint;
  }
}
