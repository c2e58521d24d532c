//! Ending the process when the event loop is stuck, and so cannot.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::c_int;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Weak};
use std::thread::sleep;
use std::time::Duration;

use napi::Result;
use parking_lot::Mutex;
use trunnion::host::Serving;

#[cfg(unix)]
use self::unix::listen;
#[cfg(windows)]
use self::windows::listen;
use crate::waiting::off_the_loop;

/// How long a process may outlive its drain. JavaScript ends it sooner, unless the event loop is stuck.
const LAST_CHANCE: Duration = Duration::from_secs(3);
/// The time that JavaScript has to act on a second signal, and so to run the program's exit listeners.
const HEAD_START: Duration = Duration::from_millis(500);

static WATCHES: Mutex<Vec<Weak<SignalWatch>>> = Mutex::new(Vec::new());

unsafe extern "C" {
    /// `std::process::exit` would run V8's destructors under a thread that is still using it.
    safe fn _exit(status: c_int) -> !;
}

pub fn after_last_chance() -> ! {
    sleep(LAST_CHANCE);
    _exit(0)
}

/// Hears requests to stop beside JavaScript's own listeners, which must be there first, until it is dropped.
pub struct SignalWatch {
    serving: Weak<Serving>,
    /// Whether the transport's end is the process's, which a signal leaves to JavaScript and to this.
    ends_process: Arc<AtomicBool>,
    is_signalled: AtomicBool,
}

impl SignalWatch {
    pub fn new(serving: Weak<Serving>, ends_process: Arc<AtomicBool>) -> Result<Arc<Self>> {
        let watch = Arc::new(Self { serving, ends_process, is_signalled: AtomicBool::new(false) });
        let mut watches = WATCHES.lock();
        watches.retain(|watch| watch.strong_count() > 0);
        watches.push(Arc::downgrade(&watch));
        listen()?;
        Ok(watch)
    }

    fn hear(self: Arc<Self>, signal: c_int) {
        if self.is_signalled.swap(true, SeqCst) {
            sleep(HEAD_START);
            _exit(128 + signal);
        }
        let (Some(serving), watch) = (self.serving.upgrade(), Arc::downgrade(&self)) else { return };
        self.ends_process.store(false, SeqCst);
        serving.stop();
        _ = off_the_loop(move || {
            serving.join();
            sleep(LAST_CHANCE);
            // JavaScript drops it when it hears that the transport has ended.
            if watch.strong_count() > 0 {
                _exit(0);
            }
        });
    }
}

fn tell_watches(signal: c_int) {
    let watches: Vec<_> = WATCHES.lock().iter().filter_map(Weak::upgrade).collect();
    watches.into_iter().for_each(|watch| watch.hear(signal));
}
