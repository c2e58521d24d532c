// The mount for servers that speak in `Request` and `Response`.

import type { SignedIn } from "./access.js";
import { parsedBody, streamedBody, survivesParsing } from "./exchange.js";
import type { Body, Exchange } from "./exchange.js";
import { Unserved } from "./mount.js";
import type { Mount } from "./mount.js";

/** What proxies log for a request whose client has left. */
const CLIENT_LEFT = 499;

export interface FetchOptions {
  /** The IP address that the connection comes from. `http.trustedProxies` needs it. */
  address?: string | undefined;
  /** Whom the application has signed in. */
  authInfo?: SignedIn | undefined;
  /** The body, if the application has already read it. */
  parsedBody?: unknown;
}

/** Servers pass objects of their own as `options`, so other members are ignored. */
export type FetchHandler = (request: Request, options?: FetchOptions | object) => Promise<Response>;

export async function serveFetch(mount: Mount, request: Request, options?: FetchOptions): Promise<Response> {
  if (typeof request?.url !== "string" || !request.signal) {
    throw new TypeError(
      "server.fetch takes a Request, which is c.req.raw in Hono; node:http needs nodeHandler()",
    );
  }
  const { method, url, signal } = request;
  const parsed = options?.parsedBody;
  const headers = [...request.headers].filter(([name]) => parsed === undefined || survivesParsing(name));
  if (!request.headers.has("host")) headers.push(["host", new URL(url).host]);
  // A server's own object may have another kind of `address`.
  const peer = typeof options?.address === "string" ? options.address : undefined;
  const head = { method, target: url, headers: headers.flat(), peer, isTls: url.startsWith("https:") };
  let exchange: Exchange;
  try {
    exchange = await mount.open(head, bodyOf(request, parsed), options?.authInfo);
  } catch (error) {
    if (!(error instanceof Unserved)) throw error;
    return new Response(null, { status: error.status });
  }
  const leave = (): void => exchange.close();
  signal.addEventListener("abort", leave);
  // This also keeps the request, whose signal stops following its controller once it is collected.
  const finish = (): void => request.signal.removeEventListener("abort", leave);
  if (signal.aborted) leave();

  const first = await exchange.next();
  if (!first?.more) finish();
  if (!first?.head) return new Response(null, { status: CLIENT_LEFT });
  const init = { status: first.head[0], headers: first.head[1] };
  if (first.more) return new Response(streamOf(exchange, first.data, finish), init);
  if (first.data.length === 0) return new Response(null, init);
  return new Response(
    exchange.isRead ? (first.data as Uint8Array<ArrayBuffer>) : refusalOf(exchange, first.data),
    init,
  );
}

/**
 * The response has its length, so the client can read it. To end it before the request might close the
 * socket.
 */
function refusalOf(exchange: Exchange, data: Uint8Array): ReadableStream<Uint8Array> {
  const discarded = exchange.discardBody();
  return new ReadableStream({
    start: (controller) => controller.enqueue(data),
    pull: (controller) => discarded.then(() => controller.close()),
  });
}

function bodyOf(request: Request, parsed: unknown): Body | undefined {
  if (parsed !== undefined) return parsedBody(parsed);
  if (request.bodyUsed) return undefined;
  return request.body ? streamedBody(request.body[Symbol.asyncIterator]()) : parsedBody("");
}

function streamOf(exchange: Exchange, first: Uint8Array, finish: () => void): ReadableStream<Uint8Array> {
  let isOver = false;
  const end = (): void => {
    isOver = true;
    finish();
    exchange.close();
  };
  return new ReadableStream({
    start(controller) {
      controller.enqueue(first);
      exchange.onbroken = () => {
        end();
        controller.error(new Error("the response was given up"));
      };
    },
    async pull(controller) {
      const part = await exchange.next();
      if (isOver) return;
      if (part) controller.enqueue(part.data);
      if (part?.more) return;
      end();
      controller.close();
    },
    cancel: end,
  });
}
