// Taking events from the addon.

import { setImmediate } from "node:timers";

/** After this many events, timers, I/O and the handlers' own promises get a turn. */
const EVENTS_PER_TURN = 128;

/** Takes all of a source's events. `handle` must not throw: a loop that leaves events behind is not woken. */
export function drain<Event>(
  source: { nextEvent(): string | null },
  handle: (event: Event, text: string) => void,
): void {
  for (let count = 0; count < EVENTS_PER_TURN; count++) {
    const text = source.nextEvent();
    if (text === null) return;
    handle(JSON.parse(text), text);
  }
  setImmediate(() => drain(source, handle));
}
