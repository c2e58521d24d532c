//! What a POSIX event loop polls.

use std::ffi::c_int;
use std::io::{self, Read as _, Write as _};
use std::os::fd::AsRawFd as _;
use std::os::unix::net::UnixStream;

/// Readable while there may be events.
pub struct Descriptor {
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
