import { isAbsolute } from "node:path";
import { isMainThread } from "node:worker_threads";

import { verifierHook } from "./access.js";
import * as adapt from "./adapters.js";
import { engineOptions, inCamelCase } from "./casing.js";
import { Catalog } from "./catalog.js";
import { refuseUnknown } from "./checks.js";
import * as define from "./definitions.js";
import { Dispatcher } from "./dispatcher.js";
import { serveFetch } from "./fetch-handler.js";
import type { FetchHandler } from "./fetch-handler.js";
import { parse } from "./json.js";
import type { Middleware } from "./middleware.js";
import type { Kind } from "./native.js";
import { serveNode } from "./node-handler.js";
import type { NodeHandler } from "./node-handler.js";
import type { McpServerOptions } from "./options.js";
import { divertStdout, exitSoon, onStopSignal } from "./process.js";
import type { Implementation, RequestId } from "./protocol.js";
import { isStandard } from "./schema.js";
import type { Schema } from "./schema.js";
import { checkCapabilities } from "./sdk-1.js";
import { Sdk1Server } from "./sdk-1-server.js";
import { plainState, setHooks } from "./state.js";

const DEFAULT_PORT = 8000;

const dispatchers = new WeakMap<McpServer, Dispatcher>();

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
export class McpServer extends Sdk1Server {
  /** Called once, when the server has closed and its calls have drained. `close` and `run` wait for it. */
  onclose?: () => unknown;

  /**
   * Serves a web-standard request, whatever its path. It is bound to this server. The first request starts the
   * mount, unless `nodeHandler` has.
   */
  readonly fetch: FetchHandler = (request, options) => serveFetch(this.#dispatcher.mount, request, options);

  readonly #dispatcher: Dispatcher;
  readonly #catalog: Catalog;
  #closing: Promise<void> | undefined;

  constructor(serverInfo: Implementation, options?: McpServerOptions) {
    super();
    if (typeof serverInfo !== "object")
      throw new TypeError('McpServer takes an object, such as { name: "demo" }');
    const { tokenVerifier, auditSink, stateCodec, statePrincipal, state, capabilities, ...plain } = {
      ...serverInfo,
      ...options,
    };
    checkCapabilities(capabilities);
    const json = engineOptions({ ...plain, state: plainState(state) });
    try {
      this.#dispatcher = new Dispatcher(json, auditSink);
      setHooks(this.#dispatcher, stateCodec, statePrincipal);
    } catch (error) {
      throw inCamelCase(error);
    }
    dispatchers.set(this, this.#dispatcher);
    if (tokenVerifier !== undefined) {
      this.#dispatcher.engine.setTokenVerifier(this.#dispatcher.keep(verifierHook(tokenVerifier)));
    }
    // Node makes a script's path absolute. Under `--eval` this is merely the first argument.
    const [, script = ""] = process.argv;
    if (isAbsolute(script)) this.#dispatcher.engine.setScript(script);
    this.#catalog = new Catalog(this.#dispatcher);
  }

  /** The callback gets the arguments and the context, or the context alone if there is no `inputSchema`. */
  registerTool<Input extends Schema | undefined = undefined, Output extends Schema | undefined = undefined>(
    name: string,
    config: define.ToolConfig<Input, Output>,
    callback: NoInfer<define.ToolCallback<Input, Output>>,
  ): define.RegisteredTool {
    if (isStandard(config)) {
      throw new TypeError(`tool "${name}": its configuration is a schema; write { inputSchema: schema }`);
    }
    const tool = this.#catalog.register<adapt.ToolSpec>({ ...config, name, callback }, adapt.defineTool);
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
      ? this.#catalog.register<adapt.TemplateSpec>({ ...spec, template: place }, adapt.defineTemplate)
      : this.#catalog.register<adapt.ResourceSpec>({ ...spec, uri: place }, adapt.defineResource);
  }

  /** The callback returns text, one or more messages, or `{ messages }`. */
  registerPrompt<Args extends Schema | undefined = undefined>(
    name: string,
    config: define.PromptConfig<Args>,
    callback: NoInfer<define.PromptCallback<Args>>,
  ): define.RegisteredPrompt {
    return this.#catalog.register<adapt.PromptSpec>({ ...config, name, callback }, adapt.definePrompt);
  }

  /** Serves a JSON-RPC method that the protocol does not define. The callback returns the result object. */
  registerMethod<Params extends Schema | undefined = undefined>(
    name: string,
    config: define.MethodConfig<Params>,
    callback: NoInfer<define.MethodCallback<Params>>,
  ): define.RegisteredMethod {
    return this.#catalog.register<adapt.MethodSpec>({ ...config, name, callback }, adapt.defineMethod);
  }

  /** Wraps each entry into a handler, after authorization and validation. The first added is outermost. */
  use(middleware: Middleware): void {
    if (typeof middleware !== "function") throw new TypeError("middleware must be a function");
    this.#dispatcher.middleware = [...this.#dispatcher.middleware, middleware];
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
    this.#dispatcher.engine.notifyResourceUpdated(uri);
  }

  sendToolListChanged(): void {
    this.#dispatcher.engine.notifyListChanged("tool");
  }

  sendResourceListChanged(): void {
    this.#dispatcher.engine.notifyListChanged("resource");
  }

  sendPromptListChanged(): void {
    this.#dispatcher.engine.notifyListChanged("prompt");
  }

  /** The calls that are queued or running, oldest first. */
  calls(): CallInfo[] {
    return parse(this.#dispatcher.engine.calls());
  }

  /** Cancels a call, whose client gets an error. Tells whether there was one that could be cancelled. */
  cancelCall(id: number): boolean {
    return this.#dispatcher.engine.cancelCall(id);
  }

  /**
   * What has happened to a task, oldest first, or `undefined` if it is unknown or has expired. It checks no
   * ownership. A store that is away rejects as a `ToolError`.
   */
  async taskLog(taskId: string): Promise<TaskEvent[] | undefined> {
    const log = await this.#dispatcher.stored((engine) => engine.taskLog(taskId));
    return log === null ? undefined : parse(log);
  }

  /**
   * Serves as the process's main job: on stdio, or on HTTP if given a port or a host. When the input ends, or at SIGINT
   * or SIGTERM, it closes the server and resolves, and the process ends within a second.
   */
  async run(options?: Partial<ListenOptions>): Promise<void> {
    const { engine } = this.#dispatcher;
    const address = engine.addressForRun(askedAddress(options));
    if (address === null) divertStdout();
    let isSignalled = false;
    // Before the port opens, so that whoever sees it open can count on an orderly end.
    const restoreSignals = onStopSignal(() => {
      isSignalled = true;
      void this.#dispatcher.close();
    });
    let endsProcess = false;
    try {
      const transport = await this.#dispatcher.serve((id) =>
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
    const listener = await this.#dispatcher.serve((id) =>
      this.#dispatcher.engine.serveHttp(id, addressOf(options)),
    );
    return parse(listener.description);
  }

  /**
   * Starts the mount, which recovers tasks, and gives a handler for `node:http`, Express or Fastify. It serves
   * whatever path is routed to it, and leaves signals and the process alone.
   */
  nodeHandler(): NodeHandler {
    const { mount } = this.#dispatcher;
    void mount.start();
    return (req, res, parsedBody) => serveNode(mount, req, res, parsedBody);
  }

  /**
   * Refuses new work, gives calls `limits.drain` to finish, closes test clients, hands running tasks back to
   * the store, gives the audit sink two seconds for its last events, and then calls `onclose`.
   */
  close(): Promise<void> {
    return (this.#closing ??= this.#dispatcher.close().then(async () => void (await this.onclose?.())));
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}

export function dispatcherOf(server: McpServer): Dispatcher {
  return dispatchers.get(server)!;
}

/** The address that `run` is asked for, or nothing for stdio. */
function askedAddress(options: Partial<ListenOptions> = {}): string | undefined {
  refuseUnknown(options, ["port", "host"], "serving");
  const { port, host } = options;
  return port === undefined && host === undefined
    ? undefined
    : addressOf({ port: port ?? DEFAULT_PORT, host });
}

function addressOf(options: ListenOptions): string {
  refuseUnknown(options, ["port", "host"], "serving");
  const { port, host = "127.0.0.1" } = options;
  if (!Number.isInteger(port) || port < 0 || port > 65535) {
    throw new TypeError("port must be an integer from 0 to 65535; convert a string with Number()");
  }
  return host.includes(":") && !host.startsWith("[") ? `[${host}]:${port}` : `${host}:${port}`;
}
