//! Where the program's code runs: on a thread that dispatches, or on the library's workers.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Mutex, ReentrantMutex};
use trunnion::host::{self, Queue};

use crate::bell::Bell;
use crate::boundary::catch;
use crate::call::Binding;
use crate::reminder::Reminder;

/// A dispatch returns after this many events, so that a flood cannot starve the program's own loop.
const EVENTS_PER_DISPATCH: usize = 256;
/// What a C program's main thread commonly has. Rust's default is a quarter of it.
const WORKER_STACK_BYTES: usize = 8 << 20;

enum Event {
    Call(Arc<Binding>, host::Call),
    /// A cancellation callback or a finalizer: at most one of each for every callback that C registered.
    Callback(Box<dyn FnOnce() + Send>),
    /// Makes the dispatching thread look again at what it waits for.
    Nudge,
}

/// Without workers, the three queues are one.
pub struct Executor {
    dispatched: Arc<Queue<Event>>,
    calls: Arc<Queue<Event>>,
    /// Apart from the calls, so that a cancellation reaches a handler even when every worker is busy.
    callbacks: Arc<Queue<Event>>,
    workers: Option<usize>,
    /// The thread for callbacks, then the workers.
    threads: Mutex<Vec<JoinHandle<()>>>,
    pub bell: Arc<Bell>,
    reminder: Reminder,
    /// Held by the thread that dispatches, which keeps callbacks one at a time.
    pub turn: ReentrantMutex<()>,
    running_handlers: AtomicUsize,
}

impl Executor {
    pub fn new(workers: Option<usize>) -> Arc<Self> {
        let bell = Arc::new(Bell::new());
        let to_ring = bell.clone();
        let dispatched = Queue::new(move || to_ring.ring());
        let queue = || workers.map_or_else(|| dispatched.clone(), |_| Queue::new(|| {}));
        Arc::new(Self {
            calls: queue(),
            callbacks: queue(),
            dispatched,
            workers,
            threads: Mutex::default(),
            bell,
            reminder: Reminder::default(),
            turn: ReentrantMutex::new(()),
            running_handlers: AtomicUsize::new(0),
        })
    }

    /// Starts those of the workers that are not running yet.
    pub fn start_workers(self: &Arc<Self>) -> io::Result<()> {
        let mut threads = self.threads.lock();
        while self.workers.is_some_and(|workers| threads.len() <= workers) {
            let queue = if threads.is_empty() { &self.callbacks } else { &self.calls }.clone();
            let executor = self.clone();
            let work = move || std::iter::from_fn(|| queue.pop(None)).for_each(|event| executor.run(event));
            let builder = thread::Builder::new().name("trunnion-worker".into());
            threads.push(builder.stack_size(WORKER_STACK_BYTES).spawn(work)?);
        }
        Ok(())
    }

    /// Notes that it is now up to the program to dispatch.
    pub fn expect_dispatch(&self) {
        if self.workers.is_none() {
            self.reminder.arm();
        }
    }

    pub fn start_call(&self, binding: Arc<Binding>, call: host::Call) {
        self.reminder.note_call();
        _ = self.calls.push(Event::Call(binding, call));
    }

    /// Runs `callback` ahead of the calls that wait. After `close` no engine thread is left, so it runs here.
    pub fn call_back(&self, callback: impl FnOnce() + Send + 'static) {
        if let Err(event) = self.callbacks.push_urgent(Event::Callback(Box::new(callback))) {
            self.run(event);
        }
    }

    pub fn nudge(&self) {
        _ = self.dispatched.push(Event::Nudge);
    }

    pub fn has_running_handlers(&self) -> bool {
        self.running_handlers.load(Ordering::Relaxed) > 0
    }

    /// Runs the events that are ready, waiting up to `timeout` for the first. The caller holds the turn.
    pub fn dispatch(&self, mut timeout: Option<Duration>) {
        self.reminder.disarm();
        self.bell.silence();
        for _ in 0..EVENTS_PER_DISPATCH {
            let Some(event) = self.dispatched.pop(timeout) else { return };
            // The server may have been started while this thread waited.
            self.reminder.disarm();
            self.run(event);
            timeout = Some(Duration::ZERO);
        }
        self.bell.ring();
    }

    /// Runs what is left, and ends the workers.
    pub fn close(&self) {
        self.reminder.disarm();
        self.bell.set_callback(None);
        let mut threads = std::mem::take(&mut *self.threads.lock());
        let callback_thread = (!threads.is_empty()).then(|| threads.remove(0));
        for (queue, threads) in [(&self.calls, threads), (&self.callbacks, Vec::from_iter(callback_thread))] {
            queue.close();
            threads.into_iter().for_each(|thread| _ = thread.join());
            queue.drain().into_iter().for_each(|event| self.run(event));
        }
    }

    fn run(&self, event: Event) {
        match event {
            Event::Call(binding, call) => {
                self.running_handlers.fetch_add(1, Ordering::Relaxed);
                // A panic drops the call, which answers it, and must not cost the server a worker.
                _ = catch(|| {
                    binding.enter(call);
                    Ok(())
                });
                self.running_handlers.fetch_sub(1, Ordering::Relaxed);
            }
            Event::Callback(callback) => callback(),
            Event::Nudge => {}
        }
    }
}

/// A timeout in milliseconds, where a negative one is none.
pub fn timeout(milliseconds: i32) -> Option<Duration> {
    u64::try_from(milliseconds).ok().map(Duration::from_millis)
}
