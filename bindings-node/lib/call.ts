// One entry into a handler, from its arguments to its outcome.

import { AsyncResource } from "node:async_hooks";

import type { Vouched } from "./access.js";
import { asBytes, Media, Structured } from "./content.js";
import { ServerContext } from "./context.js";
import type { Dispatcher } from "./dispatcher.js";
import {
  CancelledError,
  explain,
  ProtocolError,
  RefusedError,
  ResourceNotFoundError,
  ToolError,
} from "./errors.js";
import type { CancelKind } from "./errors.js";
import { Journal } from "./journal.js";
import { isObject, stringify, stringifyResult } from "./json.js";
import { runAround } from "./middleware.js";
import { Ending, logError } from "./native.js";
import type { CallEvent, Engine, Kind } from "./native.js";
import type { JsonObject } from "./protocol.js";
import { InputRequired, roundOf } from "./questions.js";
import { describeIssues, pointerOf } from "./schema.js";
import type { Validator, Verdict } from "./schema.js";
import { adviceOn } from "./sdk-1.js";
import { SuspendedError } from "./suspension.js";

/** What is being called. */
export interface Target {
  kind: Kind;
  name: string;
}

/** A definition's side of its calls. */
export interface Handler {
  /** The JSON-RPC method that leads here. */
  method: string;
  /** A hook has none. */
  target?: Target;
  invoke(args: never, ctx: ServerContext, uri: string): unknown;
  /** Whether the callback could keep its context beyond the call. */
  takesContext: boolean;
  isWholeResult?(value: JsonObject): boolean;
  validateInput?: Validator | undefined;
  validateOutput?: Validator | undefined;
}

/** The definitions whose forgotten `await` has been logged. */
const forgetful = new WeakSet<Target>();

/** Each call is an async resource of its own, so that `enterWith` in one handler cannot reach the next. */
export class Call extends AsyncResource {
  #isOver = false;
  #cancelKind: CancelKind | null = null;
  #controller: AbortController | undefined;
  #details: string | null = null;
  #journal: Journal | undefined;
  readonly id: number;
  readonly uri: string;
  readonly taskId: string | undefined;

  /** `eventText` is kept because the handler may change its arguments. */
  constructor(
    readonly dispatcher: Dispatcher,
    readonly handler: Handler,
    event: CallEvent,
    private readonly eventText: string,
    readonly vouched: Vouched | undefined,
  ) {
    super("TrunnionCall");
    this.id = event[1];
    this.uri = event[5] ?? "";
    this.taskId = event[6];
  }

  get engine(): Engine {
    return this.dispatcher.engine;
  }

  get cancelKind(): CancelKind | null {
    return (this.#cancelKind ??= this.engine.cancelReason(this.id));
  }

  get signal(): AbortSignal {
    if (this.#controller) return this.#controller.signal;
    this.#controller = new AbortController();
    const kind = this.cancelKind;
    if (kind) {
      this.abort(kind);
      // The cancellation can land between a handler's start and its first line, which may be to listen for it.
      const { signal } = this.#controller;
      queueMicrotask(() => signal.dispatchEvent(new Event("abort")));
    } else if (!this.#isOver) {
      this.dispatcher.watched.set(this.id, this);
      this.engine.watch(this.id);
    }
    return this.#controller.signal;
  }

  /** The request and its client, as JSON text. */
  get details(): string {
    this.#details ??= this.engine.requestDetails(this.id);
    if (this.#details === null) throw new Error("the call is over; declare `ctx` as a parameter to keep it");
    return this.#details;
  }

  get journal(): Journal {
    return (this.#journal ??= new Journal(this.dispatcher, this.id));
  }

  copyArguments(): JsonObject {
    return (JSON.parse(this.eventText) as CallEvent)[4];
  }

  abort(kind: CancelKind): void {
    this.#cancelKind = kind;
    this.runInAsyncScope(() => this.#controller?.abort(new CancelledError(kind)));
  }

  start(args: JsonObject): void {
    try {
      const verdict = this.handler.validateInput?.(args) ?? { value: args };
      if (!isThenable(verdict)) return this.#invoke(verdict);
      this.#await(verdict, (late) => (this.cancelKind ? this.#finish(Ending.Nothing) : this.#invoke(late)));
    } catch (error) {
      this.#fail(error);
    }
  }

  #invoke(verdict: Verdict): void {
    if (verdict.issues) {
      // The engine puts the first issue's path before the message.
      const [first = { message: "invalid" }, ...others] = verdict.issues;
      const message = [first.message, ...describeIssues(others)].join("; ");
      return this.#finish(Ending.InvalidArguments, message, pointerOf(first));
    }
    const { handler } = this;
    const value =
      this.dispatcher.middleware.length > 0 && handler.target
        ? this.#invokeWrapped(verdict.value)
        : handler.invoke(verdict.value as never, new ServerContext(this), this.uri);
    if (isThenable(value)) this.#await(value, this.#check);
    else this.#check(value);
  }

  #invokeWrapped(args: unknown): unknown {
    // Middleware can keep the context, whatever the handler does.
    this.#details ??= this.engine.requestDetails(this.id);
    const ctx = new ServerContext(this);
    return runAround(this.dispatcher.middleware, ctx, () => {
      if (this.cancelKind) throw new CancelledError(this.cancelKind);
      if (this.#isOver) throw new Error("the call is over; middleware must call next before it returns");
      return this.handler.invoke(args as never, ctx, this.uri);
    });
  }

  #await<T>(pending: PromiseLike<T>, next: (this: Call, value: T) => void): void {
    Promise.resolve(pending).then(
      (value) => {
        try {
          next.call(this, value);
        } catch (error) {
          this.#fail(error);
        }
      },
      (error) => this.#fail(error),
    );
  }

  /** Passes a tool's structured content through its output schema's own validator. */
  #check(value: unknown): void {
    this.#reportForgottenAwait();
    if (value instanceof InputRequired) {
      const { inputRequests = {}, requestState } = roundOf(value);
      return this.#finish(Ending.InputRequired, stringify(inputRequests), optionalJson(requestState));
    }
    const { validateOutput } = this.handler;
    if (!validateOutput || this.cancelKind) return this.#succeed(value);
    const whole = this.#isWhole(value) ? value : undefined;
    if (whole?.isError) return this.#succeed(value);
    const data = whole ? whole.structuredContent : value;
    this.#await(
      Promise.resolve(validateOutput(data instanceof Structured ? data.value : data)),
      (verdict) => {
        if (verdict.issues) {
          const problems = describeIssues(verdict.issues).join("; ");
          return this.#finish(Ending.Bug, `its result does not fit its output schema: ${problems}`);
        }
        this.#succeed(whole ? { ...whole, structuredContent: verdict.value } : new Structured(verdict.value));
      },
    );
  }

  #succeed(result: unknown): void {
    // UTF-8 has no form for a lone surrogate, and JSON has.
    if (typeof result === "string" && result.isWellFormed()) return this.#finish(Ending.Text, result);
    if (this.#isWhole(result)) return this.#finish(Ending.Whole, stringifyResult(result));
    const items: unknown[] = Array.isArray(result) ? result : [result];
    if (this.handler.method === "tools/call" && items.some((item) => item instanceof Media)) {
      const blocks = items.map((item) => (typeof item === "string" ? { type: "text", text: item } : item));
      return this.#finish(Ending.Content, stringifyResult(blocks));
    }
    const value = result instanceof Structured ? result.value : result;
    if (value === undefined) return this.#finish(Ending.Nothing);
    const bytes = asBytes(value);
    if (!bytes) return this.#finish(Ending.Json, stringifyResult(value));
    if (this.#journal?.wouldLoseStep) return this.#finish(Ending.Nothing);
    this.#keepDetails();
    this.#end(this.engine.finishWithBytes(this.id, bytes));
  }

  #isWhole(value: unknown): value is JsonObject {
    return isObject(value) && this.handler.isWholeResult?.(value) === true;
  }

  #fail(error: unknown): void {
    try {
      if (error instanceof ToolError) {
        this.#finish(Ending.ToolError, error.message, optionalJson(error.structuredContent));
      } else if (error instanceof ResourceNotFoundError) {
        this.#finish(Ending.ResourceNotFound);
      } else if (error instanceof RefusedError) {
        this.#finish(Ending.Refused, error.message);
      } else if (error instanceof ProtocolError) {
        this.#finish(Ending.RpcError, error.message, optionalJson(error.data), error.code);
      } else if (this.taskId && error instanceof SuspendedError) {
        // The engine ignores this after a question, and when the task is no longer this process's.
        this.#finish(Ending.ToolError, "The task was interrupted");
      } else if (this.cancelKind && isAbort(error)) {
        this.#finish(Ending.Nothing);
      } else {
        this.#reportForgottenAwait();
        this.#finish(Ending.Bug, explain(error) + adviceOn(error, this.handler.method));
      }
    } catch (fault) {
      this.#finish(Ending.Bug, `its error cannot be sent: ${explain(fault)}`);
    }
  }

  #finish(ending: Ending, text = "", detail?: string, code?: number): void {
    // A suspended entry's outcome is ignored, so it need not be kept.
    if (this.#journal?.wouldLoseStep) {
      return this.#await(this.#journal.stepsEnded(), () => this.#finish(Ending.Nothing));
    }
    this.#keepDetails();
    this.#end(this.engine.finish(this.id, ending, text, detail, code));
  }

  #reportForgottenAwait(): void {
    const [method, { target }] = [this.#journal?.forgotten, this.handler];
    if (!method || !target || this.cancelKind || forgetful.has(target)) return;
    forgetful.add(target);
    const mistake = `ended without awaiting ctx.${method}, which gives a promise; put await before it`;
    logError(`${target.kind} "${target.name}" ${mistake}`);
  }

  /** The engine forgets a finished call, but work that its handler left behind may still read the context. */
  #keepDetails(): void {
    if (this.handler.takesContext) this.#details ??= this.engine.requestDetails(this.id);
  }

  #end(cancelKind: CancelKind | null): void {
    this.#isOver = true;
    if (this.#controller) this.dispatcher.watched.delete(this.id);
    this.dispatcher.releaseCall(this);
    if (cancelKind) this.abort(cancelKind);
  }
}

function isThenable<T>(value: T | PromiseLike<T>): value is PromiseLike<T> {
  return typeof (value as PromiseLike<T> | undefined)?.then === "function";
}

function isAbort(error: unknown): boolean {
  return isObject(error) && (error.name === "AbortError" || error.cause instanceof CancelledError);
}

function optionalJson(value: unknown): string | undefined {
  return value === undefined ? undefined : stringify(value);
}
