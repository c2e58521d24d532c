//! Windows has no descriptor that an event loop could poll.

use std::ffi::c_int;
use std::io;

pub enum Descriptor {}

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
