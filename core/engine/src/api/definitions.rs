//! Describing tools, resources, prompts and methods.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;
use trunnion_protocol::json::{Object, Raw, quoted};

use super::middleware::Layers;
use super::{Context, Result, Schema, Task, handler};
use crate::call::Handler;
use crate::principal::Principal;
use crate::text::tree;

type Completer = Box<dyn FnOnce(Layers) -> Handler + Send + Sync>;

/// A definition's members as JSON text, which the engine checks when it is added.
#[derive(Default)]
pub(super) struct Members {
    members: BTreeMap<&'static str, String>,
    pub completions: Vec<(String, Completer)>,
    pub visible: Option<Handler>,
}

impl Members {
    fn with(key: &'static str, text: &str) -> Self {
        Self { members: BTreeMap::from([(key, quoted(text))]), ..Self::default() }
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.members.get(key).map(String::as_str)
    }

    /// Sets what the handler's types say, unless it was given by hand.
    pub fn derive(&mut self, key: &'static str, schema: Option<String>) {
        if let Some(schema) = schema {
            self.members.entry(key).or_insert(schema);
        }
    }

    pub fn to_json(&self) -> String {
        Object::build(|out| self.members.iter().for_each(|(key, value)| out.json(key, value)))
    }
}

impl fmt::Debug for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.to_json())
    }
}

/// A tool's definition.
#[derive(Debug)]
#[must_use = "a definition does nothing until it is added to a server"]
pub struct Tool(pub(super) Members);

/// The definition of a resource, or of a template of resources.
#[derive(Debug)]
#[must_use = "a definition does nothing until it is added to a server"]
pub struct Resource(pub(super) Members);

/// A prompt's definition.
#[derive(Debug)]
#[must_use = "a definition does nothing until it is added to a server"]
pub struct Prompt(pub(super) Members);

/// The definition of a JSON-RPC method of the server's own.
#[derive(Debug)]
#[must_use = "a definition does nothing until it is added to a server"]
pub struct Method(pub(super) Members);

/// What a user has typed so far.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct CompletionRequest {
    /// The start of the value.
    pub value: String,
    /// The other arguments that have been chosen.
    pub arguments: BTreeMap<String, String>,
}

macro_rules! setters {
    ([$($kind:ty),+] $methods:tt) => { $(setters!($kind $methods);)+ };
    ($kind:ty { $($(#[$doc:meta])* $name:ident($($argument:ident: $type:ty),*) $key:literal = $json:expr;)* }) => {
        impl $kind {
            $($(#[$doc])* pub fn $name(mut self, $($argument: $type),*) -> Self {
                self.0.members.insert($key, $json.to_string());
                self
            })*
        }
    };
}

setters!([Tool, Resource, Prompt] {
    /// A name for people.
    title(title: &str) "title" = quoted(title);
    /// What it is for, as the model should know it.
    description(description: &str) "description" = quoted(description);
    /// A list of the protocol's icon objects.
    icons(icons: Value) "icons" = icons;
    /// An object, listed as `_meta`.
    meta(meta: Value) "_meta" = meta;
});

setters!([Tool, Resource] {
    /// The protocol's annotations, such as a tool's `readOnlyHint` or a resource's `audience`.
    annotations(annotations: Value) "annotations" = annotations;
});

setters!([Tool, Resource, Prompt, Method] {
    /// The time that the handler has, in place of the configured one. Zero is none.
    timeout(timeout: Duration) "timeout" = timeout.as_secs_f64();
    /// A JSON Schema, as text or as a `Value`, in place of the one derived from the handler's argument.
    input_schema(schema: impl Into<Schema>) "inputSchema" = schema.into().0;
    /// A caller needs all of these. To one who lacks any, it does not exist.
    scopes(scopes: impl IntoIterator<Item = impl AsRef<str>>) "scopes" = Value::from_iter(scopes.into_iter().map(|scope| scope.as_ref().to_owned()));
    /// Tells a caller who lacks a scope which ones to get, in place of saying that it does not exist.
    step_up(step_up: bool) "stepUp" = step_up;
});

macro_rules! with_visible {
    ($($kind:ty),+) => {$(
        impl $kind {
            /// Makes it exist only for the callers that pass `test`.
            pub fn visible(mut self, test: impl Fn(Option<&Principal>) -> bool + Send + Sync + 'static) -> Self {
                let test = move |(), context: Context| std::future::ready(Ok(test(context.principal()).to_string()));
                self.0.visible = Some(handler::spawning(|_| Ok(()), test, Layers::default()));
                self
            }
        }
    )+};
}

with_visible!(Tool, Resource, Prompt, Method);

setters!([Tool] {
    /// A JSON Schema, as text or as a `Value`, in place of the one derived from the handler's result.
    output_schema(schema: impl Into<Schema>) "outputSchema" = schema.into().0;
    /// Makes the tool wait for earlier calls, run alone, and hold later ones back.
    exclusive(exclusive: bool) "exclusive" = exclusive;
    /// With `false`, the tool always runs to its end and answers. It has no timeout.
    cancellable(cancellable: bool) "cancellable" = cancellable;
    /// Runs the handler as a durable task.
    task(task: Task) "task" = if task == Task::Required { r#""required""# } else { "true" };
    /// Lets a task start again from its journal after a crash, where it would otherwise fail.
    restartable(restartable: bool) "restartable" = restartable;
    /// Makes the task only when the handler calls [`Context::continue_as_task`], so that questions can come first.
    defer_task(defer: bool) "deferTask" = defer;
});

setters!([Resource] {
    /// The media type of the contents.
    mime_type(mime_type: &str) "mimeType" = quoted(mime_type);
    /// The size of the contents in bytes.
    size(bytes: u64) "size" = bytes;
    /// Lets a template's variables hold `..`, an absolute path or NUL.
    allow_traversal(allow: bool) "allowTraversal" = allow;
});

impl Tool {
    /// A tool of this name.
    pub fn new(name: &str) -> Self {
        Self(Members::with("name", name))
    }
}

impl Method {
    /// A method of this name.
    pub fn new(name: &str) -> Self {
        Self(Members::with("name", name))
    }
}

impl Prompt {
    /// A prompt of this name. Its arguments follow from the handler's.
    pub fn new(name: &str) -> Self {
        Self(Members::with("name", name))
    }

    /// Suggests values for one argument.
    pub fn complete<F, Fut>(mut self, argument: &str, suggest: F) -> Self
    where
        F: Fn(CompletionRequest, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Vec<String>>> + Send + 'static,
    {
        self.0.completions.push((quoted(argument), completer(suggest)));
        self
    }
}

impl Resource {
    /// The resource at `uri`.
    pub fn new(uri: &str, name: &str) -> Self {
        Self::named(Members::with("uri", uri), name)
    }

    /// The resources whose URIs fit an RFC 6570 template. The handler's arguments are its variables.
    pub fn template(uri_template: &str, name: &str) -> Self {
        Self::named(Members::with("uriTemplate", uri_template), name)
    }

    /// How long a read stays fresh. With this or [`cache_public`](Self::cache_public), the option `cache` does not apply.
    pub fn cache(self, ttl: Duration) -> Self {
        self.with_cache("ttl", ttl.as_secs_f64().into())
    }

    /// Lets callers share a read, so it must hold nothing private.
    pub fn cache_public(self, public: bool) -> Self {
        self.with_cache("public", public.into())
    }

    /// Suggests values for one of a template's variables.
    pub fn complete<F, Fut>(mut self, variable: &str, suggest: F) -> Self
    where
        F: Fn(CompletionRequest, Context) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<Vec<String>>> + Send + 'static,
    {
        self.0.completions.push((quoted(variable), completer(suggest)));
        self
    }

    fn with_cache(mut self, key: &str, value: Value) -> Self {
        let mut cache = self.0.get("cache").map(|cache| tree(Raw::scanned(cache))).unwrap_or_default();
        cache[key] = value;
        self.0.members.insert("cache", cache.to_string());
        self
    }

    fn named(mut members: Members, name: &str) -> Self {
        members.members.insert("name", quoted(name));
        Self(members)
    }
}

fn completer<F, Fut>(suggest: F) -> Completer
where
    F: Fn(CompletionRequest, Context) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<Vec<String>>> + Send + 'static,
{
    let read = |params: Raw<'_>| {
        let params = tree(params);
        let value = String::deserialize(&params["argument"]["value"])?;
        Ok(CompletionRequest { value, arguments: BTreeMap::deserialize(&params["context"]["arguments"])? })
    };
    let suggest = move |typed, context| {
        let values = suggest(typed, context);
        async { values.await.map(Value::from) }
    };
    Box::new(move |layers| handler::spawning(read, suggest, layers))
}
