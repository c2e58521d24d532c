//! The audit trail and the engine's log, whose callbacks run on the engine's threads for them. A slow one
//! therefore holds up no handler, and the engine's bounded queue is the only one.

use std::cell::RefCell;
use std::ffi::c_void;
use std::sync::Arc;

use parking_lot::ReentrantMutex;
use trunnion::host::{self, Level};

use crate::boundary::status::Status;
use crate::boundary::{Error, Str, guard, or_default, required, terminated};
use crate::codes::{self, LevelCode};
use crate::server::Server;
use crate::user_data::{Finalizer, UserData};

type AuditFunction = unsafe extern "C" fn(Str, *mut c_void);
type LogFunction = unsafe extern "C" fn(LevelCode, Str, *mut c_void);

/// Takes one audit event, a JSON object that is lent until it returns.
pub type AuditCallback = Option<unsafe extern "C" fn(event: Str, data: *mut c_void)>;

/// Takes one entry of the engine's log, which is lent until it returns.
pub type LogCallback = Option<unsafe extern "C" fn(level: LevelCode, message: Str, data: *mut c_void)>;

static LOGGER: Observer<LogFunction> = Observer::new();

/// A callback that is locked while it runs, so that whoever takes it away knows that it has returned. The
/// lock is reentrant because a callback may replace itself.
pub struct Observer<F>(ReentrantMutex<RefCell<Option<Shared<F>>>>);

type Shared<F> = Arc<(F, UserData)>;

pub type AuditObserver = Observer<AuditFunction>;

impl<F: Copy> Observer<F> {
    pub const fn new() -> Self {
        Self(ReentrantMutex::new(RefCell::new(None)))
    }

    pub fn clear(&self) {
        self.replace(None, |_| {});
    }

    /// `connect` keeps the engine in step. It is told whether there was a callback before.
    pub fn replace(&self, new: Option<(F, UserData)>, connect: impl FnOnce(bool)) {
        let current = self.0.lock();
        let replaced = current.replace(new.map(Arc::new));
        connect(replaced.is_some());
        drop(current);
        drop(replaced);
    }

    /// Tells whether there was a callback to give `text` to.
    fn tell(&self, text: &str, call: impl FnOnce(F, Str, *mut c_void)) -> bool {
        self.run(|callback, data| call(callback, Str::lend(&terminated(text)), data))
    }

    /// Tells whether there was a callback.
    pub fn run(&self, call: impl FnOnce(F, *mut c_void)) -> bool {
        let current = self.0.lock();
        let Some(observer) = current.borrow().clone() else { return false };
        call(observer.0, observer.1.pointer());
        true
    }
}

fn log(level: Level, message: &str) {
    let level = codes::log_level_code(level);
    // SAFETY: C gave this function for this data.
    if !LOGGER.tell(message, |logger, message, data| unsafe { logger(level, message, data) }) {
        // The logger went while this entry was on its way.
        host::log_error(message);
    }
}

/// Sends the audit trail to `sink`, besides any `audit.path`, in place of an earlier sink. It runs on a
/// thread of its own, one event at a time, and may block: once it is 16 MiB behind, events are dropped, and
/// one with the phase "lost" counts them. A transport or test client that ends waits up to two seconds for
/// it.
///
/// Replacing the sink, or freeing the server and its clients, waits for the event that it is handling, and
/// then runs `finalizer`.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_set_audit_sink(
    server: Option<&Server>,
    sink: AuditCallback,
    data: *mut c_void,
    finalizer: Finalizer,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || {
        let data = UserData::new(data, finalizer);
        let (server, sink) = (required(server, "server")?, required(sink, "sink")?);
        let audit = server.audit.clone();
        let deliver = move |events: &[String]| {
            for event in events {
                // SAFETY: C gave this function for this data.
                audit.tell(event, |sink, event, data| unsafe { sink(event, data) });
            }
        };
        // The engine keeps its first sink, because it would not wait for the thread of one that it gave up.
        server.audit.replace(Some((sink, data)), |is_connected| {
            if !is_connected {
                server.host.set_audit_sink(Box::new(deliver));
            }
        });
        Ok(())
    })
}

/// Sends the warnings and errors of every server in the process to `logger`, or with NULL to standard error
/// again. What a client's program with a `name` prints comes too, as TRUNNION_LEVEL_INFO. It runs on a thread
/// of its own, one entry at a time, and may block: once it is 4 MiB behind, entries are dropped. Freeing a
/// server waits up to a second for it.
///
/// An earlier logger first gets that long for what is waiting. When this returns, it is not running, and its
/// finalizer has run. The last logger's finalizer does not run at exit.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_set_logger(logger: LogCallback, data: *mut c_void, finalizer: Finalizer) {
    or_default(|| {
        let data = UserData::new(data, finalizer);
        host::flush_log();
        let route = logger.map(|_| Arc::new(log) as host::Logger);
        LOGGER.replace(logger.map(|logger| (logger, data)), |_| host::set_logger(route));
        Some(())
    });
}
