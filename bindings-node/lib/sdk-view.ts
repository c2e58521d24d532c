// A call as the official SDK presents it, for handlers that were written for that.

import { authInfoOf } from "./access.js";
import type { AuthInfo } from "./access.js";
import type { Call } from "./call.js";
import type { ServerContext } from "./context.js";
import type {
  CreateMessageParams,
  CreateMessageResult,
  ElicitResult,
  JsonObject,
  ListRootsResult,
  LoggingLevel,
  Notification,
  Progress,
  RequestId,
} from "./protocol.js";
import { inputRequired } from "./questions.js";
import type { FormParams, Question, UrlParams } from "./questions.js";

export interface McpRequest {
  readonly id: RequestId;
  readonly method: string;
  readonly _meta: JsonObject;
  readonly signal: AbortSignal;
  log(level: LoggingLevel, data: unknown, logger?: string): Promise<void>;
  /** Sends `notifications/progress` or `notifications/message`. */
  notify(notification: Notification): Promise<void>;
  /** The handler starts again from the top after this question, unlike in the SDK. */
  elicitInput(params: FormParams | (UrlParams & { mode: "url" })): Promise<ElicitResult>;
  /** The handler starts again from the top after this question, unlike in the SDK. */
  requestSampling(params: CreateMessageParams): Promise<CreateMessageResult>;
  /** The handler starts again from the top after this question, which is one of the protocol's three. */
  send(request: { method: "roots/list" }): Promise<ListRootsResult>;
  send(request: Question<unknown>): Promise<JsonObject>;
  readonly inputResponses: Record<string, JsonObject> | undefined;
  requestState(): string | undefined;
}

export interface HttpRequest {
  readonly req: { readonly headers: Headers };
  readonly authInfo: AuthInfo | undefined;
  closeSSE(): void;
}

export function mcpRequestOf(
  ctx: ServerContext,
  call: Call,
  ask: (question: Question<unknown>) => Promise<never>,
): McpRequest {
  return {
    id: ctx.requestId,
    method: call.handler.method,
    _meta: ctx.meta,
    get signal() {
      return call.signal;
    },
    log: async (level, data, logger) => void ctx.log(level, data, logger),
    notify: async (notification) => notify(ctx, notification),
    elicitInput: (params) =>
      ask(params.mode === "url" ? inputRequired.elicitUrl(params) : inputRequired.elicit(params)),
    requestSampling: (params) => ctx.sample(params),
    send: ask,
    inputResponses: ctx.inputResponses,
    requestState: () => ctx.requestState,
  };
}

export function httpRequestOf(ctx: ServerContext, call: Call, headers: [string, string][]): HttpRequest {
  const { principal } = ctx;
  return {
    get req() {
      // `Headers` holds a value's bytes, one to a character.
      return {
        headers: new Headers(headers.map(([name, text]) => [name, Buffer.from(text).toString("latin1")])),
      };
    },
    authInfo: principal && authInfoOf(principal, ctx.headers?.authorization, call.vouched),
    closeSSE: () => ctx.closeSseStream(),
  };
}

function notify(ctx: ServerContext, { method, params = {} }: Notification): void {
  if (method === "notifications/progress") {
    const { progress, total, message } = params as Partial<Progress>;
    ctx.reportProgress(progress as number, total, message);
  } else if (method === "notifications/message") {
    ctx.log(params.level as LoggingLevel, params.data, params.logger as string | undefined);
  } else {
    throw new Error(`a call can send progress and log messages, not ${method}`);
  }
}
