//! Values that a tool seals for use in later calls.

use std::time::Duration;

use trunnion::host::HandleOptions;

use super::{Call, guard_call, guard_read};
use crate::boundary::status::{Status, TRUNNION_HANDLE_REFUSED};
use crate::boundary::{Error, Str};

fn refused(message: String) -> Error {
    Error::new(TRUNNION_HANDLE_REFUSED, message)
}

/// Seals `value`, which is any JSON text, into a handle that opens only for this caller and `scope`. It lives
/// for `ttl` seconds, or for `state.ttl` if that is negative. With `once` it opens a single time.
///
/// This and the next two can wait for the store, and give TRUNNION_HANDLE_REFUSED if it is away.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_handle_seal(
    call: Option<&Call>,
    scope: Str,
    value: Str,
    ttl: f64,
    once: bool,
    out: Option<&mut Str>,
) -> Status {
    guard_read(call, out, |call| {
        let life =
            || Duration::try_from_secs_f64(ttl).map_err(|fault| Error::invalid(format!("ttl: {fault}")));
        let options = HandleOptions::default().once(once);
        let options = if ttl < 0.0 { options } else { options.ttl(life()?) };
        let handle = call.inner.handle_seal(scope.text("scope")?, value.text("value")?, options);
        Ok(call.keep(&handle.wait().map_err(refused)?))
    })
}

/// Gives the JSON text that was sealed in `handle`. TRUNNION_HANDLE_REFUSED if the handle is forged, expired,
/// used up or revoked, or belongs to another caller or scope.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_handle_open(
    call: Option<&Call>,
    scope: Str,
    handle: Str,
    out: Option<&mut Str>,
) -> Status {
    guard_read(call, out, |call| {
        let value = call.inner.handle_open(scope.text("scope")?, handle.text("handle")?);
        Ok(call.keep(&value.wait().map_err(refused)?))
    })
}

/// Kills the handles that this caller has been given for `scope`. Later ones live.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_handle_revoke(call: Option<&Call>, scope: Str) -> Status {
    guard_call(call, |call| call.inner.handle_revoke(scope.text("scope")?).wait().map_err(refused))
}
