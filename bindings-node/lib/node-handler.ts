// The mount for `node:http` and the frameworks that stand on it.

import type { IncomingMessage, ServerResponse } from "node:http";

import { parsedBody, streamedBody, survivesParsing } from "./exchange.js";
import type { Body, Exchange } from "./exchange.js";
import { Unserved } from "./mount.js";
import type { Mount } from "./mount.js";
import type { Head, ResponseHead } from "./native.js";

/** Resolves when the response has ended. A function in place of `parsedBody` is ignored. */
export type NodeHandler = (req: IncomingMessage, res: ServerResponse, parsedBody?: unknown) => Promise<void>;

/** With what frameworks and their middleware add. */
type Request = IncomingMessage & { originalUrl?: string; body?: unknown; auth?: unknown };
type Response = ServerResponse & { flush?(): void };

export async function serveNode(mount: Mount, req: Request, res: Response, third: unknown): Promise<void> {
  // Express passes `next`. Its version 4 also sets `body` on a request that no parser has read.
  const given = typeof third === "function" ? undefined : third;
  const parsed = given === undefined && req.readableDidRead ? req.body : given;
  let exchange: Exchange;
  try {
    exchange = await mount.open(headOf(req, parsed !== undefined), bodyOf(req, parsed), req.auth);
  } catch (error) {
    if (!(error instanceof Unserved)) throw error;
    return void res.writeHead(error.status).end();
  }
  exchange.onbroken = () => res.destroy();
  res.once("close", () => exchange.close());
  try {
    // The application may have answered by now, as after a timeout of its own.
    if (!res.destroyed && !res.headersSent) await respond(exchange, req, res);
  } finally {
    exchange.close();
  }
}

function headOf(
  { method = "", url = "", originalUrl, rawHeaders, socket }: Request,
  isParsed: boolean,
): Head {
  const headers: string[] = [];
  for (let at = 0; at < rawHeaders.length; at += 2) {
    // HTTP/2 has these among its headers.
    const name = rawHeaders[at] === ":authority" ? "host" : rawHeaders[at]!;
    if (!name.startsWith(":") && (!isParsed || survivesParsing(name)))
      headers.push(name, rawHeaders[at + 1]!);
  }
  const { remoteAddress: peer, localAddress: local } = socket;
  return { method, target: originalUrl ?? url, headers, peer, local, isTls: "encrypted" in socket };
}

function bodyOf(req: Request, parsed: unknown): Body | undefined {
  if (parsed !== undefined) return parsedBody(parsed);
  if (req.readableDidRead) return undefined;
  const read = streamedBody(req[Symbol.asyncIterator](), () => req.complete && req.readableLength === 0);
  return async () => {
    const [piece, more] = await read();
    // Middleware may have called `setEncoding`.
    return [typeof piece === "string" ? Buffer.from(piece, req.readableEncoding!) : piece, more];
  };
}

async function respond(exchange: Exchange, req: Request, res: Response): Promise<void> {
  // One listener for all, because compression middleware cannot remove one.
  let resume = (): void => {};
  res.on("drain", () => resume()).on("close", () => resume());
  for (let part; (part = await exchange.next());) {
    if (part.head && res.headersSent) return;
    if (part.head) setHead(res, part.head);
    if (!part.more && exchange.isRead) return void res.end(part.data);
    const hasRoom = res.write(part.data);
    // Compression middleware would hold events back.
    res.flush?.();
    if (!part.more) {
      // The response has its length, so the client can read it. To end it might close the socket.
      await exchange.discardBody();
      return void res.end(() => exchange.isRead || req.destroy());
    }
    if (!hasRoom && !res.destroyed) await new Promise<void>((resolve) => (resume = resolve));
  }
  res.destroy();
}

function setHead(res: Response, [status, headers]: ResponseHead): void {
  res.statusCode = status;
  // Node 20.0 has no `appendHeader` for HTTP/2.
  const values = new Map([["vary", [res.getHeader("vary") ?? []].flat().map(String)]]);
  for (const [name, value] of headers) values.set(name, [...(values.get(name) ?? []), value]);
  for (const [name, all] of values) if (all.length > 0) res.setHeader(name, all.length > 1 ? all : all[0]!);
}
