//! Reading a call's arguments by JSON Pointer.

use trunnion::host::json::Raw;

use super::Call;
use crate::boundary::status::Status;
use crate::boundary::{Result, Str, guard, required};
use crate::json;

fn guard_argument<T>(
    call: Option<&Call>,
    pointer: Str,
    out: Option<&mut T>,
    convert: impl FnOnce(&Call, Raw<'_>) -> Result<T>,
) -> Status {
    guard(None, || {
        let call = required(call, "call")?;
        let read = || {
            let out = required(out, "the output")?;
            let search = |pointer: &str| call.state.lock().arguments.find(call.inner.arguments(), pointer);
            *out = convert(call, json::find_by(pointer.text("pointer")?, search)?)?;
            Ok(())
        };
        read().map_err(|error| call.remember(error, pointer.text("pointer").ok()))
    })
}

/// Reads the string at a JSON Pointer into the call's arguments, such as "/text" or "/points/0/label".
///
/// Like the other readers, it gives TRUNNION_NOT_FOUND for a value that is absent or null, so that `*out` can
/// hold a default; TRUNNION_WRONG_TYPE for one of another type; and TRUNNION_OUT_OF_RANGE for one that it
/// could only give changed, here a string with a lone surrogate.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_arg_string(
    call: Option<&Call>,
    pointer: Str,
    out: Option<&mut Str>,
) -> Status {
    guard_argument(call, pointer, out, Call::lend_decoded)
}

/// Reads an integer, however it is spelt: 2, 2.0 or 2e0. Any other number is TRUNNION_OUT_OF_RANGE.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_arg_int(call: Option<&Call>, pointer: Str, out: Option<&mut i64>) -> Status {
    guard_argument(call, pointer, out, |_, value| json::integer(value))
}

/// Reads a number as the nearest double. One beyond a double's range, or a plain integer that would become a
/// neighbouring one, is TRUNNION_OUT_OF_RANGE.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_arg_double(
    call: Option<&Call>,
    pointer: Str,
    out: Option<&mut f64>,
) -> Status {
    guard_argument(call, pointer, out, |_, value| json::double(value))
}

/// Reads a boolean.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_arg_bool(
    call: Option<&Call>,
    pointer: Str,
    out: Option<&mut bool>,
) -> Status {
    guard_argument(call, pointer, out, |_, value| json::boolean(value))
}

/// Counts an array's items or an object's members.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_arg_len(
    call: Option<&Call>,
    pointer: Str,
    out: Option<&mut usize>,
) -> Status {
    guard_argument(call, pointer, out, |call, value| {
        let noted = call.state.lock().arguments.length(call.inner.arguments(), value);
        noted.map_or_else(|| json::length(value), Ok)
    })
}

/// Reads any value, null included, as the JSON text that was sent. The empty pointer gives all the arguments.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_arg_json(call: Option<&Call>, pointer: Str, out: Option<&mut Str>) -> Status {
    guard_argument(call, pointer, out, |call, value| call.lend_verbatim(value.text()))
}
