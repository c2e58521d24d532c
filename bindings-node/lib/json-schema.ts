// Changes to the references in a JSON Schema that a library derived.

import { isObject, pointerStep } from "./json.js";
import type { JsonObject } from "./protocol.js";

/** Keywords whose values are the user's data, in which `$ref` means nothing. */
const DATA_KEYWORDS = new Set(["const", "default", "enum", "examples"]);
/** Keywords whose values map the user's names to schemas. */
const MAP_KEYWORDS = new Set(["$defs", "dependentSchemas", "patternProperties", "properties"]);

/**
 * Puts named types in the place of their references, which many clients do not follow. Recursion keeps them.
 */
export function inlineDefinitions({ $defs, ...root }: JsonObject): JsonObject {
  if (!isObject($defs)) return root;
  const names = new Map(Object.keys($defs).map((name) => [`#/$defs/${pointerStep(name)}`, name]));
  const recursive = new Set<string>();
  const expand = (schema: JsonObject, within: string[]): JsonObject =>
    mapSchemas(schema, (node) => {
      const { $ref, ...siblings } = node;
      const name = names.get($ref as string);
      if (name === undefined) return node;
      if (!within.includes(name))
        return { ...expand($defs[name] as JsonObject, [...within, name]), ...siblings };
      recursive.add(name);
      return node;
    });
  const inlined = expand(root, []);
  const kept: JsonObject = {};
  // The loop also visits the names that it adds.
  for (const name of recursive) kept[name] = expand($defs[name] as JsonObject, [name]);
  return recursive.size > 0 ? { ...inlined, $defs: kept } : inlined;
}

/** A root schema as it must read at `path` inside another. */
export function relocate(schema: JsonObject, path: string[]): JsonObject {
  const base = ["#", ...path.map((key) => encodeURIComponent(pointerStep(key)))].join("/");
  const moved = mapSchemas(schema, (node) =>
    typeof node.$ref === "string" ? { ...node, $ref: node.$ref.replace(/^#(?=\/|$)/, () => base) } : node,
  );
  delete moved.$schema;
  return moved;
}

/** A copy in which `change` has been applied to every subschema, innermost first. */
function mapSchemas(schema: JsonObject, change: (node: JsonObject) => JsonObject): JsonObject {
  const visit = (value: unknown): unknown => {
    if (Array.isArray(value)) return value.map(visit);
    return isObject(value) ? mapSchemas(value, change) : value;
  };
  return change(
    mapValues(schema, (value, keyword) => {
      if (DATA_KEYWORDS.has(keyword)) return value;
      return MAP_KEYWORDS.has(keyword) && isObject(value) ? mapValues(value, visit) : visit(value);
    }),
  );
}

function mapValues(object: JsonObject, change: (value: unknown, key: string) => unknown): JsonObject {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));
}
