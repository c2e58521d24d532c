//! How a handler fails.

use std::fmt;

use serde_json::Value;
use trunnion_protocol::error::{INTERNAL_ERROR, RpcError};

use super::{InputRequired, StoreError};
use crate::call::{Call, Interrupt, Outcome};

/// What a handler returns.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A handler's failure.
///
/// `?` turns any other error into one that counts as a bug: its text goes to the server's log, and the client
/// learns only that the call failed.
#[derive(Debug)]
pub struct Error(Failure);

#[derive(Debug)]
enum Failure {
    Tool { message: String, data: Option<Value> },
    Rpc { code: i64, message: String, data: Option<Value> },
    InvalidArguments { path: String, message: String },
    ResourceNotFound,
    Refused(String),
    InputRequired(InputRequired),
    Suspended,
    Bug(String),
}

impl Error {
    /// A failure whose message the model should see.
    pub fn tool(message: impl Into<String>) -> Self {
        Self(Failure::Tool { message: message.into(), data: None })
    }

    /// A JSON-RPC error.
    pub fn rpc(code: i64, message: impl Into<String>) -> Self {
        Self(Failure::Rpc { code, message: message.into(), data: None })
    }

    /// The server's own rules do not let this caller make this call. The client gets `-33003` with this message.
    pub fn refused(message: impl Into<String>) -> Self {
        Self(Failure::Refused(message.into()))
    }

    /// The resource that was read does not exist.
    pub fn resource_not_found() -> Self {
        Self(Failure::ResourceNotFound)
    }

    /// No failure, but the end of this entry: the client is asked, and the handler is entered again.
    pub fn input_required(round: InputRequired) -> Self {
        Self(Failure::InputRequired(round))
    }

    /// Adds a tool error's structured content, or a JSON-RPC error's `data`.
    pub fn with_data(mut self, value: Value) -> Self {
        if let Failure::Tool { data, .. } | Failure::Rpc { data, .. } = &mut self.0 {
            *data = Some(value);
        }
        self
    }

    /// Whether this is no failure, but ends an entry so that the client can be asked or the call can go on as a task.
    pub fn is_suspended(&self) -> bool {
        matches!(self.0, Failure::Suspended | Failure::InputRequired(_))
    }

    pub(super) fn bug(detail: impl Into<String>) -> Self {
        Self(Failure::Bug(detail.into()))
    }

    /// The engine knows of a suspension already, and sends the round whatever the handler ends in.
    pub(super) fn interrupted(interrupt: Interrupt) -> Self {
        match interrupt {
            Interrupt::Suspended => Self(Failure::Suspended),
            misuse => Self::bug(misuse.to_string()),
        }
    }

    pub(super) fn invalid_arguments(path: String, message: String) -> Self {
        Self(Failure::InvalidArguments { path, message })
    }

    /// What a server is told when a client's answer ends in this.
    pub(super) fn into_refusal(self) -> RpcError {
        match self.0 {
            Failure::Rpc { code, message, data } => {
                RpcError { data: data.map(|data| data.to_string()), ..RpcError::new(code, message) }
            }
            Failure::Tool { message, .. } | Failure::Refused(message) => {
                RpcError::new(INTERNAL_ERROR, message)
            }
            _ => {
                crate::log::error(&format!("the client's answer to a question failed: {self}"));
                RpcError::internal()
            }
        }
    }

    pub(super) fn complete(&self, call: &Call) {
        let data = match &self.0 {
            Failure::Tool { data, .. } | Failure::Rpc { data, .. } => data.as_ref().map(Value::to_string),
            Failure::InputRequired(round) => Some(round.requests_json()),
            _ => None,
        };
        _ = call.complete(match &self.0 {
            Failure::Tool { message, .. } => Outcome::ToolError { message, structured: data.as_deref() },
            Failure::Rpc { code, message, .. } => {
                Outcome::RpcError { code: *code, message, data: data.as_deref() }
            }
            Failure::InvalidArguments { path, message } => Outcome::InvalidArguments { path, message },
            Failure::Refused(message) => Outcome::Refused(message),
            Failure::ResourceNotFound => Outcome::ResourceNotFound,
            Failure::InputRequired(round) => {
                Outcome::InputRequired { requests: data.as_deref(), state: round.state.as_deref() }
            }
            Failure::Suspended => Outcome::Bug("it returned the suspension of another call"),
            Failure::Bug(detail) => Outcome::Bug(detail),
        });
    }
}

/// For the server's own log: it has the text of a bug, which clients are not told.
impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Failure::Tool { message, .. } | Failure::Refused(message) | Failure::Bug(message) => {
                f.write_str(message)
            }
            Failure::Rpc { code, message, .. } => write!(f, "{message} ({code})"),
            Failure::InvalidArguments { path, message } => {
                write!(f, "invalid arguments at {path:?}: {message}")
            }
            Failure::ResourceNotFound => f.write_str("the resource does not exist"),
            Failure::InputRequired(_) | Failure::Suspended => f.write_str("the call is suspended"),
        }
    }
}

impl<E: Into<Box<dyn std::error::Error>>> From<E> for Error {
    fn from(error: E) -> Self {
        match error.into().downcast::<StoreError>() {
            Ok(outage) => Self::tool(outage.to_string()),
            Err(other) => Self::bug(crate::text::causes(&*other)),
        }
    }
}
