//! Calls: requests that enter a handler, from admission to their one answer.

mod answer;
mod handle;
mod job;
mod origin;
mod outcome;
mod peer;
mod scheduler;
mod sink;
mod target;
mod tool_result;

pub(crate) use answer::invalid_arguments;
pub use handle::{Call, CompleteError};
pub(crate) use job::{Job, Request};
pub(crate) use origin::Origin;
pub use outcome::{CancelReason, Outcome, Output};
pub(crate) use peer::{Handshake, Peer, Pending};
pub use scheduler::{CallInfo, CallState};
pub(crate) use scheduler::{SMALL_MESSAGE_BYTES, Scheduler};
pub(crate) use sink::Sink;
pub(crate) use target::Target;
pub use target::{Handler, Kind};
