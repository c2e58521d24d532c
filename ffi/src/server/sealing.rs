//! The program's replacements for parts of sealing.

use std::ffi::c_void;

use super::Server;
use crate::boundary::status::Status;
use crate::boundary::{Error, guard, required};
use crate::call::{Binding, Handler, Role};
use crate::user_data::{Finalizer, UserData};

/// Replaces the encryption of request state, but not of handles. Each hook is a handler that reads the string
/// argument "/input" and answers with trunnion_call_complete_text: `seal` turns claims into a token, and
/// `unseal` does the reverse, and must fail for a token that `seal` did not make. The engine still writes and
/// checks the claims.
///
/// A hook has `limits.request_timeout`. Any other ending is a failure, whose detail is never logged. With
/// `state.single_use` this gives TRUNNION_INVALID_CONFIG.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_set_state_codec(
    server: Option<&Server>,
    seal: Handler,
    unseal: Handler,
    data: *mut c_void,
    finalizer: Finalizer,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || {
        let data = UserData::new(data, finalizer);
        let server = required(server, "server")?;
        data.share(&server.executor, |data| {
            let seal = Binding::new(seal, "seal", data, Role::Hook)?.queueing();
            let unseal = Binding::new(unseal, "unseal", data, Role::Hook)?.queueing();
            Ok(server.host.set_state_codec(seal, unseal)?)
        })
    })
}

/// Sets the hook that tells whom state and handles are bound to. It runs before each call and sees that
/// call's headers and metadata. It answers with trunnion_call_complete_text, or for nobody with
/// trunnion_call_complete_empty. After any other ending, the call can neither seal nor open.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_set_state_principal(
    server: Option<&Server>,
    hook: Handler,
    data: *mut c_void,
    finalizer: Finalizer,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || {
        let data = UserData::new(data, finalizer);
        let server = required(server, "server")?;
        data.share(&server.executor, |data| {
            server.host.set_state_principal(Binding::new(hook, "hook", data, Role::Hook)?.queueing());
            Ok(())
        })
    })
}
