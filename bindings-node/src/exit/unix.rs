//! Hearing SIGINT and SIGTERM before libuv does.

use std::ffi::c_int;
use std::io::Read as _;
use std::os::fd::IntoRawFd as _;
use std::os::unix::net::UnixStream;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicUsize};

use napi::Result;

use crate::engine::thrown;
use crate::waiting::off_the_loop;

/// Where the signal handler tells the watching thread.
static ALARM: AtomicI32 = AtomicI32::new(-1);
/// libuv's handler, which is the same for every signal.
static CHAINED: AtomicUsize = AtomicUsize::new(0);

/// Only one thread may call it at a time.
pub fn listen() -> Result<()> {
    if ALARM.load(SeqCst) < 0 {
        start_watching()?;
    }
    [libc::SIGINT, libc::SIGTERM].into_iter().for_each(go_before_libuv);
    Ok(())
}

fn start_watching() -> Result<()> {
    let (alarm, mut signals) = UnixStream::pair().map_err(thrown)?;
    alarm.set_nonblocking(true).map_err(thrown)?;
    off_the_loop(move || {
        let mut signal = [0];
        while signals.read_exact(&mut signal).is_ok() {
            super::tell_watches(signal[0].into());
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
