// Finds a callback whose parameters do not fit its definition. Names are only a hint, so nothing is refused.

import { ServerContext } from "./context.js";

const FIRST_PARAMETER = /^(?:async\b\s*)?(?:function\b[^(]*|[\w$]+\s*(?=\())?\(?\s*(\{\s*)?([\w$]+)/;
const CONTEXT_NAME = /^_?(?:ctx|extra)$/;

/** `schemaKey` names the field that gives the callback its arguments. */
export function misfitOf(
  callback: (...args: never[]) => unknown,
  schemaKey: string,
  hasSchema: boolean,
): string | undefined {
  if (callback.length === 0) return undefined;
  const [, isPattern, name = ""] = FIRST_PARAMETER.exec(Function.prototype.toString.call(callback)) ?? [];
  if (hasSchema) {
    if (isPattern || !CONTEXT_NAME.test(name)) return undefined;
    return `its callback's first parameter is named "${name}", but gets the arguments; write (args, ctx)`;
  }
  const wantsArguments = callback.length > 1 || (isPattern && !(name in ServerContext.prototype));
  if (!wantsArguments) return undefined;
  return `it has no ${schemaKey}, so its callback gets the context alone; add an ${schemaKey}, or write (ctx)`;
}
