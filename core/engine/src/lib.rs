//! One hardened engine for Model Context Protocol servers: write handlers, and every client can call them.
//!
#![doc = include_str!("../../../docs/rust.md")]
#![cfg_attr(not(windows), forbid(unsafe_code))]
#![cfg_attr(windows, deny(unsafe_code))]
#![warn(missing_docs)]

#[warn(missing_debug_implementations)]
mod api;
mod auth;
mod budget;
mod call;
mod catalog;
mod client;
pub mod config;
mod envelope;
mod error;
mod gateway;
#[doc(hidden)]
pub mod host;
mod later;
mod limit;
mod log;
mod net;
mod observe;
mod outlet;
mod principal;
mod relay;
mod schema;
mod server;
mod state;
mod store;
mod subscriptions;
mod system;
mod tasks;
mod text;
mod trace;
mod transport;
mod url;

#[cfg(feature = "schemars")]
pub use api::Json;
pub use api::{
    Arguments, Client, ClientBuilder, ClientError, CompletionRequest, Content, Context, Elicited, Error,
    Handles, InputRequired, IntoOutput, Listener, Message, Method, Next, Prompt, Question, Resource,
    Response, Result, Schema, Server, ServerBuilder, Service, StoreError, Task, TaskEvent, Tool, ToolResult,
};
pub use call::{CallInfo, CallKind, CallState, CancelReason};
pub use config::Config;
pub use error::{SetupError, SetupErrorKind};
pub use principal::Principal;
pub use state::HandleOptions;
pub use trace::TraceContext;
pub use transport::http::ResponseBody;
pub use trunnion_protocol::level::Level;
