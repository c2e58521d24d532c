//! SIGINT, SIGTERM and SIGPIPE.

use std::ffi::c_int;
use std::io::{self, Read as _, Write as _};
use std::os::fd::AsRawFd as _;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::SeqCst;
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
        // A runtime such as Go's has stacks that are too small for a signal, and gives each thread another.
        let flags = libc::SA_RESTART | libc::SA_ONSTACK;
        (action.sa_sigaction, action.sa_flags) = (handler as libc::sighandler_t, flags);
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

/// Runs `spawn` with SIGPIPE blocked, which the threads that it starts inherit. The shield leaves a program's own
/// handler alone, and Go's ends the process for a SIGPIPE on a thread that is not Go's.
pub fn without_sigpipe<T>(spawn: impl FnOnce() -> T) -> T {
    struct Restore(libc::sigset_t);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the set is the one that the system gave.
            unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &raw const self.0, std::ptr::null_mut()) };
        }
    }
    // SAFETY: zero is a valid set, and the pointers are to locals.
    let _restore = unsafe {
        let (mut blocked, mut earlier) = std::mem::zeroed();
        libc::sigemptyset(&raw mut blocked);
        libc::sigaddset(&raw mut blocked, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &raw const blocked, &raw mut earlier);
        Restore(earlier)
    };
    spawn()
}

/// A thread does the stopping, because a signal handler may not and the serving thread can be in a tool.
pub(super) struct Watcher {
    handlers: [Installed; 2],
    thread: JoinHandle<()>,
}

/// Kept until the next watcher starts, since a signal handler may still be about to write to it.
static ALARM_PAIR: Mutex<Option<(UnixStream, Arc<UnixStream>)>> = Mutex::new(None);
static ALARM: AtomicI32 = AtomicI32::new(-1);
static WATCHING_PROCESS: AtomicI32 = AtomicI32::new(0);

extern "C" fn on_stop_signal(signal: c_int) {
    // SAFETY: these functions are async-signal-safe. The one write succeeds, so `errno` is left alone.
    unsafe {
        // A tool's forked child has this handler too, and must not stop its parent.
        if libc::getpid() != WATCHING_PROCESS.load(SeqCst) {
            super::exit_at_once(128 + signal);
        }
        super::count(signal);
        libc::write(ALARM.load(SeqCst), c"".as_ptr().cast(), 1);
    }
}

impl Watcher {
    pub fn start() -> io::Result<Self> {
        let (writer, reader) = UnixStream::pair()?;
        let reader = Arc::new(reader);
        let alarm = reader.clone();
        let thread = thread::Builder::new().name("trunnion-signal".into()).spawn(move || {
            if (&*alarm).read_exact(&mut [0]).is_ok() && super::was_signalled() {
                super::stop_all();
            }
        })?;
        ALARM.store(writer.as_raw_fd(), SeqCst);
        WATCHING_PROCESS.store(std::process::id().cast_signed(), SeqCst);
        *ALARM_PAIR.lock() = Some((writer, reader));
        let handlers = [libc::SIGINT, libc::SIGTERM].map(|signal| Installed::new(signal, on_stop_signal));
        Ok(Self { handlers, thread })
    }

    pub fn end(self) {
        drop(self.handlers);
        ALARM_PAIR.lock().iter().for_each(|(writer, _)| _ = (&*writer).write(&[0]));
        _ = self.thread.join();
    }
}
