//! What the engine's threads tell the event loop, and how they wake it.

use std::sync::{Arc, mpsc};
use std::time::Duration;

use napi::bindgen_prelude::{Function, Unknown};
use napi::threadsafe_function::{ThreadsafeFunction, ThreadsafeFunctionCallMode};
use napi::{Env, Result, Status};
use parking_lot::Mutex;
use trunnion::host::{Answer, Call, CancelReason, Handler, Outcome, Queue, Step};

use crate::endpoints::Endpoint;
use crate::waiting::{Settlement, off_the_loop};

/// How long after `tasks.drain` a stopping engine has surely cancelled the tasks that can be cancelled.
const CANCEL_MARGIN: Duration = Duration::from_secs(5);

pub enum Event {
    Call {
        handler: u32,
        call: Call,
    },
    Cancelled {
        call: u64,
        reason: CancelReason,
    },
    /// The engine will not call this handler again.
    Released {
        handler: u32,
    },
    Settled {
        ticket: u32,
        outcome: Settlement,
    },
    /// JavaScript sees this as the ticket's settlement with `description`.
    Opened {
        ticket: u32,
        id: u32,
        endpoint: Endpoint,
        description: String,
    },
    Stopped {
        endpoint: u32,
    },
    Notification {
        endpoint: u32,
        message: String,
    },
    Answer {
        request: u32,
        answer: Answer,
    },
    Step {
        exchange: u32,
        step: Step,
    },
    /// No further call will come of this mounted request.
    Forgotten {
        exchange: u32,
    },
    /// Only makes the loop come for events, which shows that it is free.
    Ping,
}

pub type Events = Arc<Queue<Event>>;

/// Calls a function on the event loop, from any thread. At first it does not keep the loop alive.
pub struct Waker(Mutex<ThreadsafeFunction<(), Unknown<'static>, (), Status, false, true>>);

impl Waker {
    pub fn new(wake: &Function<'_, (), Unknown<'static>>) -> Result<Arc<Self>> {
        let function = wake.build_threadsafe_function().callee_handled::<false>().weak::<true>().build()?;
        Ok(Arc::new(Self(Mutex::new(function))))
    }

    pub fn wake(&self) {
        // This fails only when the loop is gone, and the engine is then about to be dropped.
        self.0.lock().call((), ThreadsafeFunctionCallMode::NonBlocking);
    }

    #[expect(deprecated, reason = "napi has no other way to change this on one function")]
    pub fn keep_alive(&self, env: &Env, keep: bool) -> Result<()> {
        let mut function = self.0.lock();
        if keep { function.refer(env) } else { function.unref(env) }
    }
}

/// Stands in the engine for the JavaScript handler with this number.
struct Proxy {
    handler: u32,
    events: Events,
    task_drain: Duration,
}

impl Proxy {
    fn forward(&self, call: Call) {
        if let Err(Event::Call { call, .. }) = self.events.push(Event::Call { handler: self.handler, call }) {
            abandon(call, self.task_drain);
        }
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        _ = self.events.push(Event::Released { handler: self.handler });
    }
}

pub fn handler(events: &Events, handler: u32, task_drain: Duration) -> Handler {
    let proxy = Proxy { handler, events: events.clone(), task_drain };
    Box::new(move |call| proxy.forward(call))
}

/// Answers a call whose event loop is gone, as when a worker thread is terminated.
///
/// A task would keep that answer as its result, so it is held until the stopping engine takes it back.
pub fn abandon(call: Call, task_drain: Duration) {
    if call.task_id().is_none() || call.cancel_reason().is_some() {
        return refuse(&call);
    }
    let (cancel, cancelled) = mpsc::channel();
    call.on_cancel(move |_| _ = cancel.send(()));
    _ = off_the_loop(move || {
        _ = cancelled.recv_timeout(task_drain.saturating_add(CANCEL_MARGIN));
        refuse(&call);
    });
}

pub fn refuse(call: &Call) {
    let message = "The call was cancelled because the server is shutting down";
    _ = call.complete(Outcome::ToolError { message, structured: None });
}

pub fn reason_name(reason: CancelReason) -> &'static str {
    match reason {
        CancelReason::Client => "client",
        CancelReason::Timeout => "timeout",
        CancelReason::Shutdown => "shutdown",
        _ => "host",
    }
}
