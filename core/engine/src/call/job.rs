//! One request that needs a handler: its state, its clock, and the rule that it is answered once.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use http::HeaderMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use trunnion_protocol::json::{Object, Raw};
use trunnion_protocol::level::Level;
use trunnion_protocol::message::IdKey;
use trunnion_protocol::outgoing::{self, Reply, Responder};
use trunnion_protocol::revision::Revision;

use super::{Call, CallInfo, CallState, CancelReason, Kind, Origin, Peer, Pending, Sink, Target, answer};
use crate::budget::Charge;
use crate::config::seconds::unless_off;

/// What the client sent. Every text but `uri` is JSON.
pub(crate) struct Request {
    pub id: Box<str>,
    pub revision: Revision,
    pub arguments: Box<str>,
    pub uri: Option<Box<str>>,
    pub meta: Box<str>,
    pub progress_token: Option<Box<str>>,
    /// A modern request's own level. A legacy client's is its peer's.
    pub log_level: Option<Level>,
    pub headers: Option<Arc<HeaderMap>>,
    pub peer: Option<Arc<Peer>>,
}

pub(crate) struct Job {
    pub serial: u64,
    pub request: Request,
    pub target: Arc<Target>,
    pub origin: Arc<Origin>,
    pub sink: Arc<dyn Sink>,
    /// Wakes the futures that wait for a cancellation.
    pub(super) cancellation: Notify,
    arrived: Instant,

    /// Held while sending, so that nothing can follow the response.
    state: Mutex<State>,
}

type CancelListener = Box<dyn FnOnce(CancelReason) + Send>;

#[derive(Default)]
struct State {
    /// Given up with the answer, since a host may keep a finished call until it collects garbage.
    charge: Option<Charge>,
    started: bool,
    settled: bool,
    cancelled: Option<CancelReason>,
    listeners: Vec<CancelListener>,
    progress: Option<f64>,
    notice_at: Option<Instant>,
    deadline: Option<Instant>,
}

impl Job {
    /// Takes on a request. From here the job answers it, a refusal included.
    pub fn submit(
        request: Request,
        target: Arc<Target>,
        origin: &Arc<Origin>,
        sink: Arc<dyn Sink>,
    ) -> Arc<Self> {
        let scheduler = &origin.scheduler;
        let arrived = Instant::now();
        let wants_notice = target.kind == Kind::Tool && request.progress_token.is_none();
        let notice_at =
            unless_off(scheduler.limits.slow_call).filter(|_| wants_notice).map(|slow| arrived + slow);
        let held = request.id.len() + request.arguments.len() + request.meta.len();
        let charge = Some(scheduler.inbound.charge(held + request.uri.as_ref().map_or(0, |uri| uri.len())));
        origin.unanswered.fetch_add(1, Ordering::SeqCst);
        let job = Arc::new(Self {
            serial: scheduler.next_serial(),

            request,
            target,
            origin: origin.clone(),
            sink,
            cancellation: Notify::new(),
            arrived,
            state: Mutex::new(State { charge, notice_at, ..State::default() }),
        });
        job.state.lock().deadline = job.last_moment();
        if let Some((peer, id)) = job.label() {
            peer.track(id, job.serial, job.clone());
        }
        match scheduler.admit(&job) {
            Ok(()) => notice_at
                .into_iter()
                .chain(job.last_moment())
                .min()
                .into_iter()
                .for_each(|t| origin.look_at(t)),
            Err(refusal) => _ = job.settle(Some(job.responder().error(&refusal))),
        }
        job
    }

    pub(super) fn start(self: &Arc<Self>) {
        let mut state = self.state.lock();
        state.started = true;
        self.restart_timeout(&mut state);
        if let Some(deadline) = state.deadline {
            self.origin.look_at(deadline);
        }
        drop(state);
        (self.target.handler)(Call::enter(self.clone()));
    }

    pub(super) fn responder(&self) -> Responder<'_> {
        let server_info = &self.origin.scheduler.server_info;
        Responder { id: &self.request.id, revision: self.request.revision, server_info }
    }

    /// Ends the request, unless it has ended already. Tells whether this call did.
    pub(super) fn settle(&self, reply: Option<Reply>) -> bool {
        self.end(reply, None)
    }

    /// Stops the call if it can be stopped, with an error for the client if `tell_client`.
    pub fn cancel(&self, reason: CancelReason, tell_client: bool) -> bool {
        if !self.target.cancellable {
            return false;
        }
        let cancelled = self.end(tell_client.then(|| answer::cancelled(self, reason)), Some(reason));
        self.origin.scheduler.unqueue(self);
        cancelled
    }

    fn end(&self, reply: Option<Reply>, cancelled: Option<CancelReason>) -> bool {
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.settled, true) {
            return false;
        }
        state.cancelled = cancelled;
        // Before the response, because the client may use the id again as soon as it has that.
        if let Some((peer, id)) = self.label() {
            peer.forget(id, self.serial);
        }
        state.charge = None;
        self.sink.finish(reply);
        self.origin.unanswered.fetch_sub(1, Ordering::SeqCst);
        let listeners = std::mem::take(&mut state.listeners);
        drop(state);
        if let Some(reason) = cancelled {
            self.cancellation.notify_waiters();
            listeners.into_iter().for_each(|listener| listener(reason));
        }
        true
    }

    pub fn is_settled(&self) -> bool {
        self.state.lock().settled
    }

    pub(super) fn cancel_reason(&self) -> Option<CancelReason> {
        self.state.lock().cancelled
    }

    pub(super) fn on_cancel(&self, listener: CancelListener) {
        let mut state = self.state.lock();
        match state.cancelled {
            Some(reason) => {
                drop(state);
                listener(reason);
            }
            None if !state.settled => state.listeners.push(listener),
            None => drop(state),
        }
    }

    pub(super) fn report_progress(&self, progress: f64, total: Option<f64>, message: Option<&str>) -> bool {
        let mut state = self.state.lock();
        let is_finite = progress.is_finite() && total.is_none_or(f64::is_finite);
        if state.settled || !is_finite || state.progress.is_some_and(|last| progress <= last) {
            return false;
        }
        state.progress = Some(progress);
        if self.target.kind == Kind::Tool {
            self.restart_timeout(&mut state);
        }
        let Some(token) = &self.request.progress_token else { return false };
        self.sink.notify(outgoing::notification("notifications/progress", |params| {
            params.json("progressToken", token);
            params.scalar("progress", progress);
            if let Some(total) = total {
                params.scalar("total", total);
            }
            if let Some(message) = message.filter(|_| self.request.revision >= Revision::V2025_03_26) {
                params.string("message", message);
            }
        }))
    }

    pub(super) fn wants_log(&self, level: Level) -> bool {
        let least = match &self.request.peer {
            Some(peer) if !self.request.revision.is_modern() => Some(*peer.log_level.lock()),
            _ => self.request.log_level,
        };
        least.is_some_and(|least| level >= least)
    }

    pub(super) fn log(&self, level: Level, logger: Option<&str>, data: Raw<'_>) -> bool {
        let state = self.state.lock();
        !state.settled
            && self.wants_log(level)
            && self.sink.notify(outgoing::notification("notifications/message", |params| {
                params.string("level", level.name());
                if let Some(logger) = logger {
                    params.string("logger", logger);
                }
                params.json("data", data.text());
            }))
    }

    /// Does what is due, and tells when to look again.
    pub(super) fn check_clock(&self, now: Instant) -> Option<Instant> {
        let mut state = self.state.lock();
        if state.settled {
            return None;
        }
        let is_slow = state.notice_at.take_if(|due| *due <= now).is_some();
        let is_overdue = state.deadline.take_if(|due| *due <= now).is_some();
        let next = state.notice_at.into_iter().chain(state.deadline).min();
        drop(state);
        if is_slow && self.wants_log(Level::Notice) {
            self.log(Level::Notice, Some("trunnion"), Raw::scanned(&slow_call_notice(&self.info())));
        }
        if is_overdue {
            self.cancel(CancelReason::Timeout, true);
        }
        next
    }

    pub(super) fn info(&self) -> CallInfo {
        let state = self.state.lock();
        CallInfo {
            id: self.serial,
            kind: self.target.kind,
            name: self.target.key.clone(),
            request_id: self.request.id.to_string(),
            protocol_version: self.request.revision.name(),
            state: match (state.started, state.cancelled) {
                (_, Some(_)) => CallState::Stopping,
                (true, None) => CallState::Running,
                (false, None) => CallState::Queued,
            },
            elapsed: self.arrived.elapsed(),
        }
    }

    fn restart_timeout(&self, state: &mut State) {
        let own = self.target.timeout.map(|timeout| Instant::now() + timeout);
        state.deadline = own.into_iter().chain(self.last_moment()).min();
    }

    /// When the call ends at the latest, however long it was queued and whatever progress it reports.
    fn last_moment(&self) -> Option<Instant> {
        let longest = unless_off(self.origin.scheduler.limits.call_timeout_max);
        let own = self.target.timeout.filter(|_| self.target.kind != Kind::Tool);
        longest
            .filter(|_| self.target.cancellable)
            .into_iter()
            .chain(own)
            .min()
            .map(|longest| self.arrived + longest)
    }

    fn label(&self) -> Option<(&Peer, IdKey)> {
        Some((self.request.peer.as_deref()?, IdKey::of(Raw::scanned(&self.request.id))?))
    }
}

impl Pending for Job {
    fn withdraw(&self) {
        self.cancel(CancelReason::Client, false);
    }
}

fn slow_call_notice(call: &CallInfo) -> String {
    let (name, state, seconds) = (&call.name, call.state.name(), call.elapsed.as_secs_f64());
    Object::build(|notice| {
        let hint = "Send a progressToken in _meta to follow its progress.";
        notice
            .string("message", &format!("The call of {name} is still {state} after {seconds:.1} s. {hint}"));
        notice.json("requestId", &call.request_id);
        notice.string("tool", name);
        notice.string("state", state);
    })
}
