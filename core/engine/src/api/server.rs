//! Building a server, and filling its catalog.

use std::collections::BTreeSet;
use std::sync::Arc;

use trunnion_protocol::json::Object;

use super::definitions::Members;
use super::middleware::Layers;
use super::{Arguments, Context, IntoOutput, Method, Prompt, Resource, Result, Tool, arguments, handler};
use crate::call::{CallInfo, Kind};
use crate::catalog::Definition;
use crate::config::Config;
use crate::error::SetupError;
use crate::server::Engine;

/// An MCP server. Clones share everything, and its catalog can change while it serves.
#[derive(Clone)]
pub struct Server {
    pub(super) engine: Arc<Engine>,
    pub(super) layers: Layers,
}

/// A server's options.
#[derive(Debug, Clone)]
#[must_use]
pub struct ServerBuilder(Config);

impl ServerBuilder {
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
    pub fn builder(name: &str) -> ServerBuilder {
        ServerBuilder(Config { name: name.into(), ..Config::default() })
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

    /// Tells clients to list tools again. Adding and removing do so by themselves.
    pub fn notify_tools_changed(&self) {
        self.engine.list_changed(Kind::Tool);
    }

    /// Tells clients to list resources and templates again. Adding and removing do so by themselves.
    pub fn notify_resources_changed(&self) {
        self.engine.list_changed(Kind::Resource);
    }

    /// Tells clients to list prompts again. Adding and removing do so by themselves.
    pub fn notify_prompts_changed(&self) {
        self.engine.list_changed(Kind::Prompt);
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
            members.derive("returnSchema", R::__trunnion_schema());
        }
        // First, so that a bad one leaves nothing behind.
        let completions = self.read_completions(kind, &mut members)?;
        let handler = handler::spawning(read, function, self.layers.clone());
        self.engine.add(kind, &members.to_json(), handler, members.visible.take(), false)?;
        completions.into_iter().try_for_each(|completion| self.engine.catalog.add(completion, true))
    }

    fn read_completions(&self, kind: Kind, members: &mut Members) -> Result<Vec<Definition>, SetupError> {
        let (completions, mut seen) = (std::mem::take(&mut members.completions), BTreeSet::new());
        let (key, member) =
            if kind == Kind::Prompt { ("prompt", "name") } else { ("uriTemplate", "uriTemplate") };
        let mut definitions = Vec::new();
        for (argument, handler) in completions {
            let bad = |fault: &str| SetupError::definition(format!("the completion of {argument} {fault}"));
            let owner = members.get(member).ok_or_else(|| bad("needs a template, not a single resource"))?;
            if !seen.insert(argument.clone()) {
                return Err(bad("is given twice"));
            }
            let text = Object::build(|completion| {
                completion.json(key, owner);
                completion.json("argument", &argument);
            });
            let handler = handler(self.layers.clone());
            definitions.push(Definition::read(Kind::Completion, &text, handler, None, &self.engine.config)?);
        }
        Ok(definitions)
    }
}
