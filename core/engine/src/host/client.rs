//! A client on a thread of the engine's own.
//!
//! Its options are a JSON object, in which null counts as absent:
//!
//! | key | value |
//! |---|---|
//! | `protocolVersion` | a revision. By default a server elsewhere is asked, and one in this process gets the newest |
//! | `capabilities`, `clientInfo`, `logLevel` | as in the protocol |
//! | `manualRounds` | `true` hands a modern result that needs input to the caller |
//! | `tasks` | `true` declares the extension, and hands a task to the caller. `"wait"` follows it to its result |
//! | `allPages` | `true` has each list answered with the entries of all its pages |
//! | `timeout` | seconds for one request with all its rounds; none by default |
//! | `principal` | in this process only: as [`Call::principal_json`](super::Call) gives it. A subject is enough |
//! | `url`, `headers`, `token`, `oauth`, `command`, `env`, `cwd`, `envelope` | elsewhere only: as an [`Upstream`](crate::config::Upstream) has them, but the values of `headers` and `env` are literal |
//! | `name` | elsewhere only: with it, the command's standard error goes to the log under this name |
//! | `connectTimeout`, `messageBytes` | elsewhere only: seconds for the handshake (60), and the largest message taken (32 MiB) |
//!
//! `on_message` gets each notification as JSON text, and in both eras each question as a request, whose integer `id`
//! is for [`Client::answer`]. `notifications/cancelled` with that `requestId` says that it needs no answer any more.

use std::sync::Arc;

use tokio::sync::oneshot;

use super::serving::new_runtime;
use super::{Answer, Host, RpcError, Serving, SetupError};
use crate::client::{Connected, Session};

/// Dropping it cancels its requests, whose callbacks then get an error, and waits for its thread.
///
/// A server's process gets two seconds to exit, and two more after SIGTERM. A server in this process, if nothing else
/// is being served, hands its running tasks back to the store; their handlers get a quarter of a second to end, so
/// drop it on a thread that they do not need.
pub struct Client {
    session: Connected,
    _thread: Thread,
}

/// A connection on its way. Dropping it gives up, unless the client has been handed over.
pub struct Dialling(#[expect(dead_code, reason = "held for its drop")] oneshot::Sender<()>);

struct Thread(Serving);

impl Host {
    /// Connects a client through the same path as a transport's, and does its handshake.
    pub fn connect(
        &self,
        options: &str,
        on_message: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Client, SetupError> {
        let runtime = new_runtime(1)?;
        let session = Session::connect(&self.engine, runtime.handle(), options, on_message)?;
        let thread = Serving::spawn(None, |stop| move || runtime.block_on(stop.notified()))?;
        Ok(Client { session, _thread: Thread(thread) })
    }
}

impl Client {
    /// Connects to the `url` or starts the `command` of `options`, without waiting. `on_connected` is called exactly
    /// once, on another thread, where it may drop the client.
    pub fn dial(
        options: &str,
        on_message: impl Fn(&str) + Send + Sync + 'static,
        on_connected: impl FnOnce(Result<Self, SetupError>) + Send + 'static,
    ) -> Result<Dialling, SetupError> {
        let (runtime, options) = (new_runtime(1)?, options.to_owned());
        let ((dialling, given_up), (hand_over, dialled)) = (oneshot::channel(), std::sync::mpsc::channel());
        let thread = Thread(Serving::spawn(None, |stop| {
            move || {
                runtime.block_on(async {
                    let session = tokio::select! {
                        session = Session::dial(&options, on_message) => session,
                        _ = given_up => Err(SetupError::io("connect", "given up")),
                    };
                    let held = session.as_ref().ok().map(|session| Arc::clone(session));
                    _ = hand_over.send(session);
                    if let Some(session) = held {
                        stop.notified().await;
                        session.close().await;
                    }
                });
            }
        })?);
        Serving::spawn(None, |_| {
            move || {
                let session =
                    dialled.recv().unwrap_or_else(|_| Err(SetupError::io("connect", "the client failed")));
                on_connected(session.map(|session| Self { session, _thread: thread }));
            }
        })?;
        Ok(Dialling(dialling))
    }

    /// The revision in use.
    pub fn protocol_version(&self) -> &'static str {
        self.session.revision().name()
    }

    /// The result of `initialize` or `server/discover`, as JSON text.
    pub fn introduction(&self) -> &str {
        self.session.introduction()
    }

    /// Sends a request whose `params` are a JSON object, adding the revision's metadata to their `_meta`. Gives
    /// the request's id. `on_answer` is called exactly once, perhaps before this returns.
    pub fn request(
        &self,
        method: &str,
        params: &str,
        on_answer: impl FnOnce(Answer) + Send + 'static,
    ) -> u64 {
        self.session.request(method, params, on_answer)
    }

    /// As [`request`](Self::request), as a future. Dropping it cancels the request.
    pub async fn call(&self, method: &str, params: &str) -> Answer {
        self.session.call(method, params).await
    }

    /// Has the client hear, in either era, of changes to the lists and to the resources in `uris`: a JSON array of
    /// strings, which replaces any earlier one. It is a request like any other, answered `{}` once the server has
    /// been told. After a broken stream or a restart the client subscribes again, and reports each list as changed.
    pub fn watch(&self, uris: &str, on_answer: impl FnOnce(Answer) + Send + 'static) -> u64 {
        self.session.watch(uris, on_answer)
    }

    /// Answers a question with the protocol's result as JSON text. An error fails the request that raised it.
    pub fn answer(&self, question: u64, answer: Result<&str, RpcError>) {
        self.session.answer(question, answer);
    }

    /// Cancels a request. Its callback gets an error at once, unless it has been called.
    pub fn cancel(&self, id: u64) {
        self.session.cancel(id);
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        self.0.stop();
        self.0.join();
        crate::log::flush();
    }
}
