//! Adding and removing definitions.

use std::ffi::c_void;

use trunnion::host::Kind;

use super::Server;
use crate::boundary::status::Status;
use crate::boundary::{Error, Result, Str, guard, required};
use crate::call::{Binding, Handler, Role};
use crate::codes::{self, KindCode};
use crate::user_data::{Finalizer, UserData};

/// For trunnion_server_define: take the place of the definition with the same name or URI, if there is one.
/// Nothing of that one is kept, not even its scopes or its `visible` test.
pub const TRUNNION_DEFINE_REPLACE: u32 = 1;

fn define(
    server: Option<&Server>,
    kind: Kind,
    definition: Str,
    (handler, visible): (Handler, Handler),
    replace: bool,
    data: UserData,
) -> Result {
    let (server, definition) = (required(server, "server")?, definition.text("definition")?);
    if kind == Kind::Completion && visible.is_some() {
        return Err(Error::invalid("a completion takes no `visible`: it follows what it completes"));
    }
    data.share(&server.executor, |data| {
        let message_bytes = server.host.config().limits.message_bytes;
        let role = Role::Definition { middleware: server.middleware.clone(), message_bytes };
        let handler = Binding::new(handler, "handler", data, role)?;
        let visible = Binding::new(visible, "visible", data, Role::Judge).ok().map(Binding::queueing);
        Ok(server.host.define(kind, definition, handler.queueing(), visible, replace)?)
    })
}

fn add(server: Option<&Server>, kind: Kind, definition: Str, handler: Handler, data: UserData) -> Result {
    define(server, kind, definition, (handler, None), false, data)
}

fn remove(server: Option<&Server>, kind: Kind, key: Str) -> Result {
    let key = key.text("the name")?;
    let removed = required(server, "server")?.host.remove(kind, key)?;
    removed.then_some(()).ok_or_else(|| Error::not_found(format!("there is no {} {key:?}", kind.name())))
}

/// Adds a tool, and tells the clients. `definition` is the protocol's Tool object, which may also have
/// `timeout` (seconds), `exclusive` and `cancellable`. The engine checks arguments against its `inputSchema`
/// before `handler` runs, and results against its `outputSchema`. `data` is passed to `handler`, then to
/// `finalizer`.
///
/// Any definition but a completion may have `scopes`, an array. It does not exist for a caller who lacks one
/// of them, unless it has `stepUp`: calling it is then refused with the scopes to ask for.
///
/// With `task` (true, "optional" or "required") its calls can be tasks, and it may also have `restartable`
/// and `deferTask`. The handler of a task is entered with no request in flight, and with `workers` even
/// before the function that starts the server or connects a client has returned.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_add_tool(
    server: Option<&Server>,
    definition: Str,
    handler: Handler,
    data: *mut c_void,
    finalizer: Finalizer,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || add(server, Kind::Tool, definition, handler, UserData::new(data, finalizer)))
}

/// Adds a resource (with `uri`) or a template (with `uriTemplate`), as trunnion_server_add_tool does.
/// Options: `timeout` and `cache` ({ttl, public}); for a template also `allowTraversal`, and an `inputSchema`
/// that gives its variables their types. The variables are the call's arguments.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_add_resource(
    server: Option<&Server>,
    definition: Str,
    handler: Handler,
    data: *mut c_void,
    finalizer: Finalizer,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || add(server, Kind::Resource, definition, handler, UserData::new(data, finalizer)))
}

/// Adds a prompt, as trunnion_server_add_tool does. Options: `timeout`, and an `inputSchema` that gives the
/// arguments their types and from which `arguments` is derived.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_add_prompt(
    server: Option<&Server>,
    definition: Str,
    handler: Handler,
    data: *mut c_void,
    finalizer: Finalizer,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || add(server, Kind::Prompt, definition, handler, UserData::new(data, finalizer)))
}

/// Adds a completion, as trunnion_server_add_tool does. `definition` has `prompt` or `uriTemplate`, and
/// `argument`. Without `argument` it serves every argument, and {} serves everything. The call's arguments
/// are {ref, argument: {name, value}, context: {arguments}}.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_add_completion(
    server: Option<&Server>,
    definition: Str,
    handler: Handler,
    data: *mut c_void,
    finalizer: Finalizer,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || add(server, Kind::Completion, definition, handler, UserData::new(data, finalizer)))
}

/// Adds a JSON-RPC method of your own, as trunnion_server_add_tool does. `definition` has `name`, and may
/// have `timeout` and `inputSchema`. The request's parameters are the call's arguments.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_add_method(
    server: Option<&Server>,
    definition: Str,
    handler: Handler,
    data: *mut c_void,
    finalizer: Finalizer,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || add(server, Kind::Method, definition, handler, UserData::new(data, finalizer)))
}

/// Adds a definition of any kind, with a test of who can see it. `flags` is 0 or TRUNNION_DEFINE_REPLACE.
/// `data` is passed to both callbacks.
///
/// `visible` may be NULL, as it must be for a completion. It is a handler that sees only
/// trunnion_call_principal, and has `auth.timeout`. It shows the definition to that caller by giving
/// trunnion_call_complete_json `true`. After any other ending, the definition does not exist for them.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_define(
    server: Option<&Server>,
    kind: KindCode,
    definition: Str,
    handler: Handler,
    visible: Handler,
    flags: u32,
    data: *mut c_void,
    finalizer: Finalizer,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || {
        let data = UserData::new(data, finalizer);
        if flags & !TRUNNION_DEFINE_REPLACE != 0 {
            return Err(Error::invalid(format!("the flags {flags:#x} are unknown to this version")));
        }
        define(server, codes::kind(kind)?, definition, (handler, visible), flags != 0, data)
    })
}

/// Removes a tool, and tells the clients; TRUNNION_NOT_FOUND if there is none. Calls that have begun go on,
/// and the finalizer is queued when the last of them has been let go of.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_remove_tool(
    server: Option<&Server>,
    name: Str,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || remove(server, Kind::Tool, name))
}

/// Removes a resource, or a template and its completions, as trunnion_server_remove_tool does.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_remove_resource(
    server: Option<&Server>,
    uri: Str,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || remove(server, Kind::Resource, uri))
}

/// Removes a prompt and its completions, as trunnion_server_remove_tool does.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_remove_prompt(
    server: Option<&Server>,
    name: Str,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || remove(server, Kind::Prompt, name))
}

/// Removes a method, as trunnion_server_remove_tool does.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_remove_method(
    server: Option<&Server>,
    name: Str,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || remove(server, Kind::Method, name))
}

/// Tells clients to list tools, resources or prompts again. Adding and removing do so by themselves.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_notify_list_changed(server: Option<&Server>, kind: KindCode) -> Status {
    guard(None, || {
        required(server, "server")?.host.notify_list_changed(codes::kind(kind)?);
        Ok(())
    })
}

/// Tells the clients that subscribed to `uri` that it changed.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_server_notify_resource_updated(server: Option<&Server>, uri: Str) -> Status {
    guard(None, || {
        required(server, "server")?.host.notify_resource_updated(uri.text("uri")?);
        Ok(())
    })
}
