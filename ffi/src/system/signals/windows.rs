//! Ctrl+C and Ctrl+Break.

use std::ffi::c_int;
use std::io;

use trunnion::host::{ConsoleListener, ConsoleWatch};

/// Windows has no SIGPIPE: writing to a client that has gone only fails.
pub struct PipeShield(());

impl PipeShield {
    pub fn new() -> Self {
        Self(())
    }
}

/// So that `drop` means the same to clippy on every system.
impl Drop for PipeShield {
    fn drop(&mut self) {}
}

pub(super) struct Watcher(ConsoleWatch);

impl Watcher {
    pub fn start() -> io::Result<Self> {
        ConsoleWatch::new::<Self>().map(Self)
    }

    pub fn end(self) {
        drop(self.0);
    }
}

impl ConsoleListener for Watcher {
    fn hear(signal: c_int) -> bool {
        super::count(signal);
        super::stop_all();
        true
    }
}

pub fn without_sigpipe<T>(spawn: impl FnOnce() -> T) -> T {
    spawn()
}
