//! A client, of a server in this process or elsewhere.

use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use trunnion::host::{self, Answer, Dialling, Queue, RpcError, SetupError, SetupErrorKind};

use crate::inbox::{Event, Inbox};
use crate::server::exception;
use crate::values::escaped;

#[pyclass(frozen, module = "trunnion._native")]
pub struct Client {
    connection: Arc<Connection>,
    /// The attempt to connect, and what hangs up at its end. Closing holds this lock, so a second close waits too.
    attempt: Mutex<Option<(Dialling, Receiver<()>)>>,
    events: Arc<Queue<Event>>,
    /// A forked child has none of the threads that closing waits for, and the connection is not its own.
    process: u32,
}

#[derive(Default)]
struct Connection {
    client: Mutex<Option<host::Client>>,
    /// The revision, and what the server said of itself.
    introduction: OnceLock<(&'static str, String)>,
}

impl Connection {
    fn keep(&self, client: host::Client) {
        _ = self.introduction.set((client.protocol_version(), client.introduction().into()));
        *self.client.lock() = Some(client);
    }
}

impl Client {
    pub fn connected(client: host::Client, inbox: &Inbox) -> Self {
        let own = Self::new(inbox);
        own.connection.keep(client);
        own
    }

    fn new(inbox: &Inbox) -> Self {
        let (connection, attempt) = Default::default();
        Self { connection, attempt, events: inbox.queues.events.clone(), process: std::process::id() }
    }

    fn with<T>(&self, work: impl FnOnce(&host::Client) -> T) -> Option<T> {
        self.connection.client.lock().as_ref().map(work)
    }

    fn answer_to(&self, listener: u64) -> impl FnOnce(Answer) + Send + use<> {
        let events = self.events.clone();
        move |answer| _ = events.push(Event::Answer(listener, answer))
    }

    fn introduced(&self) -> PyResult<&(&'static str, String)> {
        self.connection
            .introduction
            .get()
            .ok_or_else(|| PyRuntimeError::new_err("the client is not connected"))
    }
}

#[pymethods]
impl Client {
    /// Returns at once. The listener `outcome` then hears `connected`, or `invalid` or `unreachable` and the reason.
    #[staticmethod]
    fn dial(inbox: &Inbox, listener: u64, outcome: u64, options: &str) -> PyResult<Self> {
        let (own, (until_over, over)) = (Self::new(inbox), mpsc::channel());
        let (connection, events) = (own.connection.clone(), own.events.clone());
        let on_connected = move |client: Result<host::Client, SetupError>| {
            let verdict = match client.map(|client| connection.keep(client)) {
                Ok(()) => ("connected", None),
                Err(fault) if fault.kind() == SetupErrorKind::Io => ("unreachable", Some(fault.to_string())),
                Err(fault) => ("invalid", Some(fault.to_string())),
            };
            _ = events.push(Event::Verdict(outcome, verdict));
            drop(until_over);
        };
        let dialling = host::Client::dial(options, inbox.messages_to(listener), on_connected);
        *own.attempt.lock() = Some((dialling.map_err(exception)?, over));
        Ok(own)
    }

    #[getter]
    fn protocol_version(&self) -> PyResult<&'static str> {
        Ok(self.introduced()?.0)
    }

    #[getter]
    fn introduction(&self) -> PyResult<&str> {
        Ok(&self.introduced()?.1)
    }

    /// Gives the request's id, or `None` if the client is closed.
    fn request(&self, listener: u64, method: &str, params: &Bound<'_, PyString>) -> PyResult<Option<u64>> {
        let params = escaped(params)?;
        Ok(self.with(|client| client.request(method, &params, self.answer_to(listener))))
    }

    fn watch(&self, listener: u64, uris: &Bound<'_, PyString>) -> PyResult<Option<u64>> {
        let uris = escaped(uris)?;
        Ok(self.with(|client| client.watch(&uris, self.answer_to(listener))))
    }

    fn answer(&self, question: u64, result: &Bound<'_, PyString>) -> PyResult<()> {
        let result = escaped(result)?;
        self.with(|client| client.answer(question, Ok(&result)));
        Ok(())
    }

    fn refuse(
        &self,
        question: u64,
        code: i64,
        message: &Bound<'_, PyString>,
        data: Option<Bound<'_, PyString>>,
    ) -> PyResult<()> {
        let mut error = RpcError::new(code, escaped(message)?.into_owned());
        error.data = data.as_ref().map(escaped).transpose()?.map(Into::into);
        self.with(|client| client.answer(question, Err(error)));
        Ok(())
    }

    fn cancel(&self, id: u64) {
        self.with(|client| client.cancel(id));
    }

    /// Gives up connecting, or ends the connection, and waits for the server to have let go.
    fn close(&self, py: Python<'_>) {
        if self.process != std::process::id() {
            return;
        }
        py.detach(|| {
            let mut attempt = self.attempt.lock();
            if let Some((dialling, over)) = attempt.take() {
                drop(dialling);
                _ = over.recv();
            }
            let client = self.connection.client.lock().take();
            drop(client);
        });
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget((self.connection.clone(), self.attempt.get_mut().take()));
        }
    }
}
