// Who is calling and what they may see: the program's verifier of tokens, and its tests of a caller.

import type { Handler } from "./call.js";
import { hook } from "./hooks.js";
import { isObject, stringify } from "./json.js";
import type { JsonObject, Principal } from "./protocol.js";

/** Who may use a definition. To anyone else it does not exist. */
export interface Access {
  /** The caller needs all of these. */
  scopes?: readonly string[];
  /** Answers a call that lacks a scope with those to ask for. */
  stepUp?: boolean;
  /** Only `true` shows the definition. An anonymous caller is `undefined`. */
  visible?: (principal: Principal | undefined) => boolean | PromiseLike<boolean>;
}

/** A caller as the official SDK presents it. */
export interface AuthInfo {
  token: string;
  clientId: string;
  scopes: string[];
  /** Unix seconds. */
  expiresAt?: number;
  /** Only if the application has given one with its own sign-in. */
  resource?: URL;
  /** The principal's `claims`. */
  extra?: JsonObject;
}

/** A principal with a `subject` or a `clientId`, or what a verifier gives the official SDK. */
type Verified = Partial<Principal & AuthInfo> & { resource?: URL; resourceMetadataUrl?: string };
export type SignedIn = Verified;

/** Whom a mount's application has signed in: as it said so, and as the engine was told. */
export interface Vouched {
  given: SignedIn;
  principal: object;
}

type Verify = (token: string) => Verified | null | undefined | PromiseLike<Verified | null | undefined>;

/**
 * Tells whose a token is. For a bad one (401) it gives nothing, or throws the official SDK's error for an
 * invalid token. Any other failure is 503.
 */
export type TokenVerifier = Verify | { verifyAccessToken: Verify };

/** What an `AuthInfo` has and a principal has not. The engine refuses any other unknown member. */
const SDK_MEMBERS = {
  token: undefined,
  extra: undefined,
  resourceMetadataUrl: undefined,
};

export function visibilityHook(visible: Access["visible"], label: string): Handler | undefined {
  if (visible === undefined) return undefined;
  if (typeof visible !== "function") throw new TypeError(`${label}: visible must be a function`);
  return hook(async (_, ctx) => String((await visible(ctx.principal)) === true));
}

export function verifierHook(verifier: TokenVerifier): Handler {
  const verify = verifyOf(verifier);
  return hook(async (token) => {
    try {
      const verified = await verify(token);
      return verified == null ? undefined : stringify(principalOf(verified));
    } catch (error) {
      // The second is where the SDK's first version has it.
      if (isObject(error) && [error.code, error.errorCode].includes("invalid_token")) return undefined;
      throw error;
    }
  });
}

/** `authorization` is the request's header. */
export function authInfoOf(principal: Principal, authorization = "", vouched?: Vouched): AuthInfo {
  const { subject = "", clientId = subject, scopes, expiresAt, claims } = principal;
  const derived = { token: authorization.replace(/^\S+\s+/, ""), clientId, scopes, expiresAt, extra: claims };
  // A server that checks credentials itself may have found another caller.
  const named: Partial<Principal> | undefined = vouched?.principal;
  const user = (named?.subject ?? named?.claims?.sub ?? "") as string | number;
  const isVouched = named && String(user) === subject && (named.clientId ?? undefined) === principal.clientId;
  return isVouched ? { ...derived, ...vouched?.given } : derived;
}

export function vouchedBy(auth: unknown): Vouched {
  if (!isObject(auth)) throw new TypeError("the request's principal is not an object");
  const given: SignedIn = auth;
  const principal = principalOf(given);
  // A task's principal is written to the store, and the engine cannot drop a token that it is not told.
  const claims = Object.fromEntries(Object.entries(principal.claims).filter(([, one]) => one !== given.token));
  // The application has checked whom the token is for.
  return { given, principal: { ...principal, claims, resource: undefined } };
}

function verifyOf(verifier: TokenVerifier): Verify {
  if (typeof verifier === "function") return verifier;
  if (typeof verifier?.verifyAccessToken === "function") return (token) => verifier.verifyAccessToken(token);
  throw new TypeError("tokenVerifier must be a function, or have the method verifyAccessToken");
}

function principalOf(verified: Verified) {
  const { subject, tenant, issuer, clientId, scopes, expiresAt } = verified;
  return {
    ...verified,
    ...SDK_MEMBERS,
    // By name, because a class may have them as getters.
    resource: verified.resource?.toString(),
    subject,
    tenant,
    issuer,
    clientId,
    scopes,
    expiresAt: typeof expiresAt === "number" ? Math.floor(expiresAt) : expiresAt,
    claims: { ...verified.extra, ...verified.claims },
  };
}
