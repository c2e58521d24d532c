// JSON that changes no value: what it cannot write is an error, and a large integer is a BigInt.

/** From here up JavaScript writes a number with an exponent, which nobody takes for an exact integer. */
const EXPONENT_FROM = 1e21;

/** What is left of a value after `stringify` and `parse`. Nothing is written as `null`. */
export type AsJson<T> = T extends void ? null : Written<T>;
type Written<T> = T extends { toJSON(): infer Json }
  ? Json
  : T extends bigint
    ? number | bigint
    : T extends object
      ? { [Key in keyof T]: Written<T[Key]> }
      : T;

let secretMark: string | undefined;

/** Starts a string that stands for an integer, since Node 20's JSON has no access to a number's text. */
function integerMark(): string {
  return (secretMark ??= crypto.randomUUID());
}

const CURES: Record<string, string> = {
  Promise: "await it",
  Map: "convert it with Object.fromEntries",
  Set: "spread it into an array",
};

/** `adapt` sees each value first. */
export function stringify(value: unknown, adapt?: (item: unknown, key: string) => unknown): string {
  let hasMarks = false;
  const marked = (integer: bigint): string => {
    hasMarks = true;
    return integerMark() + integer;
  };
  function replace(this: Record<string, unknown>, key: string, given: unknown): unknown {
    const item = adapt ? adapt(given, key) : given;
    if (item === null && this[key] instanceof Date) throw unwritable("an invalid Date", key, "give null");
    if (typeof item === "bigint") return marked(item);
    if (typeof item === "number") {
      if (!Number.isFinite(item)) throw unwritable(String(item), key, "give null or a string");
      // JavaScript would pad the shortest digits with zeros, which spells a neighbouring integer.
      const size = Math.abs(item);
      if (size > Number.MAX_SAFE_INTEGER && size < EXPONENT_FROM) return marked(BigInt(item));
    } else if (typeof item === "object" && item !== null && isOpaque(item)) {
      const tag = item[Symbol.toStringTag];
      throw unwritable(`a ${tag}`, key, CURES[tag] ?? "give its contents as plain data");
    } else if ((typeof item === "function" || typeof item === "symbol") && Array.isArray(this)) {
      throw noData(item, key);
    }
    return item;
  }
  let text: string | undefined;
  try {
    text = JSON.stringify(value, replace);
  } catch (error) {
    if (error instanceof TypeError && error.message.startsWith("Converting circular")) {
      throw new TypeError(`${error.message}\n    Leave that property out, or give an id in its place`, {
        cause: error,
      });
    }
    throw error;
  }
  if (text === undefined) throw noData(value, "");
  return hasMarks ? text.replace(new RegExp(`"${integerMark()}(-?\\d+)"`, "g"), "$1") : text;
}

/** As `stringify`, but it also refuses what JSON would drop, or write without its meaning. */
export function stringifyResult(value: unknown): string {
  return stringify(value, refuseLoss);
}

function refuseLoss(item: unknown, key: string): unknown {
  if (typeof item === "function") throw noData(item, key);
  if (item instanceof Error) throw unwritable("an Error", key, "give its message, or throw a ToolError");
  if (item instanceof RegExp) throw unwritable("a RegExp", key, "give its source");
  return item;
}

function noData(item: unknown, key: string): TypeError {
  const cure = typeof item === "function" ? "call it, or leave it out" : "give plain data";
  return unwritable(`a value of type ${typeof item}`, key, cure);
}

export function parse<T>(text: string): T {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  const mark = integerMark();
  return JSON.parse(withIntegersMarked(text, mark), (_, item: unknown) =>
    typeof item === "string" && item.startsWith(mark) ? BigInt(item.slice(mark.length)) : item,
  );
}

function withIntegersMarked(text: string, mark: string): string {
  const quoteOrNumber = /"|-?\d[\d.eE+-]*/g;
  let marked = "";
  let copied = 0;
  for (let found; (found = quoteOrNumber.exec(text));) {
    const [token] = found;
    if (token === '"') {
      quoteOrNumber.lastIndex = endOfString(text, found.index);
    } else if (/^-?\d+$/.test(token) && !Number.isSafeInteger(Number(token))) {
      marked += `${text.slice(copied, found.index)}"${mark}${token}"`;
      copied = quoteOrNumber.lastIndex;
    }
  }
  return marked + text.slice(copied);
}

/** A pattern for a whole string overflows the stack at a few million escapes. */
function endOfString(text: string, start: number): number {
  let at = start + 1;
  while (at < text.length && text[at] !== '"') at += text[at] === "\\" ? 2 : 1;
  return at + 1;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** A key as one step of a JSON Pointer. */
export function pointerStep(key: PropertyKey): string {
  return String(key).replaceAll("~", "~0").replaceAll("/", "~1");
}

/** Whether JSON would write `{}` for all that it holds, as for a `Blob`, a `Response` or an iterator. */
function isOpaque(item: object): item is { [Symbol.toStringTag]: string } {
  if (!(Symbol.toStringTag in item) || ArrayBuffer.isView(item)) return false;
  return item instanceof Map || item instanceof Set || item instanceof Promise || !Object.keys(item).length;
}

function unwritable(what: string, key: string, cure: string): TypeError {
  return new TypeError(`JSON cannot hold ${what}${key && ` (at ${JSON.stringify(key)})`}; ${cure}`);
}
