//! The client's callback for the server's questions.

use std::ffi::c_void;
use std::sync::Arc;

use parking_lot::Mutex;
use trunnion::host::json::{self, Raw, Type};
use trunnion::host::{self, RpcError};

use super::Client;
use crate::boundary::status::{self, Status, TRUNNION_LATE, TRUNNION_OK};
use crate::boundary::{Error, Result, Str, guard, or_default, required, terminated};
use crate::user_data::{Finalizer, UserData};

const METHOD_NOT_FOUND: i64 = -32601;

type QuestionFunction = unsafe extern "C" fn(*mut Question, *mut c_void) -> Status;

/// Answers or rejects a server's question, which it borrows until it returns. If it does neither, the server
/// gets an error that names the status.
pub type QuestionCallback =
    Option<unsafe extern "C" fn(question: *mut Question, data: *mut c_void) -> Status>;

/// A server's question in a client's hands. Every string that it lends lives as long as it does.
pub struct Question {
    method: String,
    params: String,
    answer: Mutex<Option<host::Answer>>,
}

#[derive(Default)]
pub struct Answerer(Mutex<Option<Arc<(QuestionFunction, UserData)>>>);

impl Answerer {
    pub fn answer(&self, client: &host::Client, id: u64, question: Option<&str>) {
        let answer = match question.map(Raw::scanned) {
            Some(question) => self.call_back(question),
            None => Err(failure("No answer: too many questions are waiting for the client".into())),
        };
        client.answer(id, answer.as_deref().map_err(Clone::clone));
    }

    fn call_back(&self, request: Raw<'_>) -> host::Answer {
        let method = request.get_str("method").unwrap_or_default();
        let no_answer = |why: &str| failure(format!("No answer to {method}: {why}"));
        let Some(callback) = self.0.lock().clone() else {
            let why = "the client has no callback; set one with trunnion_client_set_question_callback";
            return Err(RpcError { code: METHOD_NOT_FOUND, ..no_answer(why) });
        };
        let params = terminated(request.get("params").unwrap_or(Raw::EMPTY_OBJECT).text());
        let mut question = Question { method: terminated(&method), params, answer: Mutex::default() };
        // SAFETY: C gave this function for this data, and the question outlives it.
        let status = unsafe { callback.0(&raw mut question, callback.1.pointer()) };
        question.answer.into_inner().unwrap_or_else(|| {
            let name = status::name(status).trim_end_matches('\0');
            let advice = if status == TRUNNION_OK { " without trunnion_question_answer" } else { "" };
            Err(no_answer(&format!("the callback returned {name}{advice}")))
        })
    }
}

impl Question {
    fn settle(&self, answer: host::Answer) -> Result {
        let mut first = self.answer.lock();
        if first.is_some() {
            return Err(Error::new(TRUNNION_LATE, "the question was answered before"));
        }
        *first = Some(answer);
        Ok(())
    }
}

fn failure(message: String) -> RpcError {
    RpcError { message, ..RpcError::internal() }
}

/// Has `callback` answer the server's questions, in any revision. A server asks only what the client's option
/// `capabilities` declares, such as {"elicitation": {}, "sampling": {}, "roots": {}}. It takes the place of an
/// earlier callback, and NULL removes that.
///
/// It runs only inside trunnion_client_request, _wait and _watch. Any thread that waits may get any request's
/// question, and several may be answering at once. Up to 64 MiB of questions are kept for them; more are
/// refused. `finalizer` runs in the last function to use the callback, or in trunnion_client_free.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_client_set_question_callback(
    client: Option<&Client>,
    callback: QuestionCallback,
    data: *mut c_void,
    finalizer: Finalizer,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || {
        let data = UserData::new(data, finalizer);
        let current = &required(client, "client")?.answerer.0;
        let new = callback.map(|callback| Arc::new((callback, data)));
        // Its finalizer runs with the lock let go of.
        let _earlier = std::mem::replace(&mut *current.lock(), new);
        Ok(())
    })
}

/// What is asked: "elicitation/create", "sampling/createMessage" or "roots/list". Later versions may add more.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_question_method(question: Option<&Question>) -> Str {
    or_default(|| Some(Str::lend(&question?.method)))
}

/// The question's parameters, as a JSON object.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_question_params(question: Option<&Question>) -> Str {
    or_default(|| Some(Str::lend(&question?.params)))
}

/// Answers with the protocol's result, a JSON object such as {"action": "decline"}. It is sent when the
/// callback returns. The first answer or rejection counts, and a later one is TRUNNION_LATE.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_question_answer(question: Option<&Question>, result: Str) -> Status {
    guard(None, || {
        let result = json::scan(result.text("result")?, json::MAX_DEPTH)?;
        if !result.is(Type::Object) {
            return Err(Error::invalid("the result must be an object"));
        }
        required(question, "question")?.settle(Ok(result.text().into()))
    })
}

/// Answers with a JSON-RPC error, and optionally JSON text as its data.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_question_reject(
    question: Option<&Question>,
    code: i64,
    message: Str,
    data: Str,
) -> Status {
    guard(None, || {
        let data = data.optional("data")?.map(|data| json::scan(data, json::MAX_DEPTH)).transpose()?;
        let data = data.map(|data| data.text().into());
        required(question, "question")?.settle(Err(RpcError {
            code,
            data,
            ..failure(message.text("message")?.into())
        }))
    })
}
