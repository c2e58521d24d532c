//! The server's own log: `tracing` if a subscriber is listening, and standard error otherwise.

use std::collections::VecDeque;
use std::io::Write as _;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Entries are dropped beyond this, because a parent that never reads standard error must not stall calls.
const MAX_PENDING_BYTES: usize = 4 << 20;
const FLUSH_PATIENCE: Duration = Duration::from_secs(1);

struct Pending {
    entries: VecDeque<String>,
    bytes: usize,
    writing: bool,
    /// Lives only while there is something to write.
    writer: Option<JoinHandle<()>>,
}

static PENDING: Mutex<Pending> =
    Mutex::new(Pending { entries: VecDeque::new(), bytes: 0, writing: false, writer: None });
static WRITTEN: Condvar = Condvar::new();

pub(crate) fn error(message: &str) {
    if tracing::enabled!(target: "trunnion", tracing::Level::ERROR) {
        tracing::error!(target: "trunnion", "{message}");
    } else {
        enqueue(format!("trunnion: error: {}\n", message.trim_end()));
    }
}

pub(crate) fn warning(message: &str) {
    if tracing::enabled!(target: "trunnion", tracing::Level::ERROR) {
        tracing::warn!(target: "trunnion", "{message}");
    } else {
        enqueue(format!("trunnion: warning: {message}\n"));
    }
}

/// Waits briefly for what has been logged to be written, so that the process can exit.
pub(crate) fn flush() {
    let mut pending = PENDING.lock();
    if !WRITTEN.wait_while_for(&mut pending, |pending| pending.writing, FLUSH_PATIENCE).timed_out()
        && let Some(writer) = pending.writer.take()
    {
        _ = writer.join();
    }
}

fn enqueue(entry: String) {
    let mut pending = PENDING.lock();
    if pending.bytes > MAX_PENDING_BYTES {
        return;
    }
    pending.bytes += entry.len();
    pending.entries.push_back(entry);
    if !pending.writing {
        pending.writer = thread::Builder::new().name("trunnion-log".into()).spawn(write_pending).ok();
        pending.writing = pending.writer.is_some();
    }
}

fn write_pending() {
    let mut pending = PENDING.lock();
    while let Some(entry) = pending.entries.pop_front() {
        pending.bytes -= entry.len();
        drop(pending);
        _ = std::io::stderr().write_all(entry.as_bytes());
        pending = PENDING.lock();
    }
    pending.writing = false;
    WRITTEN.notify_all();
}
