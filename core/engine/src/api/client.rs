//! The client: of a server in this process, for tests, or of one elsewhere.

use std::collections::VecDeque;
use std::fmt;
use std::future::ready;
use std::pin::pin;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::{Notify, mpsc};
use trunnion_protocol::error::{self, RpcError};
use trunnion_protocol::json::Raw;

use super::answering::{self, Answerer, Word};
use super::{Result, Server};
use crate::client::{Answer, Connected, Session};
use crate::error::SetupError;
use crate::text::tree;

/// Beyond this many unread notifications, the oldest are dropped.
const MAX_NOTIFICATIONS: usize = 65_536;

/// A client. In this process too, its requests take the same path as any other's. Dropping a request's future cancels it.
pub struct Client {
    session: Connected,
    inbox: Arc<Inbox>,
}

/// A client's options, and its way of answering questions.
#[must_use]
pub struct ClientBuilder {
    options: Value,
    answerer: Answerer,
}

#[derive(Default)]
struct Inbox {
    unread: Mutex<VecDeque<Value>>,
    arrived: Notify,
}

/// A JSON-RPC error from the server, or one for a request that failed on the way.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ClientError {
    /// The error's code.
    pub code: i64,
    /// The error's message.
    pub message: String,
    /// The error's `data`.
    pub data: Option<Value>,
}

impl ClientBuilder {
    /// Sets an object of options, in place of any earlier one.
    ///
    /// Any client takes `protocolVersion`, `capabilities`, `clientInfo`, `logLevel`, `timeout`, `allPages`, `tasks`
    /// (`true` takes tasks, and `"wait"` follows each to its result) and `manualRounds`, which hands a modern result
    /// that needs input to the caller. [`connect`](Self::connect) also takes `principal`. [`dial`](Self::dial) takes
    /// `url`, `headers`, `token`, `oauth`, `command`, `env`, `cwd`, `name`, `envelope`, `connectTimeout` and
    /// `messageBytes`, which docs/client.md explains.
    pub fn options(self, options: Value) -> Self {
        Self { options, ..self }
    }

    /// Answers the questions that `capabilities` declares. `answer` gets each one's method and parameters, and gives
    /// the protocol's result. Each runs as a task of its own, and is dropped if its question is withdrawn.
    ///
    /// An error fails the request. One that counts as a bug is logged, and its text goes no further.
    pub fn answer<F>(self, answer: impl Fn(String, Value) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<Value>> + Send + 'static,
    {
        Self { answerer: Arc::new(move |method, params| Box::pin(answer(method, params))), ..self }
    }

    /// Connects to a server in this process.
    pub async fn connect(self, server: &Server) -> Result<Client, SetupError> {
        let options = self.options.to_string();
        self.open(|hear| ready(Session::connect(&server.engine, &Handle::current(), &options, hear))).await
    }

    /// Connects to the `url` of the options, or starts their `command`, in whichever era the server speaks.
    pub async fn dial(self) -> Result<Client, SetupError> {
        let options = self.options.to_string();
        self.open(|hear| Session::dial(&options, hear)).await
    }

    async fn open<F: Future<Output = Result<Connected, SetupError>>>(
        self,
        connect: impl FnOnce(Box<dyn Fn(&str) + Send + Sync>) -> F,
    ) -> Result<Client, SetupError> {
        // Its reader only starts and stops tasks, and so never falls far behind.
        let (tell, words) = mpsc::unbounded_channel();
        let inbox = Arc::<Inbox>::default();
        let filled = inbox.clone();
        let on_message = move |message: &str| {
            let message = tree(Raw::scanned(message));
            if let Some(id) = message["id"].as_u64() {
                _ = tell.send(Word::Asked(id, message));
                return;
            }
            if message["method"] == "notifications/cancelled"
                && let Some(id) = message["params"]["requestId"].as_u64()
            {
                _ = tell.send(Word::Withdrawn(id));
            }
            let mut unread = filled.unread.lock();
            if unread.len() == MAX_NOTIFICATIONS {
                unread.pop_front();
            }
            unread.push_back(message);
            filled.arrived.notify_one();
        };
        let session = connect(Box::new(on_message)).await?;
        tokio::spawn(answering::attend(words, self.answerer, Arc::downgrade(&session)));
        Ok(Client { session, inbox })
    }
}

impl Client {
    /// Begins a client that has options, or answers questions.
    pub fn builder() -> ClientBuilder {
        ClientBuilder { options: json!({}), answerer: answering::refuser() }
    }

    /// Connects to a server in this process, in the newest revision.
    pub async fn connect(server: &Server) -> Result<Self, SetupError> {
        Self::builder().connect(server).await
    }

    /// Cancels what is open, and waits for a session to end or a process to exit. Dropping does so in the background.
    pub async fn close(self) {
        self.session.close().await;
    }

    /// The result of `initialize` or `server/discover`.
    pub fn introduction(&self) -> Value {
        tree(Raw::scanned(self.session.introduction()))
    }

    /// The revision in use.
    pub fn protocol_version(&self) -> &'static str {
        self.session.revision().name()
    }

    /// Sends any request, and gives its result.
    pub async fn request(&self, method: &str, params: Value) -> Result<Value, ClientError> {
        read(self.session.call(method, &params.to_string()).await)
    }

    /// Has the client hear, in either era, of changes to the lists and to these resources, in place of any earlier ones.
    pub async fn watch(&self, uris: &[&str]) -> Result<(), ClientError> {
        let uris = json!(uris).to_string();
        read(self.session.wait(|on_answer| self.session.watch(&uris, on_answer)).await).map(drop)
    }

    /// The first page of tools, or with `allPages` all of them.
    pub async fn list_tools(&self) -> Result<Value, ClientError> {
        self.request("tools/list", json!({})).await
    }

    /// Calls a tool. A failure of the tool itself is a result with `isError`.
    pub async fn call_tool(&self, name: &str, arguments: Value) -> Result<Value, ClientError> {
        self.request("tools/call", json!({"name": name, "arguments": arguments})).await
    }

    /// Reads a resource.
    pub async fn read_resource(&self, uri: &str) -> Result<Value, ClientError> {
        self.request("resources/read", json!({"uri": uri})).await
    }

    /// Gets a prompt.
    pub async fn get_prompt(&self, name: &str, arguments: Value) -> Result<Value, ClientError> {
        self.request("prompts/get", json!({"name": name, "arguments": arguments})).await
    }

    /// The oldest notification that has not been taken, waiting for one if there is none.
    ///
    /// It fails if the connection has ended, until a request opens another. Where the client tries again by itself, as
    /// after [`watch`](Self::watch), it fails each time that the server is found to be away.
    pub async fn next_notification(&self) -> Result<Value, ClientError> {
        let take = || self.inbox.unread.lock().pop_front();
        let mut lost = pin!(self.session.lost());
        loop {
            if let Some(notification) = take() {
                return Ok(notification);
            }
            tokio::select! {
                () = self.inbox.arrived.notified() => {}
                fault = &mut lost => return take().map_or_else(|| read(Err(fault)), Ok),
            }
        }
    }

    /// Takes the notifications that have arrived.
    pub fn notifications(&self) -> Vec<Value> {
        self.inbox.unread.lock().drain(..).collect()
    }
}

fn read(answer: Answer) -> Result<Value, ClientError> {
    match answer {
        Ok(result) => Ok(tree(Raw::scanned(&result))),
        Err(RpcError { code, message, data, .. }) => {
            Err(ClientError { code, message, data: data.map(|data| tree(Raw::scanned(&data))) })
        }
    }
}

impl ClientError {
    /// The server has no such method.
    pub const METHOD_NOT_FOUND: i64 = error::METHOD_NOT_FOUND;
    /// The request's parameters are wrong, or name something that does not exist.
    pub const INVALID_PARAMS: i64 = error::INVALID_PARAMS;
    /// The request, or its handler, ran out of time.
    pub const TIMED_OUT: i64 = error::TIMED_OUT;
    /// The server could not be reached, or the connection broke.
    pub const CONNECTION_FAILED: i64 = crate::client::CONNECTION_FAILED;
    /// The request needs credentials, or has bad ones.
    pub const UNAUTHENTICATED: i64 = error::UNAUTHENTICATED;
    /// The server, or this caller's share of it, is at one of its limits.
    pub const AT_CAPACITY: i64 = error::AT_CAPACITY;
    /// This caller may not make this call.
    pub const FORBIDDEN: i64 = error::FORBIDDEN;
}

impl fmt::Display for ClientError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.message, self.code)
    }
}

impl std::error::Error for ClientError {}
