// What a handler can learn about its call, and do during it. Nothing is fetched until it is asked for.

import type { Call } from "./call.js";
import { parse, stringify } from "./json.js";
import type {
  Implementation,
  JsonObject,
  LoggingLevel,
  Notification,
  Progress,
  RequestId,
} from "./protocol.js";

interface Details {
  requestId: RequestId;
  meta: JsonObject;
  protocolVersion: string;
  clientCapabilities: JsonObject;
  clientInfo?: Implementation;
  headers?: [string, string][];
}

/** The request as the official SDK presents it. */
export interface McpRequest {
  readonly id: RequestId;
  readonly method: string;
  readonly _meta: JsonObject;
  readonly signal: AbortSignal;
  log(level: LoggingLevel, data: unknown, logger?: string): Promise<void>;
  /** Sends `notifications/progress` or `notifications/message`. */
  notify(notification: Notification): Promise<void>;
}

/** The HTTP request as the official SDK presents it. */
export interface HttpRequest {
  readonly req: { readonly headers: Headers };
  closeSSE(): void;
}

export class ServerContext {
  readonly #call: Call;
  #parsed: Details | undefined;

  /** @internal */
  constructor(call: Call) {
    this.#call = call;
  }

  /** Aborts when the call is cancelled. Its reason is a `CancelledError`. */
  get signal(): AbortSignal {
    return this.#call.signal;
  }

  /** Unlike `signal.aborted`, this changes even while the handler holds the event loop. */
  get cancelled(): boolean {
    return this.#call.cancelKind !== null;
  }

  get requestId(): RequestId {
    return this.#details.requestId;
  }

  /** The request's `_meta`. */
  get meta(): JsonObject {
    return this.#details.meta;
  }

  /** The HTTP request's headers, by their names in lower case. Other transports have none. */
  get headers(): Record<string, string> | undefined {
    const { headers } = this.#details;
    return headers && Object.setPrototypeOf(Object.fromEntries(headers), null);
  }

  get protocolVersion(): string {
    return this.#details.protocolVersion;
  }

  get clientInfo(): Implementation | undefined {
    return this.#details.clientInfo;
  }

  get clientCapabilities(): JsonObject {
    return this.#details.clientCapabilities;
  }

  /**
   * Reports progress, which must rise, and restarts a tool's timeout. Tells whether the client was sent it.
   */
  reportProgress(progress: number, total?: number, message?: string): boolean {
    return this.#call.engine.reportProgress(this.#call.id, progress, total, message);
  }

  /** Sends the client a log message if it asked for this level, and tells whether it did. */
  log(level: LoggingLevel, data: unknown, logger?: string): boolean {
    const { engine, id } = this.#call;
    return engine.wantsLog(id, level) && engine.log(id, level, stringify(data ?? null), logger);
  }

  debug(data: unknown): boolean {
    return this.log("debug", data);
  }

  info(data: unknown): boolean {
    return this.log("info", data);
  }

  warning(data: unknown): boolean {
    return this.log("warning", data);
  }

  error(data: unknown): boolean {
    return this.log("error", data);
  }

  /**
   * Closes the HTTP connection of a 2025-11-25 client, which reconnects for the rest. Otherwise does nothing.
   */
  closeSseStream(): void {
    this.#call.engine.closeStream(this.#call.id);
  }

  get mcpReq(): McpRequest {
    const call = this.#call;
    return {
      id: this.requestId,
      method: call.handler.method,
      _meta: this.meta,
      get signal() {
        return call.signal;
      },
      log: async (level, data, logger) => void this.log(level, data, logger),
      notify: async (notification) => this.#notify(notification),
    };
  }

  get http(): HttpRequest | undefined {
    const { headers } = this.#details;
    if (!headers) return undefined;
    return {
      get req() {
        // `Headers` holds a value's bytes, one to a character.
        return {
          headers: new Headers(headers.map(([name, text]) => [name, Buffer.from(text).toString("latin1")])),
        };
      },
      closeSSE: () => this.closeSseStream(),
    };
  }

  get #details(): Details {
    return (this.#parsed ??= parse<Details>(this.#call.details));
  }

  #notify({ method, params = {} }: Notification): void {
    if (method === "notifications/progress") {
      const { progress, total, message } = params as Partial<Progress>;
      this.reportProgress(progress as number, total, message);
    } else if (method === "notifications/message") {
      this.log(params.level as LoggingLevel, params.data, params.logger as string | undefined);
    } else {
      throw new Error(`a call can send progress and log messages, not ${method}`);
    }
  }
}
