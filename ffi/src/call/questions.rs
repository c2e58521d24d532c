//! Asking the client, steps, and rounds built by hand.

use trunnion::host::json::{Raw, quoted};
use trunnion::host::{Interrupt, Outcome};

use super::{Call, guard_answer, guard_call, guard_read};
use crate::boundary::status::{Status, TRUNNION_SUSPENDED};
use crate::boundary::{Error, Result, Str};

impl From<Interrupt> for Error {
    fn from(interrupt: Interrupt) -> Self {
        match interrupt {
            Interrupt::Suspended => Self::new(TRUNNION_SUSPENDED, interrupt.to_string()),
            Interrupt::Invalid(reason) => Self::invalid(reason),
        }
    }
}

impl Call {
    fn keep_found(&self, text: Option<String>, what: &str) -> Result<Str> {
        text.map(|text| self.keep(&text)).ok_or_else(|| Error::not_found(format!("there is no {what}")))
    }
}

/// After a question the handler starts again from the top, with a new trunnion_call, in every revision. Put
/// earlier effects, and changing values that a question quotes, in a step.
///
/// Gives the client's answer, the protocol's result as JSON text, for trunnion_call_read_*. Until there is
/// one it gives TRUNNION_SUSPENDED: return that, or free a retained call, and the question is sent. From
/// then on, whatever the call is answered with is ignored, and further questions go in the same round.
///
/// `question` is {method, params} of "elicitation/create", "sampling/createMessage" or "roots/list". Without
/// the optional `key` it is known by its content. TRUNNION_INVALID_ARGUMENT if it is malformed, if the key
/// names another question, or outside a tool, prompt or resource.
///
/// A third member, `approvers`, is an array of the subjects who answer in place of the caller. Such a
/// question can only be asked in a task.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_ask(
    call: Option<&Call>,
    key: Str,
    question: Str,
    out: Option<&mut Str>,
) -> Status {
    guard_read(call, out, |call| {
        Ok(call.keep(&call.inner.ask(key.optional("key")?, question.text("question")?)?))
    })
}

/// Gives the JSON text that was recorded under `key`, in this entry into the handler or an earlier one. Only
/// on TRUNNION_NOT_FOUND should you do the work, and record it. TRUNNION_SUSPENDED takes the place of that
/// after an unanswered question. A client that sends a request twice makes the work run twice.
///
/// A task whose lease is in doubt waits here for the store, and gets TRUNNION_SUSPENDED if it has been
/// cancelled or taken over.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_step_get(call: Option<&Call>, key: Str, out: Option<&mut Str>) -> Status {
    guard_read(call, out, |call| call.keep_found(call.inner.step_get(key.text("key")?).wait()?, "such step"))
}

/// Records a step's result, which is any JSON text, for the entries that follow. The first result under a key
/// stands. Steps and answers must fit in `limits.journal_bytes`.
///
/// In a task it returns when the result is in the store, however long that is away; or with
/// TRUNNION_SUSPENDED if the task has been cancelled, taken over or handed back.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_step_put(call: Option<&Call>, key: Str, result: Str) -> Status {
    guard_call(call, |call| {
        call.inner.step_put(key.text("key")?, result.text("result")?).wait()?;
        Ok(())
    })
}

/// Answers with a round built by hand, after which the handler starts again from the top. `requests` is a
/// JSON object of {method, params} by key. `state` is any text, which the engine seals. One of the two may be
/// left out.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_input_required(call: Option<&Call>, requests: Str, state: Str) -> Status {
    guard_answer(call, |call| {
        let (requests, state) = (requests.optional("requests")?, state.optional("state")?.map(quoted));
        call.end(Outcome::InputRequired { requests, state: state.as_deref() })
    })
}

/// Gives the answers to a round built by hand, as a JSON object by key, or TRUNNION_NOT_FOUND. Only their
/// shape has been checked, and any of them may be missing.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_input_responses(call: Option<&Call>, out: Option<&mut Str>) -> Status {
    guard_read(call, out, |call| call.keep_found(call.inner.input_responses(), "input response"))
}

/// Gives the `state` that the previous entry passed to trunnion_call_input_required, or TRUNNION_NOT_FOUND.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_request_state(call: Option<&Call>, out: Option<&mut Str>) -> Status {
    guard_read(call, out, |call| {
        let state =
            call.inner.request_state().ok_or_else(|| Error::not_found("there is no request state"))?;
        Ok(call.keep(&crate::json::string(Raw::scanned(&state))?))
    })
}
