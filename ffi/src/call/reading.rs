//! Reading answers, steps and handles' values by JSON Pointer.

use trunnion::host::json::Raw;

use super::{Call, guard_read};
use crate::boundary::status::Status;
use crate::boundary::{Error, Result, Str};
use crate::json;

fn guard_value<T>(
    call: Option<&Call>,
    json: Str,
    pointer: Str,
    out: Option<&mut T>,
    convert: impl FnOnce(&Call, Raw<'_>) -> Result<T>,
) -> Status {
    guard_read(call, out, |call| {
        let place = pointer.text("pointer")?;
        let read = json::find_in(&json, pointer).and_then(|value| convert(call, value));
        read.map_err(|error| Error::new(error.status, format!("Cannot read {place:?}: {}", error.message())))
    })
}

/// As trunnion_call_arg_string, but in any JSON text, such as an answer, a step's result or a handle's value.
/// `*out` lives as long as the call, even if `json` does not. Each of these readers checks all of `json` anew, so
/// give a long array to a JSON library.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_read_string(
    call: Option<&Call>,
    json: Str,
    pointer: Str,
    out: Option<&mut Str>,
) -> Status {
    guard_value(call, json, pointer, out, |call, value| Ok(call.keep(&json::string(value)?)))
}

/// As trunnion_call_arg_int, in any JSON text.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_read_int(
    call: Option<&Call>,
    json: Str,
    pointer: Str,
    out: Option<&mut i64>,
) -> Status {
    guard_value(call, json, pointer, out, |_, value| json::integer(value))
}

/// As trunnion_call_arg_double, in any JSON text.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_read_double(
    call: Option<&Call>,
    json: Str,
    pointer: Str,
    out: Option<&mut f64>,
) -> Status {
    guard_value(call, json, pointer, out, |_, value| json::double(value))
}

/// As trunnion_call_arg_bool, in any JSON text.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_read_bool(
    call: Option<&Call>,
    json: Str,
    pointer: Str,
    out: Option<&mut bool>,
) -> Status {
    guard_value(call, json, pointer, out, |_, value| json::boolean(value))
}

/// As trunnion_call_arg_len, in any JSON text.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_read_len(
    call: Option<&Call>,
    json: Str,
    pointer: Str,
    out: Option<&mut usize>,
) -> Status {
    guard_value(call, json, pointer, out, |_, value| json::length(value))
}

/// As trunnion_call_arg_json, in any JSON text.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_read_json(
    call: Option<&Call>,
    json: Str,
    pointer: Str,
    out: Option<&mut Str>,
) -> Status {
    guard_value(call, json, pointer, out, |call, value| Ok(call.keep(value.text())))
}
