//! A word in the log for a program that starts a server and never dispatches, whose calls would only hang.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;
use trunnion::host;

const PATIENCE: Duration = Duration::from_secs(5);
const ADVICE: &str = "a call is waiting, but nothing has dispatched since the server was started: \
    call trunnion_server_dispatch from your loop, or set the option `workers`";

#[derive(Default)]
pub struct Reminder {
    /// The server has been started, and the program has not dispatched since.
    is_armed: AtomicBool,
    /// Dropping the sender ends the thread.
    timer: Mutex<Option<(Sender<()>, JoinHandle<()>)>>,
}

impl Reminder {
    pub fn arm(&self) {
        self.is_armed.store(true, SeqCst);
    }

    pub fn note_call(&self) {
        if !self.is_armed.load(SeqCst) {
            return;
        }
        let mut timer = self.timer.lock();
        if timer.is_none() && self.is_armed.load(SeqCst) {
            let (sender, disarmed) = mpsc::channel();
            let thread = thread::Builder::new().name("trunnion-remind".into()).spawn(move || {
                if disarmed.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout) {
                    host::log_error(ADVICE);
                }
            });
            *timer = thread.ok().map(|thread| (sender, thread));
        }
    }

    pub fn disarm(&self) {
        if self.is_armed.load(SeqCst) {
            self.is_armed.store(false, SeqCst);
            let Some((sender, thread)) = self.timer.lock().take() else { return };
            drop(sender);
            _ = thread.join();
        }
    }
}
