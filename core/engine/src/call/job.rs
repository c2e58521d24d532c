//! One request that needs a handler: its state, its clock, and the rule that it is answered once.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use trunnion_protocol::error::RpcError;
use trunnion_protocol::json::Raw;
use trunnion_protocol::level::Level;
use trunnion_protocol::message::IdKey;
use trunnion_protocol::outgoing::{self, Reply, Responder};
use trunnion_protocol::revision::Revision;
use trunnion_protocol::seal::Fault;

use super::clock::{Clock, slow_call_notice};
use super::round::{self, Round};
use super::{
    Call, CallInfo, CallState, CancelReason, Kind, Origin, Peer, Pending, Request, Sink, Target, answer,
};
use crate::budget::Charge;
use crate::principal::Principal;

pub(crate) struct Job {
    pub serial: u64,
    pub request: Request,
    pub target: Arc<Target>,
    pub origin: Arc<Origin>,
    pub sink: Arc<dyn Sink>,
    /// What the host's principal hook said, as WTF-8.
    pub holder: OnceLock<Result<Option<Vec<u8>>, Fault>>,
    cancellation: Notify,
    arrived: Instant,
    /// Held while sending, so that nothing can follow the response.
    state: Mutex<State>,
}

type CancelListener = Box<dyn FnOnce(CancelReason) + Send>;

struct State {
    /// Given up with the answer, since a host may keep a finished call until it collects garbage.
    charge: Option<Charge>,
    phase: CallState,
    /// What the next entry starts from, unless it is the first of a first request.
    round: Option<Box<Round>>,
    settled: bool,
    cancelled: Option<CancelReason>,
    listeners: Vec<CancelListener>,
    /// Who gets a copy of the response.
    witnesses: Vec<oneshot::Sender<String>>,
    progress: Option<f64>,
    clock: Clock,
}

impl Job {
    /// Takes on a request, and from here answers it. `refusal` is the answer to its arguments, if they are bad.
    pub fn submit(
        request: Request,
        target: Arc<Target>,
        origin: &Arc<Origin>,
        sink: Arc<dyn Sink>,
        refusal: Option<Reply>,
    ) -> Arc<Self> {
        let (job, scheduler) = (Self::new(request, target, origin, sink), &origin.scheduler);
        if let Some((peer, id)) = job.label() {
            peer.track(id, job.serial, job.clone());
        }
        let is_plain = job.request.retry.is_none()
            && job.request.task.is_none()
            && (refusal.is_some() || scheduler.hooks.principal.read().is_none());
        let refusal = if is_plain {
            refusal.or_else(|| scheduler.admit(&job, false).err().map(|full| job.responder().error(&full)))
        } else if scheduler.hooks.any() && scheduler.is_crowded_aside() {
            Some(job.responder().error(&RpcError::at_capacity("limits.calls")))
        } else {
            scheduler.set_aside(&job);
            round::begin(job.clone(), refusal);
            None
        };
        if refusal.is_some() {
            job.settle(refusal);
        }
        job.watch(&job.state.lock());
        job
    }

    pub fn new(
        request: Request,
        target: Arc<Target>,
        origin: &Arc<Origin>,
        sink: Arc<dyn Sink>,
    ) -> Arc<Self> {
        let (scheduler, arrived) = (&origin.scheduler, Instant::now());
        let wants_notice = target.kind == Kind::Tool && request.progress_token.is_none();

        let state = Mutex::new(State {
            charge: Some(request.budget.charge(request.bytes())),
            phase: CallState::Queued,
            round: None,
            settled: false,
            cancelled: None,
            listeners: Vec::new(),
            witnesses: Vec::new(),
            progress: None,
            clock: match request.keeper() {
                Some(_) => Clock::default(),
                None => Clock::start(arrived, &target, &scheduler.limits, wants_notice),
            },
        });
        origin.unanswered.fetch_add(1, Ordering::SeqCst);
        let (serial, origin, holder, cancellation) =
            (scheduler.next_serial(), origin.clone(), OnceLock::new(), Notify::new());
        Arc::new(Self { serial, request, target, origin, sink, holder, cancellation, arrived, state })
    }

    /// Lines a job that has been set aside up for its handler. One that `has_asked` the client is never refused.
    pub(super) fn enter(self: &Arc<Self>, round: Round, has_asked: bool) -> Result<(), RpcError> {
        let mut state = self.state.lock();
        (state.round, state.phase) = (Some(Box::new(round)), CallState::Queued);
        if has_asked && !state.settled {
            state.charge = Some(self.request.budget.charge(self.request.bytes()));
            state.clock = Clock::start(Instant::now(), &self.target, &self.origin.scheduler.limits, false);
            self.watch(&state);
        }
        drop(state);
        self.origin.scheduler.admit(self, has_asked)
    }

    /// Enters the handler of a task, which has a limit of its own and takes no place among the calls.
    pub fn enter_task(self: &Arc<Self>, round: Round) {
        self.state.lock().round = Some(Box::new(round));
        if self.target.exclusive {
            _ = self.origin.scheduler.admit(self, true);
        } else {
            self.origin.scheduler.set_aside(self);
            self.start();
        }
    }

    pub(super) fn start(self: &Arc<Self>) {
        let mut state = self.state.lock();
        state.phase = CallState::Running;
        state.clock.restart_timeout(self.timeout());
        self.watch(&state);
        let round = state.round.take();
        drop(state);
        self.sink.entered();
        (self.target.handler)(Call::enter(self.clone(), round.map(|round| *round).unwrap_or_default()));
    }

    /// Begins the wait for a legacy client's answers. No handler runs meanwhile, so any call can be cancelled.
    ///
    /// `charge` takes the place of the one against the inbound budget, which has to let the answers in.
    pub(super) fn await_client(&self, patience: Duration, charge: Charge) {
        let mut state = self.state.lock();
        state.charge = Some(charge);
        (state.phase, state.clock) = (CallState::Asking, Clock::waiting(patience));
        self.watch(&state);
        let listeners = std::mem::take(&mut state.listeners);
        drop(state);
        drop(listeners);
    }

    pub fn is_asking(&self) -> bool {
        self.state.lock().phase == CallState::Asking
    }

    /// Sends a message on the request's stream, unless the request has ended.
    pub(super) fn send(&self, message: String) -> bool {
        let state = self.state.lock();
        !state.settled && self.sink.notify(message)
    }

    /// Whom state or handles are bound to: what the host's hook said, or else the caller as `describe` has it.
    pub(super) fn bound_holder(&self, describe: fn(&Principal) -> Vec<u8>) -> Result<Option<Vec<u8>>, Fault> {
        self.holder.get().cloned().unwrap_or_else(|| Ok(self.request.principal.as_deref().map(describe)))
    }

    /// Waits until the call is cancelled, which may be never.
    pub async fn cancelled(&self) -> CancelReason {
        let signal = self.cancellation.notified();
        if self.cancel_reason().is_none() {
            signal.await;
        }
        self.cancel_reason().unwrap_or(CancelReason::Client)
    }

    pub fn responder(&self) -> Responder<'_> {
        let server_info = &self.origin.scheduler.server_info;
        Responder { id: &self.request.id, revision: self.request.revision, server_info }
    }

    /// Ends the request, unless it has ended already. Tells whether this call did.
    pub fn settle(&self, reply: Option<Reply>) -> bool {
        self.end(reply, None)
    }

    /// Stops the call if it can be stopped, with an error for the client if `tell_client`.
    pub fn cancel(&self, reason: CancelReason, tell_client: bool) -> bool {
        if !self.target.cancellable && !self.is_asking() {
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
        (state.charge, state.round) = (None, None);
        for witness in std::mem::take(&mut state.witnesses) {
            _ = reply.as_ref().map(|reply| witness.send(reply.text.clone()));
        }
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

    /// Ends when the request does, with its response if it has one.
    pub(super) fn response(&self) -> oneshot::Receiver<String> {
        let ((witness, response), mut state) = (oneshot::channel(), self.state.lock());
        if !state.settled {
            state.witnesses.push(witness);
        }
        response
    }

    pub fn is_settled(&self) -> bool {
        self.state.lock().settled
    }

    pub fn cancel_reason(&self) -> Option<CancelReason> {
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
        if self.target.kind == Kind::Tool && state.phase == CallState::Running {
            state.clock.restart_timeout(self.timeout());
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
        self.wants_log(level)
            && self.send(outgoing::notification("notifications/message", |params| {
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
        let (due, next) = (state.clock.take_due(now), state.clock.next());
        drop(state);
        if due.is_slow && self.wants_log(Level::Notice) {
            self.log(Level::Notice, Some("trunnion"), Raw::scanned(&slow_call_notice(&self.info())));
        }
        if due.is_overdue {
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
            request_id: crate::text::tree(Raw::scanned(&self.request.id)),
            request_id_json: self.request.id.to_string(),
            protocol_version: self.request.revision.name(),
            state: if state.cancelled.is_some() { CallState::Stopping } else { state.phase },
            elapsed: self.arrived.elapsed(),
            task_id: self.request.keeper().map(|keeper| keeper.id().to_string()),
        }
    }

    fn timeout(&self) -> Option<Duration> {
        self.target.timeout.filter(|_| self.request.keeper().is_none())
    }

    fn watch(&self, state: &State) {
        if let Some(next) = state.clock.next().filter(|_| !state.settled) {
            self.origin.look_at(next);
        }
    }

    fn label(&self) -> Option<(&Peer, IdKey)> {
        let peer = self.request.peer.as_deref().filter(|_| !self.target.is_hook)?;
        Some((peer, IdKey::of(Raw::scanned(&self.request.id))?))
    }
}

impl Pending for Job {
    fn withdraw(&self) {
        self.cancel(CancelReason::Client, false);
    }
}
