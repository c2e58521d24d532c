// The link to a URL or a command.

import { engineOptions, inCamelCase } from "./casing.js";
import { refuseFunctions } from "./checks.js";
import { drain } from "./events.js";
import { isObject, stringify } from "./json.js";
import type { Link, OnResponse } from "./link.js";
import { addon } from "./native.js";
import type { NativeRemote, RemoteEvent } from "./native.js";
import type { EnvelopeOptions } from "./options.js";

/** A program that serves on stdio. No shell reads the arguments. */
export interface CommandTarget {
  command: string;
  args?: string[];
  /** Added to `PATH`, `HOME` and the like, which are all that the program inherits. */
  env?: Record<string, string | undefined>;
  cwd?: string;
}

/** A Streamable HTTP endpoint. */
export interface UrlTarget {
  url: string | URL;
  headers?: Record<string, string>;
}

export type RemoteTarget = string | URL | UrlTarget | CommandTarget;

/** The options for a server elsewhere. */
export interface RemoteOptions {
  /** Sent with every request, over those of the target. */
  headers?: Record<string, string>;
  /** A bearer token. */
  token?: string;
  /** Gets tokens by the client-credentials flow, with either a `clientSecret` or a `privateKey`. */
  oauth?: {
    clientId: string;
    clientSecret?: string;
    privateKey?: string;
    algorithm?: string;
    issuer?: string;
    scopes?: string[];
  };
  /** Signs what is sent, and checks what comes back. The one peer is the server. */
  envelope?: EnvelopeOptions;
  /** With it, the program's standard error goes to the log under this name. Otherwise it shares ours. */
  name?: string;
  /** Seconds for starting the program and for the handshake; 60 unless given. */
  connectTimeout?: number;
  /** The largest message that is taken. */
  messageBytes?: number;
}

/** Where the engine complains of the options that it has in snake_case. */
const ABOUT_SNAKE_CASE = /(?<=^client options: )(?:unknown option "|oauth|envelope).*/s;

/** The clients that have not finished closing. None is collected, and none outlives the process. */
const open = new Map<NativeRemote, Remote>();

function closeAll(): void {
  for (const native of open.keys()) native.close();
  for (const native of open.keys()) native.waitUntilClosed();
}

/** The engine's options for reaching `target`. */
export function remoteOptions(target: RemoteTarget, options: RemoteOptions): string {
  const place: Partial<CommandTarget & UrlTarget> =
    typeof target === "string" || target instanceof URL ? { url: target } : target;
  if (!isObject(place) || (place.url ?? place.command) === undefined) {
    throw new TypeError("a client connects to an McpServer, a URL, { url } or { command }");
  }
  refuseFunctions(place, "the client");
  const { command, args, oauth, envelope, ...rest } = { ...options, ...place };
  if (args !== undefined && (command === undefined || !Array.isArray(args))) {
    throw new TypeError("args must be an array, beside a command");
  }
  return stringify({
    ...rest,
    ...JSON.parse(engineOptions({ oauth, envelope })),
    command: command === undefined ? undefined : [command, ...(args ?? [])],
    headers: { ...headersOf(place), ...headersOf(options) },
  });
}

/** A spread would find a `Headers` or a `Map` empty, and names that differ in case would both be kept. */
function headersOf({ headers }: Pick<RemoteOptions, "headers">): object {
  const written: unknown = JSON.parse(stringify(headers ?? {}));
  if (!isObject(written)) throw new TypeError("headers must be a plain object");
  refuseFunctions(headers ?? {}, "headers");
  return Object.fromEntries(Object.entries(written).map(([name, value]) => [name.toLowerCase(), value]));
}

function badOption(complaint: string): TypeError {
  return new TypeError(complaint.replace(ABOUT_SNAKE_CASE, (message) => inCamelCase({ message }).message));
}

/** Not a `ProtocolError`, whose message a handler that connects would pass on to its own client. */
function unreachable(message: string): Error {
  return Object.assign(new Error(message), { code: "ERR_CONNECTION_FAILED" });
}

export class Remote implements Link {
  handshake = "";
  readonly #native: NativeRemote;
  readonly #onMessage: (message: string) => void;
  readonly #requests = new Map<number, OnResponse>();
  readonly #dialled: Promise<Error | undefined>;
  readonly #closed: Promise<void>;
  #onDialled!: (failure?: Error) => void;
  #onClosed!: () => void;
  #lastRequest = 0;
  #state: "connecting" | "open" | "watching" | "closing" | "closed" = "connecting";

  /** An abort that comes too late to stop the handshake gives a link that is closing. */
  static async dial(
    options: string,
    onMessage: (message: string) => void,
    signal: AbortSignal | undefined,
  ): Promise<Link> {
    const remote = new Remote(options, onMessage);
    const giveUp = (): void => void remote.close();
    signal?.addEventListener("abort", giveUp);
    const failure = await remote.#dialled;
    signal?.removeEventListener("abort", giveUp);
    if (failure === undefined) return remote;
    await remote.close();
    signal?.throwIfAborted();
    throw failure;
  }

  private constructor(options: string, onMessage: (message: string) => void) {
    this.#onMessage = onMessage;
    this.#dialled = new Promise((resolve) => (this.#onDialled = resolve));
    this.#closed = new Promise((resolve) => (this.#onClosed = resolve));
    this.#native = new addon.Remote(options, Remote.#waker(new WeakRef(this)));
    if (open.size === 0) process.on("exit", closeAll);
    open.set(this.#native, this);
    this.#holdIfBusy();
  }

  /** The addon holds this function strongly, so it must not lead back to the addon's object. */
  static #waker(reference: WeakRef<Remote>): () => void {
    return () => {
      const remote = reference.deref();
      if (remote) drain(remote.#native, (event: RemoteEvent) => remote.#handle(event));
    };
  }

  request(method: string, params: string, onResponse: OnResponse): number {
    return this.#send((request) => this.#native.request(request, method, params), onResponse);
  }

  watch(uris: string, onResponse: OnResponse): number {
    return this.#send(
      (request) => this.#native.watch(request, uris),
      (response) => {
        if (this.#state === "open" && "result" in JSON.parse(response)) this.#state = "watching";
        onResponse(response);
      },
    );
  }

  cancel(id: number): void {
    this.#native.cancel(id);
  }

  answer(question: number, text: string, code?: number): void {
    this.#native.answer(question, text, code);
  }

  close(): Promise<void> {
    if (this.#state !== "closed") this.#state = "closing";
    this.#native.close();
    this.#holdIfBusy();
    return this.#closed;
  }

  #send(send: (request: number) => number, onResponse: OnResponse): number {
    const request = (this.#lastRequest = (this.#lastRequest + 1) >>> 0);
    const id = send(request);
    this.#requests.set(request, onResponse);
    this.#holdIfBusy();
    return id;
  }

  #handle(event: RemoteEvent): void {
    switch (event[0]) {
      case "message":
        return this.#onMessage(event[1]);
      case "opened":
        this.handshake = event[1];
        if (this.#state === "connecting") this.#state = "open";
        this.#onDialled();
        break;
      case "failed":
        return this.#onDialled(event[2] ? badOption(event[1]) : unreachable(event[1]));
      case "answer":
        this.#requests.get(event[1])?.(event[2]);
        this.#requests.delete(event[1]);
        break;
      case "closed":
        this.#state = "closed";
        open.delete(this.#native);
        if (open.size === 0) process.off("exit", closeAll);
        // Another thread reports the handshake, and may be too late for a loop that nothing holds any more.
        this.#onDialled(unreachable("The client is closed"));
        this.#onClosed();
    }
    this.#holdIfBusy();
  }

  #holdIfBusy(): void {
    this.#native.keepAlive(this.#requests.size > 0 || (this.#state !== "open" && this.#state !== "closed"));
  }
}
