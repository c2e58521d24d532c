// The ES module is a view of the CommonJS one, so that a program that loads both has one copy of each class.

import { createRequire } from "node:module";

export const {
  CancelledError,
  Client,
  McpServer,
  ProtocolError,
  ProtocolErrorCode,
  RefusedError,
  ResourceNotFoundError,
  ResourceTemplate,
  SuspendedError,
  ToolError,
  audio,
  completable,
  image,
  inputRequired,
  setLogger,
  structured,
} = createRequire(import.meta.url)("./dist/index.js");
