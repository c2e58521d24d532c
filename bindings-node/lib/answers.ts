// How the client answers a server's questions.

import { explain, ProtocolError, ProtocolErrorCode } from "./errors.js";
import { stringify } from "./json.js";
import { logError } from "./native.js";
import type * as mcp from "./protocol.js";

/** The signal tells that the question needs no answer any more. */
type Answerer<Params, Result> = (
  params: Params,
  question: { signal: AbortSignal },
) => Result | PromiseLike<Result>;

/** The client declares the capability for each callback that it has. One that throws fails the request. */
export interface Answerers {
  /** Answers forms and URL questions. */
  onelicitation?: Answerer<mcp.ElicitParams, mcp.ElicitUrlResult & { content?: mcp.JsonObject }>;
  onsampling?: Answerer<mcp.CreateMessageParams, mcp.CreateMessageResult>;
  onroots?: Answerer<mcp.JsonObject, mcp.ListRootsResult>;
}

/** All that a server learns of a callback's bug, whose text may hold paths or secrets. */
export const CALLBACK_FAILED = "The client's callback failed";

const CALLBACKS: Record<string, keyof Answerers> = {
  "elicitation/create": "onelicitation",
  "sampling/createMessage": "onsampling",
  "roots/list": "onroots",
};

export function capabilitiesOf({ onelicitation, onsampling, onroots }: Answerers): mcp.JsonObject {
  return {
    elicitation: onelicitation && { form: {}, url: {} },
    sampling: onsampling && {},
    roots: onroots && {},
  };
}

/** The result as JSON text, or an error's message and code. */
export async function answer(
  answerers: Answerers,
  { method, params = {} }: mcp.Notification,
  signal: AbortSignal,
  onFailure: (error: unknown) => void,
): Promise<[text: string, code?: number]> {
  const name = CALLBACKS[method];
  const callback = name && answerers[name];
  if (!callback) return [`The client has no callback for ${method}`, ProtocolErrorCode.MethodNotFound];
  try {
    return [stringify(await callback(params as never, { signal }))];
  } catch (error) {
    if (error instanceof ProtocolError) return [error.message, error.code];
    if (!signal.aborted) {
      logError(`the client's ${name} failed: ${explain(error)}`);
      onFailure(error);
    }
    return [CALLBACK_FAILED, ProtocolErrorCode.InternalError];
  }
}
