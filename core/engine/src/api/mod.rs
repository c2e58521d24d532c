//! The Rust API: typed handlers, run as futures on the caller's runtime.

mod arguments;
mod client;
mod content;
mod context;
mod definitions;
mod error;
mod finite;
mod handler;
mod handles;
mod middleware;
mod output;
mod questions;
mod server;
mod service;
mod tasks;

pub use arguments::Arguments;
pub use client::{Client, ClientError};
pub use content::{Content, Message, ToolResult};
pub use context::Context;
pub use definitions::{Completion, Method, Prompt, Resource, Tool};
pub use error::{Error, Result};
pub use handles::Handles;
pub use middleware::{Next, Response};
pub use output::IntoOutput;
#[cfg(feature = "schemars")]
pub use output::Json;
pub use questions::{Elicited, InputRequired, Question};
pub use server::{Builder, Listener, Server};
pub use service::Service;
pub use tasks::{Task, TaskEvent};
