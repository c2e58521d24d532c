//! Trunnion's C ABI. The comments on the exports become `include/trunnion.h`, which is the manual.
//!
//! The exports' types carry the header's rules: `Option<&T>` is a borrowed handle, `Option<&mut T>` an output
//! that is never read, `Option<Box<T>>` a handle being freed, and `Str` a view that C vouches for. Every
//! export runs inside one of the guards in `boundary`.

#![allow(clippy::missing_safety_doc, reason = "the header states the rules once")]

mod bell;
mod boundary;
mod call;
mod client;
mod codes;
mod executor;
mod json;
mod observers;
mod reminder;
mod server;
mod system;
mod user_data;

/// The number of this header's ABI. Later ones only add to it.
pub const TRUNNION_ABI_VERSION: u32 = 1;

/// The TRUNNION_ABI_VERSION of the library that is loaded, which must be at least the header's.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_abi_version() -> u32 {
    boundary::or_default(|| Some(TRUNNION_ABI_VERSION))
}

/// The release of the library that is loaded, such as "0.1.0". It lives for ever.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_version() -> boundary::Str {
    boundary::or_default(|| Some(boundary::Str::lend(concat!(env!("CARGO_PKG_VERSION"), "\0"))))
}
