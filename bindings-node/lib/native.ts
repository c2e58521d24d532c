// The addon's interface, as `src/` defines it.

import type { CancelKind } from "./errors.js";
import type { JsonObject } from "./protocol.js";

export type Kind = "tool" | "resource" | "prompt" | "completion" | "method";

/** What the text given to `finish` is. */
export type Ending = (typeof Ending)[EndingName];
type EndingName =
  | "Nothing"
  | "Text"
  | "Json"
  | "Content"
  | "Whole"
  | "ToolError"
  | "RpcError"
  | "InvalidArguments"
  | "ResourceNotFound"
  | "Bug"
  | "InputRequired"
  | "Refused";

/** Text or nothing, or else the ticket of the `settled` event that will bring it. */
export type Eventual = string | null | number;

/** A mounted request without its body. */
export interface Head {
  method: string;
  target: string;
  /** Names and values in turn. */
  headers: string[];
  peer?: string | undefined;
  local?: string | undefined;
  isTls: boolean;
  principal?: string | undefined;
}

export type ResponseHead = [status: number, headers: [string, string][]];

/** `exchange` is 0 unless a mounted request has made the call. */
export type CallEvent = [
  type: "call",
  call: number,
  handler: number,
  exchange: number,
  args: JsonObject,
  uri?: string,
  taskId?: string,
];

export type MountEvent =
  | [type: "hungry" | "broken" | "forgotten", exchange: number]
  | [type: "part", exchange: number, more: boolean, head?: ResponseHead];

export type EngineEvent =
  | CallEvent
  | MountEvent
  | [type: "cancelled", call: number, kind: CancelKind]
  | [type: "released", handler: number]
  | [type: "settled", ticket: number, value: string | null, error?: string]
  | [type: "stopped", endpoint: number]
  | [type: "notification", endpoint: number, message: string]
  | [type: "answer", request: number, response: string];

export interface Engine {
  keepAlive(keep: boolean): void;
  nextEvent(): string | null;

  define(kind: Kind, definition: string, handler: number, test: number | undefined, replace: boolean): void;
  remove(kind: Kind, key: string): boolean;
  notifyListChanged(kind: Kind): void;
  notifyResourceUpdated(uri: string): void;
  calls(): string;
  cancelCall(call: number): boolean;

  finish(call: number, ending: Ending, text: string, detail?: string, code?: number): CancelKind | null;
  finishWithBytes(call: number, bytes: Uint8Array): CancelKind | null;
  cancelReason(call: number): CancelKind | null;
  watch(call: number): void;
  requestDetails(call: number): string | null;
  reportProgress(call: number, done: number, total?: number, message?: string): boolean;
  wantsLog(call: number, level: string): boolean;
  log(call: number, level: string, data: string, logger?: string): boolean;
  closeStream(call: number): void;

  ask(call: number, key: string | undefined, question: string): string | null;
  stepGet(call: number, key: string): Eventual;
  stepPut(call: number, key: string, result: string): Eventual;
  isSuspended(call: number): boolean;
  sealHandle(call: number, scope: string, value: string, once: boolean, ttl?: number): Eventual;
  openHandle(call: number, scope: string, handle: string): Eventual;
  revokeHandles(call: number, scope: string): Eventual;
  setStateCodec(seal: number, unseal: number): void;
  setStatePrincipal(hook: number): void;

  setTokenVerifier(hook: number): void;
  setAuditSink(feed: NativeFeed): void;

  setScript(path: string): void;
  continueAsTask(call: number): boolean;
  setStatus(call: number, message: string): void;
  taskLog(id: string): Eventual;

  addressForRun(asked?: string): string | null;
  serveStdio(endpoint: number, endsProcess: boolean): void;
  serveHttp(endpoint: number, address: string): Eventual;
  serveMount(endpoint: number): Eventual;
  watchSignals(endpoint: number): void;
  connect(endpoint: number, options: string): Eventual;
  request(endpoint: number, request: number, method: string, params: string): number;
  watchChanges(endpoint: number, request: number, uris: string): number;
  cancelRequest(endpoint: number, id: number): void;
  answer(endpoint: number, question: number, text: string, code?: number): void;
  stop(endpoint: number): void;

  openExchange(exchange: number, head: Head): void;
  writeBody(exchange: number, piece: Uint8Array, more: boolean): void;
  takePart(): Uint8Array;
  proceed(exchange: number): void;
  closeExchange(exchange: number): void;
}

export type RemoteEvent =
  | [type: "opened", handshake: string]
  | [type: "failed", message: string, isBadOption: boolean]
  | [type: "message", message: string]
  | [type: "answer", request: number, response: string]
  | [type: "closed"];

export interface NativeRemote {
  keepAlive(keep: boolean): void;
  nextEvent(): string | null;
  request(request: number, method: string, params: string): number;
  watch(request: number, uris: string): number;
  cancel(id: number): void;
  answer(question: number, text: string, code?: number): void;
  close(): void;
  waitUntilClosed(): void;
}

export interface NativeFeed {
  take(wait: boolean): string | null;
  confirm(): void;
  carryLog(): void;
  closeAfterLog(): void;
}

interface Addon {
  Ending: { readonly [Name in EndingName]: number & { name: Name } };
  Engine: new (options: string, wake: () => void) => Engine;
  Feed: new (wake: () => void) => NativeFeed;
  Remote: new (options: string, wake: () => void) => NativeRemote;
  logError(message: string): void;
  resetLogger(): void;
  runCommand(args: string[]): number;
}

function load(): Addon {
  const platform = `${process.platform}-${process.arch}`;
  try {
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- only `require` loads an addon
    return require(`../trunnion.${platform}.node`);
  } catch (cause) {
    throw new Error(`cannot load trunnion's addon for ${platform}; installing from git builds one`, {
      cause,
    });
  }
}

export const addon: Addon = load();
export const { Ending, logError } = addon;
