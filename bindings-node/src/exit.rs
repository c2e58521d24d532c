//! Ending the process when the event loop is stuck, and so cannot.

use std::ffi::c_int;
use std::sync::Weak;
use std::thread::sleep;
use std::time::Duration;

use napi::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::{Handle, Signals};
use trunnion::host::Serving;

use crate::engine::thrown;
use crate::waiting::off_the_loop;

/// How long a process may outlive its drain. JavaScript ends it sooner, unless the event loop is stuck.
const LAST_CHANCE: Duration = Duration::from_secs(3);
/// The time that JavaScript has to act on a second signal, and so to run the program's exit listeners.
const HEAD_START: Duration = Duration::from_millis(500);

unsafe extern "C" {
    /// `std::process::exit` would run V8's destructors under a thread that is still using it.
    safe fn _exit(status: c_int) -> !;
}

pub fn after_last_chance() -> ! {
    sleep(LAST_CHANCE);
    _exit(0)
}

/// Hears SIGINT and SIGTERM beside JavaScript's own listeners, which must be there first, until it is dropped.
pub struct SignalWatch(Handle);

impl SignalWatch {
    /// `signalled` is called at the first signal, before `serving` is stopped.
    pub fn new(serving: Weak<Serving>, signalled: impl FnOnce() + Send + 'static) -> Result<Self> {
        let mut signals = Signals::new([SIGINT, SIGTERM]).map_err(thrown)?;
        let (watch, handle) = (Self(signals.handle()), signals.handle());
        off_the_loop(move || {
            let mut arrivals = signals.forever();
            let Some(serving) = arrivals.next().and_then(|_| serving.upgrade()) else { return };
            signalled();
            serving.stop();
            _ = off_the_loop(move || {
                serving.join();
                sleep(LAST_CHANCE);
                if !handle.is_closed() {
                    _exit(0);
                }
            });
            if let Some(second) = arrivals.next() {
                sleep(HEAD_START);
                _exit(128 + second);
            }
        })?;
        Ok(watch)
    }
}

impl Drop for SignalWatch {
    fn drop(&mut self) {
        self.0.close();
    }
}
