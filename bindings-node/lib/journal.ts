// The questions and steps of one entry into a handler.

import { checkedName, refuseUnknown } from "./checks.js";
import type { Dispatcher } from "./dispatcher.js";
import { parse, stringify } from "./json.js";
import type { Engine, Eventual } from "./native.js";
import { validated } from "./questions.js";
import type { Question } from "./questions.js";
import { quietly, suspend } from "./suspension.js";

export class Journal {
  readonly #steps = new Set<Promise<unknown>>();
  /** The methods of the context whose promises nothing has awaited. */
  readonly #unawaited = new Map<Promise<unknown>, string>();

  constructor(
    private readonly dispatcher: Dispatcher,
    private readonly call: number,
  ) {}

  private get engine(): Engine {
    return this.dispatcher.engine;
  }

  /** Whether to end the entry now would send a round without the result of a step that is under way. */
  get wouldLoseStep(): boolean {
    return this.#steps.size > 0 && this.engine.isSuspended(this.call);
  }

  /**
   * A method whose promise the handler has forgotten. A suspension may cut a handler off before its `await`.
   */
  get forgotten(): string | undefined {
    const [method] = this.#unawaited.values();
    return method && !this.engine.isSuspended(this.call) ? method : undefined;
  }

  /** The promise that the context's `method` gives for `work`. */
  handOut<T>(method: string, work: Promise<unknown>): Promise<T> {
    this.#unawaited.set(work, method);
    return quietly(work as Promise<T>, () => this.#unawaited.delete(work));
  }

  /** A suspended entry can begin no further step. */
  stepsEnded(): Promise<unknown> {
    return Promise.allSettled(this.#steps);
  }

  /** Asks before it first yields, so that the question counts even if nobody awaits it. */
  async ask(key: string | undefined, question: Question<unknown>): Promise<unknown> {
    const answer = this.#record(key, question);
    return answer === null ? suspend() : validated(question, parse(answer));
  }

  async askAll(questions: Record<string, Question<unknown>>): Promise<unknown> {
    const asked = Object.entries(questions).map(([key, question]) => {
      return { key, question, answer: this.#record(key, question) };
    });
    if (asked.some(({ answer }) => answer === null)) return suspend();
    const answers: [string, unknown][] = [];
    for (const { key, question, answer } of asked) {
      answers.push([key, await validated(question, parse(answer!))]);
    }
    return Object.fromEntries(answers);
  }

  async step(key: string, work: () => unknown): Promise<unknown> {
    let result = this.engine.stepGet(this.call, checkedName("a key", key));
    if (result === "" || typeof result === "number") {
      const step = this.#take(key, work, result).finally(() => this.#steps.delete(step));
      this.#steps.add(step);
      result = await step;
    }
    return result === null ? suspend() : parse(result);
  }

  async continueAsTask(): Promise<void> {
    if (!this.engine.continueAsTask(this.call)) await suspend();
  }

  /** Unless a task's lease is in doubt, the work begins before this first yields. */
  async #take(key: string, work: () => unknown, eventual: Eventual): Promise<string | null> {
    const found = typeof eventual === "number" ? await this.dispatcher.settled(eventual) : eventual;
    if (found !== "") return found;
    const result = stringify((await work()) ?? null);
    return this.dispatcher.settled(this.engine.stepPut(this.call, key, result));
  }

  #record(key: string | undefined, question: Question<unknown>): string | null {
    // A misspelt `approvers` would let the caller answer.
    refuseUnknown(question, ["method", "params", "approvers"], "a question");
    const { method, params, approvers } = question;
    if (key !== undefined) checkedName("a key", key);
    // JSON would drop a function, and the engine take `null` for none, so that the caller could answer.
    if (approvers !== undefined && !Array.isArray(approvers)) {
      throw new TypeError("approvers must be an array of subjects");
    }
    return this.engine.ask(this.call, key, stringify({ method, params, approvers }));
  }
}
