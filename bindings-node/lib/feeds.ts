// The callbacks for the audit trail and the log. The engine gives more only when a callback has done.

import { explain } from "./errors.js";
import { addon, logError } from "./native.js";
import type { Engine, NativeFeed } from "./native.js";

/** One event of the audit trail. It has the members that apply. */
export interface AuditEvent {
  /** RFC 3339, in UTC. */
  time: string;
  /** The same in Unix milliseconds. */
  timestampMs: number;
  phase: "request_received" | "request_success" | "request_error" | "lost";
  /** The same in the two events of one request. */
  serial?: string;
  server?: string;
  transport?: string;
  address?: string;
  subject?: string;
  tenant?: string;
  issuer?: string;
  clientId?: string;
  protocolVersion?: string;
  method?: string;
  name?: string;
  /** The JSON-RPC id. */
  id?: string | number;
  taskId?: string;
  traceId?: string;
  outcome?: string;
  /** The JSON-RPC error's. */
  code?: number;
  /** Why an envelope was refused. */
  reason?: string;
  durationMs?: number;
  /** In a `lost` event, how many the sink was too far behind to get. */
  events?: number;
}

/** If it gives a promise, the next event waits for that. */
export type AuditSink = (event: AuditEvent) => unknown;

/** If it gives a promise, the next entry waits for that. `info` is a named program's standard error. */
export type Logger = (level: "info" | "warning" | "error", message: string) => unknown;

type LogEntry = Parameters<Logger>;

export class Feed<Parcel> {
  readonly native: NativeFeed = new addon.Feed(Feed.#waker(new WeakRef(this)));
  #isDraining = false;

  /** `deliver` must not reject. */
  constructor(private readonly deliver: (parcel: Parcel) => Promise<void>) {}

  /** The addon holds this function strongly, and a callback may lead to its server. */
  static #waker<Parcel>(feed: WeakRef<Feed<Parcel>>): () => void {
    return () => {
      const alive = feed.deref();
      if (alive && !alive.#isDraining) void alive.#drain();
    };
  }

  async #drain(): Promise<void> {
    this.#isDraining = true;
    for (let text; (text = this.native.take(false)) !== null;) {
      await this.deliver(JSON.parse(text));
    }
    this.#isDraining = false;
  }
}

/** The trail goes to `sink` for as long as the feed is kept. */
export function auditFeed(engine: Engine, sink: AuditSink): Feed<AuditEvent[]> {
  if (typeof sink !== "function") throw new TypeError("auditSink must be a function");
  let isFailing = false;
  const feed = new Feed<AuditEvent[]>(async (events) => {
    for (const event of events) {
      try {
        await sink(event);
        isFailing = false;
      } catch (error) {
        // A sink that is down would otherwise fill the log.
        if (!isFailing) logError(`the audit sink failed: ${explain(error)}`);
        isFailing = true;
      }
    }
  });
  engine.setAuditSink(feed.native);
  return feed;
}

let logger: Logger | undefined;
let logFeed: Feed<LogEntry> | undefined;

/**
 * Sends the warnings and errors of every server in the process to `callback`; with none, to standard error
 * again. An entry that the callback fails on goes there too.
 */
export function setLogger(callback: Logger | undefined): void {
  if (callback !== undefined && typeof callback !== "function") {
    throw new TypeError("a logger must be a function");
  }
  logger = callback;
  if (!callback) return addon.resetLogger();
  if (!logFeed) {
    const { native } = (logFeed = new Feed(log));
    process.once("exit", () => {
      native.closeAfterLog();
      for (let text; (text = native.take(true)) !== null;) void log(JSON.parse(text));
    });
  }
  logFeed.native.carryLog();
}

/** Unless the logger gives a promise, this is done before it returns, as it must be at exit. */
async function log(entry: LogEntry): Promise<void> {
  if (!logger) return;
  try {
    const pending = logger(...entry) as PromiseLike<unknown> | undefined;
    if (typeof pending?.then === "function") await pending;
    logFeed?.native.confirm();
  } catch {
    // Left unconfirmed. To log this failure would call the logger again.
  }
}
