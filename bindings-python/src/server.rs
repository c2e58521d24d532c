//! The server and its running transports.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyString;
use trunnion::host::{self, Handler, Host, Kind, SetupError, SetupErrorKind, Transport};

use crate::client::Client;
use crate::countdown::Countdown;
use crate::exchange::{Arrival, Exchange};
use crate::inbox::{Event, Inbox, Place, Queues};
use crate::later::{Later, unless_refused};
use crate::values::escaped;

const DEFAULT_WORKERS: usize = 64;
/// The time that the event loop has to notice the end of input. A handler may be blocking it for good.
const LOOP_PATIENCE: Duration = Duration::from_secs(1);

#[pyclass(frozen, module = "trunnion._native")]
pub struct Server {
    host: Host,
    route: Arc<Route>,
    process: u32,
}

/// A forked child has none of the threads that closing its parent's store would wait for.
impl Drop for Server {
    fn drop(&mut self) {
        if self.process != std::process::id() {
            std::mem::forget(self.host.clone());
        }
    }
}

/// Handlers are known here by number alone, which leaves every Python object in sight of the cycle collector.
#[derive(Default)]
struct Route {
    queues: RwLock<Option<Arc<Queues>>>,
    released: Mutex<Vec<u64>>,
}

struct Registration {
    route: Arc<Route>,
    handler: u64,
    place: Place,
}

impl Registration {
    fn deliver(&self, call: host::Call) {
        let queues = self.route.queues.read().clone();
        if let Some(queues) = queues {
            queues.deliver(call, self.handler, self.place);
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.route.released.lock().push(self.handler);
    }
}

#[pymethods]
impl Server {
    #[new]
    fn new(options: &str) -> PyResult<Self> {
        let host = Host::new(options).map_err(exception)?;
        Ok(Self { host, route: Arc::default(), process: std::process::id() })
    }

    #[getter]
    fn name(&self) -> &str {
        &self.host.config().name
    }

    fn set_script(&self, path: PathBuf) {
        self.host.set_script(&path);
    }

    fn define(
        &self,
        kind: &str,
        definition: &Bound<'_, PyString>,
        handler: (u64, bool),
        visible: Option<(u64, bool)>,
        replace: bool,
    ) -> PyResult<()> {
        let (handler, visible) = (self.handler(handler), visible.map(|test| self.guard(test)));
        self.host
            .define(parse_kind(kind)?, &escaped(definition)?, handler, visible, replace)
            .map_err(exception)
    }

    fn set_token_verifier(&self, hook: (u64, bool)) {
        self.host.set_token_verifier(self.guard(hook));
    }

    /// Sends the audit trail to each inbox from now on, where it has to be read.
    fn send_audit(&self) {
        let route = self.route.clone();
        self.host.set_audit_sink(Box::new(move |events| {
            let mailbox = route.queues.read().as_ref().map(|queues| queues.audit.clone());
            if let Some(mailbox) = mailbox {
                mailbox.send(events.to_vec());
            }
        }));
    }

    fn set_state_codec(&self, seal: (u64, bool), unseal: (u64, bool)) -> PyResult<()> {
        self.host.set_state_codec(self.handler(seal), self.handler(unseal)).map_err(exception)
    }

    fn set_state_principal(&self, hook: (u64, bool)) {
        self.host.set_state_principal(self.handler(hook));
    }

    fn remove(&self, kind: &str, key: &str) -> PyResult<bool> {
        self.host.remove(parse_kind(kind)?, key).map_err(exception)
    }

    /// The handlers that no definition or call has needed since this was last asked.
    fn take_released(&self) -> Vec<u64> {
        std::mem::take(&mut self.route.released.lock())
    }

    fn notify_list_changed(&self, kind: &str) -> PyResult<()> {
        parse_kind(kind).map(|kind| self.host.notify_list_changed(kind))
    }

    fn notify_resource_updated(&self, uri: &str) {
        self.host.notify_resource_updated(uri);
    }

    fn calls(&self) -> String {
        self.host.calls_json()
    }

    fn cancel_call(&self, id: u64) -> bool {
        self.host.cancel_call(id)
    }

    fn task_log(&self, id: &Bound<'_, PyString>) -> PyResult<Later> {
        Ok(Later::new(self.host.task_log(&escaped(id)?), unless_refused))
    }

    /// A new inbox, to which all calls go from now on.
    fn open_inbox(&self) -> PyResult<Inbox> {
        let config = self.host.config();
        let inbox = Inbox::new(config.workers.unwrap_or(DEFAULT_WORKERS), config.tasks.concurrency)?;
        *self.route.queues.write() = Some(inbox.queues.clone());
        Ok(inbox)
    }

    /// The HTTP address to serve, given the one that the code asked for. `None` is stdio.
    fn address_for_run(&self, asked: Option<String>) -> Option<String> {
        match self.host.transport_for_run(asked.map_or(Transport::Stdio, Transport::Http)) {
            Transport::Stdio | Transport::Mount => None,
            Transport::Http(address) => Some(address),
        }
    }

    /// With `ends_process`, a transport that ends without being told to starts the countdown to the exit.
    fn start(
        &self,
        py: Python<'_>,
        inbox: &Inbox,
        listener: u64,
        address: Option<String>,
        ends_process: bool,
    ) -> PyResult<Serving> {
        let ends_process = Arc::new(AtomicBool::new(ends_process));
        let countdown = Arc::<Countdown>::default();
        let on_stopped = {
            let (events, ends_process, countdown) =
                (inbox.queues.events.clone(), ends_process.clone(), countdown.clone());
            move || {
                let announce = || _ = events.push(Event::Stopped(listener));
                if ends_process.load(Ordering::SeqCst) {
                    countdown.run(LOOP_PATIENCE, announce);
                }
                announce();
            }
        };
        let serving =
            py.detach(|| self.host.start(&address.map_or(Transport::Stdio, Transport::Http), on_stopped));
        Ok(Serving { serving: serving.map_err(exception)?, ends_process, countdown })
    }

    fn mount(&self, py: Python<'_>) -> PyResult<Serving> {
        let serving = py.detach(|| self.host.start(&Transport::Mount, || {})).map_err(exception)?;
        Ok(Serving { serving, ends_process: Arc::default(), countdown: Arc::default() })
    }

    fn connect(&self, py: Python<'_>, inbox: &Inbox, listener: u64, options: &str) -> PyResult<Client> {
        let on_message = inbox.messages_to(listener);
        let client = py.detach(|| self.host.connect(options, on_message)).map_err(exception)?;
        Ok(Client::connected(client, inbox))
    }
}

impl Server {
    fn handler(&self, (handler, in_thread): (u64, bool)) -> Handler {
        self.register(handler, if in_thread { Place::Worker } else { Place::Loop })
    }

    fn guard(&self, (handler, in_thread): (u64, bool)) -> Handler {
        self.register(handler, if in_thread { Place::Guard } else { Place::Loop })
    }

    fn register(&self, handler: u64, place: Place) -> Handler {
        let registration = Registration { route: self.route.clone(), handler, place };
        Box::new(move |call| registration.deliver(call))
    }
}

#[pyclass(frozen, module = "trunnion._native")]
pub struct Serving {
    serving: host::Serving,
    ends_process: Arc<AtomicBool>,
    countdown: Arc<Countdown>,
}

#[pymethods]
impl Serving {
    fn stop(&self) {
        self.ends_process.store(false, Ordering::SeqCst);
        self.serving.stop();
    }

    /// Passes a request to a mount. The listener hears `hungry`, `part` and `broken`.
    fn exchange(&self, inbox: &Inbox, listener: u64, arrival: Arrival) -> PyResult<Exchange> {
        Exchange::begin(&self.serving, inbox, listener, arrival)
    }

    fn join(&self, py: Python<'_>) {
        py.detach(|| self.serving.join());
    }

    /// Changes the time that is left, if the process is counting down to its exit.
    fn exit_within(&self, seconds: u64) {
        self.countdown.reset(Duration::from_secs(seconds));
    }
}

fn parse_kind(name: &str) -> PyResult<Kind> {
    let kinds = [Kind::Tool, Kind::Resource, Kind::Prompt, Kind::Completion, Kind::Method];
    let kind = kinds.into_iter().find(|kind| kind.name() == name);
    kind.ok_or_else(|| PyValueError::new_err(format!("{name:?} is not a kind of definition")))
}

pub fn exception(fault: SetupError) -> PyErr {
    match fault.kind() {
        SetupErrorKind::Io => PyOSError::new_err(fault.to_string()),
        _ => PyValueError::new_err(fault.to_string()),
    }
}
