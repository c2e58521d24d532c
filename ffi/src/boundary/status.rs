//! Status codes. They are plain integers, because a handler can return any number.

use super::{Str, or_default};

/// TRUNNION_OK, or why a function failed. Later versions may add codes.
pub type Status = i32;

/// Success.
pub const TRUNNION_OK: Status = 0;
/// A failure with no code of its own. A handler returns it to fail as a bug.
#[allow(dead_code, reason = "only C returns it")]
pub const TRUNNION_FAILED: Status = 1;
/// A NULL pointer, text that is not UTF-8, malformed JSON, or an unknown constant.
pub const TRUNNION_INVALID_ARGUMENT: Status = 2;
/// A bad option, in code or in the TRUNNION_CONFIG file.
pub const TRUNNION_INVALID_CONFIG: Status = 3;
/// A bad definition, a name that is taken, or a change to a fixed catalog.
pub const TRUNNION_INVALID_DEFINITION: Status = 4;
/// The result was malformed, too large or against the output schema. The call was answered as a bug.
pub const TRUNNION_INVALID_RESULT: Status = 5;
/// The operating system or the store refused, as when a port is in use, or a server cannot be reached.
pub const TRUNNION_IO: Status = 6;
/// There is no such value, definition, call, request or task.
pub const TRUNNION_NOT_FOUND: Status = 7;
/// The JSON value has another type.
pub const TRUNNION_WRONG_TYPE: Status = 8;
/// The C type cannot hold the JSON value unchanged.
pub const TRUNNION_OUT_OF_RANGE: Status = 9;
/// The call was completed or cancelled before. Nothing was sent.
pub const TRUNNION_LATE: Status = 10;
/// The progress report or log message was dropped, which is no fault.
pub const TRUNNION_NOT_SENT: Status = 11;
/// The server is serving already.
pub const TRUNNION_BUSY: Status = 12;
/// The server is not serving.
pub const TRUNNION_STOPPED: Status = 13;
/// The time ran out.
pub const TRUNNION_TIMEOUT: Status = 14;
/// A client's request was answered with a JSON-RPC error, or its connection failed.
pub const TRUNNION_RPC_ERROR: Status = 15;
/// A bug in Trunnion, caught before it reached your code.
pub const TRUNNION_PANIC: Status = 16;
/// This entry into the handler is over: the client has to be asked first, a task is being made, or the task
/// was cancelled or taken over. Return this from the handler, which is entered again if there is more to do.
pub const TRUNNION_SUSPENDED: Status = 17;
/// A handle could not be sealed, opened or revoked. Returned from the handler, it is a tool error that says
/// why.
pub const TRUNNION_HANDLE_REFUSED: Status = 18;

const NAMES: [&str; 19] = [
    "TRUNNION_OK\0",
    "TRUNNION_FAILED\0",
    "TRUNNION_INVALID_ARGUMENT\0",
    "TRUNNION_INVALID_CONFIG\0",
    "TRUNNION_INVALID_DEFINITION\0",
    "TRUNNION_INVALID_RESULT\0",
    "TRUNNION_IO\0",
    "TRUNNION_NOT_FOUND\0",
    "TRUNNION_WRONG_TYPE\0",
    "TRUNNION_OUT_OF_RANGE\0",
    "TRUNNION_LATE\0",
    "TRUNNION_NOT_SENT\0",
    "TRUNNION_BUSY\0",
    "TRUNNION_STOPPED\0",
    "TRUNNION_TIMEOUT\0",
    "TRUNNION_RPC_ERROR\0",
    "TRUNNION_PANIC\0",
    "TRUNNION_SUSPENDED\0",
    "TRUNNION_HANDLE_REFUSED\0",
];

/// A status's name, which ends in a NUL.
pub fn name(status: Status) -> &'static str {
    usize::try_from(status).ok().and_then(|index| NAMES.get(index)).unwrap_or(&"unknown\0")
}

/// A status's name, such as "TRUNNION_LATE", or "unknown". It lives for ever.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_status_name(status: Status) -> Str {
    or_default(|| Some(Str::lend(name(status))))
}
