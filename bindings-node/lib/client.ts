// A client of a server in this process, at a URL, or behind a command.

import { answer, CALLBACK_FAILED, capabilitiesOf } from "./answers.js";
import type { Answerers } from "./answers.js";
import { refuseFunctions } from "./checks.js";
import { ProtocolError } from "./errors.js";
import { parse, stringify } from "./json.js";
import { linkInMemory } from "./link.js";
import type { Link, OnResponse } from "./link.js";
import type * as mcp from "./protocol.js";
import { Remote, remoteOptions } from "./remote.js";
import type { RemoteOptions, RemoteTarget } from "./remote.js";
import { dispatcherOf, McpServer } from "./server.js";

export interface ClientOptions extends Answerers, RemoteOptions {
  /** The revision to speak. Unless it is given, the newest that the server has. */
  protocolVersion?: string;
  /** Laid over those that the callbacks imply. */
  capabilities?: mcp.JsonObject;
  clientInfo?: mcp.Implementation;
  /** The least severe level of log message to ask for. */
  logLevel?: mcp.LoggingLevel;
  /** Gives a result that needs input to the caller, instead of answering it. Older revisions have none. */
  manualRounds?: boolean;
  /** Who is calling, in this process only. It needs a `subject` or a `clientId`. */
  principal?: Partial<mcp.Principal>;
  /**
   * `true` declares the Tasks extension; under 2025-11-25, give a call the `task` parameter instead.
   * `"wait"` also follows each task to its result.
   */
  tasks?: boolean | "wait";
  /** Has each list come whole, with the entries of all its pages. */
  allPages?: boolean;
  /** Seconds for one request, with all its rounds; no limit unless given. */
  timeout?: number;
  /** Gives up connecting, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  onnotification?: (notification: mcp.Notification) => void;
}

export interface RequestOptions {
  /** Cancels the request, which then rejects with the signal's reason. */
  signal?: AbortSignal;
  onprogress?: (progress: mcp.Progress) => void;
}

interface Handshake {
  protocolVersion: string;
  introduction: {
    capabilities?: mcp.JsonObject;
    instructions?: string | null;
    serverInfo?: mcp.Implementation;
    _meta?: { "io.modelcontextprotocol/serverInfo"?: mcp.Implementation };
  };
}

interface Response {
  result: unknown;
  error?: { code: number; message: string; data?: unknown };
}

type Params<T = unknown> = T & mcp.WithMeta;
type TaskParams<T = unknown> = Params<T & { taskId: string }>;
type ProgressListeners = Map<unknown, (progress: mcp.Progress) => void>;
type OpenQuestions = Map<unknown, AbortController>;
/** What a callback has last thrown. */
type Failure = { cause?: unknown };
type PageParams = Params<{ cursor?: string }>;
type Page<Key extends string> = Record<Key, (mcp.JsonObject & { name: string })[]> & { nextCursor?: string };
type CompleteParams = Params<{
  ref: { type: "ref/prompt"; name: string } | { type: "ref/resource"; uri: string };
  argument: { name: string; value: string };
  context?: { arguments?: Record<string, string> };
}>;

export class Client {
  readonly #link: Link;
  readonly #handshake: Handshake;
  readonly #progressListeners: ProgressListeners;
  readonly #questions: OpenQuestions;
  readonly #failure: Failure;
  #lastToken = 0;

  static async connect(target: McpServer | RemoteTarget, given: ClientOptions = {}): Promise<Client> {
    const { onnotification, onelicitation, onsampling, onroots, signal, ...options } = given;
    signal?.throwIfAborted();
    refuseFunctions(options, "the client");
    const answerers = { onelicitation, onsampling, onroots };
    options.capabilities = { ...capabilitiesOf(answerers), ...options.capabilities };
    const progressListeners: ProgressListeners = new Map();
    const questions: OpenQuestions = new Map();
    const failure: Failure = {};
    const onMessage = (text: string): void => {
      const { id, ...message } = parse<mcp.Notification & { id?: number | null }>(text);
      if (id == null) {
        if (message.method === "notifications/cancelled") questions.get(message.params?.requestId)?.abort();
        return deliver(message, onnotification, progressListeners);
      }
      const question = new AbortController();
      questions.set(id, question);
      const answering = answer(
        answerers,
        message,
        question.signal,
        (cause) => (failure.cause = cause),
      ).finally(() => questions.delete(id));
      // A server may ask before the link is open, and the link may then fail to open.
      void Promise.all([opening, answering]).then(
        ([link, answered]) => link.answer(id, ...answered),
        () => {},
      );
    };
    const opening: Promise<Link> =
      target instanceof McpServer
        ? linkInMemory(dispatcherOf(target), stringify(options), onMessage)
        : Remote.dial(remoteOptions(target, options), onMessage, signal);
    const link = await opening;
    if (signal?.aborted) await link.close();
    signal?.throwIfAborted();
    return new Client(link, progressListeners, questions, failure);
  }

  private constructor(
    link: Link,
    progressListeners: ProgressListeners,
    questions: OpenQuestions,
    failure: Failure,
  ) {
    this.#failure = failure;
    this.#link = link;
    this.#questions = questions;
    this.#progressListeners = progressListeners;
    this.#handshake = parse(link.handshake);
  }

  /** The revision that was agreed on. */
  get protocolVersion(): string {
    return this.#handshake.protocolVersion;
  }

  getServerCapabilities(): mcp.JsonObject {
    return this.#handshake.introduction.capabilities ?? {};
  }

  /** The server's name and version. */
  getServerVersion(): mcp.Implementation | undefined {
    const { serverInfo, _meta } = this.#handshake.introduction;
    return serverInfo ?? _meta?.["io.modelcontextprotocol/serverInfo"];
  }

  getInstructions(): string | undefined {
    return this.#handshake.introduction.instructions ?? undefined;
  }

  /** Sends any request. A JSON-RPC error rejects as a `ProtocolError`. */
  async request<Result = mcp.JsonObject>(
    { method, params = {} }: { method: string; params?: Params<object> | mcp.JsonObject },
    { signal, onprogress }: RequestOptions = {},
  ): Promise<Result> {
    const progressToken = `progress-${++this.#lastToken}`;
    const sent = stringify(
      onprogress ? { ...params, _meta: { ...(params._meta as object), progressToken } } : params,
    );
    if (onprogress) this.#progressListeners.set(progressToken, onprogress);
    try {
      return (await this.#exchange((done) => this.#link.request(method, sent, done), signal)) as Result;
    } finally {
      this.#progressListeners.delete(progressToken);
    }
  }

  /**
   * Has `onnotification` hear, in any revision, of changes to the lists and to these resources, which replace
   * any earlier ones. Watching a server elsewhere keeps the event loop alive until `close`.
   */
  async watch(uris: string[] = [], { signal }: Pick<RequestOptions, "signal"> = {}): Promise<void> {
    await this.#exchange((done) => this.#link.watch(stringify(uris), done), signal);
  }

  listTools(params?: PageParams, options?: RequestOptions): Promise<Page<"tools">> {
    return this.request({ method: "tools/list", params }, options);
  }

  /** Without `tasks: "wait"`, a call that becomes a task gives the task. Say so with `callTool<Task>`. */
  callTool<Result = mcp.CallToolResult>(
    params: Params<{ name: string; arguments?: mcp.JsonObject; task?: { ttl?: number } }>,
    options?: RequestOptions,
  ): Promise<NoInfer<Result>> {
    return this.request({ method: "tools/call", params }, options);
  }

  getTask(params: TaskParams, options?: RequestOptions): Promise<mcp.Task> {
    return this.request({ method: "tasks/get", params }, options);
  }

  /** Answers a task's questions, by the keys of its `inputRequests`. */
  updateTask(
    params: TaskParams<{ inputResponses: Record<string, object> }>,
    options?: RequestOptions,
  ): Promise<mcp.JsonObject> {
    return this.request({ method: "tasks/update", params }, options);
  }

  cancelTask(params: TaskParams, options?: RequestOptions): Promise<mcp.JsonObject> {
    return this.request({ method: "tasks/cancel", params }, options);
  }

  listResources(params?: PageParams, options?: RequestOptions): Promise<Page<"resources">> {
    return this.request({ method: "resources/list", params }, options);
  }

  listResourceTemplates(params?: PageParams, options?: RequestOptions): Promise<Page<"resourceTemplates">> {
    return this.request({ method: "resources/templates/list", params }, options);
  }

  readResource(params: Params<{ uri: string }>, options?: RequestOptions): Promise<mcp.ReadResourceResult> {
    return this.request({ method: "resources/read", params }, options);
  }

  listPrompts(params?: PageParams, options?: RequestOptions): Promise<Page<"prompts">> {
    return this.request({ method: "prompts/list", params }, options);
  }

  getPrompt(
    params: Params<{ name: string; arguments?: Record<string, string> }>,
    options?: RequestOptions,
  ): Promise<mcp.GetPromptResult> {
    return this.request({ method: "prompts/get", params }, options);
  }

  complete(params: CompleteParams, options?: RequestOptions): Promise<{ completion: mcp.Completion }> {
    return this.request({ method: "completion/complete", params }, options);
  }

  /**
   * Cancels the requests that are under way, which reject, and ends the server's process or session. In this
   * process, if nothing else is served, tasks stop too.
   */
  async close(): Promise<void> {
    await this.#link.close();
    for (const question of this.#questions.values()) question.abort();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  async #exchange(send: (onResponse: OnResponse) => number, signal?: AbortSignal): Promise<unknown> {
    signal?.throwIfAborted();
    let id = 0;
    const cancel = (): void => this.#link.cancel(id);
    signal?.addEventListener("abort", cancel);
    try {
      const response = await new Promise<string>((resolve) => (id = send(resolve)));
      signal?.throwIfAborted();
      const { result, error } = parse<Response>(response);
      if (!error) return result;
      const rejection = new ProtocolError(error.code, error.message, error.data);
      throw error.message.includes(CALLBACK_FAILED) ? Object.assign(rejection, this.#failure) : rejection;
    } finally {
      signal?.removeEventListener("abort", cancel);
    }
  }
}

/** Listeners run as microtasks, so that one that throws cannot stop the server's events. */
function deliver(
  { method, params }: mcp.Notification,
  onnotification: ClientOptions["onnotification"],
  progressListeners: ProgressListeners,
): void {
  if (onnotification) queueMicrotask(() => onnotification({ method, params }));
  const { progressToken, ...progress } = params ?? {};
  const onprogress = method === "notifications/progress" && progressListeners.get(progressToken);
  if (onprogress) queueMicrotask(() => onprogress(progress as unknown as mcp.Progress));
}
