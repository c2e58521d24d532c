//! The program's say in who is calling, and in what they may do.

use std::ffi::c_void;

use super::Server;
use crate::boundary::status::Status;
use crate::boundary::{Error, guard, required};
use crate::call::{Binding, Handler, Role};
use crate::user_data::{Finalizer, UserData};

/// Makes every request need a token, and sets the handler that checks those that no configured source knows.
/// `verifier` reads the token at the string argument "/input", and sees the request's headers. For a good
/// token it gives trunnion_call_complete_json the caller, as trunnion_call_principal has it, with at least
/// a subject or a clientId. Leave the token out of it, since a task's principal is stored. For a bad token
/// (401) it calls trunnion_call_complete_empty.
///
/// Any other ending, or none within `auth.timeout`, is a failure (503), whose detail is never logged. That
/// time includes the wait for a thread, so a server whose handlers block needs `workers`.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_set_token_verifier(
    server: Option<&Server>,
    verifier: Handler,
    data: *mut c_void,
    finalizer: Finalizer,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || {
        let data = UserData::new(data, finalizer);
        let server = required(server, "server")?;
        data.share(&server.executor, |data| {
            server.host.set_token_verifier(Binding::new(verifier, "verifier", data, Role::Judge)?.queueing());
            Ok(())
        })
    })
}

/// Adds middleware. Hooks run in the order added, after authorization and validation, before each entry into
/// the handler of any definition, and on its thread. They do not run before a verifier, a `visible` test or
/// the hooks of sealing.
///
/// `hook` borrows the handler's call, and decides before it returns. TRUNNION_OK lets an unanswered call go
/// on. It stops the call with trunnion_call_refuse or another error, or by a status or a question, as a
/// handler would. It cannot give a result: that is TRUNNION_INVALID_RESULT, and fails the call. Any
/// attempt to answer stops the call, even one that fails, so a refusal with bad text lets nobody in.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_add_hook(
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
            server.middleware.add(Binding::new(hook, "hook", data, Role::Hook)?);
            Ok(())
        })
    })
}
