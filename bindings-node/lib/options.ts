// The engine's options, under the names that they have in JavaScript.

import type { TokenVerifier } from "./access.js";
import type { AuditSink } from "./feeds.js";
import type { StateCodec, StateOptions, StatePrincipal } from "./state.js";

/**
 * Durations are seconds and sizes are bytes. The file that `TRUNNION_CONFIG` names overrides these key by
 * key.
 */
export interface McpServerOptions {
  /** Advice for the model. */
  instructions?: string;
  /** Accepted as in the official SDK, and without effect: capabilities follow from what is registered. */
  capabilities?: Partial<Record<"tools" | "resources" | "prompts" | "completions" | "logging", object>>;
  ioThreads?: number;
  protocol?: {
    versions?: string[];
    strict?: boolean;
    coerce?: boolean;
    pageSize?: number;
    listChanged?: boolean;
  };
  cache?: { ttl?: number; public?: boolean };
  limits?: {
    messageBytes?: number;
    bufferedBytes?: number;
    bufferedBytesPerPrincipal?: number;
    definitionBytes?: number;
    depth?: number;
    calls?: number;
    callsPerPrincipal?: number;
    callsPerMinute?: number;
    callTimeout?: number;
    callTimeoutMax?: number;
    requestTimeout?: number;
    slowCall?: number;
    readTimeout?: number;
    connections?: number;
    connectionsPerPrincipal?: number;
    sessions?: number;
    sessionsPerPrincipal?: number;
    sessionIdle?: number;
    eofGrace?: number;
    drain?: number;
    rounds?: number;
    journalBytes?: number;
    marks?: number;
  };
  state?: StateOptions;
  stateCodec?: StateCodec;
  /** Runs before each call, and tells whom its state and handles are bound to. Nothing means nobody. */
  statePrincipal?: StatePrincipal;
  store?: { url?: string; timeout?: number; memoryBytes?: number };
  tasks?: {
    ttl?: number;
    lease?: number;
    perPrincipal?: number;
    concurrency?: number;
    restarts?: number;
    drain?: number;
    pollInterval?: number;
  };
  http?: {
    listen?: string;
    path?: string;
    allowedOrigins?: string[];
    allowedHosts?: string[];
    keepAlive?: number;
    tls?: { cert: string; key: string; clientCa?: string; requireClientCert?: boolean };
    trustedProxies?: string[];
    clientCertHeader?: string;
    health?: string;
    ready?: string;
    metrics?: string;
    metricsToken?: string;
  };
  /** With this section, every request needs a token. */
  auth?: {
    resource?: string;
    tokens?: { token: string; subject: string; tenant?: string; scopes?: string[] }[];
    jwt?: Issuer & { jwks?: string; algorithms?: string[]; refresh?: number };
    introspection?: Issuer & { url?: string; clientId: string; clientSecret: string; cache?: number };
    authorizationServers?: string[];
    scopesSupported?: string[];
    methodScopes?: Record<string, string[]>;
    scopeImplies?: Record<string, string[]>;
    requireBound?: boolean;
    timeout?: number;
    allowHttp?: boolean;
  };
  /** Makes every request need a token, and checks those that no source in `auth` knows. */
  tokenVerifier?: TokenVerifier;
  policy?: {
    methods?: string[];
    denyMethods?: string[];
    tools?: string[];
    denyTools?: string[];
    prompts?: string[];
    denyPrompts?: string[];
    resources?: string[];
    denyResources?: string[];
  };
  /** With this section, every message on stdio and HTTP is in a signed envelope. */
  envelope?: EnvelopeOptions;
  audit?: { path?: string };
  /** Gets the audit trail in order, besides any `audit.path`. Its failure changes no answer. */
  auditSink?: AuditSink;
  telemetry?: { otlp?: string; headers?: Record<string, string>; sample?: number };
}

/** A key is a shared `secret` or an `ed25519` key: the private one in `key`, public ones in `peers`. */
export interface EnvelopeOptions {
  id: string;
  format?: "json" | "compact" | "binary";
  key: { id: string; secret?: string; ed25519?: string };
  peers: {
    id: string;
    keyId: string;
    secret?: string;
    ed25519?: string;
    tenant?: string;
    scopes?: string[];
    correlates?: boolean;
  }[];
  ttl?: number;
  maxTtl?: number;
  skew?: number;
  perSender?: number;
}

interface Issuer {
  issuer: string;
  audience?: string;
  tenantClaim?: string;
}
