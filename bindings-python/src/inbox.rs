//! Where the engine leaves work for one asyncio loop and its worker threads.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use pyo3::IntoPyObjectExt as _;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use trunnion::host::{self, Answer, Queue, Step, json};

use crate::bell::{self, Bell};
use crate::call::Call;
use crate::later::Verdict;
use crate::mailbox::Mailbox;
use crate::workers::{Work, Workers};

/// The pools of threads. Tasks have their own because one may keep its thread for days, and so do verifiers and
/// `visible` tests, because one caller's slow calls must not lock the others out.
const CALLS: usize = 0;
const TASKS: usize = 1;
const GUARDS: usize = 2;

/// While clients' messages of this size wait for the loop, further notifications are dropped.
const MAX_MESSAGE_BYTES: usize = 64 << 20;

/// Where a handler runs.
#[derive(Clone, Copy)]
pub enum Place {
    Loop,
    Worker,
    Guard,
}

/// Each but a call reaches Python as a tuple of its name, a number and a value. `limits.calls` and
/// `tasks.concurrency` bound how many wait, except for a client's messages, and for verdicts, which wait for one
/// turn of the loop. An exchange has two steps waiting at most.
pub enum Event {
    Call(Call),
    Cancelled(u64),
    /// With its pool.
    FirstWorker(usize),
    /// The rest carry the number of the Python listener that they are for.
    Stopped(u64),
    Message(u64, String),
    Answer(u64, Answer),
    Verdict(u64, Verdict),
    Step(u64, Step),
    /// An exchange and all its calls have ended.
    Released(u64),
}

#[pyclass(frozen, module = "trunnion._native")]
pub struct Inbox {
    pub queues: Arc<Queues>,
    bell: Arc<Bell>,
    message_bytes: Arc<AtomicUsize>,
}

pub struct Queues {
    pub events: Arc<Queue<Event>>,
    pub audit: Mailbox,
    pools: [Workers; 3],
}

impl Queues {
    /// A call that a closed queue refuses is dropped, which answers it.
    pub fn deliver(&self, call: host::Call, handler: u64, place: Place) {
        let call = Call { call, handler, events: self.events.clone() };
        match place {
            Place::Loop => _ = self.events.push(Event::Call(call)),
            Place::Worker => self.assign(pool_of(&call), Work::Call(call)),
            Place::Guard => self.assign(GUARDS, Work::Call(call)),
        }
    }

    fn assign(&self, pool: usize, work: Work) {
        if self.pools[pool].push(work) {
            _ = self.events.push(Event::FirstWorker(pool));
        }
    }
}

fn pool_of(call: &Call) -> usize {
    if call.call.task_id().is_some() { TASKS } else { CALLS }
}

impl Inbox {
    pub fn new(max_call_workers: usize, max_task_workers: usize) -> io::Result<Self> {
        let bell = Arc::new(Bell::new()?);
        let rung = bell.clone();
        let events = Queue::new(move || rung.ring());
        let pools = [max_call_workers, max_task_workers, max_call_workers].map(Workers::new);
        let queues = Arc::new(Queues { events, audit: Mailbox::default(), pools });
        Ok(Self { queues, bell, message_bytes: Arc::default() })
    }

    /// Takes a client's messages. A question is never dropped, since the engine bounds those that are open.
    pub fn messages_to(&self, listener: u64) -> impl Fn(&str) + Send + Sync + use<> {
        let (events, waiting) = (self.queues.events.clone(), self.message_bytes.clone());
        move |text| {
            let is_question =
                || json::scan(text, json::MAX_DEPTH).is_ok_and(|message| message.given("id").is_some());
            if waiting.load(Ordering::Relaxed) < MAX_MESSAGE_BYTES || is_question() {
                waiting.fetch_add(text.len(), Ordering::Relaxed);
                _ = events.push(Event::Message(listener, text.into()));
            }
        }
    }
}

#[pymethods]
impl Inbox {
    /// An inbox for a client alone, to which no call comes.
    #[new]
    fn without_workers() -> io::Result<Self> {
        Self::new(0, 0)
    }

    /// Readable when there is something to drain.
    fn fileno(&self) -> bell::system::Number {
        self.bell.number()
    }

    fn drain<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyAny>>> {
        self.bell.silence();
        let convert = |event| match event {
            Event::Call(call) => call.into_bound_py_any(py),
            Event::Cancelled(id) => ("cancelled", id, py.None()).into_bound_py_any(py),
            Event::FirstWorker(pool) => ("worker", 0, pool).into_bound_py_any(py),
            Event::Stopped(to) => ("stopped", to, py.None()).into_bound_py_any(py),
            Event::Message(to, json) => {
                self.message_bytes.fetch_sub(json.len(), Ordering::Relaxed);
                ("message", to, json).into_bound_py_any(py)
            }
            Event::Verdict(to, (kind, text)) => (kind, to, text).into_bound_py_any(py),
            Event::Answer(to, Ok(json)) => ("result", to, json).into_bound_py_any(py),
            Event::Answer(to, Err(e)) => ("error", to, (e.code, e.message, e.data)).into_bound_py_any(py),
            Event::Step(to, Step::Hungry) => ("hungry", to, py.None()).into_bound_py_any(py),
            Event::Step(to, Step::Part { head, data, more }) => {
                ("part", to, (head, PyBytes::new(py, &data), more)).into_bound_py_any(py)
            }
            Event::Step(to, Step::Broken) => ("broken", to, py.None()).into_bound_py_any(py),
            Event::Released(to) => ("released", to, py.None()).into_bound_py_any(py),
        };
        self.queues.events.drain().into_iter().map(convert).collect()
    }

    /// A worker's next work, and whether it must first start another worker. `None` once the inbox is closed.
    fn next_for_worker(&self, py: Python<'_>, pool: usize) -> Option<(Work, bool)> {
        self.queues.pools.get(pool)?.next(py)
    }

    /// Queues an errand for the threads that would have run this call.
    fn send_errand(&self, call: &Call, errand: u64) {
        self.queues.assign(pool_of(call), Work::Errand(errand));
    }

    /// Where audit events arrive, if the server has a sink.
    fn audit(&self) -> Mailbox {
        self.queues.audit.clone()
    }

    fn close(&self) {
        self.queues.pools.iter().for_each(Workers::close);
        self.queues.audit.close();
        self.queues.events.close();
        // Queued calls point back at the queue, so they would otherwise never be dropped.
        self.queues.events.drain();
    }
}
