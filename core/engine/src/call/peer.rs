//! What the calls of one client share: a stdio stream, a legacy session or an in-memory connection.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use trunnion_protocol::level::Level;
use trunnion_protocol::message::IdKey;
use trunnion_protocol::revision::Revision;

/// A request that has not been answered yet.
pub(crate) trait Pending: Send + Sync {
    /// The client no longer wants it, so nothing more is sent for it.
    fn withdraw(&self);
}

/// What a legacy client said in `initialize`.
pub(crate) struct Handshake {
    pub revision: Revision,
    /// JSON text.
    pub client_info: Box<str>,
    /// JSON text.
    pub capabilities: Box<str>,
}

impl Handshake {
    /// The most that a client can have kept for the life of its connection.
    pub const MAX_BYTES: usize = 256 << 10;
}

/// A request's id, and a serial number because one session's POSTs may share an id.
type Label = (IdKey, u64);

pub(crate) struct Peer {
    pub handshake: OnceLock<Handshake>,
    /// As set by `logging/setLevel`.
    pub log_level: Mutex<Level>,
    in_flight: Mutex<BTreeMap<Label, Arc<dyn Pending>>>,
}

impl Peer {
    pub fn new() -> Arc<Self> {
        Arc::new(Self {
            handshake: OnceLock::new(),
            log_level: Mutex::new(Level::Info),
            in_flight: Mutex::default(),
        })
    }

    pub fn track(&self, id: IdKey, serial: u64, request: Arc<dyn Pending>) {
        self.in_flight.lock().insert((id, serial), request);
    }

    pub fn forget(&self, id: IdKey, serial: u64) {
        self.in_flight.lock().remove(&(id, serial));
    }

    pub fn in_flight(&self, id: &IdKey) -> Vec<Arc<dyn Pending>> {
        let in_flight = self.in_flight.lock();
        in_flight
            .range((id.clone(), 0)..=(id.clone(), u64::MAX))
            .map(|(_, request)| request.clone())
            .collect()
    }

    pub fn is_idle(&self) -> bool {
        self.in_flight.lock().is_empty()
    }

    pub fn withdraw_all(&self) {
        let mut requests: Vec<_> = self.in_flight.lock().iter().map(|((_, n), r)| (*n, r.clone())).collect();
        // Newest first, so that the end of one does not start another that is about to be withdrawn.
        requests.sort_unstable_by_key(|(serial, _)| std::cmp::Reverse(*serial));
        requests.iter().for_each(|(_, request)| request.withdraw());
    }
}
