//! One call, as the Python layer sees it.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use trunnion::host::json::Raw;
use trunnion::host::{self, HandleOptions, Interrupt, Level, Outcome, Output, Queue};

use crate::exchange::Origin;
use crate::inbox::Event;
use crate::later::{Later, unless_interrupted, unless_refused};
use crate::values::{decode, escaped};

type Text<'py> = Bound<'py, PyString>;

/// A call's own id will not do: a call that asks is entered several times under it.
static NEXT_WATCH: AtomicU64 = AtomicU64::new(0);

#[pyclass(frozen, module = "trunnion._native")]
pub struct Call {
    pub call: host::Call,
    /// The number under which the Python layer keeps the handler.
    #[pyo3(get)]
    pub handler: u64,
    pub events: Arc<Queue<Event>>,
}

#[pymethods]
impl Call {
    /// The arguments, or `None` if the call has been ended because its handler must not start.
    fn begin<'py>(&self, py: Python<'py>) -> Option<Bound<'py, PyAny>> {
        if self.cancelled() {
            self.complete_nothing();
            return None;
        }
        let refuse = |fault: &PyErr| {
            self.end(Outcome::InvalidArguments { path: "", message: &fault.value(py).to_string() });
        };
        decode(py, self.call.arguments()).inspect_err(refuse).ok()
    }

    /// Has a cancellation announced to the event loop, and gives the id that the announcement will carry.
    fn watch(&self) -> u64 {
        let (events, id) = (self.events.clone(), NEXT_WATCH.fetch_add(1, Ordering::Relaxed));
        self.call.on_cancel(move |_| _ = events.push_urgent(Event::Cancelled(id)));
        id
    }

    /// The listener of the mounted request that made this call.
    #[getter]
    fn origin(&self) -> Option<u64> {
        self.call.extension::<Arc<Origin>>().map(|origin| origin.listener)
    }

    #[getter]
    fn cancelled(&self) -> bool {
        self.call.cancel_reason().is_some()
    }

    #[getter]
    fn suspended(&self) -> bool {
        self.call.is_suspended()
    }

    #[getter]
    fn protocol_version(&self) -> &'static str {
        self.call.protocol_version()
    }

    #[getter]
    fn task_id(&self) -> Option<String> {
        self.call.task_id()
    }

    #[getter]
    fn kind(&self) -> &'static str {
        self.call.kind().name()
    }

    #[getter]
    fn name(&self) -> &str {
        self.call.name()
    }

    #[getter]
    fn uri(&self) -> Option<&str> {
        self.call.uri()
    }

    fn arguments<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        decode(py, self.call.arguments())
    }

    fn trace_context<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        decode_given(py, self.call.trace_context_json())
    }

    fn principal<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        decode_given(py, self.call.principal_json())
    }

    fn request_id<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        decode(py, self.call.request_id())
    }

    fn meta<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        decode(py, self.call.meta())
    }

    fn client_info<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.call.client_info().map(|info| decode(py, info)).transpose()
    }

    fn client_capabilities<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        decode(py, self.call.client_capabilities())
    }

    fn header_names(&self) -> Option<Vec<&str>> {
        Some(self.call.headers()?.keys().map(|name| name.as_str()).collect())
    }

    fn header(&self, name: &str) -> Option<String> {
        self.call.header(name)
    }

    fn report_progress(
        &self,
        progress: f64,
        total: Option<f64>,
        message: Option<Text<'_>>,
    ) -> PyResult<bool> {
        Ok(self.call.report_progress(progress, total, message.as_ref().map(escaped).transpose()?.as_deref()))
    }

    fn wants_log(&self, level: &str) -> PyResult<bool> {
        Ok(self.call.wants_log(parse_level(level)?))
    }

    fn log(&self, level: &str, logger: Option<&str>, data: &Text<'_>) -> PyResult<bool> {
        let sent = self.call.log(parse_level(level)?, logger, &escaped(data)?);
        sent.map_err(|fault| PyValueError::new_err(format!("the log's data has {fault}")))
    }

    fn close_stream(&self) {
        self.call.close_stream();
    }

    /// The answer, or `None` if the handler must unwind.
    fn ask<'py>(&self, key: Option<&str>, question: &Text<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        decode_given(question.py(), unless_suspended(self.call.ask(key, &escaped(question)?))?)
    }

    fn step_get(&self, key: &str) -> Later {
        Later::new(self.call.step_get(key), unless_interrupted)
    }

    fn step_put(&self, key: &str, result: &Text<'_>) -> PyResult<Later> {
        Ok(Later::new(self.call.step_put(key, &escaped(result)?), unless_interrupted))
    }

    /// Tells whether the handler may go on.
    fn continue_as_task(&self) -> PyResult<bool> {
        Ok(unless_suspended(self.call.continue_as_task())?.is_some())
    }

    fn set_status(&self, message: &Text<'_>) -> PyResult<()> {
        escaped(message).map(|message| self.call.set_status(&message))
    }

    fn input_responses<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        decode_given(py, self.call.input_responses())
    }

    fn request_state<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        decode_given(py, self.call.request_state())
    }

    fn handle_seal(&self, scope: &str, value: &Text<'_>, ttl: Option<f64>, once: bool) -> PyResult<Later> {
        let mut options = HandleOptions::default().once(once);
        if let Some(ttl) = ttl.map(Duration::try_from_secs_f64) {
            options = options.ttl(ttl.map_err(|fault| PyValueError::new_err(format!("ttl: {fault}")))?);
        }
        Ok(Later::new(self.call.handle_seal(scope, &escaped(value)?, options), unless_refused))
    }

    fn handle_open(&self, scope: &str, handle: &Text<'_>) -> PyResult<Later> {
        Ok(Later::new(self.call.handle_open(scope, &escaped(handle)?), unless_refused))
    }

    fn handle_revoke(&self, scope: &str) -> Later {
        Later::new(self.call.handle_revoke(scope), |revoked| unless_refused(revoked.map(|()| None)))
    }

    fn input_required(&self, requests: &Text<'_>, state: &Text<'_>) -> PyResult<()> {
        let (requests, state) = (escaped(requests)?, escaped(state)?);
        self.end(Outcome::InputRequired { requests: Some(&requests), state: Some(&state) });
        Ok(())
    }

    fn complete_nothing(&self) {
        self.end(Outcome::Complete(Output::Nothing));
    }

    /// Tells whether it could: text with a lone surrogate has to go as JSON.
    fn complete_text(&self, text: &Text<'_>) -> bool {
        text.to_str().map(|text| self.end(Outcome::Complete(Output::Text(text)))).is_ok()
    }

    fn complete_bytes(&self, data: &[u8]) {
        self.end(Outcome::Complete(Output::Bytes(data)));
    }

    fn complete_json(&self, json: &Text<'_>) -> PyResult<()> {
        escaped(json).map(|json| self.end(Outcome::Complete(Output::Json(&json))))
    }

    fn complete_content(&self, json: &Text<'_>) -> PyResult<()> {
        escaped(json).map(|json| self.end(Outcome::Complete(Output::Content(&json))))
    }

    fn complete_whole(&self, json: &Text<'_>) -> PyResult<()> {
        escaped(json).map(|json| self.end(Outcome::Complete(Output::Whole(&json))))
    }

    fn tool_error(&self, message: &Text<'_>, structured: Option<Text<'_>>) -> PyResult<()> {
        let structured = structured.as_ref().map(escaped).transpose()?;
        self.end(Outcome::ToolError { message: &escaped(message)?, structured: structured.as_deref() });
        Ok(())
    }

    fn rpc_error(&self, code: i64, message: &Text<'_>, data: Option<Text<'_>>) -> PyResult<()> {
        let data = data.as_ref().map(escaped).transpose()?;
        self.end(Outcome::RpcError { code, message: &escaped(message)?, data: data.as_deref() });
        Ok(())
    }

    fn invalid_arguments(&self, path: &Text<'_>, message: &Text<'_>) -> PyResult<()> {
        self.end(Outcome::InvalidArguments { path: &escaped(path)?, message: &escaped(message)? });
        Ok(())
    }

    fn refuse(&self, message: &Text<'_>) -> PyResult<()> {
        escaped(message).map(|message| self.end(Outcome::Refused(&message)))
    }

    fn resource_not_found(&self) {
        self.end(Outcome::ResourceNotFound);
    }

    fn fail(&self, detail: &Text<'_>) -> PyResult<()> {
        escaped(detail).map(|detail| self.end(Outcome::Bug(&detail)))
    }
}

impl Call {
    /// The engine has answered and logged an outcome that it refuses, and a late one needs neither.
    fn end(&self, outcome: Outcome<'_>) {
        _ = self.call.complete(outcome);
    }
}

/// Only a dispatcher that has gone lets go of a call without ending it. That must not become a task's result, so
/// the entry is kept until the engine stops and takes the task back.
impl Drop for Call {
    fn drop(&mut self) {
        if !self.call.is_complete() && self.call.task_id().is_some() {
            let kept = self.call.clone();
            self.call.on_cancel(move |_| drop(kept));
        }
    }
}

fn unless_suspended<T>(result: Result<T, Interrupt>) -> PyResult<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Interrupt::Suspended) => Ok(None),
        Err(Interrupt::Invalid(reason)) => Err(PyValueError::new_err(reason)),
    }
}

fn decode_given(py: Python<'_>, json: Option<String>) -> PyResult<Option<Bound<'_, PyAny>>> {
    json.map(|json| decode(py, Raw::scanned(&json))).transpose()
}

fn parse_level(name: &str) -> PyResult<Level> {
    Level::parse(name).ok_or_else(|| PyValueError::new_err(format!("{name:?} is not a log level")))
}
