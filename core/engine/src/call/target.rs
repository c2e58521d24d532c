//! What a call needs to know of the definition that it calls.

use std::time::Duration;

use trunnion_protocol::outgoing::CacheHint;

use super::{Call, TaskPolicy};
use crate::schema::OutputSchema;

/// Starts a call. It runs on any thread, the engine's included, so it only hands the call on.
pub type Handler = Box<dyn Fn(Call) + Send + Sync>;

/// The kinds of thing that a host defines.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum CallKind {
    /// A tool.
    Tool,
    /// A resource, or a template of resources.
    Resource,
    /// A prompt.
    Prompt,
    /// The completion of prompts' arguments or templates' variables.
    Completion,
    /// A method of the host's own.
    Method,
}

impl CallKind {
    /// The kind's name in messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Tool => "tool",
            Self::Resource => "resource",
            Self::Prompt => "prompt",
            Self::Completion => "completion",
            Self::Method => "method",
        }
    }
}

pub(crate) struct Target {
    pub kind: CallKind,
    /// What the definition is registered under: its name, URI or URI template.
    pub key: String,
    pub handler: Handler,
    /// The time that the handler has, from its start or its last progress.
    pub timeout: Option<Duration>,
    pub exclusive: bool,
    pub cancellable: bool,
    /// For a tool that can be a task.
    pub task: Option<TaskPolicy>,
    /// It serves the engine, and not a client.
    pub is_hook: bool,
    pub output: Option<OutputSchema>,
    pub mime_type: Option<String>,
    pub cache: CacheHint,
}
