// What `run` does to the process, which is why only `run` uses this.

import { setTimeout } from "node:timers";

/** Only Windows has SIGBREAK. Elsewhere it is the name of an event that never comes. */
const STOP_SIGNALS = { SIGINT: 2, SIGTERM: 15, SIGBREAK: 21 } as const;
/** The time that the code after `run` has before the process is ended. */
const CLEAN_UP_MS = 1000;

/**
 * Calls `stop` at the first of these signals; a second ends the process. Gives a function that undoes this.
 */
export function onStopSignal(stop: () => void): () => void {
  const signals = Object.keys(STOP_SIGNALS) as (keyof typeof STOP_SIGNALS)[];
  const endNow = (signal: keyof typeof STOP_SIGNALS): never => process.exit(128 + STOP_SIGNALS[signal]);
  const begin = (): void => {
    for (const signal of signals) {
      process.off(signal, begin);
      // With no listener the system ends the process, even while a handler holds the event loop.
      if (process.listenerCount(signal) > 0) process.on(signal, endNow);
    }
    stop();
  };
  for (const signal of signals) process.on(signal, begin);
  return () => signals.forEach((signal) => process.off(signal, begin).off(signal, endNow));
}

/** On Windows, Node has a table of descriptors of its own, which the engine cannot redirect. */
export function divertStdout(): void {
  if (process.platform === "win32") process.stdout.write = process.stderr.write.bind(process.stderr);
}

/** Ends the process shortly, if its own timers, sockets or threads keep it from ending by itself. */
export function exitSoon(): void {
  setTimeout(() => process.exit(), CLEAN_UP_MS).unref();
}
