// Checks of what a program passes, where JSON or the addon would lose a mistake without a word.

/** `what` is what takes the `known` options. */
export function refuseUnknown(options: object, known: readonly string[], what: string): void {
  const takes = `${what} takes only ${known.map((name) => `"${name}"`).join(", ")}`;
  if (typeof options !== "object" || options === null) throw new TypeError(`expected an object; ${takes}`);
  const unknown = Object.keys(options).find((name) => !known.includes(name));
  if (unknown !== undefined) throw new TypeError(`unknown option "${unknown}"; ${takes}`);
}

/** JSON drops a function, so a setting that is one would be ignored. */
export function refuseFunctions(settings: object, what: string): void {
  const found = Object.entries(settings).find(([, value]) => typeof value === "function");
  if (found) throw new TypeError(`${what} takes no function as "${found[0]}"`);
}

/** The engine takes names as UTF-8, in which all lone surrogates would be the same character. */
export function checkedName(what: string, name: string): string {
  if (typeof name === "string" && name.isWellFormed()) return name;
  throw new TypeError(`${what} must be a string without lone surrogates`);
}
