//! The program's pointers, and the rule that each is finalized once and never on an engine thread.

use std::ffi::c_void;
use std::sync::Arc;

use crate::boundary::Result;
use crate::executor::Executor;

/// Frees the `data` that came with a callback. It may be NULL. Otherwise it is called exactly once: before
/// the function that took it returns, if that fails, or else after the callback's last use. If that is after
/// the server was freed, it runs inside the function that let go of the last call. It must not use the
/// server.
pub type Finalizer = Option<unsafe extern "C" fn(data: *mut c_void)>;

/// Dropping it runs the finalizer there and then.
pub struct UserData {
    pointer: *mut c_void,
    finalizer: Finalizer,
}

// SAFETY: the pointer is only handed back to C, on the threads that the header names.
unsafe impl Send for UserData {}
unsafe impl Sync for UserData {}

/// User data that the engine may drop on any thread, so its finalizer goes through the executor.
pub struct Entrusted {
    data: Option<UserData>,
    pub executor: Arc<Executor>,
}

impl UserData {
    pub fn new(pointer: *mut c_void, finalizer: Finalizer) -> Self {
        Self { pointer, finalizer }
    }

    pub fn pointer(&self) -> *mut c_void {
        self.pointer
    }

    pub fn entrust(self, executor: &Arc<Executor>) -> Entrusted {
        Entrusted { data: Some(self), executor: executor.clone() }
    }

    /// Entrusts the data to what `install` sets up, or finalizes it here if that fails.
    pub fn share(self, executor: &Arc<Executor>, install: impl FnOnce(&Arc<Entrusted>) -> Result) -> Result {
        let data = Arc::new(self.entrust(executor));
        let installed = install(&data);
        installed.inspect_err(|_| Arc::into_inner(data).into_iter().for_each(Entrusted::finalize_now))
    }
}

impl Drop for UserData {
    fn drop(&mut self) {
        if let Some(finalizer) = self.finalizer {
            // SAFETY: C gave this function for this pointer.
            unsafe { finalizer(self.pointer) }
        }
    }
}

impl Entrusted {
    pub fn pointer(&self) -> *mut c_void {
        self.data.as_ref().map_or(std::ptr::null_mut(), UserData::pointer)
    }

    pub fn finalize_now(mut self) {
        self.data = None;
    }
}

impl Drop for Entrusted {
    fn drop(&mut self) {
        if let Some(data) = self.data.take().filter(|data| data.finalizer.is_some()) {
            self.executor.call_back(move || drop(data));
        }
    }
}
