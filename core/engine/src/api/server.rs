//! Building a server, filling its catalog, and running it.

use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::Arc;

use futures_util::TryFutureExt as _;
use serde_json::{Value, json};
use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use trunnion_protocol::json::{Object, Raw};

use super::context::tree;
use super::definitions::Members;
use super::middleware::Layers;
use super::{Arguments, Context, IntoOutput, Method, Prompt, Resource, Result, Tool, arguments, handler};
use crate::call::{CallInfo, Handler, Kind};
use crate::config::Config;
use crate::error::SetupError;
use crate::principal::Principal;
use crate::server::Engine;
use crate::system::StopSignals;
use crate::transport::Transport;

/// An MCP server. Clones share everything, and its catalog can change while it serves.
#[derive(Clone)]
pub struct Server {
    pub(super) engine: Arc<Engine>,
    pub(super) layers: Layers,
}

/// A server's options.
#[derive(Debug, Clone)]
pub struct Builder(Config);

/// A running HTTP listener. Dropping it begins an orderly stop.
pub struct Listener {
    address: SocketAddr,
    stop: Arc<Notify>,
    serving: JoinHandle<()>,
}

impl Builder {
    /// The version that clients are told.
    pub fn version(self, version: &str) -> Self {
        self.configure(|config| config.version = version.into())
    }

    /// Advice for the model on using this server.
    pub fn instructions(self, instructions: &str) -> Self {
        self.configure(|config| config.instructions = Some(instructions.into()))
    }

    /// Sets any of the options.
    pub fn configure(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(&mut self.0);
        self
    }

    /// Lays the `TRUNNION_CONFIG` file over the options, checks them, and makes the server.
    pub fn build(self) -> Result<Server, SetupError> {
        Ok(Server { engine: Engine::new(self.0)?, layers: Layers::default() })
    }
}

macro_rules! adders {
    ($($(#[$doc:meta])* $name:ident($definition:ident: $type:ty) $kind:expr;)*) => {$(
        $(#[$doc])*
        pub fn $name<A, F, Fut, R>(&self, $definition: $type, handler: F) -> Result<(), SetupError>
        where
            A: Arguments,
            F: Fn(A, Context) -> Fut + Send + Sync + 'static,
            Fut: Future<Output = Result<R>> + Send + 'static,
            R: IntoOutput,
        {
            self.add($kind, $definition.0, handler)
        }
    )*};
}

impl Server {
    /// Begins a server that clients will know as `name`.
    pub fn builder(name: &str) -> Builder {
        Builder(Config { name: name.into(), ..Config::default() })
    }

    adders! {
        /// Adds a tool. Its schemas follow from the handler's argument and result.
        add_tool(tool: Tool) Kind::Tool;
        /// Adds a resource, whose handler takes `()`, or a template, whose handler takes its variables.
        add_resource(resource: Resource) Kind::Resource;
        /// Adds a prompt.
        add_prompt(prompt: Prompt) Kind::Prompt;
        /// Adds a JSON-RPC method. Its handler takes the request's `params` and returns an object.
        add_method(method: Method) Kind::Method;
    }

    /// Replaces the encryption of request state. The engine still writes and checks the claims inside.
    ///
    /// `seal` gets the claims and gives a token. `unseal` does the reverse, and must fail for any token that `seal`
    /// did not make.
    pub fn set_state_codec<S, U>(
        &self,
        seal: impl Fn(String) -> S + Send + Sync + 'static,
        unseal: impl Fn(String) -> U + Send + Sync + 'static,
    ) -> Result<(), SetupError>
    where
        S: Future<Output = Result<String>> + Send + 'static,
        U: Future<Output = Result<String>> + Send + 'static,
    {
        self.engine.set_state_codec(hook(move |claims, _| seal(claims)), hook(move |token, _| unseal(token)))
    }

    /// Sets the hook that tells whom request state and handles are bound to. It runs before each call.
    pub fn set_state_principal<P>(&self, tell: impl Fn(Context) -> P + Send + Sync + 'static)
    where
        P: Future<Output = Result<Option<String>>> + Send + 'static,
    {
        self.engine.set_state_principal(hook(move |_, context| tell(context).map_ok(Value::from)));
    }

    /// Makes every request need credentials, and has `verify` check the tokens that no configured source knows.
    ///
    /// `None` is a bad token, and the client gets 401. An error says nothing against the token, and gives 503.
    pub fn set_token_verifier<P>(&self, verify: impl Fn(String) -> P + Send + Sync + 'static)
    where
        P: Future<Output = Result<Option<Principal>>> + Send + 'static,
    {
        let as_text =
            |found: Option<Principal>| Value::from(found.map(|principal| json!(principal).to_string()));
        self.engine.set_token_verifier(hook(move |token, _| verify(token).map_ok(as_text)));
    }

    /// Sends the audit trail here, besides any `audit.path`. It is called on a thread of its own, and may block.
    pub fn set_audit_sink(&self, mut sink: impl FnMut(Value) + Send + 'static) {
        let each = move |events: &[String]| events.iter().for_each(|event| sink(tree(Raw::scanned(event))));
        self.engine.observers.set_audit_sink(Box::new(each));
    }

    /// Removes a tool, and tells whether there was one. Calls that have begun go on.
    pub fn remove_tool(&self, name: &str) -> Result<bool, SetupError> {
        self.engine.remove(Kind::Tool, name)
    }

    /// Removes a resource by its URI or a template by its text, and tells whether there was one.
    pub fn remove_resource(&self, uri: &str) -> Result<bool, SetupError> {
        self.engine.remove(Kind::Resource, uri)
    }

    /// Removes a prompt, and tells whether there was one.
    pub fn remove_prompt(&self, name: &str) -> Result<bool, SetupError> {
        self.engine.remove(Kind::Prompt, name)
    }

    /// Tells clients to list tools, prompts or resources again. Adding and removing do so by themselves.
    pub fn notify_list_changed(&self, kind: Kind) {
        self.engine.list_changed(kind);
    }

    /// Tells the clients that subscribed to `uri` that it changed.
    pub fn notify_resource_updated(&self, uri: &str) {
        self.engine.resource_updated(uri);
    }

    /// The calls that are queued or running, oldest first.
    pub fn calls(&self) -> Vec<CallInfo> {
        self.engine.scheduler.calls()
    }

    /// Cancels a call, whose client gets an error. Tells whether there was one that could be cancelled.
    pub fn cancel_call(&self, id: u64) -> bool {
        self.engine.scheduler.cancel(id)
    }

    /// Serves on standard input and output until the input ends, a signal arrives or [`stop`](Self::stop) is called.
    ///
    /// From then on `println!` goes to standard error. SIGINT or SIGTERM begins an orderly stop, and a second
    /// returns at once. The option `http.listen` makes this serve HTTP instead.
    pub async fn run_stdio(&self) -> Result<(), SetupError> {
        self.run(Transport::Stdio).await
    }

    /// Serves HTTP at a `host:port`, or at `http.listen` if that is set. It ends as [`run_stdio`](Self::run_stdio) does.
    pub async fn run_http(&self, address: impl Display) -> Result<(), SetupError> {
        self.run(Transport::Http(address.to_string())).await
    }

    /// Serves HTTP at a `host:port` in the background, and leaves signals alone.
    pub async fn listen(&self, address: impl Display) -> Result<Listener, SetupError> {
        let listener =
            crate::transport::http::Listener::bind(&self.engine, &Handle::current(), &address.to_string())?;
        let (address, (stop, stopped)) = (listener.address, self.stopper());
        Ok(Listener {
            address,
            stop,
            serving: tokio::spawn(crate::transport::Opened::Http(listener).serve(stopped)),
        })
    }

    /// Begins an orderly stop of everything that the server is serving now.
    pub fn stop(&self) {
        self.engine.stop();
    }

    /// A way to stop one transport, and what ends at that or at [`stop`](Self::stop).
    pub(super) fn stopper(&self) -> (Arc<Notify>, impl Future<Output = ()> + Send + use<>) {
        let (stop, all_stopped) = (Arc::new(Notify::new()), self.engine.stopped());
        let this_stopped = stop.clone().notified_owned();
        (stop, async {
            tokio::select! { () = this_stopped => {}, () = all_stopped => {} }
        })
    }

    async fn run(&self, asked: Transport) -> Result<(), SetupError> {
        handler::log_panics();
        let mut signals =
            StopSignals::install().map_err(|fault| SetupError::io("watch for signals", fault))?;
        let opened = asked.for_run(&self.engine).open(&self.engine, &Handle::current())?;
        let twice = async {
            signals.next().await;
            self.stop();
            signals.next().await;
        };
        tokio::select! {
            biased;
            () = opened.serve(self.engine.stopped()) => {}
            () = twice => {}
        }
        Ok(())
    }

    fn add<A, F, Fut, R>(&self, kind: Kind, mut members: Members, function: F) -> Result<(), SetupError>
    where
        A: Arguments,
        F: Fn(A, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<R>> + Send + 'static,
        R: IntoOutput,
    {
        let (input_schema, read) = arguments::describe::<A>();
        members.derive("inputSchema", input_schema);
        if kind == Kind::Tool {
            members.derive("returnSchema", R::schema());
        }
        let handler = handler::spawning(read, function, self.layers.clone());
        self.engine.add(kind, &members.to_json(), handler, members.visible.take(), false)?;
        let owner = members.get("uriTemplate").map(|template| ("uriTemplate", template.to_owned()));
        let owner = owner
            .or(members.get("name").filter(|_| kind == Kind::Prompt).map(|name| ("prompt", name.to_owned())));
        members.completions.into_iter().try_for_each(|(argument, handler)| {
            let definition = Object::build(|completion| {
                owner.iter().for_each(|(key, owner)| completion.json(key, owner));
                completion.json("argument", &argument);
            });
            self.engine.add(Kind::Completion, &definition, handler(self.layers.clone()), None, false)
        })
    }
}

/// A handler that takes a hook's input, outside any middleware.
fn hook<F, R>(function: impl Fn(String, Context) -> F + Send + Sync + 'static) -> Handler
where
    F: Future<Output = Result<R>> + Send + 'static,
    R: IntoOutput,
{
    let read = |arguments: Raw<'_>| Ok(arguments.get_str("input").unwrap_or_default().into_owned());
    handler::spawning(read, function, Layers::default())
}

impl Listener {
    /// The address that is listened on, with the port that the system chose if it was asked for port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Stops accepting, lets calls finish within `limits.drain`, and returns when all is closed.
    pub async fn close(mut self) {
        self.stop.notify_one();
        _ = (&mut self.serving).await;
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop.notify_one();
    }
}
