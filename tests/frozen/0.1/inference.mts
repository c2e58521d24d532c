// Compiled by package.test.mjs, and never run.

import { Client, completable, image, inputRequired, McpServer, ResourceTemplate, structured } from "trunnion";
import { createServer } from "node:http";
import { RefusedError, setLogger } from "trunnion";
import type * as mcp from "trunnion";
import type { AuditEvent, AuthInfo, Principal, ServerContext, Task, TraceContext } from "trunnion";
import * as z from "zod";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function typeOf<Actual>(value: Actual): { is<Expected>(same: Same<Actual, Expected>): string };

export async function main(): Promise<void> {
  await using server = new McpServer({ name: "types", version: "1" }, { limits: { callTimeout: 1 } });
  const fields = {
    text: z.string(),
    times: z.number().default(1),
    note: z.string().optional(),
    length: z.string().transform((text) => text.length),
  };
  type Parsed = { text: string; times: number; note?: string | undefined; length: number };

  server.registerTool("object", { inputSchema: z.object(fields) }, (args, ctx) => {
    typeOf(ctx.signal).is<AbortSignal>(true);
    return typeOf(args).is<Parsed>(true);
  });
  server.registerTool("record", { inputSchema: fields }, (args) => typeOf(args).is<Parsed>(true));
  server.registerTool("json", { inputSchema: { type: "object", required: ["a"] } }, (args) =>
    typeOf(args).is<Record<string, unknown>>(true),
  );
  server.registerTool("bare", { description: "" }, (ctx) => typeOf(ctx).is<ServerContext>(true));
  // @ts-expect-error there is no such argument
  server.registerTool("wrong", { inputSchema: fields }, ({ other }) => other);

  server.tool("short", "Described.", fields, (args) => typeOf(args).is<Parsed>(true));
  server.tool("hinted", fields, { readOnlyHint: true }, (args) => typeOf(args).is<Parsed>(true));
  server.tool("alone", "Described.", (extra) => typeOf(extra).is<ServerContext>(true));
  server.prompt("short", fields, (args) => typeOf(args).is<Parsed>(true));
  server.resource("short", "test://short", (uri) => typeOf(uri).is<URL>(true));
  // @ts-expect-error there is no such argument
  server.tool("wrong", fields, ({ other }) => other);
  // @ts-expect-error there are no transports
  server.connect({});

  const outputSchema = z.object({ sum: z.number() });
  server.registerTool("plain", { outputSchema }, async () => ({ sum: 1 })).update({ title: "Sum" });
  server.registerTool("marked", { outputSchema: outputSchema.shape }, () => structured({ sum: 1 }));
  server.registerTool("whole", { outputSchema }, async () => ({
    content: [{ type: "text", text: "1" }, image(new Uint8Array(), "image/png")],
    structuredContent: { sum: 1 },
  }));
  // @ts-expect-error the result is against the output schema
  server.registerTool("misfit", { outputSchema }, () => ({ sum: "1" }));

  server.registerTool("asking", { outputSchema }, async (ctx) => {
    const answer = await ctx.elicit("?", fields);
    if (answer.action === "accept") typeOf(answer.content).is<Parsed>(true);
    const form = inputRequired.elicit({ message: "?", requestedSchema: outputSchema });
    const answers = await ctx.ask({ form, where: inputRequired.listRoots() });
    typeOf(answers.form.content).is<{ sum: number } | undefined>(true);
    typeOf(answers.where.roots[0].uri).is<string>(true);
    typeOf(await ctx.step("now", async () => ({ at: new Date() }))).is<{ at: string }>(true);
    return inputRequired({ inputRequests: { form } });
  });

  server.registerTool("task", { task: "required", restartable: true, deferTask: true }, async (ctx) => {
    await ctx.ask({ where: inputRequired.listRoots({ approvers: ["a"] }) });
    await ctx.continueAsTask();
    return typeOf(ctx.principal?.subject ?? ctx.taskId).is<string | undefined>(true);
  });

  const city = completable(z.string(), (typed) => [typeOf(typed).is<string>(true)]);
  server.registerPrompt("text", { argsSchema: { city } }, (args) => typeOf(args).is<{ city: string }>(true));
  server.registerPrompt("whole", {}, () => ({
    messages: [{ role: "user", content: { type: "text", text: "" } }],
  }));
  server.registerResource("fixed", "a://b", {}, (uri) => typeOf(uri).is<URL>(true));
  const template = new ResourceTemplate("a://{id}", { list: undefined });
  server.registerResource("typed", template, { argsSchema: { id: z.int() } }, (_, { id }) =>
    typeOf(id).is<number>(true),
  );
  server.registerResource("plain", template, {}, (_, { id }) => typeOf(id).is<string | string[]>(true));
  server.registerMethod("x/y", { inputSchema: fields }, (params) => ({
    ok: typeOf(params).is<Parsed>(true),
  }));

  server.registerMethod("x/z", { scopes: ["a"], stepUp: true, visible: async (who) => !who }, () => {});
  server.registerTool("seen", { visible: (who) => !typeOf(who).is<Principal | undefined>(true) }, (ctx) => {
    void fetch("a:b", { headers: ctx.traceContext });
    typeOf(ctx.http?.authInfo).is<AuthInfo | undefined>(true);
    return typeOf(ctx.traceContext).is<TraceContext | undefined>(true);
  });
  // @ts-expect-error only a boolean says whether it is visible
  server.registerPrompt("vague", { visible: (who) => who?.tenant }, () => "");
  server.use((ctx, next) => {
    if (ctx.kind === "tool" && ctx.arguments.force) throw new RefusedError(ctx.name);
    return next();
  });
  const verifyAccessToken = async (token: string): Promise<AuthInfo> => ({ token, clientId: "", scopes: [] });
  new McpServer({ name: "ported" }, { tokenVerifier: { verifyAccessToken } });
  new McpServer(
    { name: "own" },
    {
      tokenVerifier: (token) => (token ? { subject: token } : undefined),
      auditSink: (event) => typeOf(event).is<AuditEvent>(true),
    },
  );
  setLogger((level) => typeOf(level).is<"info" | "warning" | "error">(true));

  // @ts-expect-error options are camelCase
  new McpServer({ name: "types" }, { limits: { call_timeout: 1 } });
  await using client = await Client.connect(server, { tasks: true, principal: { subject: "a" } });
  const { taskId } = await client.callTool<Task>({ name: "task" });
  typeOf(await client.getTask({ taskId })).is<Task>(true);
  typeOf((await server.taskLog(taskId))?.[0].at).is<number | undefined>(true);
  typeOf((await client.callTool({ name: "bare" })).isError).is<boolean | undefined>(true);
}

/** What a program writes apart from the call that takes it, and so has to annotate. */
export async function annotated(): Promise<void> {
  const tokenVerifier: mcp.TokenVerifier = (subject) => ({ subject });
  const auditSink: mcp.AuditSink = ({ phase }) => phase;
  const stateCodec: mcp.StateCodec = { seal: (claims) => claims, unseal: (token) => token };
  const options: mcp.McpServerOptions = {
    tokenVerifier,
    auditSink,
    stateCodec,
    statePrincipal: (ctx) => ctx.name,
  };
  const info: mcp.Implementation = { name: "annotated" };
  const server = new McpServer(info, options);
  const logger: mcp.Logger = (_, message) => message;
  setLogger(logger);
  const middleware: mcp.Middleware = (_, next) => next();
  server.use(middleware);

  const fields = { text: z.string() } satisfies mcp.Schema;
  const config: mcp.ToolConfig<typeof fields, undefined> = { inputSchema: fields };
  const tool: mcp.ToolCallback<typeof fields> = async ({ text }, ctx) => {
    typeOf(ctx.handles).is<mcp.Handles>(true);
    typeOf(await ctx.sample({ messages: [], maxTokens: 1 })).is<mcp.CreateMessageResult>(true);
    typeOf(await ctx.mcpReq.elicitInput({ message: text, requestedSchema: {} })).is<mcp.ElicitResult>(true);
    const where: mcp.Question<mcp.ListRootsResult> = inputRequired.listRoots();
    return typeOf(inputRequired({ inputRequests: { where } })).is<mcp.InputRequired>(true);
  };
  typeOf(server.registerTool("tool", config, tool)).is<mcp.RegisteredTool>(true);
  typeOf(image(new Uint8Array(), "image/png")).is<mcp.Media>(true);
  typeOf(structured([1])).is<mcp.Structured<number[]>>(true);

  const topic: mcp.CompleteCallback = (typed) => [typed];
  const promptConfig: mcp.PromptConfig<undefined> = { complete: { topic } };
  const content: mcp.ContentBlock = { type: "text", text: "" };
  const prompt: mcp.PromptCallback = (): mcp.PromptMessage => ({ role: "user", content });
  typeOf(server.registerPrompt("prompt", promptConfig, prompt)).is<mcp.RegisteredPrompt>(true);
  const metadata: mcp.ResourceMetadata = { mimeType: "text/plain" };
  const read: mcp.ReadResourceCallback = (uri) => uri.href;
  typeOf(server.registerResource("fixed", "a://b", metadata, read)).is<mcp.RegisteredResource>(true);
  const readOne: mcp.ReadResourceTemplateCallback = (_, { id }) => id;
  const template = server.registerResource("one", new ResourceTemplate("a://{id}"), {}, readOne);
  typeOf(template).is<mcp.RegisteredResourceTemplate>(true);
  typeOf(server.registerMethod("x/y", {}, () => {})).is<mcp.RegisteredMethod>(true);

  typeOf(server.calls()).is<mcp.CallInfo[]>(true);
  typeOf(await server.taskLog("id")).is<mcp.TaskEvent[] | undefined>(true);
  typeOf(await server.listen({ port: 0 })).is<mcp.Address>(true);
  createServer(server.nodeHandler());
  typeOf(await server.fetch(new Request("http://localhost"), { authInfo: { subject: "a" } })).is<Response>(
    true,
  );

  const logLevel: mcp.LoggingLevel = "info";
  const clientOptions: mcp.ClientOptions = { logLevel, onnotification: (it: mcp.Notification) => it.method };
  const client = await Client.connect(server, clientOptions);
  const request: mcp.RequestOptions = { onprogress: (it: mcp.Progress) => it.total };
  typeOf(await client.callTool({ name: "tool" }, request)).is<mcp.CallToolResult>(true);
  typeOf(await client.getPrompt({ name: "prompt" })).is<mcp.GetPromptResult>(true);
  typeOf(await client.readResource({ uri: "a://b" })).is<mcp.ReadResourceResult>(true);
}

export function mounts(server: McpServer, request: Request): Promise<Response> {
  typeOf(server.nodeHandler()).is<mcp.NodeHandler>(true);
  typeOf(server.fetch).is<mcp.FetchHandler>(true);
  // @ts-expect-error: the name is misspelt.
  void ({ authinfo: { subject: "a" } } satisfies mcp.FetchOptions);
  return server.fetch(request, { address: "::1", authInfo: { subject: "a" } } satisfies mcp.FetchOptions);
}
