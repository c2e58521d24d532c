//! The ways to answer a call.

use std::ffi::c_void;

use trunnion::host::json::{self, Object};
use trunnion::host::{CompleteError, Outcome, Output, media_block};

use super::{Call, Role, guard_answer, guard_call};
use crate::boundary::status::{Status, TRUNNION_INVALID_RESULT, TRUNNION_LATE};
use crate::boundary::{Error, Result, Str, bytes_at};

const NO_PLACE_FOR_BLOCKS: &str =
    "it added content blocks, and then gave a result that has no place for them";
const MALFORMED_ADVICE: &str = "trunnion_call_complete_json takes one JSON value: escape the text in it with \
    trunnion_json_quote, or give plain text to trunnion_call_complete_text";

impl From<CompleteError> for Error {
    fn from(fault: CompleteError) -> Self {
        let status = if fault == CompleteError::Late { TRUNNION_LATE } else { TRUNNION_INVALID_RESULT };
        Self::new(status, fault.to_string())
    }
}

impl Call {
    pub(super) fn end(&self, outcome: Outcome<'_>) -> Result {
        Ok(self.inner.complete(outcome)?)
    }

    fn succeed(&self, output: Output<'_>) -> Result {
        let mut state = self.state.lock();
        let (mut blocks, is_in_middleware) = (std::mem::take(&mut state.blocks), state.is_in_middleware);
        drop(state);
        if is_in_middleware {
            return self.reject("a hook gave a result, which only the handler can");
        }
        let output = match (output, &self.binding.role) {
            (Output::Json(verdict), Role::Judge) => Output::Text(verdict.trim()),
            _ => output,
        };
        if blocks.is_empty() {
            return self.end(Outcome::Complete(output));
        }
        match output {
            Output::Nothing => {}
            Output::Text(text) => blocks.extend([",", &text_block(text)]),
            _ => return self.reject(NO_PLACE_FOR_BLOCKS),
        }
        self.end(Outcome::Complete(Output::Content(&(blocks + "]"))))
    }

    fn reject(&self, detail: &str) -> Result {
        self.end(Outcome::Bug(detail))?;
        Err(CompleteError::Invalid(detail.into()).into())
    }

    fn add_block(&self, block: &str) -> Result {
        if self.inner.is_complete() || self.inner.cancel_reason().is_some() {
            return Err(CompleteError::Late.into());
        }
        let Role::Definition { message_bytes, .. } = self.binding.role else {
            return self.reject("it added a content block, which only a definition's handler can");
        };
        let mut state = self.state.lock();
        if state.blocks.len() + block.len() >= message_bytes {
            state.blocks = String::new();
            drop(state);
            return self.reject(&format!("its blocks are larger than limits.message_bytes, {message_bytes}"));
        }
        let separator = if state.blocks.is_empty() { "[" } else { "," };
        state.blocks.extend([separator, block]);
        Ok(())
    }

    /// # Safety
    /// As for [`bytes_at`].
    unsafe fn add_media(&self, kind: &str, data: *const c_void, len: usize, mime_type: Str) -> Result {
        // SAFETY: the caller's promise.
        let bytes = unsafe { bytes_at(data, len, "data") }?;
        self.add_block(&media_block(kind, bytes, mime_type.text("mime_type")?))
    }
}

fn text_block(text: &str) -> String {
    Object::build(|block| {
        block.string("type", "text");
        block.string("text", text);
    })
}

/// Answers with text: a tool's text block, a resource's text, or a prompt's user message. It follows any
/// blocks that were added.
///
/// Like every way to answer, it gives TRUNNION_LATE and sends nothing if the call was answered or cancelled
/// before. After TRUNNION_INVALID_ARGUMENT the call is still open; after any other status it is not.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_complete_text(call: Option<&Call>, text: Str) -> Status {
    guard_answer(call, |call| call.succeed(Output::Text(text.text("text")?)))
}

/// Answers with a JSON value: a tool's structured content, which also goes as text and is wrapped as
/// {"result": ...} if it is a number, boolean or array; a resource's JSON text; a prompt's messages; a
/// completion's array of strings, or {values, total, hasMore}; or a method's result object.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_complete_json(call: Option<&Call>, json: Str) -> Status {
    guard_answer(call, |call| {
        let json = json.text("json")?;
        call.succeed(Output::Json(json)).inspect_err(|fault| {
            if fault.status == TRUNNION_INVALID_RESULT && json::scan(json, json::MAX_DEPTH).is_err() {
                call.advise(MALFORMED_ADVICE);
            }
        })
    })
}

/// Answers the read of a resource with binary data.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trunnion_call_complete_bytes(
    call: Option<&Call>,
    data: *const c_void,
    len: usize,
) -> Status {
    // SAFETY: C passes `len` bytes.
    guard_answer(call, |call| call.succeed(Output::Bytes(unsafe { bytes_at(data, len, "data") }?)))
}

/// Answers with the blocks that were added, or with an empty result if there are none.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_complete_content(call: Option<&Call>) -> Status {
    guard_answer(call, |call| call.succeed(Output::Nothing))
}

/// Answers with nothing. That is an empty result from a definition's handler, a bad token from a verifier, and
/// nobody from the hook of trunnion_server_set_state_principal.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_complete_empty(call: Option<&Call>) -> Status {
    guard_answer(call, |call| {
        let has_blocks = !call.state.lock().blocks.is_empty();
        if has_blocks { call.reject(NO_PLACE_FOR_BLOCKS) } else { call.succeed(Output::Nothing) }
    })
}

/// Answers with the protocol's whole result object, such as {"content": [...], "structuredContent": {...}}.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_complete(call: Option<&Call>, result: Str) -> Status {
    guard_answer(call, |call| call.succeed(Output::Whole(result.text("result")?)))
}

/// Adds a text block to a tool's result, or a user message to a prompt's. Blocks are sent by
/// trunnion_call_complete_content or _text. An error discards them. Any other result is
/// TRUNNION_INVALID_RESULT, and so is the block that takes them beyond `limits.message_bytes`.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_add_text(call: Option<&Call>, text: Str) -> Status {
    guard_call(call, |call| call.add_block(&text_block(text.text("text")?)))
}

/// Adds an image block, from the bytes of the image's file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trunnion_call_add_image(
    call: Option<&Call>,
    data: *const c_void,
    len: usize,
    mime_type: Str,
) -> Status {
    // SAFETY: C passes `len` bytes.
    guard_call(call, |call| unsafe { call.add_media("image", data, len, mime_type) })
}

/// Adds an audio block, from the bytes of the sound's file.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn trunnion_call_add_audio(
    call: Option<&Call>,
    data: *const c_void,
    len: usize,
    mime_type: Str,
) -> Status {
    // SAFETY: C passes `len` bytes.
    guard_call(call, |call| unsafe { call.add_media("audio", data, len, mime_type) })
}

/// Adds any of the protocol's content blocks as JSON text, such as a resource or a link to one.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_add_content(call: Option<&Call>, block: Str) -> Status {
    guard_call(call, |call| call.add_block(json::scan(block.text("block")?, json::MAX_DEPTH)?.text()))
}

/// Answers with a failure that the model should see, and optionally JSON text as its structured content.
/// Outside a tool it is the error -32603 with this message.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_tool_error(call: Option<&Call>, message: Str, structured: Str) -> Status {
    guard_answer(call, |call| {
        let (message, structured) = (message.text("message")?, structured.optional("structured")?);
        call.end(Outcome::ToolError { message, structured })
    })
}

/// Answers with a JSON-RPC error, and optionally JSON text as its data.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_rpc_error(call: Option<&Call>, code: i64, message: Str, data: Str) -> Status {
    guard_answer(call, |call| {
        call.end(Outcome::RpcError { code, message: message.text("message")?, data: data.optional("data")? })
    })
}

/// Answers that this caller may not make this call: the error -33003, with this message.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_refuse(call: Option<&Call>, message: Str) -> Status {
    guard_answer(call, |call| call.end(Outcome::Refused(message.text("message")?)))
}

/// Rejects the argument at a JSON Pointer, in the same form as the input schema would.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_reject_argument(call: Option<&Call>, pointer: Str, message: Str) -> Status {
    guard_answer(call, |call| {
        call.end(Outcome::InvalidArguments {
            path: pointer.text("pointer")?,
            message: message.text("message")?,
        })
    })
}

/// Answers that the resource being read does not exist.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_resource_not_found(call: Option<&Call>) -> Status {
    guard_answer(call, |call| call.end(Outcome::ResourceNotFound))
}

/// Fails the call as a bug: `detail` goes to the log, and the client gets a generic error.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_call_fail(call: Option<&Call>, detail: Str) -> Status {
    guard_answer(call, |call| call.end(Outcome::Bug(detail.text("detail")?)))
}
