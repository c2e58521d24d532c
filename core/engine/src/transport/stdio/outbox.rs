//! Writing lines to the client from any thread, without ever waiting for it.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use indexmap::IndexSet;
use parking_lot::Mutex;
use tokio::sync::Notify;
use trunnion_protocol::outgoing::Reply;

use crate::call::Sink;
use crate::system::Output;

/// With this much unread, notifications are dropped, no call starts and no input is read.
const CONGESTED_BYTES: usize = 32 << 20;
/// Gathering lines into one write gains nothing past a pipe's capacity.
const BATCH_BYTES: usize = 32 << 10;
/// With this many answers the client has work to do while the rest are made.
const BATCH_ANSWERS: usize = 32;
/// How long answers wait for a slow one of their burst.
const LINGER: Duration = Duration::from_millis(1);

pub(super) struct Outbox {
    state: Mutex<State>,
    /// A recent length of `unsent`, for those who must not wait for the lock.
    unsent_bytes: AtomicUsize,
    /// Wakes the task that writes what the sending thread left.
    pub work: Notify,
    lingering: Notify,
}

struct State {
    /// `None` once it has failed or been closed.
    stream: Option<Output>,
    unsent: VecDeque<u8>,
    /// News that waits apart while the pipe is full, so that repeats merge.
    held_news: IndexSet<String>,
    held_bytes: usize,
    is_full: bool,
    /// The answers since the last write.
    answers: usize,
    /// Whatever is unsent will be written after `LINGER` at the latest.
    is_timed: bool,
}

impl Outbox {
    pub fn new(stream: Output) -> Self {
        let (unsent, held_news) = Default::default();
        let (stream, is_full, is_timed) = (Some(stream), false, false);
        let state =
            Mutex::new(State { stream, unsent, held_news, held_bytes: 0, is_full, answers: 0, is_timed });
        Self { state, unsent_bytes: AtomicUsize::new(0), work: Notify::new(), lingering: Notify::new() }
    }

    /// Sends a line, however far behind the client is.
    pub fn put(&self, line: &str) {
        self.tell(&mut self.state.lock(), line);
    }

    /// Sends the answer to a line, if it has one. Unless `more_follow`, this thread writes it, which saves a hop.
    pub fn answer(&self, line: Option<&str>, more_follow: impl FnOnce() -> bool) {
        let mut state = self.state.lock();
        // This may be the end of a subscription, which its news must not follow.
        state.release_news();
        line.inspect(|line| state.push(line));
        state.answers += usize::from(line.is_some());
        let is_due = !more_follow() || state.answers >= BATCH_ANSWERS;
        if !self.write_if(&mut state, is_due) && !std::mem::replace(&mut state.is_timed, true) {
            self.lingering.notify_one();
        }
    }

    /// Has the answers written that wait for a slow one.
    pub async fn end_lingering(&self) {
        loop {
            self.lingering.notified().await;
            tokio::time::sleep(LINGER).await;
            self.state.lock().is_timed = false;
            self.work.notify_one();
        }
    }

    pub fn unsent_bytes(&self) -> usize {
        self.state.lock().unsent.len()
    }

    /// Looks whether the client has gone, which a socket does not report until something is written to it.
    pub fn notice_hang_up(&self) {
        if self.state.lock().stream.as_ref().is_some_and(Output::is_hung_up) {
            self.close();
            self.work.notify_one();
        }
    }

    /// Writes as much as the stream takes. `WouldBlock` means that some is left.
    pub fn flush(&self) -> io::Result<()> {
        self.write_out(&mut self.state.lock())
    }

    pub fn close(&self) {
        let mut state = self.state.lock();
        (state.stream, state.unsent) = (None, VecDeque::new());
        self.unsent_bytes.store(0, Relaxed);
    }

    /// Leaves a line to the writing task, which gathers all that comes meanwhile into one system call.
    fn tell(&self, state: &mut State, line: &str) {
        state.push(line);
        if !self.write_if(state, false) {
            self.work.notify_one();
        }
    }

    /// Writes if that `is_due`, or if much has gathered. Tells whether all that is unsent is now taken care of.
    fn write_if(&self, state: &mut State, is_due: bool) -> bool {
        self.unsent_bytes.store(state.unsent.len(), Relaxed);
        if state.is_full || state.unsent.is_empty() {
            return true;
        }
        let writes = is_due || state.unsent.len() >= BATCH_BYTES;
        if writes && self.write_out(state).is_err() {
            self.work.notify_one();
        }
        writes
    }

    fn write_out(&self, state: &mut State) -> io::Result<()> {
        let written = state.write_out();
        state.answers = 0;
        state.is_full = written.as_ref().is_err_and(|fault| fault.kind() == io::ErrorKind::WouldBlock);
        if written.is_err() && !state.is_full {
            (state.stream, state.unsent) = (None, VecDeque::new());
        }
        self.unsent_bytes.store(state.unsent.len(), Relaxed);
        written
    }
}

impl State {
    fn push(&mut self, line: &str) {
        if self.stream.is_none() {
            return;
        }
        self.unsent.reserve(line.len() + 1);
        self.unsent.extend(line.as_bytes());
        self.unsent.push_back(b'\n');
    }

    fn release_news(&mut self) {
        if std::mem::take(&mut self.held_bytes) > 0 {
            std::mem::take(&mut self.held_news).iter().for_each(|news| self.push(news));
        }
    }

    fn write_out(&mut self) -> io::Result<()> {
        loop {
            if self.unsent.is_empty() {
                self.release_news();
            }
            let stream = self.stream.as_ref().ok_or(io::ErrorKind::BrokenPipe)?;
            let (first, second) = self.unsent.as_slices();
            if first.is_empty() {
                self.unsent.shrink_to(4 << 20);
                return Ok(());
            }
            match stream.write(&[IoSlice::new(first), IoSlice::new(second)]) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(count) => drop(self.unsent.drain(..count)),
                Err(fault) if fault.kind() == io::ErrorKind::Interrupted => {}
                Err(fault) => return Err(fault),
            }
        }
    }
}

impl Sink for Outbox {
    fn notify(&self, message: String) -> bool {
        let has_room = !self.is_congested();
        if has_room {
            self.put(&message);
        }
        has_room
    }

    fn announce(&self, message: String) -> bool {
        let mut state = self.state.lock();
        if !state.is_full {
            self.tell(&mut state, &message);
        } else if !state.held_news.contains(&message) {
            if state.unsent.len() + state.held_bytes >= 2 * CONGESTED_BYTES {
                return false;
            }
            state.held_bytes += message.len();
            state.held_news.insert(message);
        }
        true
    }

    fn finish(&self, reply: Option<Reply>) {
        self.answer(reply.as_ref().map(|reply| reply.text.as_str()), || false);
    }

    fn is_behind(&self) -> bool {
        self.is_congested() || self.state.lock().held_bytes > 0
    }

    fn is_congested(&self) -> bool {
        self.unsent_bytes.load(Relaxed) >= CONGESTED_BYTES
    }
}
