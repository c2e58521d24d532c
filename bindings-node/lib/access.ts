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
      return verified == null ? undefined : stringify(principalOf(verified, token));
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
  const isVouched =
    named && (["subject", "clientId"] as const).every((key) => (named[key] ?? undefined) === principal[key]);
  return isVouched ? { ...derived, ...vouched?.given } : derived;
}

export function vouchedBy(auth: unknown): Vouched {
  if (!isObject(auth)) throw new TypeError("the request's principal is not an object");
  const given: SignedIn = auth;
  // The application has checked whom the token is for.
  return { given, principal: { ...principalOf(given, given.token ?? ""), resource: undefined } as object };
}

function verifyOf(verifier: TokenVerifier): Verify {
  if (typeof verifier === "function") return verifier;
  if (typeof verifier?.verifyAccessToken === "function") return (token) => verifier.verifyAccessToken(token);
  throw new TypeError("tokenVerifier must be a function, or have the method verifyAccessToken");
}

function principalOf(verified: Verified, token: string): object {
  const { subject, tenant, issuer, clientId, scopes, expiresAt } = verified;
  const claims = { ...verified.extra, ...verified.claims };
  return {
    ...verified,
    ...SDK_MEMBERS,
    // An `AuthInfo` has no place for the user, and without one all users of a client would be one caller.
    subject: subject ?? claims.sub,
    issuer: issuer ?? claims.iss,
    // By name, because a class may have them as getters.
    resource: verified.resource?.toString(),
    tenant,
    clientId,
    scopes,
    expiresAt: typeof expiresAt === "number" ? Math.floor(expiresAt) : expiresAt,
    // A task's principal is written to the store.
    claims: Object.fromEntries(Object.entries(claims).filter(([, value]) => value !== token)),
  };
}
