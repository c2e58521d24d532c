// Values that a tool hands out for use in later calls.

import { bindMethods } from "./bound.js";
import type { Call } from "./call.js";
import { checkedName, refuseUnknown } from "./checks.js";
import { parse, stringify } from "./json.js";
import type { Eventual } from "./native.js";

export interface HandleOptions {
  /** Seconds, in place of `state.ttl`. */
  ttl?: number;
  /** Whether the handle opens only once. */
  once?: boolean;
}

/** The handles of one call's caller. A refusal is a `ToolError` that tells the model what to do. */
export class Handles {
  readonly #call: Call;

  /** @internal */
  constructor(call: Call) {
    this.#call = call;
  }

  /** Seals a JSON value, so that only this caller can have it opened, and only for `scope`. */
  async seal(scope: string, value: unknown, options: HandleOptions = {}): Promise<string> {
    refuseUnknown(options, ["ttl", "once"], "a handle");
    const { ttl, once = false } = options;
    if (ttl !== undefined && !(Number.isFinite(ttl) && ttl >= 0)) {
      throw new TypeError("ttl must be a number of seconds, zero or more");
    }
    const text = stringify(value);
    return (await this.#use(scope, ({ engine, id }) => engine.sealHandle(id, scope, text, once, ttl)))!;
  }

  /** The value in a handle of this caller and `scope`. */
  async open<Value = unknown>(scope: string, handle: string): Promise<Value> {
    return parse((await this.#use(scope, ({ engine, id }) => engine.openHandle(id, scope, handle)))!);
  }

  /** Kills the handles that this caller has been given for `scope`. Later ones live. */
  async revoke(scope: string): Promise<void> {
    await this.#use(scope, ({ engine, id }) => engine.revokeHandles(id, scope));
  }

  #use(scope: string, action: (call: Call) => Eventual): Promise<string | null> {
    checkedName("a scope", scope);
    return this.#call.dispatcher.stored(() => action(this.#call));
  }
}

bindMethods(Handles);
