// One mounted request and its response, of which one piece at a time crosses in each direction.

import { setImmediate, setTimeout } from "node:timers/promises";
import { isUint8Array } from "node:util/types";

import { stringify } from "./json.js";
import { logError } from "./native.js";
import type { Engine, ResponseHead } from "./native.js";

/** How long the rest of a refused body is read and thrown away, as by the engine's own listener. */
const DISCARD_MS = 5000;
const NOTHING = new Uint8Array();

/** Gives the next piece of a request's body, and whether more may follow. */
export type Body = () => Promise<[piece: Uint8Array, more: boolean]>;

export interface Part {
  /** Only the first has it. */
  head: ResponseHead | undefined;
  data: Uint8Array;
  more: boolean;
}

/** `isSpent` saves a trip to the engine, where a stream can tell that its last piece has been taken. */
export function streamedBody(pieces: AsyncIterator<Uint8Array>, isSpent = () => false): Body {
  return async () => {
    const { done, value } = await pieces.next();
    return done ? [NOTHING, false] : [value, !isSpent()];
  };
}

/** What a body parser has left: bytes, text or a JSON value. */
export function parsedBody(parsed: unknown): Body {
  let bytes = NOTHING as Uint8Array;
  try {
    if (parsed instanceof Uint8Array) bytes = parsed;
    else bytes = Buffer.from(typeof parsed === "string" ? parsed : stringify(parsed));
  } catch {
    // The client sent a number or a depth that did not survive parsing. The engine refuses the empty body.
  }
  return async () => [bytes, false];
}

/** Whether a header still holds once a parser has decoded the body. */
export function survivesParsing(name: string): boolean {
  return !/^content-(length|encoding)$/i.test(name);
}

export class Exchange {
  /** Called when the response cannot be finished, so that the connection must be dropped. */
  onbroken: (() => void) | undefined;
  /** Whether the request's body has been read to its end. */
  isRead = false;
  #isOpen = true;
  #hasBegun = false;
  #reading: Promise<void> | undefined;
  #onPart: ((part?: Part) => void) | undefined;

  constructor(
    private readonly engine: Engine,
    private readonly id: number,
    private readonly body: Body,
    private readonly onClosed: () => void,
  ) {
    void this.feed();
  }

  /** Asks for the response's next piece. Gives nothing if the exchange is closed first. */
  async next(): Promise<Part | undefined> {
    if (!this.#isOpen) return undefined;
    if (this.#hasBegun) this.engine.proceed(this.id);
    this.#hasBegun = true;
    return new Promise((resolve) => (this.#onPart = resolve));
  }

  /** Before the response's end, this is the client's leaving. */
  close(): void {
    if (!this.#isOpen) return;
    this.#isOpen = false;
    this.engine.closeExchange(this.id);
    this.#onPart?.();
    this.onClosed();
  }

  /** Closing a socket with unread data would reset it, and lose the refusal. */
  async discardBody(): Promise<void> {
    const patience = new AbortController();
    const discard = async (): Promise<void> => {
      await this.#reading;
      while (!this.isRead && !patience.signal.aborted) await Promise.all([this.feed(), setImmediate()]);
    };
    await Promise.race([discard(), setTimeout(DISCARD_MS, null, { signal: patience.signal, ref: false })]);
    patience.abort();
  }

  feed(): Promise<void> {
    return (this.#reading = this.#read());
  }

  give(part: Part): void {
    this.#onPart?.(part);
    if (!part.more) this.close();
  }

  break(): void {
    this.onbroken?.();
    this.close();
  }

  async #read(): Promise<void> {
    let piece, more;
    try {
      [piece, more] = await this.body();
    } catch {
      // The client has left in the middle of its body.
      return this.#giveUp();
    }
    if (!isUint8Array(piece)) {
      logError("a mounted request cannot be served: its body's stream must give bytes, as Uint8Array");
      return this.#giveUp();
    }
    this.isRead = !more;
    if (this.#isOpen) this.engine.writeBody(this.id, piece, more);
  }

  #giveUp(): void {
    this.isRead = true;
    this.close();
  }
}
