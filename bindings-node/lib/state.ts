// The options of sealing that are not JSON: secrets as bytes, and hooks.

import { asBytes } from "./content.js";
import type { ServerContext } from "./context.js";
import type { Dispatcher } from "./dispatcher.js";
import { hook } from "./hooks.js";
import { isObject } from "./json.js";

/** Takes the place of the encryption of request state. The engine still writes and checks the claims. */
export interface StateCodec {
  seal(claims: string): string | PromiseLike<string>;
  /** Must throw for a token that `seal` did not give. */
  unseal(token: string): string | PromiseLike<string>;
}

type Owner = string | null | undefined;
export type StatePrincipal = (ctx: ServerContext) => Owner | PromiseLike<Owner>;

export interface StateOptions {
  /**
   * The first seals and all open. Each has 32 bytes or more: given as they are, or as a literal, `env:NAME`,
   * `file:PATH` or `base64:DATA`. With none, only this server object can open what it has sealed.
   */
  secrets?: readonly (string | Uint8Array | ArrayBuffer)[];
  /** The time that a client has for one round, and the usual life of a handle. */
  ttl?: number;
  /** Whether a round's state is refused once it has been accepted. */
  singleUse?: boolean;
  /** What tokens are bound to, in place of the server's name. */
  audience?: string;
}

/** The options as the engine reads them. What is malformed is left for it to refuse. */
export function plainState(state: StateOptions | undefined): unknown {
  if (!isObject(state)) return state;
  const secrets = Array.isArray(state.secrets) ? state.secrets.map(secretText) : state.secrets;
  return { ...state, secrets };
}

export function setHooks(dispatcher: Dispatcher, codec?: StateCodec, principal?: StatePrincipal): void {
  const { engine } = dispatcher;
  if (codec !== undefined) {
    if (typeof codec?.seal !== "function" || typeof codec.unseal !== "function") {
      throw new TypeError("stateCodec must have the methods seal and unseal");
    }
    const seal = dispatcher.keep(hook((claims) => codec.seal(claims)));
    const unseal = dispatcher.keep(hook((token) => codec.unseal(token)));
    engine.setStateCodec(seal, unseal);
  }
  if (principal !== undefined) {
    if (typeof principal !== "function") throw new TypeError("statePrincipal must be a function");
    engine.setStatePrincipal(dispatcher.keep(hook((_, ctx) => principal(ctx))));
  }
}

function secretText(secret: unknown): unknown {
  const bytes = asBytes(secret);
  return bytes ? `base64:${Buffer.from(bytes).toString("base64")}` : secret;
}
