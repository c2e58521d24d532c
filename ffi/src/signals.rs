//! The signal dispositions that serving changes, and puts back. Several servers can share them.

use std::ffi::c_int;
use std::io::{self, Read as _, Write as _};
use std::os::fd::AsRawFd as _;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;

/// A handler of ours. Dropping it restores the earlier disposition, unless the program has set another since.
struct Installed {
    signal: c_int,
    ours: libc::sighandler_t,
    earlier: libc::sigaction,
}

/// Sets a signal's disposition if one is given, and gives the one that it had.
fn exchange(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: zero is a valid `sigaction`, and both pointers are valid or null.
    unsafe {
        let mut old = std::mem::zeroed();
        libc::sigaction(signal, new.map_or(std::ptr::null(), std::ptr::from_ref), &raw mut old);
        old
    }
}

impl Installed {
    fn new(signal: c_int, handler: extern "C" fn(c_int)) -> Self {
        let mut action = exchange(signal, None);
        (action.sa_sigaction, action.sa_flags) = (handler as libc::sighandler_t, libc::SA_RESTART);
        Self { signal, ours: action.sa_sigaction, earlier: exchange(signal, Some(&action)) }
    }
}

impl Drop for Installed {
    fn drop(&mut self) {
        if exchange(self.signal, None).sa_sigaction == self.ours {
            exchange(self.signal, Some(&self.earlier));
        }
    }
}

/// While one exists, writing to a client that has gone fails instead of ending the process.
pub struct PipeShield(());

/// How many shields exist, and their handler.
static SHIELDS: Mutex<(usize, Option<Installed>)> = Mutex::new((0, None));

impl PipeShield {
    pub fn new() -> Self {
        // Unlike `SIG_IGN`, a handler is not passed on to the programs that a tool starts.
        extern "C" fn do_nothing(_: c_int) {}
        let mut shields = SHIELDS.lock();
        shields.0 += 1;
        if exchange(libc::SIGPIPE, None).sa_sigaction == libc::SIG_DFL {
            shields.1 = None;
            shields.1 = Some(Installed::new(libc::SIGPIPE, do_nothing));
        }
        Self(())
    }
}

impl Drop for PipeShield {
    fn drop(&mut self) {
        let mut shields = SHIELDS.lock();
        shields.0 -= 1;
        if shields.0 == 0 {
            shields.1 = None;
        }
    }
}

type Stop = Arc<dyn Fn() + Send + Sync>;

/// While one exists, the first SIGINT or SIGTERM calls its function, and the second ends the process.
pub struct StopWatch(Stop);

/// A thread does the stopping, because a signal handler may not and the serving thread can be in a tool.
struct Watcher {
    handlers: [Installed; 2],
    thread: JoinHandle<()>,
}

struct Watches {
    watcher: Option<Watcher>,
    /// Kept until the next watcher starts, since a signal handler may still be about to write to it.
    alarm: Option<(UnixStream, Arc<UnixStream>)>,
}

static WATCHES: Mutex<Watches> = Mutex::new(Watches { watcher: None, alarm: None });
static STOPS: Mutex<Vec<Stop>> = Mutex::new(Vec::new());
static ALARM: AtomicI32 = AtomicI32::new(-1);
static WATCHING_PROCESS: AtomicI32 = AtomicI32::new(0);
static SIGNALLED: AtomicBool = AtomicBool::new(false);

extern "C" fn on_stop_signal(signal: c_int) {
    // SAFETY: these functions are async-signal-safe. The one write succeeds, so `errno` is left alone.
    unsafe {
        // A tool's forked child has this handler too, and must not stop its parent.
        if libc::getpid() != WATCHING_PROCESS.load(SeqCst) || SIGNALLED.swap(true, SeqCst) {
            libc::_exit(128 + signal);
        }
        libc::write(ALARM.load(SeqCst), c"".as_ptr().cast(), 1);
    }
}

/// Whether a signal has asked the servers that are running to stop.
pub fn was_signalled() -> bool {
    SIGNALLED.load(SeqCst)
}

impl StopWatch {
    pub fn new(stop: impl Fn() + Send + Sync + 'static) -> io::Result<Self> {
        let mut watches = WATCHES.lock();
        if watches.watcher.is_none() {
            watches.start()?;
        }
        let stop: Stop = Arc::new(stop);
        STOPS.lock().push(stop.clone());
        Ok(Self(stop))
    }
}

impl Watches {
    fn start(&mut self) -> io::Result<()> {
        let (writer, reader) = UnixStream::pair()?;
        let reader = Arc::new(reader);
        let alarm = reader.clone();
        let thread = thread::Builder::new().name("trunnion-signal".into()).spawn(move || {
            if (&*alarm).read_exact(&mut [0]).is_ok() && was_signalled() {
                STOPS.lock().iter().for_each(|stop| stop());
            }
        })?;
        ALARM.store(writer.as_raw_fd(), SeqCst);
        WATCHING_PROCESS.store(std::process::id().cast_signed(), SeqCst);
        SIGNALLED.store(false, SeqCst);
        self.alarm = Some((writer, reader));
        let handlers = [libc::SIGINT, libc::SIGTERM].map(|signal| Installed::new(signal, on_stop_signal));
        self.watcher = Some(Watcher { handlers, thread });
        Ok(())
    }
}

impl Drop for StopWatch {
    fn drop(&mut self) {
        let mut watches = WATCHES.lock();
        STOPS.lock().retain(|stop| !Arc::ptr_eq(stop, &self.0));
        let is_last = STOPS.lock().is_empty();
        if let Some(Watcher { handlers, thread }) = watches.watcher.take_if(|_| is_last) {
            drop(handlers);
            watches.alarm.iter().for_each(|(writer, _)| _ = (&*writer).write(&[0]));
            _ = thread.join();
        }
    }
}
