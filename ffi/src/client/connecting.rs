//! The ways to make a client.

use std::sync::{Arc, mpsc};

use trunnion::host;

use super::inbox::Inbox;
use super::{Client, Peer, wake};
use crate::boundary::status::{Status, TRUNNION_PANIC};
use crate::boundary::{Error, Result, Str, guard_new};
use crate::executor::Executor;
use crate::server::{Hold, Server};
use crate::system::signals::PipeShield;

impl Client {
    fn in_memory(server: Hold, options: Str) -> Result<Box<Self>> {
        let options = options.optional("options")?.unwrap_or("{}");
        server.executor.start_workers()?;
        let inbox = Arc::default();
        let inner = server.host.connect(options, receiver(&inbox, Some(server.executor.clone())))?;
        Ok(Self::new(inner, inbox, Peer::InMemory(server)))
    }

    fn remote(options: Str) -> Result<Box<Self>> {
        let options = options.optional("options")?.unwrap_or("{}");
        let (shield, inbox, (hand_over, dialled)) = (PipeShield::new(), Arc::default(), mpsc::channel());
        let _dialling =
            host::Client::dial(options, receiver(&inbox, None), move |client| _ = hand_over.send(client))?;
        let inner =
            dialled.recv().map_err(|_| Error::new(TRUNNION_PANIC, "Trunnion panicked in connecting"))??;
        Ok(Self::new(inner, inbox, Peer::Elsewhere { _shield: shield }))
    }
}

fn receiver(inbox: &Arc<Inbox>, executor: Option<Arc<Executor>>) -> impl Fn(&str) + Send + Sync + 'static {
    let inbox = inbox.clone();
    move |message| {
        if inbox.receive(message) {
            wake(&inbox, executor.as_deref());
        }
    }
}

/// Connects a client, which you own, to a server that need not be serving. `options` is empty, or a JSON
/// object with any of `protocolVersion` (the newest by default), `capabilities`, `clientInfo`, `logLevel`;
/// `manualRounds`, which hands you a result that needs input instead of answering it; `principal`, the caller
/// as trunnion_call_principal gives it, for which a subject is enough; `allPages`, which joins a list's pages;
/// `timeout`, in seconds for each request; and `tasks`. With true, that declares the extension and hands you
/// each task, and in 2025-11-25 a request asks for one with its `task` parameter. With "wait", the client
/// follows a task to its result.
///
/// These keys are in camelCase, as the protocol's are. A server's options are in snake_case.
///
/// It waits for the store as trunnion_server_start does, and tasks run for as long as it is connected.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trunnion_client_new(
    server: *mut Server,
    options: Str,
    out: Option<&mut *mut Client>,
    error: Option<&mut *mut Error>,
) -> Status {
    guard_new(out, error, || {
        // SAFETY: C passes a server that it owns.
        Client::in_memory(unsafe { Hold::another(server) }?, options)
    })
}

/// Connects a client, which you own, to a server elsewhere, and waits for the handshake. `options` is a JSON
/// object with either `url`, or `command`: an array of a program that serves on stdio and its arguments.
/// A URL may have `headers`, and `token` or `oauth`; a command, `env`, `cwd` and `name`, under which its
/// standard error goes to the log; and either, `envelope`, `connectTimeout` (60 seconds) and `messageBytes`.
/// The others are those of trunnion_client_new, but for `principal`. Without `protocolVersion` the server is
/// asked. Inside `oauth` and `envelope` the keys are in snake_case, as in a configuration file.
///
/// A bad option is TRUNNION_INVALID_CONFIG, and a server that cannot be reached is TRUNNION_IO. If SIGPIPE
/// would end the process, it is caught and does nothing until the client is freed.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_client_dial(
    options: Str,
    out: Option<&mut *mut Client>,
    error: Option<&mut *mut Error>,
) -> Status {
    guard_new(out, error, || Client::remote(options))
}
