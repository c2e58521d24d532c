//! One HTTP request of a mount.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use trunnion::host::{self, Queue, Route};

use crate::inbox::{Event, Inbox};
use crate::server::exception;

/// See [`host::Arrival`]. Without a `prefix`, the endpoint is at whatever path the request has.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Arrival {
    method: String,
    target: String,
    headers: Vec<(PyBackedBytes, PyBackedBytes)>,
    peer: Option<String>,
    local: Option<String>,
    is_tls: bool,
    prefix: Option<String>,
    path: Option<String>,
    principal: Option<String>,
}

/// Tells a call which request it came from, and Python when no further call can come from that one.
pub struct Origin {
    pub listener: u64,
    events: Arc<Queue<Event>>,
}

impl Drop for Origin {
    fn drop(&mut self) {
        _ = self.events.push(Event::Released(self.listener));
    }
}

#[pyclass(frozen, module = "trunnion._native")]
pub struct Exchange(host::Exchange);

impl Exchange {
    pub fn begin(serving: &host::Serving, inbox: &Inbox, listener: u64, given: Arrival) -> PyResult<Self> {
        let events = inbox.queues.events.clone();
        let origin = Origin { listener, events: events.clone() };
        let arrival = host::Arrival {
            method: &given.method,
            target: &given.target,
            headers: given.headers.iter().map(|(name, value)| (&**name, &**value)).collect(),
            peer: given.peer.as_deref(),
            local: given.local.as_deref(),
            is_tls: given.is_tls,
            route: given.prefix.map_or(Route::Any, |prefix| Route::Below { prefix, path: given.path }),
            principal: given.principal.as_deref(),
        };
        let tell = move |step| _ = events.push(Event::Step(listener, step));
        serving.exchange(arrival, origin, tell).map(Self).map_err(exception)
    }
}

#[pymethods]
impl Exchange {
    fn write(&self, piece: &[u8], more: bool) {
        self.0.write(piece.into(), more);
    }

    fn proceed(&self) {
        self.0.proceed();
    }

    fn close(&self) {
        self.0.close();
    }
}
