//! The options of a server, defined once for every language.
//!
//! The file named by the environment variable `TRUNNION_CONFIG` overrides them key by key.

mod auth;
mod check;
mod envelope;
mod http;
mod load;
mod observe;
pub(crate) mod seconds;
pub(crate) mod secret;
mod state;
mod upstream;

use std::time::Duration;

use serde::{Deserialize, Serialize};
use trunnion_protocol::revision::Revision;

pub(crate) use self::auth::ALGORITHMS;
pub use self::auth::{Auth, Introspection, Jwt, Policy, Token};
pub(crate) use self::check::is_scope;
pub use self::envelope::{Envelope, EnvelopeFormat, EnvelopeKey, EnvelopePeer};
pub(crate) use self::http::network;
pub use self::http::{Http, Tls};
pub(crate) use self::load::{from_json, layered, resolve, upstream_from_json};
pub use self::observe::{Audit, Telemetry};
pub use self::state::{State, Store, Tasks};
pub(crate) use self::upstream::QUESTIONS;
#[doc(hidden)]
pub use self::upstream::{OAuth, Upstream};

/// All the options. In JSON and TOML, durations are seconds.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// The name that clients are told.
    pub name: String,
    /// The version that clients are told.
    pub version: String,
    /// A name for people.
    pub title: Option<String>,
    /// What the server is for.
    pub description: Option<String>,
    /// The server's home page.
    pub website_url: Option<String>,
    /// The protocol's icon objects.
    pub icons: Option<Vec<serde_json::Value>>,
    /// Advice for the model, sent in discovery and `initialize`.
    pub instructions: Option<String>,
    /// Threads for blocking handlers: those in C, and plain Python functions.
    #[doc(hidden)]
    pub workers: Option<usize>,
    /// Threads for the engine's I/O under C, Python and Node. Rust servers use their caller's runtime.
    #[doc(hidden)]
    pub io_threads: usize,
    /// Revisions and leniency.
    pub protocol: Protocol,
    /// The hints on lists and reads.
    pub cache: Cache,
    /// Sizes, counts and times.
    pub limits: Limits,
    /// The HTTP transport.
    pub http: Http,
    /// Sealed request state and handles.
    pub state: State,
    /// The database behind tasks, and behind all that replicas share.
    pub store: Store,
    /// Calls that go on after their request has been answered.
    pub tasks: Tasks,
    /// Credentials. Without them, and without a verifier, every caller is anonymous.
    pub auth: Option<Auth>,
    /// What is offered at all.
    pub policy: Policy,
    /// Signed envelopes. Without them, messages are plain JSON-RPC.
    pub envelope: Option<Envelope>,
    /// The audit trail.
    pub audit: Audit,
    /// Spans.
    pub telemetry: Telemetry,
    /// The servers behind the gateway. Nothing else reads them.
    #[doc(hidden)]
    pub upstream: Vec<Upstream>,
}

/// Revisions and leniency.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Protocol {
    /// The revisions that are served.
    pub versions: Vec<String>,
    /// Refuses null `params` or `arguments`, unknown members on utility methods, and an early `ping`.
    pub strict: bool,
    /// Reads a string argument as JSON where the schema asks for another type.
    pub coerce: bool,
    /// Entries on one page of a list.
    pub page_size: usize,
    /// Whether the catalog may change while serving.
    pub list_changed: bool,
}

/// How long, and by whom, clients may keep lists and reads.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Cache {
    /// How long an answer stays fresh.
    #[serde(with = "seconds")]
    pub ttl: Duration,
    /// Whether callers may share an answer.
    pub public: bool,
}

/// Sizes, counts and times. A zero timeout, or a zero `slow_call`, is off.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Limits {
    /// One inbound message, and one handler's result.
    pub message_bytes: usize,
    /// All inbound messages held at once.
    pub buffered_bytes: usize,
    /// One authenticated caller's share of those.
    pub buffered_bytes_per_principal: usize,
    /// One definition, with its schemas.
    pub definition_bytes: usize,
    /// Nesting in an inbound message; 128 at most.
    pub depth: usize,
    /// Calls running at once.
    pub calls: usize,
    /// One authenticated caller's share of those.
    pub calls_per_principal: usize,
    /// The calls that one principal may begin in a minute, or one address without a principal. Zero is off.
    pub calls_per_minute: u32,
    /// Rounds of questions in one call.
    pub rounds: usize,
    /// The answers, steps and state that one call carries between rounds.
    pub journal_bytes: usize,
    /// Used single-use tokens and revoked scopes that a server without secrets remembers at once.
    pub marks: usize,
    /// A tool call's time without progress.
    #[serde(with = "seconds")]
    pub call_timeout: Duration,
    /// A tool call's whole time, progress or not.
    #[serde(with = "seconds")]
    pub call_timeout_max: Duration,
    /// The time for a read, a prompt, a completion or one of the host's own methods.
    #[serde(with = "seconds")]
    pub request_timeout: Duration,
    /// When a tool call without a progress token earns a notice.
    #[serde(with = "seconds")]
    pub slow_call: Duration,
    /// The time for the headers, and again for the body, of one HTTP request.
    #[serde(with = "seconds")]
    pub read_timeout: Duration,
    /// HTTP connections open at once.
    pub connections: usize,
    /// One authenticated caller's open HTTP requests, streams among them.
    pub connections_per_principal: usize,
    /// Legacy HTTP sessions open at once.
    pub sessions: usize,
    /// One authenticated caller's share of those, on one replica.
    pub sessions_per_principal: usize,
    /// How long a session outlives its last use.
    #[serde(with = "seconds")]
    pub session_idle: Duration,
    /// The time that calls get to answer after the end of input.
    #[serde(with = "seconds")]
    pub eof_grace: Duration,
    /// The time that calls get to answer when the server is stopped.
    #[serde(with = "seconds")]
    pub drain: Duration,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            name: "trunnion".into(),
            version: "0.0.0".into(),
            title: None,
            description: None,
            website_url: None,
            icons: None,
            instructions: None,
            workers: None,
            io_threads: 1,
            protocol: Protocol::default(),
            cache: Cache::default(),
            limits: Limits::default(),
            http: Http::default(),
            state: State::default(),
            store: Store::default(),
            tasks: Tasks::default(),
            auth: None,
            policy: Policy::default(),
            envelope: None,
            audit: Audit::default(),
            telemetry: Telemetry::default(),
            upstream: Vec::new(),
        }
    }
}

impl Default for Protocol {
    fn default() -> Self {
        let versions = Revision::NEWEST_FIRST.map(|revision| revision.name().to_owned()).into();
        Self { versions, strict: false, coerce: false, page_size: 1000, list_changed: true }
    }
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: 32 << 20,
            buffered_bytes: 256 << 20,
            buffered_bytes_per_principal: 64 << 20,
            definition_bytes: 4 << 20,
            depth: 100,
            calls: 1024,
            calls_per_principal: 256,
            calls_per_minute: 0,
            rounds: 64,
            journal_bytes: 1 << 20,
            marks: 1_000_000,
            call_timeout: Duration::from_secs(300),
            call_timeout_max: Duration::from_secs(3600),
            request_timeout: Duration::from_secs(60),
            slow_call: Duration::from_secs(5),
            read_timeout: Duration::from_secs(30),
            connections: 10_000,
            connections_per_principal: 2500,
            sessions: 10_000,
            sessions_per_principal: 2500,
            session_idle: Duration::from_secs(1800),
            eof_grace: Duration::from_secs(1),
            drain: Duration::from_secs(25),
        }
    }
}

impl Cache {
    pub(crate) fn hint(&self) -> trunnion_protocol::outgoing::CacheHint {
        trunnion_protocol::outgoing::CacheHint { ttl_ms: self.ttl.as_millis() as u64, public: self.public }
    }
}
