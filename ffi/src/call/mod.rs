//! A call as C holds it, from entering the handler to letting go.

mod arguments;
mod context;
mod handles;
mod index;
mod middleware;
mod questions;
mod reading;
mod results;
mod tasks;

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_void;
use std::sync::Arc;

use parking_lot::Mutex;
use trunnion::host::json::Raw;
use trunnion::host::{self, Interrupt, Outcome, Output};

use self::index::Index;
pub use self::middleware::Middleware;
use crate::boundary::status::{
    self, Status, TRUNNION_HANDLE_REFUSED, TRUNNION_OK, TRUNNION_OUT_OF_RANGE, TRUNNION_SUSPENDED,
};
use crate::boundary::{Error, Result, Str, guard, or_default, required, terminated};
use crate::user_data::Entrusted;

const NOTHING: Outcome<'_> = Outcome::Complete(Output::Nothing);
const UNANSWERED_ADVICE: &str = "a call was not answered: use trunnion_call_complete_* before the handler returns, \
    or keep the call with trunnion_call_retain and answer before trunnion_call_free";

/// Handles one call, which it borrows until it returns. It completes the call, or retains it to do so later,
/// and returns TRUNNION_OK. A call that is let go of unanswered gives the client the error -32603.
///
/// Any other status fails an unanswered call as a bug: the cause goes to the log and the client gets a
/// generic error. But the status is ignored after a cancellation or a TRUNNION_SUSPENDED, and the client is
/// told the cause of a TRUNNION_HANDLE_REFUSED or TRUNNION_OUT_OF_RANGE that a function gave for this call.
pub type Handler = Option<unsafe extern "C" fn(call: *mut Call, data: *mut c_void) -> Status>;

pub struct Binding {
    handler: unsafe extern "C" fn(*mut Call, *mut c_void) -> Status,
    data: Arc<Entrusted>,
    role: Role,
}

pub enum Role {
    /// A definition's handler, behind its server's middleware.
    Definition {
        middleware: Arc<Middleware>,
        message_bytes: usize,
    },
    /// A verifier or a `visible` test. The engine takes the JSON that it answers with as text.
    Judge,
    Hook,
}

/// One request in a handler's hands. Every string that it lends lives as long as it does, so it holds one
/// copy of each distinct text that has been read through it.
pub struct Call {
    inner: host::Call,
    binding: Arc<Binding>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    arguments: Index,
    /// Terminated copies of what C has read. Reading the same thing again adds nothing.
    lent: BTreeMap<Lent, String>,
    /// Likewise for text that is not the request's, such as answers and handles.
    kept: BTreeSet<String>,
    /// The content blocks added so far, as a JSON array that lacks its end.
    blocks: String,
    /// The latest failure with each status, the newest last. One explains the status that a handler passes on.
    faults: Vec<Fault>,
    /// Whether a function that answers has failed.
    has_failed_to_answer: bool,
    /// Whether a function has given `TRUNNION_SUSPENDED`.
    was_suspended: bool,
    is_in_middleware: bool,
}

/// A failure, and the argument that it was about.
type Fault = (Error, Option<String>);

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Lent {
    /// Text of the request's, by address and length.
    Verbatim(usize, usize),
    /// A JSON string of the request's, by address.
    Decoded(usize),
    Header(String),
    Client(String),
    Principal(String),
    Trace(String),
}

impl Binding {
    pub fn new(handler: Handler, name: &str, data: &Arc<Entrusted>, role: Role) -> Result<Self> {
        Ok(Self { handler: required(handler, name)?, data: data.clone(), role })
    }

    /// What the engine calls to have the handler entered on the program's threads.
    pub fn queueing(self) -> host::Handler {
        let binding = Arc::new(self);
        Box::new(move |call| binding.data.executor.start_call(binding.clone(), call))
    }

    pub fn enter(self: Arc<Self>, inner: host::Call) {
        if inner.cancel_reason().is_some() {
            _ = inner.complete(NOTHING);
            return;
        }
        let call = Arc::new(Call { inner, binding: self, state: Mutex::default() });
        match &call.binding.role {
            Role::Definition { middleware, .. } if !middleware.admits(&call) => {}
            _ => call.binding.run(&call),
        }
    }

    fn run(&self, call: &Arc<Call>) {
        // SAFETY: C gave this function for this data, and `call` outlives the borrow.
        call.fail_with(unsafe { (self.handler)(Arc::as_ptr(call).cast_mut(), self.data.pointer()) });
    }
}

impl Call {
    fn fail_with(&self, status: Status) {
        if status == TRUNNION_OK || self.inner.is_complete() {
            return;
        }
        if self.state.lock().was_suspended {
            return self.unwind();
        }
        let fault = self.state.lock().take_fault(status);
        let name = status::name(status).trim_end_matches('\0');
        let culprit = if self.state.lock().is_in_middleware { "a hook" } else { "its handler" };
        let mut detail = format!("{culprit} returned the status {status} ({name})");
        if let Some((error, pointer)) = &fault {
            detail.extend(pointer.iter().map(|pointer| format!(" for {pointer:?}")));
            detail.extend([": ", error.message()]);
        }
        _ = self.inner.complete(match &fault {
            _ if self.inner.cancel_reason().is_some() => NOTHING,
            Some((error, Some(path))) if status == TRUNNION_OUT_OF_RANGE => {
                Outcome::InvalidArguments { path, message: error.message() }
            }
            Some((error, None)) if matches!(status, TRUNNION_OUT_OF_RANGE | TRUNNION_HANDLE_REFUSED) => {
                Outcome::ToolError { message: error.message(), structured: None }
            }
            _ => Outcome::Bug(&detail),
        });
    }

    /// Ends a suspended entry without a word in the log. A task can be lost before its call is cancelled, and
    /// must not look as if it had succeeded.
    fn unwind(&self) {
        let message = &Interrupt::Suspended.to_string();
        _ = self.inner.complete(Outcome::ToolError { message, structured: None });
    }

    /// Logs C's own cure for a mistake whose cause the engine logs. A hook's failures are never explained.
    fn advise(&self, cure: &str) {
        if matches!(self.binding.role, Role::Definition { .. }) {
            host::log_error(cure);
        }
    }

    /// Keeps a failure for `fail_with`, and gives one with the same status.
    fn remember(&self, error: Error, pointer: Option<&str>) -> Error {
        let (status, mut state) = (error.status, self.state.lock());
        state.was_suspended |= status == TRUNNION_SUSPENDED;
        state.take_fault(status);
        state.faults.push((error, pointer.map(Into::into)));
        Error::new(status, "")
    }

    fn lend<T: AsRef<str>>(&self, key: Lent, make: impl FnOnce() -> Result<T>) -> Result<Str> {
        Ok(Str::lend(match self.state.lock().lent.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(terminated(make()?.as_ref())),
        }))
    }

    fn keep(&self, text: &str) -> Str {
        let (text, kept) = (terminated(text), &mut self.state.lock().kept);
        let lent = Str::lend(kept.get(&text).unwrap_or(&text));
        // A string's bytes stay where they are when it moves, and an equal one that is there is not replaced.
        kept.insert(text);
        lent
    }

    /// `text` must be the request's own, so that its address names it.
    fn lend_verbatim(&self, text: &str) -> Result<Str> {
        self.lend(Lent::Verbatim(text.as_ptr().addr(), text.len()), || Ok(text))
    }

    fn lend_decoded(&self, value: Raw<'_>) -> Result<Str> {
        self.lend(Lent::Decoded(value.text().as_ptr().addr()), || crate::json::string(value))
    }
}

impl State {
    fn take_fault(&mut self, status: Status) -> Option<Fault> {
        let index = self.faults.iter().position(|fault| fault.0.status == status)?;
        Some(self.faults.remove(index))
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.state.get_mut().was_suspended {
            self.unwind();
        } else if !self.inner.is_complete() && self.inner.cancel_reason().is_none() {
            self.advise(UNANSWERED_ADVICE);
        }
    }
}

/// Runs an export on a call.
fn guard_call(call: Option<&Call>, export: impl FnOnce(&Call) -> Result) -> Status {
    guard(None, || {
        let call = required(call, "call")?;
        export(call).map_err(|error| call.remember(error, None))
    })
}

/// Runs an export that answers a call.
fn guard_answer(call: Option<&Call>, export: impl FnOnce(&Call) -> Result) -> Status {
    guard_call(call, |call| export(call).inspect_err(|_| call.state.lock().has_failed_to_answer = true))
}

/// Runs an export that reads something from a call.
fn guard_read<T>(call: Option<&Call>, out: Option<&mut T>, read: impl FnOnce(&Call) -> Result<T>) -> Status {
    guard_call(call, |call| {
        let out = required(out, "the output")?;
        *out = read(call)?;
        Ok(())
    })
}

/// Keeps a call beyond its handler's return, to be used and completed from any thread. Gives `call`, which
/// you must pass to trunnion_call_free. Until it is completed or freed it counts against `limits.calls`, or
/// in a task against `tasks.concurrency`, even after a cancellation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trunnion_call_retain(call: *mut Call) -> *mut Call {
    // SAFETY: C has the call from `Binding::enter`, and holds a count or a borrow of it.
    or_default(|| (!call.is_null()).then(|| unsafe { Arc::increment_strong_count(call) }));
    call
}

/// Does to a retained call what returning `status` from its handler would do, so that a thread of your own
/// can pass on a failure. It does nothing for TRUNNION_OK, or if the call was answered before.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_fail_with(call: Option<&Call>, status: Status) {
    or_default(|| call.map(|call| call.fail_with(status)));
}

/// Why the latest function that failed for this call did so, on whichever thread. It is empty if none has.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_error_message(call: Option<&Call>) -> Str {
    or_default(|| {
        let message = call?.state.lock().faults.last()?.0.message().to_owned();
        Some(call?.keep(&message))
    })
}

/// Undoes one trunnion_call_retain. Completing a call does not free it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trunnion_call_free(call: *mut Call) {
    // SAFETY: C gives up a count that `trunnion_call_retain` made.
    or_default(|| (!call.is_null()).then(|| unsafe { Arc::decrement_strong_count(call) }));
}
