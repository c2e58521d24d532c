// How a handler unwinds after a question, and how that stays out of Node's reports of unhandled rejections.

import { setImmediate } from "node:timers/promises";

/** Unwinds a handler that will start again. Code that catches every error must throw this one on. */
export class SuspendedError extends Error {
  override name = "SuspendedError";

  constructor() {
    super("The handler is suspended by a question, or because its task goes on elsewhere or has ended");
  }
}

let isShielded = false;

/** Rejects in a later turn of the loop, so that the questions of sibling promises join this round. */
export async function suspend(): Promise<never> {
  if (!isShielded) shieldProcess();
  const suspended = new SuspendedError();
  await setImmediate();
  throw suspended;
}

/** `await` calls a subclass's `then`, which it skips for a plain promise. */
class Observed<T> extends Promise<T> {
  #onAwaited: (() => void) | undefined;

  static override get [Symbol.species](): PromiseConstructor {
    return Promise;
  }

  static of<T>(work: Promise<T>, onAwaited: () => void): Promise<T> {
    const given = new Observed<T>((resolve, reject) => {
      work.then(resolve, (error: unknown) => {
        if (error instanceof SuspendedError) void Promise.prototype.then.call(given, null, () => {});
        reject(error);
      });
    });
    given.#onAwaited = onAwaited;
    return given;
  }

  override then<A = T, B = never>(
    onValue?: ((value: T) => A | PromiseLike<A>) | null,
    onError?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.#onAwaited?.();
    return super.then(onValue, onError);
  }
}

/** As `work`, but nobody has to await its suspension. Its other failures are reported as usual. */
export function quietly<T>(work: Promise<T>, onAwaited: () => void): Promise<T> {
  return Observed.of(work, onAwaited);
}

/**
 * A promise that the program derives from ours, as any async function does, is out of `quietly`'s reach. A
 * listener would not do here: the program's own would still be called, and all other rejections would count
 * as handled.
 */
function shieldProcess(): void {
  isShielded = true;
  const hidden = new WeakSet<object>();
  const isOurs = (event: unknown, subject: unknown, promise: unknown): boolean => {
    if (event === "rejectionHandled") return hidden.has(subject as object);
    if (!(subject instanceof SuspendedError)) return false;
    if (event === "unhandledRejection" && promise instanceof Promise) hidden.add(promise);
    // `--unhandled-rejections=strict` raises a rejection as an exception first.
    return ["unhandledRejection", "uncaughtException", "uncaughtExceptionMonitor"].includes(event as string);
  };
  process.emit = new Proxy(process.emit, {
    apply: (emit, self, args) => isOurs(args[0], args[1], args[2]) || Reflect.apply(emit, self, args),
  });
}
