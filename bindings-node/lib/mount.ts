// The endpoint inside the application's own HTTP server.

import { AsyncResource } from "node:async_hooks";

import { vouchedBy } from "./access.js";
import type { Vouched } from "./access.js";
import type { Dispatcher } from "./dispatcher.js";
import { Exchange } from "./exchange.js";
import type { Body } from "./exchange.js";
import { stringify } from "./json.js";
import { logError } from "./native.js";
import type { Head, MountEvent } from "./native.js";

/** What a request's calls have of it. They may outlast its response. */
export interface MountedRequest {
  readonly scope: AsyncResource;
  readonly vouched: Vouched | undefined;
}

/** The request cannot reach the engine. The reason is in the log, and the client gets only the status. */
export class Unserved extends Error {
  constructor(readonly status: number) {
    super();
  }
}

export class Mount {
  /** Each stays until the engine has forgotten it. */
  readonly requests = new Map<number, MountedRequest>();
  readonly #exchanges = new Map<number, Exchange>();
  readonly #dispatcher: Dispatcher;
  #started: Promise<boolean> | undefined;
  #lastId = 0;

  constructor(dispatcher: Dispatcher) {
    this.#dispatcher = dispatcher;
  }

  /** Tells whether it has started. After a failure, the next request tries again. */
  start(): Promise<boolean> {
    return (this.#started ??= this.#dispatcher.serveMount().then(
      () => true,
      (error: Error) => {
        if (this.#dispatcher.isClosed) return false;
        logError(`the mount cannot start: ${error.message}`);
        this.#started = undefined;
        return false;
      },
    ));
  }

  /** Its calls run in the caller's async context. `auth` is whom the application has signed in. */
  async open(head: Head, body: Body | undefined, auth: unknown): Promise<Exchange> {
    const scope = new AsyncResource("TrunnionRequest");
    if (!body) {
      throw this.#mistake(
        "its body has already been read. Mount the server before body parsers, or pass it the parsed body",
      );
    }
    if (!(await this.start())) throw new Unserved(503);
    const dispatcher = this.#dispatcher;
    // Zero stands for no request.
    const id = (this.#lastId = (this.#lastId + 1) >>> 0 || 1);
    const { vouched, principal, fault } = callerOf(auth);
    try {
      dispatcher.engine.openExchange(id, { ...head, principal });
      this.requests.set(id, { scope, vouched });
    } catch (error) {
      const cure = "req.auth and authInfo take an AuthInfo, or a principal such as { subject, scopes }";
      throw this.#mistake(`${((fault ?? error) as Error).message}; ${cure}`);
    }
    dispatcher.hold();
    const exchange = new Exchange(dispatcher.engine, id, body, () => {
      this.#exchanges.delete(id);
      dispatcher.release();
    });
    this.#exchanges.set(id, exchange);
    return exchange;
  }

  handle(event: MountEvent): void {
    const exchange = this.#exchanges.get(event[1]);
    switch (event[0]) {
      case "hungry":
        return void exchange?.feed();
      case "part":
        return exchange?.give({ data: this.#dispatcher.engine.takePart(), more: event[2], head: event[3] });
      case "broken":
        return exchange?.break();
      case "forgotten":
        this.requests.delete(event[1]);
    }
  }

  #mistake(message: string): Unserved {
    logError(`a mounted request cannot be served: ${message}`);
    return new Unserved(500);
  }
}

/** What cannot be converted goes on as an empty text, which the engine refuses only if it needs a principal. */
function callerOf(auth: unknown): { vouched?: Vouched; principal?: string; fault?: unknown } {
  if (auth == null) return {};
  try {
    const vouched = vouchedBy(auth);
    return { vouched, principal: stringify(vouched.principal) };
  } catch (fault) {
    return { principal: "", fault };
  }
}
