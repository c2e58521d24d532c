//! Calls: requests that enter a handler, from admission to their one answer.

mod answer;
mod asking;
mod clock;
mod handle;
mod hooks;
mod job;
mod lanes;
mod origin;
mod outcome;
mod peer;
mod request;
mod round;
mod scheduler;
mod sink;
mod target;
mod tasking;
mod tool_result;

pub(crate) use answer::invalid_arguments;
pub use handle::{Call, CompleteError};
pub(crate) use hooks::{Codec, Hooks, hook_target, run_hook};
pub(crate) use job::Job;
pub(crate) use origin::Origin;
pub use outcome::{CancelReason, Outcome, Output};
pub(crate) use peer::{Handshake, Peer, Pending};
pub(crate) use request::Request;
pub use round::Interrupt;
pub(crate) use round::{Asking, Questions, Retry, Round, accept, check_answer};
pub use scheduler::{CallInfo, CallState};
pub(crate) use scheduler::{SMALL_MESSAGE_BYTES, Scheduler};
pub(crate) use sink::Sink;
pub(crate) use target::Target;
pub use target::{CallKind, CallKind as Kind, Handler};
pub(crate) use tasking::{Keeper, Maker, NewTask, Offer, TaskPolicy, TaskSupport, Tasking};
