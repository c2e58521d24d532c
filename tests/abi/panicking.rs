//! The library's own guards around exports that panic, which the published library does not have.

#![allow(dead_code, unused_imports)]

#[path = "../../ffi/src/boundary/mod.rs"]
mod boundary;

use boundary::{Error, OwnedString, Str, guard, guard_new, or_default};

#[unsafe(no_mangle)]
pub extern "C" fn panic_with_status(error: Option<&mut *mut Error>) -> i32 {
    guard(error, || panic!("a literal"))
}

#[unsafe(no_mangle)]
pub extern "C" fn panic_with_output(
    out: Option<&mut *mut OwnedString>,
    error: Option<&mut *mut Error>,
) -> i32 {
    guard_new(out, error, || std::panic::panic_any(String::from("a string")))
}

#[unsafe(no_mangle)]
pub extern "C" fn panic_with_text() -> Str {
    or_default(|| std::panic::panic_any(7))
}
