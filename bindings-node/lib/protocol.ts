// The protocol's objects that handlers and tests meet. The engine checks them; these are for the compiler.

export type JsonObject = Record<string, unknown>;
export type RequestId = string | number | bigint;
export type LoggingLevel =
  "debug" | "info" | "notice" | "warning" | "error" | "critical" | "alert" | "emergency";
export type Role = "user" | "assistant";

export interface Icon {
  src: string;
  mimeType?: string;
  sizes?: string[];
  theme?: "light" | "dark";
}

/** The fields by which anything in the protocol is presented. */
export interface Presentation {
  title?: string;
  description?: string;
  icons?: Icon[];
}

export interface Implementation extends Presentation {
  name: string;
  version?: string;
  websiteUrl?: string;
}

export interface Annotations {
  audience?: Role[];
  priority?: number;
  lastModified?: string;
}

export interface ToolAnnotations {
  title?: string;
  readOnlyHint?: boolean;
  destructiveHint?: boolean;
  idempotentHint?: boolean;
  openWorldHint?: boolean;
}

export interface WithMeta {
  _meta?: JsonObject;
}

export type ResourceContents = WithMeta & { uri: string; mimeType?: string } & (
    { text: string } | { blob: string }
  );

export type ContentBlock = WithMeta & { annotations?: Annotations } & (
    | { type: "text"; text: string }
    | { type: "image" | "audio"; data: string; mimeType: string }
    | { type: "resource"; resource: ResourceContents }
    | ({ type: "resource_link"; uri: string; name: string; mimeType?: string; size?: number } & Presentation)
  );

export interface CallToolResult extends WithMeta {
  content: ContentBlock[];
  structuredContent?: unknown;
  isError?: boolean;
}

export interface ReadResourceResult extends WithMeta {
  contents: ResourceContents[];
}

export interface PromptMessage {
  role: Role;
  content: ContentBlock;
}

export interface GetPromptResult extends WithMeta {
  description?: string;
  messages: PromptMessage[];
}

export interface Completion {
  values: readonly string[];
  total?: number;
  hasMore?: boolean;
}

export interface Notification {
  method: string;
  params?: JsonObject;
}

export interface Progress {
  progress: number;
  total?: number;
  message?: string;
}
