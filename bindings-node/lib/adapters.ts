// From what a program says of a definition to the engine's fields, and the way to call its callback.

import type { Handler } from "./call.js";
import type { Definition, Entry } from "./catalog.js";
import { completersOf } from "./completion.js";
import type { Completers } from "./completion.js";
import { templateCompleters } from "./definitions.js";
import type {
  AnyCallback,
  MethodConfig,
  PromptConfig,
  ResourceMetadata,
  ResourceTemplate,
  ResourceTemplateMetadata,
  ToolConfig,
} from "./definitions.js";
import { ResourceNotFoundError } from "./errors.js";
import { misfitOf } from "./parameters.js";
import type * as mcp from "./protocol.js";
import { readSchema } from "./schema.js";

type Spec<Config> = Config & { name: string; callback: AnyCallback };
export type ToolSpec = Spec<ToolConfig>;
export type ResourceSpec = Spec<ResourceMetadata & { uri: string }>;
export type TemplateSpec = Spec<ResourceTemplateMetadata & { template: ResourceTemplate }>;
export type PromptSpec = Spec<PromptConfig>;
export type MethodSpec = Spec<MethodConfig>;

const isToolResult = (value: mcp.JsonObject): boolean => Array.isArray(value.content);
const isReadResult = (value: mcp.JsonObject): boolean => Array.isArray(value.contents);
const isPromptResult = (value: mcp.JsonObject): boolean => Array.isArray(value.messages);

export function defineTool({ callback, ...config }: ToolSpec): Definition {
  const label = `tool "${config.name}"`;
  const input = readSchema(config.inputSchema, "input", `${label}: inputSchema`);
  const output = readSchema(config.outputSchema, "output", `${label}: outputSchema`);
  const handler: Handler = {
    method: "tools/call",
    ...calling(callback, label, input.json ? 1 : 0),
    isWholeResult: isToolResult,
    validateInput: input.validate,
    validateOutput: output.validate,
  };
  const fields = { ...config, inputSchema: input.json, outputSchema: output.json };
  const misfit = misfitOf(callback, "inputSchema", input.json !== undefined);
  return { kind: "tool", key: config.name, fields, handler, misfit };
}

export function defineResource({ callback, ...fields }: ResourceSpec): Definition {
  const label = `resource "${fields.uri}"`;
  if (!URL.canParse(fields.uri)) throw new TypeError(`${label}: that is not a URI`);
  const { invoke, takesContext } = calling(callback, label, 1);
  const handler: Handler = {
    method: "resources/read",
    invoke: (_, ctx, uri) => invoke(new URL(uri), ctx),
    takesContext,
    isWholeResult: isReadResult,
  };
  return { kind: "resource", key: fields.uri, fields, handler };
}

export function defineTemplate({ callback, template, argsSchema, ...config }: TemplateSpec): Definition {
  const { uriTemplate } = template;
  const label = `resource "${uriTemplate}"`;
  const input = readSchema(argsSchema, "input", `${label}: argsSchema`);
  const { invoke, takesContext } = calling(callback, label, 2);
  const handler: Handler = {
    method: "resources/read",
    invoke(variables, ctx, uri) {
      if (!URL.canParse(uri)) throw new ResourceNotFoundError(uri);
      return invoke(new URL(uri), variables, ctx);
    },
    takesContext,
    isWholeResult: isReadResult,
    validateInput: input.validate,
  };
  const fields = { ...config, uriTemplate, inputSchema: input.json };
  const completions = defineCompletions(
    { uriTemplate },
    { ...completersOf(argsSchema), ...templateCompleters(template) },
  );
  return { kind: "resource", key: uriTemplate, fields, handler, completions };
}

export function definePrompt({ callback, argsSchema, complete, ...config }: PromptSpec): Definition {
  const label = `prompt "${config.name}"`;
  const input = readSchema(argsSchema, "input", `${label}: argsSchema`);
  const handler: Handler = {
    method: "prompts/get",
    ...calling(callback, label, input.json ? 1 : 0),
    isWholeResult: isPromptResult,
    validateInput: input.validate,
  };
  const completions = defineCompletions(
    { prompt: config.name },
    { ...completersOf(argsSchema), ...complete },
  );
  return {
    kind: "prompt",
    key: config.name,
    fields: { ...config, inputSchema: input.json },
    handler,
    completions,
    misfit: misfitOf(callback, "argsSchema", input.json !== undefined),
  };
}

export function defineMethod({ callback, ...config }: MethodSpec): Definition {
  const label = `method "${config.name}"`;
  const input = readSchema(config.inputSchema, "input", `${label}: inputSchema`);
  const handler: Handler = {
    method: config.name,
    ...calling(callback, label, 1),
    validateInput: input.validate,
  };
  return { kind: "method", key: config.name, fields: { ...config, inputSchema: input.json }, handler };
}

function defineCompletions(owner: object, completers: Completers): Entry[] {
  return Object.entries(completers).map(([argument, callback]) => {
    const { invoke, takesContext } = calling(callback, `the completion of "${argument}"`, 2);
    const handler: Handler = {
      method: "completion/complete",
      invoke: (params: { argument: { value: string }; context: object }, ctx) =>
        invoke(params.argument.value, params.context, ctx),
      takesContext,
    };
    return { fields: { ...owner, argument }, handler };
  });
}

interface Calling {
  invoke(...args: unknown[]): unknown;
  takesContext: boolean;
}

/** `contextAt` is the context's place among the callback's parameters. */
function calling(callback: AnyCallback, label: string, contextAt: number): Calling {
  if (typeof callback !== "function") {
    throw new TypeError(`${label}: the callback must be a function, and comes last, after the configuration`);
  }
  const call = callback as Calling["invoke"];
  // A function that declares no parameter may be a wrapper that passes them all on.
  const takesContext = callback.length === 0 || callback.length > contextAt;
  if (contextAt === 0) return { invoke: (_, ctx) => call(ctx), takesContext };
  return { invoke: contextAt === 1 ? (first, ctx) => call(first, ctx) : call, takesContext };
}
