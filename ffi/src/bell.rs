//! The two ways in which a program's own loop learns that it should dispatch.

use std::ffi::{c_int, c_void};
use std::io;

use once_cell::sync::OnceCell;

use self::descriptor::Descriptor;
use crate::observers::Observer;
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

#[cfg(unix)]
mod descriptor {
    use std::ffi::c_int;
    use std::io::{self, Read as _, Write as _};
    use std::os::fd::AsRawFd as _;
    use std::os::unix::net::UnixStream;

    /// Readable while there may be events.
    pub(super) struct Descriptor {
        reader: UnixStream,
        writer: UnixStream,
    }

    impl Descriptor {
        pub fn new() -> io::Result<Self> {
            let (reader, writer) = UnixStream::pair()?;
            reader.set_nonblocking(true)?;
            writer.set_nonblocking(true)?;
            Ok(Self { reader, writer })
        }

        pub fn number(&self) -> c_int {
            self.reader.as_raw_fd()
        }

        /// A socket that is full is readable already.
        pub fn ring(&self) {
            _ = (&self.writer).write(&[0]);
        }

        pub fn silence(&self) {
            let mut rings = [0; 64];
            while (&self.reader).read(&mut rings).is_ok_and(|count| count == rings.len()) {}
        }
    }
}

#[cfg(not(unix))]
mod descriptor {
    use std::ffi::c_int;
    use std::io;

    pub(super) enum Descriptor {}

    impl Descriptor {
        pub fn new() -> io::Result<Self> {
            let advice = "trunnion_server_fd is for POSIX systems: use trunnion_server_set_wake_callback";
            Err(io::Error::new(io::ErrorKind::Unsupported, advice))
        }

        pub fn number(&self) -> c_int {
            match *self {}
        }

        pub fn ring(&self) {
            match *self {}
        }

        pub fn silence(&self) {
            match *self {}
        }
    }
}
