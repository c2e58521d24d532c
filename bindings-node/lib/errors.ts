import { inspect } from "node:util";

/**
 * A failure that the model should see. The client gets the message, and the structured content if there is
 * any.
 */
export class ToolError extends Error {
  override name = "ToolError";
  readonly structuredContent: unknown;

  constructor(message: string, options?: { structuredContent?: unknown; cause?: unknown }) {
    super(message, options);
    this.structuredContent = options?.structuredContent;
  }
}

/** The codes that JSON-RPC defines, and two of this package. */
export enum ProtocolErrorCode {
  ParseError = -32700,
  InvalidRequest = -32600,
  MethodNotFound = -32601,
  InvalidParams = -32602,
  InternalError = -32603,
  /** The connection broke during the request, which the server may have served. */
  ConnectionFailed = -33002,
  /** The code of a `RefusedError`. */
  Refused = -33003,
}

/** A JSON-RPC error. A handler throws it to send one, and the client rejects with it. */
export class ProtocolError extends Error {
  override name = "ProtocolError";

  constructor(
    readonly code: number,
    message: string,
    readonly data?: unknown,
  ) {
    super(message);
    if (!Number.isSafeInteger(code)) throw new TypeError("a ProtocolError's code must be an integer");
  }
}

/**
 * The resource that is being read does not exist. The client gets the error that its revision has for that.
 */
export class ResourceNotFoundError extends ProtocolError {
  override name = "ResourceNotFoundError";

  constructor(readonly uri?: string) {
    super(
      ProtocolErrorCode.InvalidParams,
      uri ? `Resource not found: ${uri}` : "Resource not found",
      uri && { uri },
    );
  }
}

/** The program's own rules do not let this caller make this call. The client gets the message. */
export class RefusedError extends ProtocolError {
  override name = "RefusedError";

  constructor(message: string) {
    super(ProtocolErrorCode.Refused, message);
  }
}

export type CancelKind = "client" | "host" | "timeout" | "shutdown";

const CANCEL_MESSAGES: Record<CancelKind, string> = {
  client: "The client cancelled the call",
  host: "The server cancelled the call",
  timeout: "The call timed out",
  shutdown: "The server is shutting down",
};

/** The reason of an aborted `ctx.signal`. Its name is the one that callers of `fetch` look for. */
export class CancelledError extends Error {
  override name = "AbortError";

  constructor(readonly kind: CancelKind) {
    super(CANCEL_MESSAGES[kind]);
  }
}

/** Anything can be thrown, even a value that throws when it is looked at. */
export function explain(thrown: unknown): string {
  try {
    return inspect(thrown);
  } catch {
    return "it threw a value that cannot be shown";
  }
}
