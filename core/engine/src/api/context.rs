//! A handler's view of its call.

use http::HeaderMap;
use serde::Serialize;
use serde_json::Value;
use trunnion_protocol::level::Level;

use super::finite;
use crate::call::{Call, CallKind, CancelReason};
use crate::principal::Principal;
use crate::text::tree;
use crate::trace::TraceContext;

/// The call that a handler is serving. It can be cloned and moved to other tasks and threads.
#[derive(Clone)]
pub struct Context {
    pub(super) call: Call,
}

impl Context {
    pub(super) fn new(call: Call) -> Self {
        Self { call }
    }

    /// Reports progress, which also restarts a tool's timeout. Tells whether the report was sent: it is not if
    /// it does not rise, the client did not ask for progress, or the call has ended.
    pub fn report_progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) -> bool {
        self.call.report_progress(progress, total, message)
    }

    /// Sends the client a log message, if it asked for this level. Tells whether it was sent.
    pub fn log(&self, level: Level, data: impl Serialize) -> bool {
        self.call.wants_log(level)
            && finite::to_json(&data).is_ok_and(|data| self.call.log(level, None, &data) == Ok(true))
    }

    /// [`log`](Self::log) at `debug`.
    pub fn debug(&self, data: impl Serialize) -> bool {
        self.log(Level::Debug, data)
    }

    /// [`log`](Self::log) at `info`.
    pub fn info(&self, data: impl Serialize) -> bool {
        self.log(Level::Info, data)
    }

    /// [`log`](Self::log) at `warning`.
    pub fn warning(&self, data: impl Serialize) -> bool {
        self.log(Level::Warning, data)
    }

    /// [`log`](Self::log) at `error`.
    pub fn error(&self, data: impl Serialize) -> bool {
        self.log(Level::Error, data)
    }

    /// Waits until the call is cancelled. The handler then has five seconds to return before it is dropped.
    pub async fn cancelled(&self) -> CancelReason {
        self.call.cancelled().await
    }

    /// Whether the call has been cancelled.
    pub fn is_cancelled(&self) -> bool {
        self.call.cancel_reason().is_some()
    }

    /// Closes the HTTP connection of a 2025-11-25 client, which reconnects for the rest. Otherwise does nothing.
    pub fn close_sse_stream(&self) {
        self.call.close_stream();
    }

    /// The client's id for the request.
    pub fn request_id(&self) -> Value {
        tree(self.call.request_id())
    }

    /// What is being called.
    pub fn kind(&self) -> CallKind {
        self.call.kind()
    }

    /// The name, URI or URI template of what is being called.
    pub fn name(&self) -> &str {
        self.call.name()
    }

    /// The arguments, which have passed the schema.
    pub fn arguments(&self) -> Value {
        tree(self.call.arguments())
    }

    /// The trace that the call belongs to.
    pub fn trace_context(&self) -> Option<TraceContext> {
        self.call.trace_context()
    }

    /// The URI that a resource's handler is asked for.
    pub fn uri(&self) -> Option<&str> {
        self.call.uri()
    }

    /// The request's `_meta`; an empty object if it has none.
    pub fn meta(&self) -> Value {
        tree(self.call.meta())
    }

    /// The HTTP request's headers. A task has none.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.call.headers()
    }

    /// An extension of the HTTP request that reached a [`Service`](crate::Service). A task has none.
    pub fn extension<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.call.extension()
    }

    /// The authenticated caller.
    pub fn principal(&self) -> Option<&Principal> {
        self.call.principal()
    }

    /// The revision that the client speaks.
    pub fn protocol_version(&self) -> &'static str {
        self.call.protocol_version()
    }

    /// The client's name and version, if it gave them.
    pub fn client_info(&self) -> Option<Value> {
        self.call.client_info().map(tree)
    }

    /// The capabilities that the client declared.
    pub fn client_capabilities(&self) -> Value {
        tree(self.call.client_capabilities())
    }
}
