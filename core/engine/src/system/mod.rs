//! All that depends on the operating system: the standard streams, private files, processes, signals, time and randomness.
//!
//! `unix` and `windows` offer the same names.

#[cfg(any(windows, test))]
mod scribe;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
#[allow(unsafe_code)]
mod windows;

use std::fs::File;
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

#[cfg(unix)]
pub use self::unix::*;
#[cfg(windows)]
pub use self::windows::*;

/// The protocol's two streams, which nothing else in the process can reach any more.
pub(crate) struct StandardStreams {
    pub input: Input,
    pub output: Output,
}

pub(crate) fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the operating system provides random bytes");
    bytes
}

/// From 1 to 2^53, which every JSON reader holds exactly.
pub(crate) fn random_number() -> i64 {
    (u64::from_be_bytes(random_bytes()) >> 11).max(1).cast_signed()
}

pub(crate) fn unix_time() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// Makes a private file, and its folders, unless it exists.
///
/// An existing file is never opened, since closing it would drop the locks that this process holds on it.
#[cfg_attr(not(feature = "sqlite"), allow(dead_code))]
pub(crate) fn create_private_file(path: &Path) -> io::Result<()> {
    path.parent().into_iter().try_for_each(|folder| private_folder().recursive(true).create(folder))?;
    match private_file().write(true).create_new(true).open(path) {
        Err(fault) if fault.kind() == io::ErrorKind::AlreadyExists => Ok(()),
        made => made.map(drop),
    }
}

/// Opens a file for appending. If it has to be made, it is private.
pub(crate) fn open_private_log(path: &Path) -> io::Result<File> {
    private_file().append(true).create(true).open(path)
}
