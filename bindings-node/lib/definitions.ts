// Tools, resources, prompts and methods: what a program says of each.

import type { Access } from "./access.js";
import type { Registered } from "./catalog.js";
import type { Completers } from "./completion.js";
import type { Structured } from "./content.js";
import type { ServerContext } from "./context.js";
import type * as mcp from "./protocol.js";
import type { InputRequired } from "./questions.js";
import type { Infer, Schema } from "./schema.js";

type Awaitable<T> = T | PromiseLike<T>;
type Optional = Schema | undefined;
type Arguments<S> = Infer<S, "output", mcp.JsonObject>;
/** Without a schema there are no arguments, and the context comes first. */
type Callback<S, Result> = [S] extends [undefined]
  ? (ctx: ServerContext) => Awaitable<Result | InputRequired>
  : (args: Arguments<S>, ctx: ServerContext) => Awaitable<Result | InputRequired>;
export type AnyCallback = (...args: never[]) => unknown;
/** In `update` the schema is not at hand, so the program states the types of the parameters. */
type Updates<Config> = Partial<Config> & { name?: string; callback?: AnyCallback };

interface Common extends mcp.Presentation, mcp.WithMeta, Access {
  /** Seconds, in place of `limits.callTimeout` or `limits.requestTimeout`. */
  timeout?: number;
}

export interface ToolConfig<
  Input extends Optional = Optional,
  Output extends Optional = Optional,
> extends Common {
  inputSchema?: Input;
  outputSchema?: Output;
  annotations?: mcp.ToolAnnotations;
  /** Waits for earlier calls, runs alone, and holds later ones back. */
  exclusive?: boolean;
  /** With `false`, the tool always runs to its end and answers. */
  cancellable?: boolean;
  /** Makes a task of each call by a client that takes one. `"required"` refuses other clients. */
  task?: boolean | "optional" | "required";
  /** Whether an interrupted task starts again, with its steps and answers, instead of failing. */
  restartable?: boolean;
  /** Makes the task only at `ctx.continueAsTask()`, so that questions can come first. */
  deferTask?: boolean;
}

type ToolResult<Data> = unknown extends Data
  ? unknown
  : | Data
    | Structured<Data>
    | (mcp.CallToolResult & { structuredContent: Data })
    | (mcp.CallToolResult & { isError: true });

export type ToolCallback<Input extends Optional = undefined, Output extends Optional = undefined> = Callback<
  Input,
  ToolResult<Infer<Output, "input", unknown>>
>;
export type RegisteredTool = Registered<Updates<ToolConfig> & { paramsSchema?: Schema }>;

export interface ResourceMetadata extends Common {
  mimeType?: string;
  size?: number;
  annotations?: mcp.Annotations;
  /** How many seconds clients may keep a read, and whether they may share it. */
  cache?: { ttl?: number; public?: boolean };
}

export interface ResourceTemplateMetadata<S extends Optional = Optional> extends Omit<
  ResourceMetadata,
  "size"
> {
  /** The variables' types. The strings in the URI are converted to them. */
  argsSchema?: S;
  /** Lets through values that climb out of a path, such as `..`. */
  allowTraversal?: boolean;
}

export type ReadResourceCallback = (uri: URL, ctx: ServerContext) => unknown;
export type ReadResourceTemplateCallback<S extends Optional = undefined> = (
  uri: URL,
  variables: [S] extends [undefined] ? Record<string, string | string[]> : Arguments<S>,
  ctx: ServerContext,
) => unknown;
export type RegisteredResource = Registered<Updates<ResourceMetadata> & { uri?: string }>;
export type RegisteredResourceTemplate = Registered<
  Updates<ResourceTemplateMetadata> & { template?: ResourceTemplate }
>;

export interface PromptConfig<S extends Optional = Optional> extends Common {
  /** The arguments' types. The strings that clients send are converted to them. */
  argsSchema?: S;
  complete?: Completers;
}

type Message = string | mcp.ContentBlock | { role: mcp.Role; content: string | mcp.ContentBlock };
export type PromptCallback<S extends Optional = undefined> = Callback<
  S,
  Message | Message[] | mcp.GetPromptResult
>;
export type RegisteredPrompt = Registered<Updates<PromptConfig>>;

export interface MethodConfig<S extends Optional = Optional> extends Access {
  inputSchema?: S;
  timeout?: number;
}

export type MethodCallback<S extends Optional = undefined> = (
  params: Arguments<S>,
  ctx: ServerContext,
) => Awaitable<object | void>;
export type RegisteredMethod = Registered<Updates<MethodConfig>>;

const completers = new WeakMap<ResourceTemplate, Completers | undefined>();

/** An RFC 6570 URI template, with suggestions for its variables. */
export class ResourceTemplate {
  declare private readonly isTemplate: true;

  constructor(
    readonly uriTemplate: string,
    callbacks: { list?: undefined; complete?: Completers } = {},
  ) {
    if (callbacks.list) throw new TypeError("a template cannot list resources; register each one instead");
    completers.set(this, callbacks.complete);
  }
}

export function templateCompleters(template: ResourceTemplate): Completers | undefined {
  return completers.get(template);
}
