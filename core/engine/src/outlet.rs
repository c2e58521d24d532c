//! A bounded queue of lines with a thread of its own, so that a slow or stuck destination never holds a call up.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// The thread ends after this long without work, so that an idle process has none.
const LINGER: Duration = Duration::from_secs(2);

/// Takes a batch, and the number of lines that were dropped after it.
type Deliver = Box<dyn FnMut(Vec<String>, u64) + Send>;

pub(crate) struct Outlet {
    name: &'static str,
    max_bytes: usize,
    /// How long lines gather after a delivery.
    pause: Duration,
    state: Mutex<State>,
    changed: Condvar,
    deliver: Mutex<Deliver>,
    pub dropped: AtomicU64,
}

#[derive(Default)]
struct State {
    lines: Vec<String>,
    bytes: usize,
    dropped: u64,
    is_running: bool,
    is_idle: bool,
    is_flushing: bool,
    thread: Option<JoinHandle<()>>,
}

impl Outlet {
    pub fn new(
        name: &'static str,
        max_bytes: usize,
        pause: Duration,
        deliver: impl FnMut(Vec<String>, u64) + Send + 'static,
    ) -> Arc<Self> {
        let (state, changed, dropped) = Default::default();
        Arc::new(Self {
            name,
            max_bytes,
            pause,
            state,
            changed,
            deliver: Mutex::new(Box::new(deliver)),
            dropped,
        })
    }

    pub fn put(self: &Arc<Self>, line: String) {
        let mut state = self.state.lock();
        if state.bytes > self.max_bytes {
            state.dropped += 1;
            self.dropped.fetch_add(1, Ordering::Relaxed);
            return;
        }
        state.bytes += line.len();
        state.lines.push(line);
        if std::mem::take(&mut state.is_idle) {
            self.changed.notify_all();
        } else if !state.is_running {
            let outlet = self.clone();
            state.thread = thread::Builder::new().name(self.name.into()).spawn(move || outlet.run()).ok();
            state.is_running = state.thread.is_some();
        }
    }

    /// Waits for what has been put to be delivered and for the thread to end, so that the process can exit.
    pub fn flush(&self, patience: Duration) {
        let mut state = self.state.lock();
        state.is_flushing = state.is_running;
        self.changed.notify_all();
        if !self.changed.wait_while_for(&mut state, |state| state.is_flushing, patience).timed_out()
            && !state.is_running
            && let Some(thread) = state.thread.take()
        {
            _ = thread.join();
        }
    }

    fn run(&self) {
        let mut state = self.state.lock();
        while !state.lines.is_empty() {
            let (lines, dropped) = (std::mem::take(&mut state.lines), std::mem::take(&mut state.dropped));
            state.bytes = 0;
            drop(state);
            _ = catch_unwind(AssertUnwindSafe(|| self.deliver.lock()(lines, dropped)));
            state = self.state.lock();
            self.changed.wait_while_for(&mut state, |state| !state.is_flushing, self.pause);
            state.is_idle = true;
            self.changed.wait_while_for(
                &mut state,
                |state| state.lines.is_empty() && !state.is_flushing,
                LINGER,
            );
            state.is_idle = false;
        }
        (state.is_running, state.is_flushing) = (false, false);
        self.changed.notify_all();
    }
}
