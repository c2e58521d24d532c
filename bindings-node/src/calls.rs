//! What JavaScript can do with a running call. On a finished one, each method does nothing.

use napi::Result;
use napi_derive::napi;
use trunnion::host::json::{self, Object};
use trunnion::host::{Call, Level, Outcome, Output};

use crate::engine::{Engine, thrown};
use crate::events::{Event, reason_name};

/// What the text given to `finish` is.
#[napi]
pub enum Ending {
    Nothing,
    Text,
    Json,
    Content,
    Whole,
    ToolError,
    RpcError,
    InvalidArguments,
    ResourceNotFound,
    Bug,
    InputRequired,
    Refused,
}

#[napi]
impl Engine {
    /// `detail` is an error's JSON data, the path of an invalid argument, or a round's state. Gives the
    /// reason if the call had been cancelled.
    #[napi(catch_unwind)]
    pub fn finish(
        &self,
        call: i64,
        ending: Ending,
        text: String,
        detail: Option<String>,
        code: Option<i64>,
    ) -> Option<&'static str> {
        let (text, detail) = (text.as_str(), detail.as_deref());
        let outcome = match ending {
            Ending::Nothing => Outcome::Complete(Output::Nothing),
            Ending::Text => Outcome::Complete(Output::Text(text)),
            Ending::Json => Outcome::Complete(Output::Json(text)),
            Ending::Content => Outcome::Complete(Output::Content(text)),
            Ending::Whole => Outcome::Complete(Output::Whole(text)),
            Ending::ToolError => Outcome::ToolError { message: text, structured: detail },
            Ending::RpcError => {
                Outcome::RpcError { code: code.unwrap_or_default(), message: text, data: detail }
            }
            Ending::InvalidArguments => {
                Outcome::InvalidArguments { path: detail.unwrap_or(""), message: text }
            }
            Ending::ResourceNotFound => Outcome::ResourceNotFound,
            Ending::Bug => Outcome::Bug(text),
            Ending::InputRequired => Outcome::InputRequired { requests: Some(text), state: detail },
            Ending::Refused => Outcome::Refused(text),
        };
        self.complete(call, outcome)
    }

    #[napi(catch_unwind)]
    pub fn finish_with_bytes(&self, call: i64, bytes: &[u8]) -> Option<&'static str> {
        self.complete(call, Outcome::Complete(Output::Bytes(bytes)))
    }

    #[napi(catch_unwind)]
    pub fn cancel_reason(&self, call: i64) -> Option<&'static str> {
        self.with_call(call, Call::cancel_reason)?.map(reason_name)
    }

    /// Asks for an event when the call is cancelled.
    #[napi(catch_unwind)]
    pub fn watch(&self, call: i64) {
        let (events, id) = (self.events.clone(), call.cast_unsigned());
        self.with_call(call, |call| {
            call.on_cancel(move |reason| _ = events.push_urgent(Event::Cancelled { call: id, reason }));
        });
    }

    /// All that is known of the request and its client, as a JSON object.
    #[napi(catch_unwind)]
    pub fn request_details(&self, call: i64) -> Option<String> {
        self.with_call(call, request_details)
    }

    #[napi(catch_unwind)]
    pub fn report_progress(&self, call: i64, done: f64, total: Option<f64>, message: Option<String>) -> bool {
        self.with_call(call, |call| call.report_progress(done, total, message.as_deref())).unwrap_or(false)
    }

    #[napi(catch_unwind)]
    pub fn wants_log(&self, call: i64, level: String) -> Result<bool> {
        let level = level_of(&level)?;
        Ok(self.with_call(call, |call| call.wants_log(level)).unwrap_or(false))
    }

    #[napi(catch_unwind)]
    pub fn log(&self, call: i64, level: String, data: String, logger: Option<String>) -> Result<bool> {
        let level = level_of(&level)?;
        let sent = self.with_call(call, |call| call.log(level, logger.as_deref(), &data));
        sent.unwrap_or(Ok(false)).map_err(|fault| thrown(format!("the log's data has {fault}")))
    }

    #[napi(catch_unwind)]
    pub fn close_stream(&self, call: i64) {
        self.with_call(call, Call::close_stream);
    }
}

impl Engine {
    pub(crate) fn with_call<T>(&self, call: i64, action: impl FnOnce(&Call) -> T) -> Option<T> {
        self.running.borrow().get(&call.cast_unsigned()).map(action)
    }

    fn complete(&self, call: i64, outcome: Outcome<'_>) -> Option<&'static str> {
        self.watchdog.left(call.cast_unsigned());
        let call = self.running.borrow_mut().remove(&call.cast_unsigned())?;
        // The engine has answered and logged an outcome that it refuses.
        call.complete(outcome).err().and_then(|_| call.cancel_reason()).map(reason_name)
    }
}

fn level_of(name: &str) -> Result<Level> {
    Level::parse(name).ok_or_else(|| thrown(format!("{name:?} is not a logging level")))
}

fn request_details(call: &Call) -> String {
    Object::build(|details| {
        details.json("requestId", call.request_id().text());
        details.json("meta", call.meta().text());
        details.string("protocolVersion", call.protocol_version());
        details.json("clientCapabilities", call.client_capabilities().text());
        if let Some(info) = call.client_info() {
            details.json("clientInfo", info.text());
        }
        if let Some(principal) = call.principal_json() {
            details.json("principal", &principal);
        }
        if let Some(trace) = call.trace_context_json() {
            details.json("traceContext", &trace);
        }
        if let Some(responses) = call.input_responses() {
            details.json("inputResponses", &responses);
        }
        if let Some(state) = call.request_state() {
            details.json("requestState", &state);
        }
        if let Some(headers) = call.headers() {
            let pairs = headers.keys().map(|name| {
                let value = call.header(name.as_str()).unwrap_or_default();
                format!("[{},{}]", json::quoted(name.as_str()), json::quoted(&value))
            });
            details.array("headers", pairs);
        }
    })
}
