//! Hearing Ctrl+C and Ctrl+Break before libuv does.

use std::ffi::c_int;
use std::sync::OnceLock;

use napi::Result;
use trunnion::host::{ConsoleListener, ConsoleWatch};

use crate::engine::thrown;
use crate::waiting::off_the_loop;

static WATCH: OnceLock<ConsoleWatch> = OnceLock::new();

struct Listener;

impl ConsoleListener for Listener {
    fn hear(signal: c_int) -> bool {
        // libuv hears of it only after this has returned.
        _ = off_the_loop(move || super::tell_watches(signal));
        false
    }
}

/// Only one thread may call it at a time.
pub fn listen() -> Result<()> {
    if WATCH.get().is_none() {
        _ = WATCH.set(ConsoleWatch::new::<Listener>().map_err(thrown)?);
    }
    Ok(())
}
