// Takes the engine's events on the event loop, and decides whether the server keeps that loop alive.

import { AsyncResource } from "node:async_hooks";

import { Call } from "./call.js";
import type { Handler } from "./call.js";
import { ToolError } from "./errors.js";
import { drain } from "./events.js";
import { auditFeed } from "./feeds.js";
import type { AuditSink } from "./feeds.js";
import type { Middleware } from "./middleware.js";
import { Mount } from "./mount.js";
import { addon } from "./native.js";
import type { CallEvent, Engine, EngineEvent, Eventual, Kind } from "./native.js";

/** Holds no request's values, even if a server is made or mounted in the course of one. */
const LOADING_SCOPE = new AsyncResource("TrunnionServer");

/** Servers with work in hand, which must not be collected even if the program has let go of them. */
const busy = new Set<Dispatcher>();

/** A transport or a test client. */
export interface Endpoint {
  readonly id: number;
  /** What the engine said when it opened, as JSON text. */
  readonly description: string;
  readonly stopped: Promise<void>;
}

type Start = (endpoint: number) => Eventual | void;

interface OpenEndpoint extends Omit<Endpoint, "description"> {
  onStopped(): void;
  onNotification: ((message: string) => void) | undefined;
}

export class Dispatcher {
  readonly engine: Engine;
  /** The calls whose signals wait for a cancellation. */
  readonly watched = new Map<number, Call>();
  /** Outermost first. It is replaced and never changed, so a call keeps the layers that it began with. */
  middleware: readonly Middleware[] = [];
  /** Kept here, so that it lives as long as the engine. */
  readonly auditFeed: object | undefined;
  readonly mount = new Mount(this);
  readonly #handlers = new Map<number, Handler>();
  /**
   * Running tasks and mounted calls outlast their requests, so each holds the loop while anything is served.
   */
  readonly #holding = new Set<Call>();
  readonly #tickets = new Map<number, (value: string | null, error?: string) => void>();
  readonly #endpoints = new Map<number, OpenEndpoint>();
  readonly #requests = new Map<number, (response: string) => void>();
  #scope = new AsyncResource("TrunnionServer");
  #lastId = 0;
  #holds = 0;
  #isClosed = false;
  #isMounted = false;
  #isServing = false;

  constructor(options: string, auditSink: AuditSink | undefined) {
    this.engine = new addon.Engine(options, Dispatcher.#waker(new WeakRef(this)));
    if (auditSink !== undefined) this.auditFeed = auditFeed(this.engine, auditSink);
  }

  /** The engine holds this function strongly, so it must not lead back to the engine. */
  static #waker(dispatcher: WeakRef<Dispatcher>): () => void {
    return () => {
      const alive = dispatcher.deref();
      if (alive) drain(alive.engine, (event: EngineEvent, text) => alive.#handle(event, text));
    };
  }

  get isClosed(): boolean {
    return this.#isClosed;
  }

  define(kind: Kind, fields: string, handler: Handler, test: Handler | undefined, replace: boolean): void {
    const [id, testId] = [this.#newId(), this.#newId()];
    this.engine.define(kind, fields, id, test && testId, replace);
    this.#handlers.set(id, handler);
    if (test) this.#handlers.set(testId, test);
  }

  /** Gives the number by which the engine can call a handler that belongs to no definition. */
  keep(handler: Handler): number {
    const id = this.#newId();
    this.#handlers.set(id, handler);
    return id;
  }

  /**
   * Opens a transport, which keeps the loop alive. Handlers run in the caller's async context from now on.
   */
  async serve(start: Start): Promise<Endpoint> {
    const endpoint = await this.#open(start, true);
    this.#isServing = true;
    this.hold();
    void endpoint.stopped.then(() => this.release());
    return endpoint;
  }

  /** Opens the mount, which keeps the loop alive only during a request. */
  async serveMount(): Promise<void> {
    if (!this.#isServing) this.#scope = LOADING_SCOPE;
    this.#isMounted = true;
    await this.#open((id) => this.engine.serveMount(id), false);
  }

  /**
   * Opens a client, which does not keep the loop alive. Its async context serves unless another is in use.
   */
  connect(start: Start, onNotification: (message: string) => void): Promise<Endpoint> {
    return this.#open(start, this.#holds === 0 && !this.#isMounted, onNotification);
  }

  /** Waits for what the store has yet to give, and keeps the loop alive until then. */
  async settled(eventual: Eventual): Promise<string | null> {
    if (typeof eventual !== "number") return eventual;
    this.hold();
    const [value, error] = await new Promise<[string | null, string?]>((resolve) => {
      this.#tickets.set(eventual, (...outcome) => resolve(outcome));
    });
    this.release();
    // As the addon throws it when it has no need to wait.
    if (error !== undefined) throw Object.assign(new Error(error), { code: "GenericFailure" });
    return value;
  }

  /** As `settled`, for what a tool asks of the store. A refusal is a `ToolError`. */
  async stored(ask: (engine: Engine) => Eventual): Promise<string | null> {
    try {
      return await this.settled(ask(this.engine));
    } catch (error) {
      // The addon has other codes for an argument of the wrong type, which is the program's bug.
      const { code, message } = error as Error & { code?: string };
      throw code === "GenericFailure" ? new ToolError(message) : error;
    }
  }

  releaseCall(call: Call): void {
    if (this.#holding.delete(call)) this.release();
  }

  /** Sends a client's request, and keeps the loop alive until its response. Gives the id that cancels it. */
  request(send: (request: number) => number, onResponse: (response: string) => void): number {
    const request = this.#newId();
    const id = send(request);
    this.#requests.set(request, onResponse);
    this.hold();
    return id;
  }

  async stop(endpoint: Omit<Endpoint, "description">): Promise<void> {
    this.hold();
    this.engine.stop(endpoint.id);
    await endpoint.stopped;
    this.release();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#endpoints.values()].map((endpoint) => this.stop(endpoint)));
  }

  async #open(start: Start, takesScope: boolean, onNotification?: (text: string) => void): Promise<Endpoint> {
    if (this.#isClosed) throw new Error("the server is closed");
    const id = this.#newId();
    let onStopped!: () => void;
    const stopped = new Promise<void>((resolve) => (onStopped = resolve));
    this.#endpoints.set(id, { id, stopped, onStopped, onNotification });
    // Beforehand, because a recovered task may start before the endpoint has opened.
    const earlierScope = this.#scope;
    const scope = takesScope ? (this.#scope = new AsyncResource("TrunnionServer")) : undefined;
    try {
      const description = (await this.settled(start(id) ?? null)) ?? "";
      // A `close` in the meantime found nothing to stop, and is waiting.
      if (this.#isClosed) this.engine.stop(id);
      return { id, description, stopped };
    } catch (error) {
      if (this.#scope === scope) this.#scope = earlierScope;
      this.#forget(id);
      throw error;
    }
  }

  #forget(endpoint: number): void {
    this.#endpoints.get(endpoint)?.onStopped();
    this.#endpoints.delete(endpoint);
    // The store has the tasks back, whether or not their handlers ever end.
    if (this.#endpoints.size === 0) this.#holding.forEach((call) => this.releaseCall(call));
  }

  #handle(event: EngineEvent, text: string): void {
    switch (event[0]) {
      case "call":
        return this.#start(event, text);
      case "cancelled":
        return this.watched.get(event[1])?.abort(event[2]);
      case "released":
        return void this.#handlers.delete(event[1]);
      case "settled":
        this.#tickets.get(event[1])?.(event[2], event[3]);
        return void this.#tickets.delete(event[1]);
      case "stopped":
        return this.#forget(event[1]);
      case "notification":
        return this.#endpoints.get(event[1])?.onNotification?.(event[2]);
      case "answer":
        this.#requests.get(event[1])?.(event[2]);
        this.#requests.delete(event[1]);
        return this.release();
      default:
        return this.mount.handle(event);
    }
  }

  #start(event: CallEvent, text: string): void {
    const handler = this.#handlers.get(event[2])!;
    const request = this.mount.requests.get(event[3]);
    // A hook's verdict may be kept for other requests.
    const scope = (handler.target && request?.scope) ?? this.#scope;
    const call = scope.runInAsyncScope(() => new Call(this, handler, event, text, request?.vouched));
    if ((call.taskId || request) && this.#endpoints.size > 0) {
      this.#holding.add(call);
      this.hold();
    }
    call.runInAsyncScope(call.start, call, event[4]);
  }

  #newId(): number {
    return (this.#lastId = (this.#lastId + 1) >>> 0);
  }

  /** Keeps the loop alive until `release`. */
  hold(): void {
    if (this.#holds++ > 0) return;
    busy.add(this);
    this.engine.keepAlive(true);
  }

  release(): void {
    if (--this.#holds > 0) return;
    busy.delete(this);
    this.engine.keepAlive(false);
  }
}
