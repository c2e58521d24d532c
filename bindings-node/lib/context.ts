// What a handler can learn about its call, and do during it. Nothing is fetched until it is asked for.

import type { AuthInfo } from "./access.js";
import { bindMethods } from "./bound.js";
import type { Call } from "./call.js";
import { refuseUnknown } from "./checks.js";
import { Handles } from "./handles.js";
import { parse, stringify } from "./json.js";
import type { AsJson } from "./json.js";
import type { Kind } from "./native.js";
import type {
  CreateMessageParams,
  CreateMessageResult,
  ElicitUrlResult,
  Implementation,
  JsonObject,
  ListRootsResult,
  LoggingLevel,
  Notification,
  Principal,
  RequestId,
  TraceContext,
} from "./protocol.js";
import { addressed, inputRequired } from "./questions.js";
import type { Answers, FormResult, Question, QuestionOptions } from "./questions.js";
import type { Schema } from "./schema.js";
import { refuse } from "./sdk-1.js";
import type { Cure } from "./sdk-1.js";
import { httpRequestOf, mcpRequestOf } from "./sdk-view.js";
import type { HttpRequest, McpRequest } from "./sdk-view.js";

interface Details {
  requestId: RequestId;
  meta: JsonObject;
  protocolVersion: string;
  clientCapabilities: JsonObject;
  clientInfo?: Implementation;
  principal?: Record<keyof Principal, unknown>;
  traceContext?: TraceContext;
  headers?: [string, string][];
  inputResponses?: Record<string, JsonObject>;
  requestState?: string;
}

export class ServerContext {
  readonly #call: Call;
  #parsed: Details | undefined;
  #arguments: JsonObject | undefined;

  /** @internal */
  constructor(call: Call) {
    this.#call = call;
  }

  get kind(): Kind {
    return this.#call.handler.target?.kind ?? "method";
  }

  /** The name, URI or URI template that is registered. A completion has that of what it completes. */
  get name(): string {
    return this.#call.handler.target?.name ?? "";
  }

  /** The URI that is being read. */
  get uri(): string | undefined {
    return this.#call.uri || undefined;
  }

  /** A copy of the JSON arguments, variables or parameters, without the schema's defaults and transforms. */
  get arguments(): JsonObject {
    return (this.#arguments ??= this.#call.copyArguments());
  }

  /** Aborts when the call is cancelled. Its reason is a `CancelledError`. */
  get signal(): AbortSignal {
    return this.#call.signal;
  }

  /** Unlike `signal.aborted`, this changes even while the handler holds the event loop. */
  get cancelled(): boolean {
    return this.#call.cancelKind !== null;
  }

  get requestId(): RequestId {
    return this.#details.requestId;
  }

  /** The request's `_meta`. */
  get meta(): JsonObject {
    return this.#details.meta;
  }

  /** The HTTP request's headers, by their names in lower case. Other transports and tasks have none. */
  get headers(): Record<string, string> | undefined {
    const { headers } = this.#details;
    return headers && Object.setPrototypeOf(Object.fromEntries(headers), null);
  }

  /** Who is calling, or who made the task. An anonymous caller is `undefined`. */
  get principal(): Principal | undefined {
    const { principal } = this.#details;
    if (!principal) return undefined;
    const known = Object.entries(principal).filter(([, value]) => value !== null);
    return Object.fromEntries(known) as unknown as Principal;
  }

  /** The trace that the call belongs to. */
  get traceContext(): TraceContext | undefined {
    return this.#details.traceContext;
  }

  /** The task that the handler is running in. */
  get taskId(): string | undefined {
    return this.#call.taskId;
  }

  get protocolVersion(): string {
    return this.#details.protocolVersion;
  }

  get clientInfo(): Implementation | undefined {
    return this.#details.clientInfo;
  }

  get clientCapabilities(): JsonObject {
    return this.#details.clientCapabilities;
  }

  /**
   * Reports progress, which must rise, and restarts a tool's timeout. Tells whether the client was sent it.
   */
  reportProgress(progress: number, total?: number, message?: string): boolean {
    return this.#call.engine.reportProgress(this.#call.id, progress, total, message);
  }

  /** Sends the client a log message if it asked for this level, and tells whether it did. */
  log(level: LoggingLevel, data: unknown, logger?: string): boolean {
    const { engine, id } = this.#call;
    if (!engine.wantsLog(id, level)) return false;
    return engine.log(id, level, stringify(data ?? null, errorAsText), logger);
  }

  debug(data: unknown, logger?: string): boolean {
    return this.log("debug", data, logger);
  }

  info(data: unknown, logger?: string): boolean {
    return this.log("info", data, logger);
  }

  warning(data: unknown, logger?: string): boolean {
    return this.log("warning", data, logger);
  }

  error(data: unknown, logger?: string): boolean {
    return this.log("error", data, logger);
  }

  /**
   * Closes the HTTP connection of a 2025-11-25 client, which reconnects for the rest. Otherwise does nothing.
   */
  closeSseStream(): void {
    this.#call.engine.closeStream(this.#call.id);
  }

  /**
   * The handler starts again from the top after this question, so put earlier effects in `step`. Asks the
   * user to fill in a form, whose schema has no nesting.
   */
  elicit<S extends Schema>(message: string, schema: S, options?: QuestionOptions): Promise<FormResult<S>> {
    return this.#askOne("elicit", inputRequired.elicit({ message, requestedSchema: schema }), options);
  }

  /** The handler starts again from the top after this question. Asks the user to open a page. */
  elicitUrl(message: string, url: string, options?: QuestionOptions): Promise<ElicitUrlResult> {
    return this.#askOne("elicitUrl", inputRequired.elicitUrl({ message, url }), options);
  }

  /** The handler starts again from the top after this question. Asks the client's model for a message. */
  sample(params: CreateMessageParams, options?: QuestionOptions): Promise<CreateMessageResult> {
    return this.#askOne("sample", inputRequired.createMessage(params), options);
  }

  /** The handler starts again from the top after this question. Asks for the client's roots. */
  listRoots(options?: QuestionOptions): Promise<ListRootsResult> {
    return this.#askOne("listRoots", inputRequired.listRoots(), options);
  }

  /**
   * The handler starts again from the top after these questions. Asks them in one round, and gives the
   * answers under the same keys. `inputRequired.elicit` and its siblings make questions.
   */
  ask<Questions extends Record<string, Question<unknown>>>(
    questions: Questions,
  ): Promise<Answers<Questions>> {
    return this.#call.journal.handOut("ask", this.#call.journal.askAll(questions));
  }

  /**
   * The handler starts again from the top after a question, and a step is work that it does not then repeat.
   * Gives the result as JSON holds it, each time. A request that is sent twice runs the work twice.
   * In a task, it resolves when the result is in the store.
   */
  step<Result>(key: string, work: () => Result): Promise<AsJson<Awaited<Result>>> {
    return this.#call.journal.handOut("step", this.#call.journal.step(key, work));
  }

  /**
   * Makes the task of a tool with `deferTask`, and the handler starts again from the top inside it. There,
   * and for a client that takes no task, this does nothing.
   */
  continueAsTask(): Promise<void> {
    return this.#call.journal.handOut("continueAsTask", this.#call.journal.continueAsTask());
  }

  /** Sets the task's status message. Outside a task it does nothing. */
  setStatus(message: string): void {
    this.#call.engine.setStatus(this.#call.id, message);
  }

  /** In a round built by hand, the client's answers by key. Only their shape has been checked. */
  get inputResponses(): Record<string, JsonObject> | undefined {
    const { inputResponses } = this.#details;
    return inputResponses && Object.setPrototypeOf(inputResponses, null);
  }

  /** In a round built by hand, the state that the handler gave last time. */
  get requestState(): string | undefined {
    return this.#details.requestState;
  }

  /** Seals values for this caller's later calls. */
  get handles(): Handles {
    return new Handles(this.#call);
  }

  get mcpReq(): McpRequest {
    return mcpRequestOf(this, this.#call, (question) => this.#askOne("mcpReq.elicitInput or send", question));
  }

  get http(): HttpRequest | undefined {
    const { headers } = this.#details;
    return headers && httpRequestOf(this, this.#call, headers);
  }

  /** `meta`, by its name in version 1 of the official SDK. */
  get _meta(): JsonObject & { progressToken?: string | number } {
    return this.meta;
  }

  /** `http.authInfo`, by its name in version 1 of the official SDK. */
  get authInfo(): AuthInfo | undefined {
    return this.http?.authInfo;
  }

  /** Sends `notifications/progress` or `notifications/message`, as in version 1 of the official SDK. */
  sendNotification(notification: Notification): Promise<void> {
    return this.mcpReq.notify(notification);
  }

  /** @deprecated Throws. Use `elicit`, `sample` or `listRoots`. */
  sendRequest(request: Cure<"sendRequest">, ...rest: unknown[]): never;
  sendRequest(): never {
    return refuse("ctx", "sendRequest");
  }

  /** @deprecated Throws. Use `headers`. */
  get requestInfo(): Cure<"requestInfo"> {
    return refuse("ctx", "requestInfo");
  }

  /** @deprecated Throws, because state that is kept under `undefined` would be shared by all clients. */
  get sessionId(): Cure<"sessionId"> {
    return refuse("ctx", "sessionId");
  }

  get #details(): Details {
    return (this.#parsed ??= parse<Details>(this.#call.details));
  }

  #askOne<Answer>(
    method: string,
    question: Question<unknown>,
    options: QuestionOptions = {},
  ): Promise<Answer> {
    // A misspelt `approvers` would let the caller answer.
    refuseUnknown(options, ["key", "approvers"], "a question");
    const { journal } = this.#call;
    return journal.handOut(method, journal.ask(options.key, addressed(question, options.approvers)));
  }
}

bindMethods(ServerContext);

/** JSON leaves out an error's message. */
function errorAsText(item: unknown): unknown {
  return item instanceof Error ? String(item) : item;
}
