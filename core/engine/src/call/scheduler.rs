//! Admitting calls, and starting each when its lane has room.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use trunnion_protocol::error::RpcError;

use super::lanes::Lanes;
use super::{CallKind, CancelReason, Hooks, Job};
use crate::budget::Budget;
use crate::config::Limits;
use crate::state::Vault;
use crate::system::random_number;

/// How far a stream is read ahead of the calls that run, so that cancellations get past a burst.
const MAX_WAITING: usize = 65_536;

/// A stream is read no further while this many requests wait for the store.
const MAX_AT_THE_STORE: usize = 4096;

/// A message this small is read even while `limits.buffered_bytes` is spent, because it may be a cancellation.
pub(crate) const SMALL_MESSAGE_BYTES: usize = 1024;

pub(crate) struct Scheduler {
    pub limits: Limits,
    /// `limits.buffered_bytes`.
    pub inbound: Arc<Budget>,
    /// As much again, for the calls that wait for a legacy client's answers.
    pub asking: Arc<Budget>,
    /// As much again, for the requests of running tasks.
    pub task_requests: Arc<Budget>,
    /// One for each request that waits for the store.
    pub at_the_store: Arc<Budget>,
    /// JSON text for modern results.
    pub server_info: String,
    pub vault: Vault,
    pub hooks: Hooks,
    /// Its start is drawn late, because a server may fork before it starts.
    next_serial: LazyLock<AtomicU64>,
    lanes: Mutex<Lanes>,
}

/// A call that is queued or running.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CallInfo {
    /// The server's own number for the call, which `cancel_call` takes.
    pub id: u64,
    /// What is being called.
    pub kind: CallKind,
    /// The name, URI or URI template of what is being called.
    pub name: String,
    /// The client's id for the request.
    pub request_id: serde_json::Value,
    /// The same as it was sent, which a `Value` cannot always hold.
    pub(crate) request_id_json: String,
    /// The revision that the client speaks.
    pub protocol_version: &'static str,
    /// How far the call has come.
    pub state: CallState,
    /// The time since the request arrived.
    pub elapsed: Duration,
    /// The task that it runs in.
    pub task_id: Option<String>,
}

/// How far a call has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallState {
    /// It waits for room, or for an exclusive tool.
    Queued,
    /// Its handler has it.
    Running,
    /// It waits for a legacy client to answer its questions.
    Asking,
    /// It was cancelled, and its handler has not ended yet.
    Stopping,
}

impl CallState {
    /// The state's name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Asking => "asking",
            Self::Stopping => "stopping",
        }
    }
}

impl Scheduler {
    pub fn new(limits: Limits, server_info: String, vault: Vault, has_replicas: bool) -> Arc<Self> {
        // Replicas ask questions in one legacy session, and must not take each other's answers.
        let anywhere = || AtomicU64::new(random_number().cast_unsigned() % (1 << 30) + 1);
        Arc::new(Self {
            inbound: Budget::new(limits.buffered_bytes),
            asking: Budget::new(limits.buffered_bytes),
            task_requests: Budget::new(limits.buffered_bytes),
            at_the_store: Budget::new(MAX_AT_THE_STORE),
            limits,
            server_info,
            vault,
            hooks: Hooks::default(),
            next_serial: LazyLock::new(if has_replicas { anywhere } else { || AtomicU64::new(1) }),
            lanes: Mutex::default(),
        })
    }

    pub fn next_serial(&self) -> u64 {
        self.next_serial.fetch_add(1, Ordering::Relaxed)
    }

    /// Starts `job`, or queues it. One that `was_admitted` before is never refused.
    pub(super) fn admit(&self, job: &Arc<Job>, was_admitted: bool) -> Result<(), RpcError> {
        let mut lanes = self.lanes.lock();
        lanes.aside.remove(&job.serial);
        let is_full = if job.origin.multiplexed {
            // A reader pauses at `MAX_WAITING`; the margin is for a batch that it has read already.
            lanes.waiting.len() >= 2 * MAX_WAITING
        } else {
            lanes.waiting.len() + lanes.running.len() >= self.limits.calls
        };
        if is_full && !was_admitted {
            return Err(RpcError::at_capacity("limits.calls"));
        }
        let is_greedy =
            !job.origin.multiplexed && lanes.calls_of(job) >= Some(self.limits.calls_per_principal);
        if is_greedy && !was_admitted {
            return Err(RpcError::at_capacity("limits.calls_per_principal"));
        }
        if lanes.join(job, &self.limits) {
            drop(lanes);
            job.start();
        } else {
            drop(lanes);
            // The client may have caught up since the head of the queue was last tried.
            self.start_waiting();
        }
        Ok(())
    }

    /// Keeps a job in sight that needs no place among the running, and frees the place if it had one.
    pub(super) fn set_aside(&self, job: &Arc<Job>) {
        let mut lanes = self.lanes.lock();
        lanes.remove_running(job);
        lanes.aside.insert(job.serial, job.clone());
        drop(lanes);
        self.start_waiting();
    }

    pub fn is_crowded_aside(&self) -> bool {
        self.lanes.lock().aside.len() >= MAX_WAITING
    }

    /// Forgets a job that has ended outside its handler.
    pub fn unqueue(&self, job: &Job) {
        let mut lanes = self.lanes.lock();
        let (removed, _aside) = (lanes.remove_waiting(job), lanes.aside.remove(&job.serial));
        drop(lanes);
        if removed.is_some() {
            self.start_waiting();
        }
    }

    /// Frees the place of a job whose handler has ended. `answer` runs in between, so that the client never
    /// finds its own answered call in the way of its next, nor a later call's answer before this one's.
    pub fn release<R>(&self, job: &Job, answer: impl FnOnce() -> R) -> R {
        let mut lanes = self.lanes.lock();
        lanes.aside.remove(&job.serial);
        let keeps_order = !lanes.waiting.is_empty();
        if !keeps_order {
            lanes.remove_running(job);
        }
        drop(lanes);
        let answered = answer();
        if keeps_order {
            self.lanes.lock().remove_running(job);
            self.start_waiting();
        }
        answered
    }

    /// Starts the calls at the head of the queue, as far as there is room.
    pub fn start_waiting(&self) {
        let mut lanes = self.lanes.lock();
        if std::mem::replace(&mut lanes.starting, true) {
            return;
        }
        while let Some(job) = lanes.next_to_run(&self.limits) {
            drop(lanes);
            job.start();
            drop(job);
            lanes = self.lanes.lock();
        }
        lanes.starting = false;
    }

    /// How many calls run, and how many wait.
    pub fn counts(&self) -> (usize, usize) {
        let lanes = self.lanes.lock();
        (lanes.running.len(), lanes.waiting.len())
    }

    pub fn waiting(&self) -> usize {
        self.lanes.lock().waiting.len()
    }

    /// Whether a stream should wait before it hands over a message of this size.
    pub fn is_backed_up(&self, message_bytes: usize) -> bool {
        (message_bytes > SMALL_MESSAGE_BYTES && self.inbound.is_spent())
            || self.waiting() >= MAX_WAITING
            || self.at_the_store.is_spent()
    }

    pub fn jobs(&self, wanted: impl Fn(&Job) -> bool) -> Vec<Arc<Job>> {
        let lanes = self.lanes.lock();
        lanes
            .running
            .values()
            .chain(lanes.aside.values())
            .chain(lanes.waiting.values())
            .filter(|job| wanted(job))
            .cloned()
            .collect()
    }

    pub fn calls(&self) -> Vec<CallInfo> {
        self.jobs(|job| !job.target.is_hook).iter().map(|job| job.info()).collect()
    }

    /// Tells whether there was such a call and it could be cancelled.
    pub fn cancel(&self, serial: u64) -> bool {
        let lanes = self.lanes.lock();
        let job =
            lanes.running.get(&serial).or(lanes.waiting.get(&serial)).or(lanes.aside.get(&serial)).cloned();
        drop(lanes);
        job.is_some_and(|job| job.cancel(CancelReason::Host, true))
    }
}
