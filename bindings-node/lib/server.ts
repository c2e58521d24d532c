import { isAbsolute } from "node:path";
import { isMainThread } from "node:worker_threads";

import { verifierHook } from "./access.js";
import { Catalog } from "./catalog.js";
import * as define from "./definitions.js";
import { Dispatcher } from "./dispatcher.js";
import { parse } from "./json.js";
import type { Middleware } from "./middleware.js";
import type { Kind } from "./native.js";
import { engineOptions, inCamelCase } from "./options.js";
import type { McpServerOptions } from "./options.js";
import { exitSoon, onStopSignal } from "./process.js";
import type { Implementation, RequestId } from "./protocol.js";
import type { Schema } from "./schema.js";
import { plainState, setHooks } from "./state.js";

export interface ListenOptions {
  /** 0 lets the system choose. */
  port: number;
  /** 127.0.0.1 unless given. */
  host?: string;
}

export interface Address {
  host: string;
  port: number;
  /** The endpoint, with its path. */
  url: string;
}

export interface CallInfo {
  /** What `cancelCall` takes. */
  id: number;
  kind: Kind;
  name: string;
  requestId: RequestId;
  protocolVersion: string;
  /** `asking` waits for a client's answer. `stopping` has been cancelled, and its handler has not ended. */
  state: "queued" | "running" | "asking" | "stopping";
  /** Seconds since the call arrived. */
  elapsed: number;
  /** The task that the call runs in. */
  taskId: string | null;
}

/** One entry of a task's log. */
export interface TaskEvent {
  type: "created" | "input_requested" | "input_resolved" | "restarted" | "completed" | "failed" | "cancelled";
  /** Unix milliseconds. */
  at: number;
  /** The question that was asked or resolved. */
  key?: string;
  /** The subject who made the task or gave the answer. */
  by?: string;
  /** Why the task was restarted, failed or was cancelled. */
  reason?: string;
}

/** An MCP server. One object serves every client, on every transport. */
export class McpServer {
  /** Called once, when the server has closed and its calls have drained. `close` and `run` wait for it. */
  onclose?: () => unknown;

  /** @internal */
  readonly dispatcher: Dispatcher;
  readonly #catalog: Catalog;
  #closing: Promise<void> | undefined;

  constructor(serverInfo: Implementation, options?: McpServerOptions) {
    const { tokenVerifier, auditSink, state, ...plain } = { ...serverInfo, ...options };
    const json = engineOptions({ ...plain, state: plainState(state) });
    try {
      this.dispatcher = new Dispatcher(json, auditSink);
      setHooks(this.dispatcher, state);
    } catch (error) {
      throw inCamelCase(error);
    }
    if (tokenVerifier !== undefined) {
      this.dispatcher.engine.setTokenVerifier(this.dispatcher.keep(verifierHook(tokenVerifier)));
    }
    // Node makes a script's path absolute. Under `--eval` this is merely the first argument.
    const [, script = ""] = process.argv;
    if (isAbsolute(script)) this.dispatcher.engine.setScript(script);
    this.#catalog = new Catalog(this.dispatcher);
  }

  /** The callback gets the arguments and the context, or the context alone if there is no `inputSchema`. */
  registerTool<Input extends Schema | undefined = undefined, Output extends Schema | undefined = undefined>(
    name: string,
    config: define.ToolConfig<Input, Output>,
    callback: NoInfer<define.ToolCallback<Input, Output>>,
  ): define.RegisteredTool {
    const tool = this.#catalog.register<define.ToolSpec>({ ...config, name, callback }, define.defineTool);
    const { update } = tool;
    // `paramsSchema` is the official SDK's name for the input schema in an update.
    const withAlias: define.RegisteredTool["update"] = ({ paramsSchema, ...updates }) =>
      update(paramsSchema ? { ...updates, inputSchema: paramsSchema } : updates);
    return Object.assign(tool, { update: withAlias });
  }

  /** The callback returns text, bytes, data to send as JSON, or `{ contents }`. */
  registerResource(
    name: string,
    uri: string,
    config: define.ResourceMetadata,
    callback: define.ReadResourceCallback,
  ): define.RegisteredResource;
  registerResource<Variables extends Schema | undefined = undefined>(
    name: string,
    template: define.ResourceTemplate,
    config: define.ResourceTemplateMetadata<Variables>,
    callback: NoInfer<define.ReadResourceTemplateCallback<Variables>>,
  ): define.RegisteredResourceTemplate;
  registerResource(
    name: string,
    place: string | define.ResourceTemplate,
    config: object,
    callback: (...args: never[]) => unknown,
  ): define.RegisteredResource | define.RegisteredResourceTemplate {
    const spec = { ...config, name, callback };
    return place instanceof define.ResourceTemplate
      ? this.#catalog.register<define.TemplateSpec>({ ...spec, template: place }, define.defineTemplate)
      : this.#catalog.register<define.ResourceSpec>({ ...spec, uri: place }, define.defineResource);
  }

  /** The callback returns text, one or more messages, or `{ messages }`. */
  registerPrompt<Args extends Schema | undefined = undefined>(
    name: string,
    config: define.PromptConfig<Args>,
    callback: NoInfer<define.PromptCallback<Args>>,
  ): define.RegisteredPrompt {
    return this.#catalog.register<define.PromptSpec>({ ...config, name, callback }, define.definePrompt);
  }

  /** Serves a JSON-RPC method that the protocol does not define. The callback returns the result object. */
  registerMethod<Params extends Schema | undefined = undefined>(
    name: string,
    config: define.MethodConfig<Params>,
    callback: NoInfer<define.MethodCallback<Params>>,
  ): define.RegisteredMethod {
    return this.#catalog.register<define.MethodSpec>({ ...config, name, callback }, define.defineMethod);
  }

  /** Wraps each entry into a handler, after authorization and validation. The first added is outermost. */
  use(middleware: Middleware): void {
    if (typeof middleware !== "function") throw new TypeError("middleware must be a function");
    this.dispatcher.middleware = [...this.dispatcher.middleware, middleware];
  }

  /** Tells whether there was such a tool. */
  removeTool(name: string): boolean {
    return this.#catalog.remove("tool", name);
  }

  /** Takes a URI or a URI template, and tells whether there was such a resource. */
  removeResource(uri: string): boolean {
    return this.#catalog.remove("resource", uri);
  }

  /** Tells whether there was such a prompt. */
  removePrompt(name: string): boolean {
    return this.#catalog.remove("prompt", name);
  }

  /** Tells the clients that subscribed to `uri` that it changed. */
  notifyResourceUpdated(uri: string): void {
    this.dispatcher.engine.notifyResourceUpdated(uri);
  }

  sendToolListChanged(): void {
    this.dispatcher.engine.notifyListChanged("tool");
  }

  sendResourceListChanged(): void {
    this.dispatcher.engine.notifyListChanged("resource");
  }

  sendPromptListChanged(): void {
    this.dispatcher.engine.notifyListChanged("prompt");
  }

  /** The calls that are queued or running, oldest first. */
  calls(): CallInfo[] {
    return parse(this.dispatcher.engine.calls());
  }

  /** Cancels a call, whose client gets an error. Tells whether there was one that could be cancelled. */
  cancelCall(id: number): boolean {
    return this.dispatcher.engine.cancelCall(id);
  }

  /**
   * What has happened to a task, oldest first, or `undefined` if it is unknown or has expired. It checks no
   * ownership. A store that is away rejects as a `ToolError`.
   */
  async taskLog(taskId: string): Promise<TaskEvent[] | undefined> {
    const log = await this.dispatcher.stored((engine) => engine.taskLog(taskId));
    return log === null ? undefined : parse(log);
  }

  /**
   * Serves as the process's main job: on stdio, or on HTTP if given a port. When the input ends, or at SIGINT
   * or SIGTERM, it closes the server and resolves, and the process ends within a second.
   */
  async run(options?: Partial<ListenOptions>): Promise<void> {
    const { engine } = this.dispatcher;
    const address = engine.addressForRun(isHttp(options) ? addressOf(options) : undefined);
    let isSignalled = false;
    // Before the port opens, so that whoever sees it open can count on an orderly end.
    const restoreSignals = onStopSignal(() => {
      isSignalled = true;
      void this.dispatcher.close();
    });
    let endsProcess = false;
    try {
      const transport = await this.dispatcher.serve((id) =>
        address === null ? engine.serveStdio(id, isMainThread) : engine.serveHttp(id, address),
      );
      if (isMainThread && !isSignalled) engine.watchSignals(transport.id);
      await transport.stopped;
      // A program that closed the server itself may have more to do.
      endsProcess = isSignalled || !this.#closing;
      await this.close();
    } finally {
      restoreSignals();
      if (endsProcess) exitSoon();
    }
  }

  /** Serves HTTP until `close`, as one part of a larger program. It leaves signals and the process alone. */
  async listen(options: ListenOptions): Promise<Address> {
    const listener = await this.dispatcher.serve((id) =>
      this.dispatcher.engine.serveHttp(id, addressOf(options)),
    );
    return parse(listener.description);
  }

  /**
   * Refuses new work, gives calls `limits.drain` to finish, closes test clients, hands running tasks back to
   * the store, gives the audit sink two seconds for its last events, and then calls `onclose`.
   */
  close(): Promise<void> {
    return (this.#closing ??= this.dispatcher.close().then(async () => void (await this.onclose?.())));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

function isHttp(options: Partial<ListenOptions> = {}): options is ListenOptions {
  return Object.values(options).some((value) => value !== undefined);
}

function addressOf({ port, host = "127.0.0.1", ...others }: ListenOptions): string {
  const [unknown] = Object.keys(others);
  if (unknown) throw new TypeError(`unknown option "${unknown}"; serving takes only "port" and "host"`);
  if (!Number.isInteger(port) || port < 0 || port > 65535) {
    throw new TypeError("port must be an integer from 0 to 65535");
  }
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}
