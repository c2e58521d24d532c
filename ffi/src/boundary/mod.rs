//! What every export needs: statuses, strings, errors, and the guards that keep a panic out of C.

mod error;
pub mod status;
mod text;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use self::error::{Error, Result};
use self::status::{Status, TRUNNION_OK, TRUNNION_PANIC};
pub use self::text::{OwnedString, Str, bytes_at, terminated};

/// Runs an export that returns a status, and hands C the error if it asked for it.
pub fn guard(error: Option<&mut *mut Error>, export: impl FnOnce() -> Result) -> Status {
    let Err(fault) = catch(export) else { return TRUNNION_OK };
    let status = fault.status;
    if let Some(error) = error {
        *error = Box::into_raw(Box::new(fault));
    }
    status
}

/// Runs an export that has no status to return.
pub fn or_default<T: Default>(export: impl FnOnce() -> Option<T>) -> T {
    catch(|| Ok(export())).ok().flatten().unwrap_or_default()
}

/// Runs an export that makes something for C to own.
pub fn guard_new<T>(
    out: Option<&mut *mut T>,
    error: Option<&mut *mut Error>,
    make: impl FnOnce() -> Result<Box<T>>,
) -> Status {
    guard(error, || {
        let out = required(out, "the output")?;
        *out = std::ptr::null_mut();
        *out = Box::into_raw(make()?);
        Ok(())
    })
}

pub fn catch<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Err(Error::new(TRUNNION_PANIC, format!("Trunnion panicked: {}", text.unwrap_or("no message"))))
    })
}

pub fn required<T>(pointer: Option<T>, name: &str) -> Result<T> {
    pointer.ok_or_else(|| Error::invalid(format!("{name} is NULL")))
}
