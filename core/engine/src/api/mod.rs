//! The Rust API: typed handlers, run as futures on the caller's runtime.

mod answering;
mod arguments;
mod client;
mod content;
mod context;
mod definitions;
mod error;
mod finite;
mod handler;
mod handles;
mod hooks;
mod middleware;
mod output;
mod questions;
mod running;
mod schema;
mod server;
mod service;
mod tasks;

pub use arguments::Arguments;
pub use client::{Client, ClientBuilder, ClientError};
pub use content::{Content, Message, ToolResult};
pub use context::Context;
pub use definitions::{CompletionRequest, Method, Prompt, Resource, Tool};
pub use error::{Error, Result};
pub use handles::Handles;
pub use middleware::{Next, Response};
pub use output::IntoOutput;
#[cfg(feature = "schemars")]
pub use output::Json;
pub use questions::{Elicited, InputRequired, Question};
pub use running::Listener;
pub use schema::Schema;
pub use server::{Server, ServerBuilder};
pub use service::Service;
pub use tasks::{StoreError, Task, TaskEvent};

/// What these hold is closures, or callers' data that does not belong in a log.
macro_rules! opaque_debug {
    ($($name:ident $(<$life:lifetime>)?),+) => {$(
        impl std::fmt::Debug for $name $(<$life>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )+};
}

opaque_debug!(Client, ClientBuilder, Context, Handles<'_>, Next, Response, Server, Service);
