// What can be asked of a client, and rounds that a handler builds by hand.

import { refuseUnknown } from "./checks.js";
import { ToolError } from "./errors.js";
import type * as mcp from "./protocol.js";
import { describeIssues, readSchema } from "./schema.js";
import type { Infer, Schema, Validator } from "./schema.js";

declare const ANSWER: unique symbol;

export interface Addressed {
  /** The subjects, in the caller's tenant, of whom one answers in place of the caller. It takes a task. */
  approvers?: readonly string[];
}

/** The protocol's request for something. `Answer` is only for the compiler. */
export interface Question<Answer = mcp.JsonObject> extends Addressed {
  method: string;
  params?: object;
  readonly [ANSWER]?: Answer;
}

export type Answers<Questions> = {
  -readonly [Key in keyof Questions]: typeof ANSWER extends keyof Questions[Key]
    ? NonNullable<Questions[Key][typeof ANSWER]>
    : mcp.JsonObject;
};

export interface QuestionOptions extends Addressed {
  /** Names the question. Without a key it is known by its content. */
  key?: string;
}

export interface FormParams<S extends Schema = Schema> extends mcp.WithMeta, Addressed {
  mode?: "form";
  message: string;
  requestedSchema: S;
}

export interface UrlParams extends mcp.WithMeta, Addressed {
  message: string;
  url: string;
}

export type FormResult<S> = mcp.ElicitResult<Infer<S, "output", mcp.JsonObject>>;

interface Round {
  inputRequests?: Record<string, Question<unknown>>;
  requestState?: string;
}

/** A class and not a shape, so that a client's data that a tool returns cannot get itself sealed as state. */
export class InputRequired {
  declare private readonly isRound: true;
}

const rounds = new WeakMap<InputRequired, Round>();

export function roundOf(value: InputRequired): Round {
  return rounds.get(value) ?? {};
}

/** The parameters of each question. A misspelt `approvers` among them would let the caller answer. */
const COMMON = ["approvers", "_meta", "task"];
const FORM = ["message", "requestedSchema", "mode", ...COMMON];
const PAGE = ["message", "url", "mode", "elicitationId", ...COMMON];
const SAMPLING = [
  ...["messages", "maxTokens", "systemPrompt", "temperature", "stopSequences", "modelPreferences"],
  ...["includeContext", "metadata", "tools", "toolChoice", ...COMMON],
];

/** By a form's `params`, which a copy of its question shares. */
const validators = new WeakMap<object, Validator>();

/**
 * The handler starts again from the top after it returns this round, with `ctx.inputResponses` and
 * `ctx.requestState` set. The state is sealed on its way through the client.
 */
export function inputRequired(round: Round): InputRequired {
  const value = new InputRequired();
  rounds.set(value, round);
  return value;
}

/** A form, for `ctx.ask` or `inputRequests`. */
inputRequired.elicit = <S extends Schema>(form: FormParams<S>): Question<FormResult<S>> => {
  const { json, validate } = readSchema(form.requestedSchema, "input", "the form's schema");
  const question = questionOf<FormResult<S>>("elicitation/create", FORM, { ...form, requestedSchema: json });
  if (validate) validators.set(question.params, validate);
  return question;
};

/** A page for the user to open. */
inputRequired.elicitUrl = (params: UrlParams): Question<mcp.ElicitUrlResult> =>
  questionOf("elicitation/create", PAGE, { ...params, mode: "url" });

/** A message from the client's model. */
inputRequired.createMessage = (
  params: mcp.CreateMessageParams & Addressed,
): Question<mcp.CreateMessageResult> => questionOf("sampling/createMessage", SAMPLING, { ...params });

/** The client's roots. */
inputRequired.listRoots = (options: Addressed = {}): Question<mcp.ListRootsResult> => {
  refuseUnknown(options, ["approvers"], "this question");
  return addressed({ method: "roots/list" }, options.approvers);
};

export function addressed<Q extends Question<unknown>>(question: Q, approvers: Addressed["approvers"]): Q {
  return approvers === undefined ? question : { ...question, approvers };
}

function questionOf<Answer>(
  method: string,
  known: string[],
  given: Addressed & mcp.JsonObject,
): Question<Answer> & { params: object } {
  refuseUnknown(given, known, "this question");
  const { approvers, ...params } = given;
  return addressed({ method, params }, approvers);
}

/** Passes an accepted form through its schema's own validator, for defaults, refinements and transforms. */
export async function validated({ params }: Question<unknown>, answer: mcp.JsonObject): Promise<unknown> {
  const validate = params && validators.get(params);
  if (!validate || answer.action !== "accept") return answer;
  const verdict = await validate(answer.content ?? {});
  if (verdict.issues) throw new ToolError(`Invalid answer: ${describeIssues(verdict.issues).join("; ")}`);
  return { ...answer, content: verdict.value };
}
