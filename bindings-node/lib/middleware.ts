// Code that wraps every entry into a handler.

import type { ServerContext } from "./context.js";

/**
 * What it returns takes the place of the handler's value. `next` runs the rest of the middleware and the
 * handler, once, and gives that value or rejects with what was thrown.
 */
export type Middleware = (ctx: ServerContext, next: () => Promise<unknown>) => unknown;

/** Runs `layers`, of which the first is outermost, around `handler`. */
export function runAround(
  layers: readonly Middleware[],
  ctx: ServerContext,
  handler: () => unknown,
): unknown {
  const enter = (depth: number): unknown => {
    const layer = layers[depth];
    if (!layer) return handler();
    let isSpent = false;
    return layer(ctx, async () => {
      // A second run would share the first one's questions and steps.
      if (isSpent) throw new Error("middleware can call next only once");
      isSpent = true;
      return enter(depth + 1);
    });
  };
  return enter(0);
}
