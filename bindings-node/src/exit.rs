//! Ending the process when the event loop is stuck, and so cannot.

use std::ffi::c_int;
use std::io::Read as _;
use std::os::fd::IntoRawFd as _;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicUsize};
use std::sync::{Arc, Weak};
use std::thread::sleep;
use std::time::Duration;

use napi::Result;
use parking_lot::Mutex;
use trunnion::host::Serving;

use crate::engine::thrown;
use crate::waiting::off_the_loop;

/// How long a process may outlive its drain. JavaScript ends it sooner, unless the event loop is stuck.
const LAST_CHANCE: Duration = Duration::from_secs(3);
/// The time that JavaScript has to act on a second signal, and so to run the program's exit listeners.
const HEAD_START: Duration = Duration::from_millis(500);

static WATCHES: Mutex<Vec<Weak<SignalWatch>>> = Mutex::new(Vec::new());
/// Where the signal handler tells the watching thread.
static ALARM: AtomicI32 = AtomicI32::new(-1);
/// libuv's handler, which is the same for every signal.
static CHAINED: AtomicUsize = AtomicUsize::new(0);

unsafe extern "C" {
    /// `std::process::exit` would run V8's destructors under a thread that is still using it.
    safe fn _exit(status: c_int) -> !;
}

pub fn after_last_chance() -> ! {
    sleep(LAST_CHANCE);
    _exit(0)
}

/// Hears SIGINT and SIGTERM beside JavaScript's own listeners, which must be there first, until it is dropped.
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
        if ALARM.load(SeqCst) < 0 {
            start_watching()?;
        }
        watches.retain(|watch| watch.strong_count() > 0);
        watches.push(Arc::downgrade(&watch));
        [libc::SIGINT, libc::SIGTERM].into_iter().for_each(go_before_libuv);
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

fn start_watching() -> Result<()> {
    let (alarm, mut signals) = UnixStream::pair().map_err(thrown)?;
    alarm.set_nonblocking(true).map_err(thrown)?;
    off_the_loop(move || {
        let mut signal = [0];
        while signals.read_exact(&mut signal).is_ok() {
            let watches: Vec<_> = WATCHES.lock().iter().filter_map(Weak::upgrade).collect();
            watches.into_iter().for_each(|watch| watch.hear(signal[0].into()));
        }
    })?;
    ALARM.store(alarm.into_raw_fd(), SeqCst);
    Ok(())
}

/// It keeps libuv's mask, which that handler's lock needs. libuv takes this one away with the last listener.
fn go_before_libuv(signal: c_int) {
    let ours = on_signal as extern "C" fn(c_int) as libc::sighandler_t;
    // SAFETY: zero is a valid `sigaction`, and the pointers are valid or null.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action);
        let is_plain = action.sa_flags & libc::SA_SIGINFO == 0;
        if is_plain && ![libc::SIG_DFL, libc::SIG_IGN, ours].contains(&action.sa_sigaction) {
            CHAINED.store(std::mem::replace(&mut action.sa_sigaction, ours), SeqCst);
            libc::sigaction(signal, &raw const action, std::ptr::null_mut());
        }
    }
}

extern "C" fn on_signal(signal: c_int) {
    // SAFETY: `write` is async-signal-safe, and `CHAINED` was a handler of this type before this one was set.
    unsafe {
        libc::write(ALARM.load(SeqCst), [signal as u8].as_ptr().cast(), 1);
        std::mem::transmute::<usize, extern "C" fn(c_int)>(CHAINED.load(SeqCst))(signal);
    }
}
