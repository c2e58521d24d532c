// The members that `McpServer` has in version 1 of the official SDK, in terms of today's.

import type * as define from "./definitions.js";
import type { ToolAnnotations } from "./protocol.js";
import type { Fields, StandardSchema } from "./schema.js";
import { readPositional, refuse } from "./sdk-1.js";
import type { Cure } from "./sdk-1.js";
import type { McpServer } from "./server.js";

type Shape = Fields | StandardSchema;
type ToolCallback<S extends Shape> = NoInfer<define.ToolCallback<S>>;
type PromptCallback<S extends Shape> = NoInfer<define.PromptCallback<S>>;

export class Sdk1Server {
  /** `registerTool`, with the configuration as separate arguments. */
  tool(name: string, callback: define.ToolCallback): define.RegisteredTool;
  tool(name: string, description: string, callback: define.ToolCallback): define.RegisteredTool;
  tool<S extends Shape>(name: string, schema: S, callback: ToolCallback<S>): define.RegisteredTool;
  tool<S extends Shape>(
    name: string,
    description: string,
    schema: S,
    callback: ToolCallback<S>,
  ): define.RegisteredTool;
  tool<S extends Shape>(
    name: string,
    schema: S,
    annotations: ToolAnnotations,
    callback: ToolCallback<S>,
  ): define.RegisteredTool;
  tool<S extends Shape>(
    name: string,
    description: string,
    schema: S,
    annotations: ToolAnnotations,
    callback: ToolCallback<S>,
  ): define.RegisteredTool;
  tool(this: McpServer, name: string, ...args: unknown[]): define.RegisteredTool {
    return this.registerTool(name, ...readPositional(`tool "${name}"`, "inputSchema", args));
  }

  /** `registerPrompt`, with the configuration as separate arguments. */
  prompt(name: string, callback: define.PromptCallback): define.RegisteredPrompt;
  prompt(name: string, description: string, callback: define.PromptCallback): define.RegisteredPrompt;
  prompt<S extends Shape>(name: string, schema: S, callback: PromptCallback<S>): define.RegisteredPrompt;
  prompt<S extends Shape>(
    name: string,
    description: string,
    schema: S,
    callback: PromptCallback<S>,
  ): define.RegisteredPrompt;
  prompt(this: McpServer, name: string, ...args: unknown[]): define.RegisteredPrompt {
    return this.registerPrompt(name, ...readPositional(`prompt "${name}"`, "argsSchema", args));
  }

  /** `registerResource`, whose configuration may be left out. */
  resource(name: string, uri: string, callback: define.ReadResourceCallback): define.RegisteredResource;
  resource(
    name: string,
    uri: string,
    config: define.ResourceMetadata,
    callback: define.ReadResourceCallback,
  ): define.RegisteredResource;
  resource(
    name: string,
    template: define.ResourceTemplate,
    callback: define.ReadResourceTemplateCallback,
  ): define.RegisteredResourceTemplate;
  resource(
    name: string,
    template: define.ResourceTemplate,
    config: define.ResourceMetadata,
    callback: define.ReadResourceTemplateCallback,
  ): define.RegisteredResourceTemplate;
  resource(this: McpServer, name: string, place: unknown, ...args: unknown[]): unknown {
    const [config, callback] = args.length > 1 ? args : [{}, ...args];
    return this.registerResource(name, place as string, config as object, callback as never);
  }

  /** @deprecated Throws. Use `run`. */
  connect(transport: Cure<"connect">): never;
  connect(): never {
    return refuse("server", "connect");
  }

  /** @deprecated Throws. Use `ctx.log`. */
  sendLoggingMessage(params: Cure<"sendLoggingMessage">, sessionId?: string): never;
  sendLoggingMessage(): never {
    return refuse("server", "sendLoggingMessage");
  }

  /** @deprecated Throws. There is no low-level server. */
  get server(): Cure<"server"> {
    return refuse("server", "server");
  }
}
