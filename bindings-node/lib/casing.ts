// Between the names that options have in JavaScript and in the engine.

import { refuseFunctions } from "./checks.js";
import { isObject, stringify } from "./json.js";

/** The tables whose keys are the program's own, and keep their spelling. */
const OWN_KEYS = ["icons", "auth.methodScopes", "auth.scopeImplies", "telemetry.headers"];

/**
 * Where the engine's messages name options. The rest of a message may quote the program's own text. The
 * conflict between `state.single_use` and secrets keeps that name, since it may be the operator's file's.
 */
const OPTION_NAMES = new RegExp(
  [
    /^unknown option .*/,
    // What follows these is the program's own key.
    /^(?:auth\.method_scopes|auth\.scope_implies|telemetry\.headers)/,
    /^(?!state\.single_use must)[\w.[\]]+/,
    /\blimits\.\w+|(?<=, )state\.single_use|(?<= )(?:http\.trusted_proxies|auth\.allow_http)/,
    /(?<=either )client_secret or private_key/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "g",
);

export function engineOptions(options: object): string {
  // Written first as it is, so that a value that JSON refuses is named by the program's key.
  const written = JSON.parse(stringify(options));
  refuseFunctionsIn(options, "");
  return JSON.stringify(snakeKeys(written, ""));
}

/** The engine's complaint about an option or a definition, with options named as the program names them. */
export function inCamelCase(error: unknown): TypeError {
  const { message } = error as Error;
  // The operator's file is the same for every language, so it has the engine's names.
  return new TypeError(
    message.includes("(TRUNNION_CONFIG)") ? message : message.replace(OPTION_NAMES, camelCase),
  );
}

/** A dropped `policy.tools` would allow every tool. */
function refuseFunctionsIn(options: object, section: string): void {
  refuseFunctions(options, section || "the server");
  for (const [key, value] of Object.entries(options)) {
    if (isObject(value)) refuseFunctionsIn(value, section ? `${section}.${key}` : key);
  }
}

function snakeKeys(options: object, section: string): object {
  const entries = Object.entries(options).map(([key, value]) => {
    const name = section + key;
    if (camelCase(key) !== key)
      throw new TypeError(`unknown option "${name}"; write it as "${camelCase(name)}"`);
    const snakeKey = key.replace(/[A-Z]/g, (capital) => `_${capital.toLowerCase()}`);
    return [snakeKey, OWN_KEYS.includes(name) ? value : snakeKeysIn(value, name)];
  });
  return Object.fromEntries(entries);
}

function snakeKeysIn(value: unknown, name: string): unknown {
  if (Array.isArray(value)) return value.map((item, index) => snakeKeysIn(item, `${name}[${index}]`));
  return isObject(value) ? snakeKeys(value, `${name}.`) : value;
}

function camelCase(text: string): string {
  return text.replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}
