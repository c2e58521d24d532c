//! The interface that the C, Python and Node bindings stand on. Programs do not use it, and it may change.
//!
//! Options and definitions are JSON text. The engine starts a call by passing a [`Call`] to the definition's
//! [`Handler`], on any thread. A binding's handler only puts it on a [`Queue`], so that no foreign code runs on the
//! engine's threads. The same holds for every other callback here, and for whatever a callback does when dropped.
//!
//! # Definitions
//! Each is the protocol's object for it, with these options beside. Any other key is an error.
//!
//! | kind | key | options |
//! |---|---|---|
//! | tool | `name` | `timeout`, `exclusive`, `cancellable`, `returnSchema`, `task`, `restartable`, `deferTask` |
//! | resource | `uri` | `timeout`, `cache` (`{ttl, public}`) |
//! | template | `uriTemplate` | the same, `inputSchema`, `allowTraversal` |
//! | prompt | `name` | `timeout`, `inputSchema` |
//! | method | `name` | `timeout`, `inputSchema` |
//! | completion | `prompt` or `uriTemplate`, and `argument` | `timeout` |
//!
//! - All but a completion also take `scopes`, a list, and `stepUp`.
//! - `task` is a boolean, `"optional"` or `"required"`.
//! - `returnSchema` is an output schema derived from a return type. Unless it describes an object, the engine lists
//!   it, and sends each value, wrapped as `{"result": …}`. A binding never wraps.
//! - A prompt's or template's `inputSchema` is not listed. The engine converts the strings that clients send to the
//!   types that it asks for, checks them, and derives a prompt's `arguments` from it if they are not given.
//! - A completion without `argument` serves all arguments, and `{}` serves everything; the closest one is used. Its
//!   call's arguments are `{ref, argument: {name, value}, context: {arguments}}`.

mod check;
mod client;
mod exchange;
mod operator;
mod queue;
mod serving;
mod standalone;

use std::sync::Arc;

pub use trunnion_protocol::error::{METHOD_NOT_FOUND, RpcError, TIMED_OUT};
pub use trunnion_protocol::json;
pub use trunnion_protocol::level::Level;
pub use trunnion_protocol::outgoing::media_block;

pub use self::check::check_config;
pub use self::client::{Client, Dialling};
pub use self::exchange::{Arrival, Exchange, Step};
pub use self::operator::{MAX_PAGE, Operator, Page, TASK_STATUSES};
pub use self::queue::Queue;
pub use self::serving::Serving;
pub use self::standalone::{
    check_value, load_config, log_error, nearest_name, new_ed25519, new_runtime, new_secret, read_secret,
};
pub use crate::call::{
    Call, CallInfo, CallState, CancelReason, CompleteError, Handler, Interrupt, Kind, Outcome, Output,
};
pub use crate::client::{Answer, CONNECTION_FAILED};
use crate::config::{self, Config};
pub use crate::error::{SetupError, SetupErrorKind};
pub use crate::gateway::Gateway;
pub use crate::later::Later;
pub use crate::log::{Logger, flush as flush_log, set_logger};
pub use crate::observe::AuditSink;
pub use crate::principal::Principal;
use crate::server::Engine;
pub use crate::state::HandleOptions;
#[cfg(windows)]
pub use crate::system::{ConsoleListener, ConsoleWatch};
pub use crate::system::{StopSignals, file_identity, find_program, private_file};
pub use crate::transport::Transport;
pub use crate::transport::http::Route;

/// A server. It has no thread until it is started or connected to, so a process may fork before that.
#[derive(Clone)]
pub struct Host {
    pub(crate) engine: Arc<Engine>,
}

impl Host {
    /// Takes the options of [`Config`] as a JSON object, and lays the `TRUNNION_CONFIG` file over them.
    pub fn new(options: &str) -> Result<Self, SetupError> {
        Ok(Self { engine: Engine::new(config::from_json(options)?)? })
    }

    /// Names the script that an interpreter is running, before serving. Each program has a default store of its
    /// own, and is otherwise known by its executable.
    pub fn set_script(&self, path: &std::path::Path) {
        _ = self.engine.store.script.set(path.canonicalize().unwrap_or_else(|_| path.into()));
    }

    /// The options in force.
    pub fn config(&self) -> &Config {
        &self.engine.config
    }

    /// Registers a definition, and tells clients. A key that is taken is an error, unless it is to `replace` that one.
    ///
    /// `visible` is a hook (see [`set_state_codec`](Self::set_state_codec)) that sees only the principal, and has
    /// `auth.timeout`. The text `true` shows the definition to that caller. Any other outcome hides it.
    pub fn define(
        &self,
        kind: Kind,
        definition: &str,
        handler: Handler,
        visible: Option<Handler>,
        replace: bool,
    ) -> Result<(), SetupError> {
        self.engine.add(kind, definition, handler, visible, replace)
    }

    /// Makes every request need credentials, and sets the hook for tokens that no configured source knows.
    ///
    /// Its input is the token, it sees the request's headers, and it has `auth.timeout`. It completes with *text* that
    /// holds a principal's JSON, or with nothing for a bad token (401). Any other outcome is a failure (503).
    /// The JSON may also have the `resource` that the token is for, which must then be any `auth.resource`.
    /// The engine takes a missing subject or issuer from the claims `sub` and `iss`, and drops a claim that is the token.
    pub fn set_token_verifier(&self, hook: Handler) {
        self.engine.set_token_verifier(hook);
    }

    /// Sends the audit trail here, besides any `audit.path`. A transport that ends waits two seconds for it at most.
    pub fn set_audit_sink(&self, sink: AuditSink) {
        self.engine.observers.set_audit_sink(sink);
    }

    /// Removes the definition with this name, URI or URI template, and its completions. Tells whether there was
    /// one. Its handler is dropped when its last call has been let go of.
    pub fn remove(&self, kind: Kind, key: &str) -> Result<bool, SetupError> {
        self.engine.remove(kind, key)
    }

    /// Replaces the encryption of request state. The engine still writes and checks the claims inside.
    ///
    /// A hook is called as a [`Kind::Method`] whose arguments are `{"input": text}`, and completes with text. `seal`
    /// gets the claims and gives a token, and `unseal` does the reverse. Any other outcome is a failure, whose
    /// detail is never logged. Hooks have `limits.request_timeout`, and do not count against `limits.calls`.
    pub fn set_state_codec(&self, seal: Handler, unseal: Handler) -> Result<(), SetupError> {
        self.engine.set_state_codec(seal, unseal)
    }

    /// Sets the hook that tells whom state and handles are bound to. It runs before each call, sees that call's
    /// metadata and headers, and completes with text, or with nothing for nobody.
    pub fn set_state_principal(&self, hook: Handler) {
        self.engine.set_state_principal(hook);
    }

    /// Tells clients to list tools, prompts or resources again.
    pub fn notify_list_changed(&self, kind: Kind) {
        self.engine.list_changed(kind);
    }

    /// Tells the clients that subscribed to `uri` that it changed.
    pub fn notify_resource_updated(&self, uri: &str) {
        self.engine.resource_updated(uri);
    }

    /// The calls that are queued or running, oldest first.
    pub fn calls(&self) -> Vec<CallInfo> {
        self.engine.scheduler.calls()
    }

    /// [`calls`](Self::calls) as a JSON array of `{id, kind, name, requestId, protocolVersion, state, elapsed,
    /// taskId}`, whose last is null outside a task.
    pub fn calls_json(&self) -> String {
        let describe = |call: CallInfo| {
            json::Object::build(|out| {
                out.scalar("id", call.id);
                out.string("kind", call.kind.name());
                out.string("name", &call.name);
                out.json("requestId", &call.request_id_json);
                out.string("protocolVersion", call.protocol_version);
                out.string("state", call.state.name());
                out.scalar("elapsed", call.elapsed.as_secs_f64());
                out.json("taskId", &call.task_id.map_or("null".into(), |id| json::quoted(&id)));
            })
        };
        format!("[{}]", self.calls().into_iter().map(describe).collect::<Vec<_>>().join(","))
    }

    /// Cancels a call, whose client gets an error. Tells whether there was one that could be cancelled.
    pub fn cancel_call(&self, id: u64) -> bool {
        self.engine.scheduler.cancel(id)
    }

    /// A task's log as a JSON array of `{type, at, key?, by?, reason?}`, with `at` in Unix milliseconds; `None` if
    /// the task is unknown or has expired. It checks no ownership. An error is the text of a tool error.
    pub fn task_log(&self, id: &str) -> Later<Result<Option<String>, String>> {
        let (engine, id) = (self.engine.clone(), id.to_owned());
        Later::new(
            async move { Ok(engine.task_log(&id).await?.and_then(|log| serde_json::to_string(&log).ok())) },
        )
    }

    /// What a `run` helper serves: the operator's `http.listen`, or else what the code `asked` for.
    pub fn transport_for_run(&self, asked: Transport) -> Transport {
        asked.for_run(&self.engine)
    }
}
