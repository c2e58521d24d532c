// Takes the engine's events on the event loop, and decides whether the server keeps that loop alive.

import { AsyncResource } from "node:async_hooks";
import { setImmediate } from "node:timers";

import { Call } from "./call.js";
import type { Handler } from "./call.js";
import { addon } from "./native.js";
import type { Engine, EngineEvent, Kind } from "./native.js";

/** After this many events, timers, I/O and the handlers' own promises get a turn. */
const EVENTS_PER_TURN = 128;

/** Servers with work in hand, which must not be collected even if the program has let go of them. */
const busy = new Set<Dispatcher>();

/** A transport or a test client. */
export interface Endpoint {
  readonly id: number;
  readonly stopped: Promise<void>;
}

interface OpenEndpoint extends Endpoint {
  onStopped(): void;
  onNotification: ((message: string) => void) | undefined;
}

export class Dispatcher {
  readonly engine: Engine;
  readonly #handlers = new Map<number, Handler>();
  readonly #watched = new Map<number, Call>();
  readonly #endpoints = new Map<number, OpenEndpoint>();
  readonly #requests = new Map<number, (response: string) => void>();
  #scope = new AsyncResource("TrunnionServer");
  #lastId = 0;
  #holds = 0;
  #isClosed = false;

  constructor(options: string) {
    this.engine = new addon.Engine(options, Dispatcher.#waker(new WeakRef(this)));
  }

  /** The engine holds this function strongly, so it must not lead back to the engine. */
  static #waker(dispatcher: WeakRef<Dispatcher>): () => void {
    return () => {
      const alive = dispatcher.deref();
      if (alive) alive.#drain();
    };
  }

  define(kind: Kind, definition: string, handler: Handler, replace: boolean): void {
    const id = this.#newId();
    this.engine.define(kind, definition, id, replace);
    this.#handlers.set(id, handler);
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
  serve(start: (endpoint: number) => void): Endpoint {
    const endpoint = this.#open(start);
    this.#scope = new AsyncResource("TrunnionServer");
    this.#hold();
    void endpoint.stopped.then(() => this.#release());
    return endpoint;
  }

  /**
   * Opens a client, which does not keep the loop alive. Its async context serves unless another is in use.
   */
  connect(start: (endpoint: number) => void, onNotification: (message: string) => void): Endpoint {
    const endpoint = this.#open(start, onNotification);
    if (this.#holds === 0) this.#scope = new AsyncResource("TrunnionServer");
    return endpoint;
  }

  /** Sends a client's request, and keeps the loop alive until its response. Gives the id that cancels it. */
  request(client: Endpoint, method: string, params: string, onResponse: (response: string) => void): number {
    const request = this.#newId();
    const id = this.engine.request(client.id, request, method, params);
    this.#requests.set(request, onResponse);
    this.#hold();
    return id;
  }

  async stop(endpoint: Endpoint): Promise<void> {
    this.#hold();
    this.engine.stop(endpoint.id);
    await endpoint.stopped;
    this.#release();
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.all([...this.#endpoints.values()].map((endpoint) => this.stop(endpoint)));
  }

  #open(start: (endpoint: number) => void, onNotification?: (message: string) => void): Endpoint {
    if (this.#isClosed) throw new Error("the server is closed");
    const id = this.#newId();
    start(id);
    let onStopped!: () => void;
    const stopped = new Promise<void>((resolve) => (onStopped = resolve));
    this.#endpoints.set(id, { id, stopped, onStopped, onNotification });
    return { id, stopped };
  }

  #drain(): void {
    for (let count = 0; count < EVENTS_PER_TURN; count++) {
      const event = this.engine.nextEvent();
      if (event === null) return;
      this.#handle(JSON.parse(event));
    }
    setImmediate(() => this.#drain());
  }

  /** Never throws, because the engine does not wake a loop that left events behind. */
  #handle(event: EngineEvent): void {
    switch (event[0]) {
      case "call":
        return this.#scope.runInAsyncScope(this.#start, this, event);
      case "cancelled":
        return this.#watched.get(event[1])?.abort(event[2]);
      case "released":
        return void this.#handlers.delete(event[1]);
      case "stopped":
        this.#endpoints.get(event[1])?.onStopped();
        return void this.#endpoints.delete(event[1]);
      case "notification":
        return this.#endpoints.get(event[1])?.onNotification?.(event[2]);
      case "answer":
        this.#requests.get(event[1])?.(event[2]);
        this.#requests.delete(event[1]);
        return this.#release();
    }
  }

  #start(event: Extract<EngineEvent, { 0: "call" }>): void {
    const call = new Call(this.engine, event[1], this.#handlers.get(event[2])!, this.#watched);
    call.runInAsyncScope(call.start, call, event[3], event[4] ?? "");
  }

  #newId(): number {
    return (this.#lastId = (this.#lastId + 1) >>> 0);
  }

  #hold(): void {
    if (this.#holds++ > 0) return;
    busy.add(this);
    this.engine.keepAlive(true);
  }

  #release(): void {
    if (--this.#holds > 0) return;
    busy.delete(this);
    this.engine.keepAlive(false);
  }
}
