//! The queue by which the engine's threads hand events to a host's.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// Events of a binding's own type. Only admitted calls cause any, so `limits.calls` bounds the length.
///
/// A host either blocks in [`pop`](Self::pop), on any number of threads, or is woken and then drains.
pub struct Queue<E> {
    state: Mutex<State<E>>,
    ready: Condvar,
    wake: Box<dyn Fn() + Send + Sync>,
    this: Weak<Self>,
}

struct State<E> {
    urgent: VecDeque<E>,
    ordinary: VecDeque<E>,
    /// The host has been woken, and has not yet found the queue empty.
    is_awake: bool,
    is_closed: bool,
    /// Events of which no waiting thread has been told yet.
    unannounced: usize,
}

/// Tells the host of the events that have gathered when it is dropped, which a runtime does even as it shuts down.
struct Announcement<E: Send + 'static>(Weak<Queue<E>>);

impl<E: Send + 'static> Queue<E> {
    /// `wake` is called, on any thread and with no lock of the queue's held, when an event arrives after the host
    /// last found the queue empty. So one wake serves a whole batch.
    pub fn new(wake: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        let state = State {
            urgent: VecDeque::new(),
            ordinary: VecDeque::new(),
            is_awake: false,
            is_closed: false,
            unannounced: 0,
        };
        Arc::new_cyclic(|this| Self {
            state: Mutex::new(state),
            ready: Condvar::new(),
            wake: Box::new(wake),
            this: this.clone(),
        })
    }

    /// Adds an event, or gives it back if the queue is closed.
    pub fn push(&self, event: E) -> Result<(), E> {
        self.add(event, false)
    }

    /// Adds an event that passes all ordinary ones, as a cancellation does.
    pub fn push_urgent(&self, event: E) -> Result<(), E> {
        self.add(event, true)
    }

    /// Takes every event, urgent ones first. The next to arrive wakes the host again.
    pub fn drain(&self) -> Vec<E> {
        let state = &mut *self.state.lock();
        state.is_awake = false;
        state.urgent.drain(..).chain(state.ordinary.drain(..)).collect()
    }

    /// Takes one event, waiting up to `timeout` for it, or for ever. A closed queue gives what it has left.
    pub fn pop(&self, timeout: Option<Duration>) -> Option<E> {
        let mut state = self.state.lock();
        let mut deadline = None;
        loop {
            if let Some(event) = state.urgent.pop_front().or_else(|| state.ordinary.pop_front()) {
                return Some(event);
            }
            state.is_awake = false;
            match timeout {
                _ if state.is_closed => return None,
                Some(Duration::ZERO) => return None,
                _ => match *deadline.get_or_insert_with(|| Instant::now().checked_add(timeout?)) {
                    None => self.ready.wait(&mut state),
                    Some(deadline) if Instant::now() >= deadline => return None,
                    Some(deadline) => _ = self.ready.wait_until(&mut state, deadline),
                },
            }
        }
    }

    /// Refuses further events, and releases the threads that wait.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.ready.notify_all();
    }

    fn add(&self, event: E, is_urgent: bool) -> Result<(), E> {
        let mut state = self.state.lock();
        if state.is_closed {
            return Err(event);
        }
        if is_urgent { &mut state.urgent } else { &mut state.ordinary }.push_back(event);
        state.unannounced += 1;
        let is_first = state.unannounced == 1;
        drop(state);
        // On the engine's thread, the other connections that are ready go first, and share the one wake.
        if let Some(announcement) = is_first.then(|| Announcement(self.this.clone()))
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            runtime.spawn(async move { drop(announcement) });
        }
        Ok(())
    }
}

impl<E: Send + 'static> Drop for Announcement<E> {
    fn drop(&mut self) {
        let Some(queue) = self.0.upgrade() else { return };
        let mut state = queue.state.lock();
        let events = std::mem::take(&mut state.unannounced).min(state.urgent.len() + state.ordinary.len());
        let needs_wake = events > 0 && !std::mem::replace(&mut state.is_awake, true);
        drop(state);
        _ = (0..events).all(|_| queue.ready.notify_one());
        if needs_wake {
            (queue.wake)();
        }
    }
}
