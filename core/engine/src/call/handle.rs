//! A handler's hold on its call.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use http::HeaderMap;
use parking_lot::{Mutex, MutexGuard};
use trunnion_protocol::error::RpcError;
use trunnion_protocol::json::{self, Raw, ScanError};
use trunnion_protocol::level::Level;
use trunnion_protocol::outgoing::Reply;
use trunnion_protocol::revision::Revision;

use super::round::{self, Ending, Notes, Round};
use super::{CancelReason, Job, Kind, Outcome, Sink, answer};
use crate::log;
use crate::principal::Principal;
use crate::trace::TraceContext;

/// One entry into a handler. It can be cloned, kept, and used from any thread; no method waits.
///
/// The entry ends at the first [`complete`](Self::complete), or when the last clone is dropped, which answers
/// `-32603`. Until then it counts against `limits.calls`, even after a cancellation.
#[derive(Clone)]
pub struct Call(Arc<Entry>);

/// Apart from its job, because a request can enter its handler more than once.
struct Entry {
    job: Arc<Job>,
    ended: AtomicBool,
    notes: Mutex<Notes>,
}

/// Why [`Call::complete`] did not deliver an outcome.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum CompleteError {
    /// The call was cancelled or completed before. Nothing was sent.
    Late,
    /// The outcome was malformed, too large, or against the output schema. The call was answered as a bug, and
    /// this text has been logged.
    Invalid(String),
}

impl fmt::Display for CompleteError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Late => "the call has already ended",
            Self::Invalid(reason) => reason,
        })
    }
}

impl std::error::Error for CompleteError {}

impl Call {
    pub(super) fn enter(job: Arc<Job>, round: Round) -> Self {
        Self(Arc::new(Entry { job, ended: AtomicBool::new(false), notes: Mutex::new(Notes::new(round)) }))
    }

    pub(super) fn job(&self) -> &Arc<Job> {
        &self.0.job
    }

    pub(super) fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.notes.lock()
    }

    pub(crate) fn handlers(&self) -> &tokio::runtime::Handle {
        &self.0.job.origin.handlers
    }

    /// The server's own number for the call, as in [`CallInfo`](super::CallInfo).
    pub fn id(&self) -> u64 {
        self.0.job.serial
    }

    /// What is being called.
    pub fn kind(&self) -> Kind {
        self.0.job.target.kind
    }

    /// The name, URI or URI template of what is being called.
    pub fn name(&self) -> &str {
        &self.0.job.target.key
    }

    /// The URI that is being read.
    pub fn uri(&self) -> Option<&str> {
        self.0.job.request.uri.as_deref()
    }

    /// An object that has passed the input schema: a tool's or prompt's arguments, a template's variables, or
    /// the parameters of a completion or a method.
    pub fn arguments(&self) -> Raw<'_> {
        Raw::scanned(&self.0.job.request.arguments)
    }

    /// The client's id for the request.
    pub fn request_id(&self) -> Raw<'_> {
        Raw::scanned(&self.0.job.request.id)
    }

    /// The request's `_meta`; `{}` if it has none.
    pub fn meta(&self) -> Raw<'_> {
        Raw::scanned(&self.0.job.request.meta)
    }

    /// What a mount's application has attached to the HTTP request. A task has nothing.
    pub fn extension<T: Send + Sync + 'static>(&self) -> Option<&T> {
        self.0.job.request.extensions.as_ref()?.get()
    }

    /// The HTTP request's headers.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.0.job.request.headers.as_deref()
    }

    /// One HTTP header, with its lines joined by commas.
    pub fn header(&self, name: &str) -> Option<String> {
        let lines = self.headers()?.get_all(name).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
        lines.reduce(|joined, line| joined + ", " + line).map(Into::into)
    }

    /// The authenticated caller.
    pub fn principal(&self) -> Option<&Principal> {
        self.0.job.request.principal.as_deref()
    }

    /// [`principal`](Self::principal) as `{subject, tenant, issuer, clientId, scopes, claims, expiresAt}`.
    pub fn principal_json(&self) -> Option<String> {
        serde_json::to_string(self.principal()?).ok()
    }

    /// The trace that the call belongs to.
    pub fn trace_context(&self) -> Option<TraceContext> {
        TraceContext::read(self.meta(), self.headers(), self.0.job.request.traceparent.as_deref())
    }

    /// [`trace_context`](Self::trace_context) as `{traceparent, tracestate?, baggage?}`.
    pub fn trace_context_json(&self) -> Option<String> {
        serde_json::to_string(&self.trace_context()?).ok()
    }

    /// The revision that the client speaks.
    pub fn protocol_version(&self) -> &'static str {
        self.0.job.request.revision.name()
    }

    /// The client's name and version, if it gave them.
    pub fn client_info(&self) -> Option<Raw<'_>> {
        self.0.job.request.client_info()
    }

    /// The capabilities that the client declared.
    pub fn client_capabilities(&self) -> Raw<'_> {
        self.0.job.request.client_capabilities()
    }

    /// Reports progress, which also restarts a tool's timeout. Tells whether the report was sent: it is not if
    /// it does not rise, the client sent no token or is far behind, or the call has ended.
    pub fn report_progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) -> bool {
        self.0.job.report_progress(progress, total, message)
    }

    /// Whether the client asked for logs of this level. It saves serializing one that would be dropped.
    pub fn wants_log(&self, level: Level) -> bool {
        self.0.job.wants_log(level)
    }

    /// Sends the client a log message whose `data` is JSON text. Tells whether it was sent.
    pub fn log(&self, level: Level, logger: Option<&str>, data: &str) -> Result<bool, ScanError> {
        Ok(self.0.job.log(level, logger, json::scan(data, json::MAX_DEPTH)?))
    }

    /// Closes the HTTP connection of a 2025-11-25 client, which reconnects for the rest. Otherwise does nothing.
    pub fn close_stream(&self) {
        self.0.job.sink.hang_up();
    }

    /// Why the call was cancelled, if it was. A host does not start a handler for a cancelled call.
    pub fn cancel_reason(&self) -> Option<CancelReason> {
        self.0.job.cancel_reason()
    }

    /// Calls `listener` when the call is cancelled, or at once if it has been; drops it if the call ends otherwise.
    ///
    /// Either happens on any thread. A listener that owns a clone of this call keeps the entry from being dropped.
    pub fn on_cancel(&self, listener: impl FnOnce(CancelReason) + Send + 'static) {
        self.0.job.on_cancel(Box::new(listener));
    }

    /// Waits until the call is cancelled, which may be never.
    pub(crate) async fn cancelled(&self) -> CancelReason {
        self.0.job.cancelled().await
    }

    /// Ends when the request does, which may be entries later, with its result if it has one.
    pub(crate) fn answered(&self) -> impl Future<Output = Option<String>> + use<> {
        let response = self.0.job.response();
        async { Some(Raw::scanned(&response.await.ok()?).get("result")?.text().to_owned()) }
    }

    /// Whether all of the client's requests share one ordered stream.
    pub(crate) fn is_on_one_stream(&self) -> bool {
        self.0.job.origin.multiplexed
    }

    pub(crate) fn sink(&self) -> &dyn Sink {
        &*self.0.job.sink
    }

    pub(crate) fn revision(&self) -> Revision {
        self.0.job.request.revision
    }

    /// Whether [`complete`](Self::complete) has been called.
    pub fn is_complete(&self) -> bool {
        self.0.ended.load(Ordering::SeqCst)
    }

    /// Ends the entry and answers the client. If the entry is suspended, its questions are sent instead.
    pub fn complete(&self, outcome: Outcome<'_>) -> Result<(), CompleteError> {
        let job = &self.0.job;
        if self.0.ended.swap(true, Ordering::SeqCst) {
            return Err(CompleteError::Late);
        }
        let mut notes = self.notes();
        let (ending, is_retry) = (notes.end(Some(outcome), job), notes.round.is_retry);
        drop(notes);
        let reply = match ending {
            Ending::Suspended(next) => return self.0.suspend(next),
            Ending::Unheard => return self.0.finish(None),
            Ending::Invalid(detail) => Err(answer::Rejected { detail, public: None }),
            Ending::AsGiven => {
                if let Outcome::Bug(detail) = outcome {
                    self.0.log_failure(detail);
                }
                if job.is_settled() {
                    return self.0.finish(None);
                }
                answer::reply(job, outcome, is_retry)
            }
        };
        match reply {
            Ok(reply) => self.0.finish(Some(reply)),
            Err(rejected) => {
                self.0.log_failure(&rejected.detail);
                self.0.finish(Some(answer::failure(job, rejected.public)))?;
                Err(CompleteError::Invalid(rejected.detail))
            }
        }
    }
}

impl Entry {
    fn suspend(&self, next: round::Next) -> Result<(), CompleteError> {
        if self.job.is_settled() {
            return self.finish(None);
        }
        self.job.origin.scheduler.set_aside(&self.job);
        round::carry_on(self.job.clone(), next);
        Ok(())
    }

    fn finish(&self, reply: Option<Reply>) -> Result<(), CompleteError> {
        let delivered = self.job.origin.scheduler.release(&self.job, || self.job.settle(reply));
        if delivered { Ok(()) } else { Err(CompleteError::Late) }
    }

    fn log_failure(&self, detail: &str) {
        // What a hook says may hold a token. Whoever called it logs that it failed.
        if self.job.target.is_hook {
            return;
        }
        log::error(&format!("{} {:?} failed: {detail}", self.job.target.kind.name(), self.job.target.key));
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if !*self.ended.get_mut() {
            _ = match self.notes.get_mut().end(None, &self.job) {
                Ending::Suspended(next) => self.suspend(next),
                Ending::Unheard => self.finish(None),
                _ => {
                    if !self.job.is_settled() && !self.job.origin.is_stopping() {
                        self.log_failure("its handler let go of the call without completing it");
                    }
                    self.finish(Some(self.job.responder().error(&RpcError::internal())))
                }
            };
        }
    }
}
