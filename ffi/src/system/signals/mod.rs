//! What serving changes in the handling of signals, and puts back. Several servers can share it.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::c_int;
use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::Mutex;

use self::system::Watcher;
pub use self::system::{PipeShield, without_sigpipe};
#[cfg(unix)]
use self::unix as system;
#[cfg(windows)]
use self::windows as system;

type Stop = Arc<dyn Fn() + Send + Sync>;

/// While one exists, the first request to stop calls its function, and the second ends the process.
pub struct StopWatch(Stop);

static WATCHER: Mutex<Option<Watcher>> = Mutex::new(None);
static STOPS: Mutex<Vec<Stop>> = Mutex::new(Vec::new());
static SIGNALLED: AtomicBool = AtomicBool::new(false);

/// Whether a signal has asked the servers that are running to stop.
pub fn was_signalled() -> bool {
    SIGNALLED.load(SeqCst)
}

/// Ends the process and runs none of the program's code, whose threads are still going. It is async-signal-safe.
fn exit_at_once(status: c_int) -> ! {
    // SAFETY: it takes no pointer and does not return.
    unsafe { libc::_exit(status) }
}

/// Ends the process if this is the second signal. It is async-signal-safe.
fn count(signal: c_int) {
    if SIGNALLED.swap(true, SeqCst) {
        exit_at_once(128 + signal);
    }
}

fn stop_all() {
    STOPS.lock().iter().for_each(|stop| stop());
}

impl StopWatch {
    pub fn new(stop: impl Fn() + Send + Sync + 'static) -> io::Result<Self> {
        let mut watcher = WATCHER.lock();
        if watcher.is_none() {
            SIGNALLED.store(false, SeqCst);
            *watcher = Some(Watcher::start()?);
        }
        let stop: Stop = Arc::new(stop);
        STOPS.lock().push(stop.clone());
        Ok(Self(stop))
    }
}

impl Drop for StopWatch {
    fn drop(&mut self) {
        let mut watcher = WATCHER.lock();
        STOPS.lock().retain(|stop| !Arc::ptr_eq(stop, &self.0));
        let is_last = STOPS.lock().is_empty();
        if let Some(watcher) = watcher.take_if(|_| is_last) {
            watcher.end();
        }
    }
}
