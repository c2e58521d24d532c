//! The two ways in which a program's own loop learns that it should dispatch.

use std::ffi::{c_int, c_void};
use std::io;

use once_cell::sync::OnceCell;

use crate::observers::Observer;
use crate::system::Descriptor;
use crate::user_data::UserData;

type WakeFunction = unsafe extern "C" fn(*mut c_void);

/// Asks the program's loop to dispatch. It runs on any thread, the engine's too, and inside any function of
/// this library. So it must only post to the loop: it may not block, or call this library.
pub type WakeCallback = Option<unsafe extern "C" fn(data: *mut c_void)>;

pub struct Bell {
    /// Made on demand, since it costs system calls.
    descriptor: OnceCell<Descriptor>,
    callback: Observer<WakeFunction>,
}

impl Bell {
    pub fn new() -> Self {
        Self { descriptor: OnceCell::new(), callback: Observer::new() }
    }

    pub fn descriptor(&self) -> io::Result<c_int> {
        let descriptor = self.descriptor.get_or_try_init(Descriptor::new)?;
        // For the events that came before it was there.
        descriptor.ring();
        Ok(descriptor.number())
    }

    pub fn set_callback(&self, callback: Option<(WakeFunction, UserData)>) {
        self.callback.replace(callback, |_| {});
        // Likewise.
        self.call_back();
    }

    pub fn ring(&self) {
        self.descriptor.get().into_iter().for_each(Descriptor::ring);
        self.call_back();
    }

    pub fn silence(&self) {
        self.descriptor.get().into_iter().for_each(Descriptor::silence);
    }

    fn call_back(&self) {
        // SAFETY: C gave this function for this data.
        self.callback.run(|wake, data| unsafe { wake(data) });
    }
}
