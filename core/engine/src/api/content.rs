//! Content blocks, prompt messages and whole tool results.

use serde::Serialize;
use serde_json::Value;
use trunnion_protocol::json::Object;
use trunnion_protocol::outgoing::media_block;

use super::{Result, finite};

/// One block of a tool's result or a prompt's message.
#[derive(Debug, Clone)]
pub struct Content(pub(super) String);

impl Content {
    /// Text.
    pub fn text(text: &str) -> Self {
        Self::build("text", |block| block.string("text", text))
    }

    /// An image.
    pub fn image(data: &[u8], mime_type: &str) -> Self {
        Self(media_block("image", data, mime_type))
    }

    /// A sound.
    pub fn audio(data: &[u8], mime_type: &str) -> Self {
        Self(media_block("audio", data, mime_type))
    }

    /// A resource's text, embedded.
    pub fn resource(uri: &str, text: &str, mime_type: &str) -> Self {
        let resource = Object::build(|resource| {
            resource.string("uri", uri);
            resource.string("mimeType", mime_type);
            resource.string("text", text);
        });
        Self::build("resource", |block| block.json("resource", &resource))
    }

    /// A link to a resource that the client can read.
    pub fn resource_link(uri: &str, name: &str) -> Self {
        Self::build("resource_link", |block| {
            block.string("uri", uri);
            block.string("name", name);
        })
    }

    /// Any of the protocol's content blocks, for annotations and other members that have no method here.
    pub fn from_value(block: Value) -> Self {
        Self(block.to_string())
    }

    fn build(kind: &str, fill: impl FnOnce(&mut Object<'_>)) -> Self {
        Self(Object::build(|block| {
            block.string("type", kind);
            fill(block);
        }))
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        Self::text(text)
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Self::text(&text)
    }
}

/// One message of a prompt.
#[derive(Debug, Clone)]
pub struct Message(pub(super) String);

impl Message {
    /// What the user says.
    pub fn user(content: impl Into<Content>) -> Self {
        Self::from_role("user", &content.into())
    }

    /// What the model says.
    pub fn assistant(content: impl Into<Content>) -> Self {
        Self::from_role("assistant", &content.into())
    }

    fn from_role(role: &str, content: &Content) -> Self {
        Self(Object::build(|message| {
            message.string("role", role);
            message.json("content", &content.0);
        }))
    }
}

/// A tool's whole result, for one that needs content and structured content that differ, or `_meta`.
#[derive(Debug, Clone)]
pub struct ToolResult {
    content: Vec<Content>,
    structured: Option<String>,
    meta: Option<Value>,
    pub(super) is_error: bool,
}

impl ToolResult {
    /// A result with these blocks.
    pub fn new(content: impl IntoIterator<Item = Content>) -> Self {
        Self { content: content.into_iter().collect(), structured: None, meta: None, is_error: false }
    }

    /// Adds structured content. It fails for a value that JSON cannot hold, such as NaN.
    pub fn structured(self, value: &impl Serialize) -> Result<Self> {
        Ok(Self { structured: Some(finite::to_json(value)?), ..self })
    }

    /// Adds an object as `_meta`.
    pub fn meta(self, meta: Value) -> Self {
        Self { meta: Some(meta), ..self }
    }

    /// Marks the result as an error that the model should see.
    pub fn error(self) -> Self {
        Self { is_error: true, ..self }
    }

    pub(super) fn to_json(&self) -> String {
        Object::build(|result| {
            result.array("content", self.content.iter().map(|block| &block.0));
            result.json("structuredContent", self.structured.as_deref().unwrap_or("null"));
            result.json("_meta", &self.meta.as_ref().unwrap_or(&Value::Null).to_string());
            result.scalar("isError", self.is_error);
        })
    }
}
