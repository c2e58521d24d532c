//! What the calls of one client share: a stdio stream, a legacy session or an in-memory connection.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use tokio::sync::{mpsc, watch};
use trunnion_protocol::json::Raw;
use trunnion_protocol::level::Level;
use trunnion_protocol::message::IdKey;
use trunnion_protocol::revision::Revision;

use super::Sink;

/// A request that has not been answered yet.
pub(crate) trait Pending: Send + Sync {
    /// The client no longer wants it, so nothing more is sent for it.
    fn withdraw(&self);
}

/// What a legacy client said in `initialize`.
#[derive(Clone)]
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

/// Takes a client's responses, each with the id of the server's request.
type Responses = mpsc::UnboundedSender<(u64, String)>;

pub(crate) struct Peer {
    pub handshake: OnceLock<Handshake>,
    /// As set by `logging/setLevel`.
    pub log_level: Mutex<Level>,
    in_flight: Mutex<BTreeMap<Label, Arc<dyn Pending>>>,
    /// Where a legacy client hears what belongs to none of its requests.
    pub news: Arc<dyn Sink>,
    /// Whether `notifications/initialized` has come.
    is_initialized: watch::Sender<bool>,
    /// Who waits for the response to each of the server's requests.
    asked: Mutex<HashMap<u64, Responses>>,
}

impl Peer {
    pub fn new(news: Arc<dyn Sink>) -> Arc<Self> {
        Arc::new(Self {
            handshake: OnceLock::new(),
            log_level: Mutex::new(Level::Info),
            in_flight: Mutex::default(),
            news,
            is_initialized: watch::Sender::new(false),
            asked: Mutex::default(),
        })
    }

    pub fn set_initialized(&self) {
        self.is_initialized.send_replace(true);
    }

    pub fn is_initialized(&self) -> bool {
        *self.is_initialized.borrow()
    }

    pub async fn initialized(&self) {
        _ = self.is_initialized.subscribe().wait_for(|&is_initialized| is_initialized).await;
    }

    pub fn tell(&self, notification: String) {
        self.news.notify(notification);
    }

    pub(super) fn expect_response(&self, id: u64, to: Responses) {
        self.asked.lock().insert(id, to);
    }

    pub(super) fn expected_responses(&self) -> usize {
        self.asked.lock().len()
    }

    /// Tells whether the response was still expected.
    pub(super) fn forget_response(&self, id: u64) -> bool {
        self.asked.lock().remove(&id).is_some()
    }

    /// Hands a client's response to the call that asked. Tells whether one was waiting for it.
    pub fn respond(&self, response: Raw<'_>) -> bool {
        let Some(id) = response.get("id").and_then(Raw::as_i64).map(i64::cast_unsigned) else { return false };
        let sender = self.asked.lock().remove(&id);
        sender.map(|sender| sender.send((id, response.text().to_owned()))).is_some()
    }

    /// Withdraws the requests that a cancellation's `params` name. Tells whether there were any.
    pub fn cancel(&self, params: Raw<'_>) -> bool {
        let requests =
            params.get("requestId").and_then(IdKey::of).map(|id| self.in_flight(&id)).unwrap_or_default();
        requests.iter().for_each(|request| request.withdraw());
        !requests.is_empty()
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
