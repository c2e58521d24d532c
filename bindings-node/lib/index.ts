/// <reference lib="esnext.disposable" preserve="true" />

export type { AuthInfo, TokenVerifier } from "./access.js";
export { Client } from "./client.js";
export type { ClientOptions, RequestOptions } from "./client.js";
export { completable } from "./completion.js";
export type { CompleteCallback } from "./completion.js";
export { audio, image, structured } from "./content.js";
export type { Media, Structured } from "./content.js";
export type { ServerContext } from "./context.js";
export { ResourceTemplate } from "./definitions.js";
export type {
  PromptCallback,
  PromptConfig,
  ReadResourceCallback,
  ReadResourceTemplateCallback,
  RegisteredMethod,
  RegisteredPrompt,
  RegisteredResource,
  RegisteredResourceTemplate,
  RegisteredTool,
  ResourceMetadata,
  ToolCallback,
  ToolConfig,
} from "./definitions.js";
export {
  CancelledError,
  ProtocolError,
  ProtocolErrorCode,
  RefusedError,
  ResourceNotFoundError,
  ToolError,
} from "./errors.js";
export { setLogger } from "./feeds.js";
export type { AuditEvent, AuditSink, Logger } from "./feeds.js";
export type { FetchHandler, FetchOptions } from "./fetch-handler.js";
export type { Handles } from "./handles.js";
export type { Middleware } from "./middleware.js";
export type { NodeHandler } from "./node-handler.js";
export type { McpServerOptions } from "./options.js";
export type {
  CallToolResult,
  ContentBlock,
  CreateMessageResult,
  ElicitResult,
  GetPromptResult,
  Implementation,
  ListRootsResult,
  LoggingLevel,
  Notification,
  Principal,
  Progress,
  PromptMessage,
  ReadResourceResult,
  Task,
  TraceContext,
} from "./protocol.js";
export { inputRequired } from "./questions.js";
export type { InputRequired, Question } from "./questions.js";
export type { Schema } from "./schema.js";
export { McpServer } from "./server.js";
export type { Address, CallInfo, TaskEvent } from "./server.js";
export type { StateCodec } from "./state.js";
export { SuspendedError } from "./suspension.js";
