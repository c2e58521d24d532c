//! Starting, driving and stopping a transport.

use std::ffi::{c_int, c_void};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trunnion::host::{Serving, Transport};

use super::Server;
use crate::bell::WakeCallback;
use crate::boundary::status::{Status, TRUNNION_BUSY, TRUNNION_STOPPED};
use crate::boundary::{Error, Result, Str, guard, or_default, required};
use crate::executor::{self, Executor};
use crate::system::signals::{self, PipeShield, StopWatch};
use crate::user_data::{Finalizer, UserData};

/// The time that a program has to end by itself once nobody can want it any more.
const EXIT_GRACE: Duration = Duration::from_secs(2);

/// The one transport that a server runs at a time.
#[derive(Default)]
pub(super) struct Activity {
    transport: Mutex<Option<Serving>>,
    is_serving: AtomicBool,
    was_asked_to_stop: AtomicBool,
}

impl Activity {
    pub fn stop(&self) {
        if let Some(transport) = &*self.transport.lock() {
            self.was_asked_to_stop.store(true, SeqCst);
            transport.stop();
        }
    }

    fn is_serving(&self) -> bool {
        self.is_serving.load(SeqCst)
    }
}

impl Server {
    fn start(&self, transport: &Transport, on_stopped: impl FnOnce() + Send + 'static) -> Result {
        let mut current = self.activity.transport.lock();
        if self.activity.is_serving() {
            return Err(Error::new(TRUNNION_BUSY, "the server is serving already"));
        }
        current.take().inspect(Serving::join);
        self.executor.start_workers()?;
        let (shield, activity, executor) = (PipeShield::new(), self.activity.clone(), self.executor.clone());
        activity.was_asked_to_stop.store(false, SeqCst);
        activity.is_serving.store(true, SeqCst);
        let finish = move || {
            drop(shield);
            on_stopped();
            activity.is_serving.store(false, SeqCst);
            executor.nudge();
        };
        let started = signals::without_sigpipe(|| self.host.start(transport, finish));
        *current = Some(started.inspect_err(|_| self.activity.is_serving.store(false, SeqCst))?);
        Ok(())
    }

    /// Serves, and leaves the dispatching to the program.
    fn start_in_loop(&self, transport: &Transport) -> Result {
        self.executor.expect_dispatch();
        self.start(transport, || {})
    }

    pub(super) fn dispatch_until_stopped(&self) {
        if self.activity.is_serving() {
            let _turn = self.executor.turn.lock();
            while self.activity.is_serving() {
                self.executor.dispatch(None);
            }
            self.executor.dispatch(Some(Duration::ZERO));
        }
        self.activity.transport.lock().take_if(|_| !self.activity.is_serving()).inspect(Serving::join);
    }

    fn run(&self, asked: Transport) -> Result {
        let transport = self.host.transport_for_run(asked);
        let activity = self.activity.clone();
        let _signals = StopWatch::new(move || activity.stop())?;
        let (activity, executor) = (self.activity.clone(), self.executor.clone());
        let is_stdio = transport == Transport::Stdio;
        self.start(&transport, move || {
            let is_abandoned = is_stdio && !activity.was_asked_to_stop.load(SeqCst);
            if is_abandoned || (signals::was_signalled() && executor.has_running_handlers()) {
                exit_after_grace(is_abandoned, executor);
            }
        })?;
        // A signal that came before the transport was there had nothing to stop.
        if signals::was_signalled() {
            self.activity.stop();
        }
        self.dispatch_until_stopped();
        Ok(())
    }
}

fn http(address: Str) -> Result<Transport> {
    let advice = "the address is empty: give one such as 127.0.0.1:8000, or use the function for stdio";
    Ok(Transport::Http(address.optional("address")?.ok_or_else(|| Error::invalid(advice))?.into()))
}

/// Ends a process that its client has left, or that a signal could not stop because a handler is stuck.
fn exit_after_grace(is_abandoned: bool, executor: Arc<Executor>) {
    let executor = Arc::downgrade(&executor);
    _ = std::thread::Builder::new().name("trunnion-exit".into()).spawn(move || {
        std::thread::sleep(EXIT_GRACE);
        if is_abandoned || executor.upgrade().is_some_and(|executor| executor.has_running_handlers()) {
            // SAFETY: unlike `exit`, this runs none of the program's code, whose threads are still going.
            unsafe { libc::_exit(0) }
        }
    });
}

/// Serves on standard input and output, or HTTP at `http.listen` if that option is set, and dispatches on
/// this thread until the input ends or the server is stopped. From then on descriptor 0 is the null device
/// and descriptor 1 is standard error, so a stray printf is harmless. A process can serve stdio once.
///
/// SIGINT or SIGTERM stops the server, and a second one ends the process at once with 128 plus its number.
/// Their dispositions are put back before this returns. SIGPIPE is treated as by trunnion_server_start.
///
/// A server must not outlive its client. So two seconds after the client has gone, calls have drained and
/// tasks have been handed back, a process that is still there ends by _exit(0); so does one whose handler is
/// still running that long after a signal's drain. A program that must go on, or whose language handles
/// signals itself, uses trunnion_server_start_stdio.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_run_stdio(
    server: Option<&Server>,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || required(server, "server")?.run(Transport::Stdio))
}

/// Serves HTTP at `address` ("127.0.0.1:8000"), or at `http.listen` if that option is set, and dispatches on
/// this thread until the server is stopped. Signals are treated as by trunnion_server_run_stdio.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_run_http(
    server: Option<&Server>,
    address: Str,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || required(server, "server")?.run(Transport::Http(address.text("address")?.into())))
}

/// Starts to serve HTTP at `address`, which cannot be empty, and returns. Unless `workers` is set, call
/// trunnion_server_dispatch from your own loop. A server that has stopped can be started again.
///
/// Like trunnion_server_run_*, it first waits for the store, if there is one to open. A store that refuses is
/// a failure; one that is down or locked is not.
///
/// SIGINT and SIGTERM are left alone. If SIGPIPE would end the process, it is caught and does nothing for as
/// long as the server serves. Whatever its disposition, the server's I/O threads block it.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_start(
    server: Option<&Server>,
    address: Str,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || required(server, "server")?.start_in_loop(&http(address)?))
}

/// As trunnion_server_start, on standard input and output, which it takes as trunnion_server_run_stdio does.
/// When the input ends, the server stops and the process goes on.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_start_stdio(
    server: Option<&Server>,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || required(server, "server")?.start_in_loop(&Transport::Stdio))
}

/// The port on which the server is serving HTTP, or 0. It tells what the system chose for port 0.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_port(server: Option<&Server>) -> u16 {
    or_default(|| {
        let activity = &server?.activity;
        Some(activity.transport.lock().as_ref().filter(|_| activity.is_serving())?.address()?.port())
    })
}

/// Begins an orderly stop, and returns at once: new work is refused, and calls get `limits.drain` to finish.
/// Tasks get `tasks.drain`, and are then cancelled and handed back to the store. Keep dispatching until
/// TRUNNION_STOPPED. It does nothing to a server that is not serving.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_stop(server: Option<&Server>) {
    or_default(|| server.map(|server| server.activity.stop()));
}

/// Runs the callbacks that are ready on this thread, 256 at most. If none is, it waits up to `timeout_ms` for
/// one, or without limit if that is negative. Gives TRUNNION_OK while the server serves; otherwise it does
/// not wait, and gives TRUNNION_STOPPED.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_dispatch(server: Option<&Server>, timeout_ms: i32) -> Status {
    guard(None, || {
        let Server { executor, activity, .. } = required(server, "server")?;
        let deadline = executor::timeout(timeout_ms).map(|timeout| Instant::now() + timeout);
        let turn = deadline.map_or_else(|| Some(executor.turn.lock()), |at| executor.turn.try_lock_until(at));
        if turn.is_some() {
            let left = deadline.map(|at| at.saturating_duration_since(Instant::now()));
            executor.dispatch(if activity.is_serving() { left } else { Some(Duration::ZERO) });
        }
        activity.is_serving().then_some(()).ok_or_else(|| Error::new(TRUNNION_STOPPED, "it is not serving"))
    })
}

/// Gives a descriptor that is readable when trunnion_server_dispatch may have something to run, or has the
/// server's end to report. Only poll it: the server reads it, and closes it when freed.
///
/// This is for POSIX systems. Elsewhere it gives TRUNNION_IO: use trunnion_server_set_wake_callback.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_fd(
    server: Option<&Server>,
    out: Option<&mut c_int>,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || {
        let out = required(out, "the output")?;
        *out = required(server, "server")?.executor.bell.descriptor()?;
        Ok(())
    })
}

/// Has `wake` called whenever trunnion_server_fd would become readable, and once before this returns. It is
/// for a loop that is woken by a message, and works on every system. After one or more wakes, call
/// trunnion_server_dispatch once, with a timeout of 0. If that leaves work, there is another wake.
///
/// It takes the place of an earlier callback, and NULL removes that. When this returns, or the server and its
/// clients have been freed, the earlier one is not running and its finalizer has run.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_set_wake_callback(
    server: Option<&Server>,
    wake: WakeCallback,
    data: *mut c_void,
    finalizer: Finalizer,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || {
        let data = UserData::new(data, finalizer);
        required(server, "server")?.executor.bell.set_callback(wake.map(|wake| (wake, data)));
        Ok(())
    })
}
