//! Telling clients of changes: modern `subscriptions/listen` streams and legacy connections alike.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use trunnion_protocol::error::RpcError;
use trunnion_protocol::json::{Object, Raw, Type, quoted};
use trunnion_protocol::message::IdKey;
use trunnion_protocol::method::List;
use trunnion_protocol::outgoing::{self, Responder};
use trunnion_protocol::params::{self, SUBSCRIPTION_ID};
use trunnion_protocol::revision::Revision;

use crate::budget::Charge;
use crate::call::{Origin, Peer, Pending, Sink};

/// The URIs of one subscription, each counted with `URI_OVERHEAD`.
const MAX_URI_BYTES: usize = 1 << 20;
const URI_OVERHEAD: usize = 64;

const LIST_FLAGS: [(&str, List); 3] = [
    ("toolsListChanged", List::Tools),
    ("promptsListChanged", List::Prompts),
    ("resourcesListChanged", List::Resources),
];

type Registry = Mutex<BTreeMap<u64, Arc<Subscription>>>;

#[derive(Default)]
pub(crate) struct Subscriptions {
    open: Arc<Registry>,
}

pub(crate) struct Subscription {
    serial: u64,
    registry: Weak<Registry>,
    origin: Arc<Origin>,
    sink: Arc<dyn Sink>,
    /// The id of the `subscriptions/listen` request as JSON text. A legacy connection has none.
    listen_id: Option<Box<str>>,
    peer: Option<Arc<Peer>>,
    /// `None` once closed. Held while sending, so that nothing follows the end.
    filter: Mutex<Option<Filter>>,
    _charge: Charge,
}

/// What a client wants to hear of.
#[derive(Default)]
pub(crate) struct Filter {
    lists: Vec<List>,
    uris: BTreeSet<String>,
    uri_bytes: usize,
    /// A legacy client that has not finished its handshake is told nothing.
    muted: bool,
}

impl Filter {
    /// The part of a `subscriptions/listen` filter that will be delivered.
    pub fn read(params: Raw<'_>, lists_change: bool) -> Result<Self, RpcError> {
        let wanted = params::required_object("params.notifications", params.get("notifications"))?;
        let mut filter = Self::default();
        for (flag, list) in LIST_FLAGS {
            let is_wanted = wanted.given(flag).map_or(Some(false), Raw::as_bool);
            if is_wanted.ok_or_else(|| RpcError::invalid_params(format!("{flag} must be a boolean")))?
                && lists_change
            {
                filter.lists.push(list);
            }
        }
        let uris = wanted.given("resourceSubscriptions").unwrap_or(Raw::scanned("[]"));
        if !uris.is(Type::Array) {
            return Err(RpcError::invalid_params("resourceSubscriptions must be a list"));
        }
        for uri in uris.items() {
            filter.add_uri(&params::required_string("each of resourceSubscriptions", Some(uri))?)?;
        }
        Ok(filter)
    }

    pub fn for_legacy(lists_change: bool) -> Self {
        let lists = LIST_FLAGS.iter().filter(|_| lists_change).map(|(_, list)| *list).collect();
        Self { lists, muted: true, ..Self::default() }
    }

    pub fn unmute(&mut self) {
        self.muted = false;
    }

    pub fn add_uri(&mut self, uri: &str) -> Result<(), RpcError> {
        if !self.uris.contains(uri) {
            if self.uri_bytes + uri.len() + URI_OVERHEAD > MAX_URI_BYTES {
                return Err(RpcError::invalid_params("Too many resources in one subscription"));
            }
            self.uri_bytes += uri.len() + URI_OVERHEAD;
            self.uris.insert(uri.to_owned());
        }
        Ok(())
    }

    pub fn remove_uri(&mut self, uri: &str) {
        if self.uris.remove(uri) {
            self.uri_bytes -= uri.len() + URI_OVERHEAD;
        }
    }

    fn to_json(&self) -> String {
        Object::build(|filter| {
            for (flag, _) in LIST_FLAGS.iter().filter(|(_, list)| self.lists.contains(list)) {
                filter.scalar(flag, true);
            }
            if !self.uris.is_empty() {
                filter.array("resourceSubscriptions", self.uris.iter().map(|uri| quoted(uri)));
            }
        })
    }
}

impl Subscriptions {
    /// Opens a subscription, and acknowledges it if it answers a `subscriptions/listen` with `listen_id`.
    pub fn open(
        &self,
        filter: Filter,
        listen_id: Option<Raw<'_>>,
        peer: Option<Arc<Peer>>,
        origin: &Arc<Origin>,
        sink: Arc<dyn Sink>,
    ) -> Arc<Subscription> {
        let acknowledged = filter.to_json();
        let subscription = Arc::new(Subscription {
            _charge: origin
                .scheduler
                .inbound
                .charge(filter.uri_bytes + listen_id.map_or(0, |id| 2 * id.text().len())),
            serial: origin.scheduler.next_serial(),
            registry: Arc::downgrade(&self.open),
            origin: origin.clone(),
            sink,
            listen_id: listen_id.map(|id| id.text().into()),
            peer,
            filter: Mutex::new(Some(filter)),
        });
        // Locked until it is acknowledged: no news comes before that, and none after it is missed.
        let quiet = subscription.filter.lock();
        self.open.lock().insert(subscription.serial, subscription.clone());
        if let Some((peer, id)) = subscription.label() {
            peer.track(id, subscription.serial, subscription.clone());
        }
        if listen_id.is_some() {
            let method = "notifications/subscriptions/acknowledged";
            subscription.send(method, |params| params.json("notifications", &acknowledged));
        }
        drop(quiet);
        // The transport may have closed all its subscriptions just before this one was registered.
        if origin.is_stopping() {
            subscription.close(true);
        }
        subscription
    }

    /// How many are open in all.
    pub fn count(&self) -> usize {
        self.open.lock().len()
    }

    pub fn list_changed(&self, list: List) {
        self.publish(|filter| filter.lists.contains(&list), list.changed_notification(), |_| {});
    }

    pub fn resource_updated(&self, uri: &str) {
        let method = "notifications/resources/updated";
        self.publish(|filter| filter.uris.contains(uri), method, |params| params.string("uri", uri));
    }

    /// Ends the subscriptions of a transport that is stopping.
    pub fn close_all(&self, origin: &Arc<Origin>) {
        self.all().iter().filter(|open| Arc::ptr_eq(&open.origin, origin)).for_each(|open| open.close(true));
    }

    fn publish(&self, wants: impl Fn(&Filter) -> bool, method: &str, fill: impl Fn(&mut Object<'_>)) {
        for subscription in self.all() {
            let filter = subscription.filter.lock();
            let is_wanted = filter.as_ref().is_some_and(|filter| !filter.muted && wants(filter));
            let has_missed_news = is_wanted && !subscription.send(method, &fill);
            drop(filter);
            // Its end tells the client to catch up and listen again.
            if has_missed_news && subscription.listen_id.is_some() {
                subscription.close(true);
            }
        }
    }

    fn all(&self) -> Vec<Arc<Subscription>> {
        self.open.lock().values().cloned().collect()
    }
}

impl Subscription {
    /// Changes the filter, unless the subscription is closed.
    pub fn change<R>(&self, change: impl FnOnce(&mut Filter) -> R) -> Option<R> {
        self.filter.lock().as_mut().map(change)
    }

    fn send(&self, method: &str, fill: impl FnOnce(&mut Object<'_>)) -> bool {
        self.sink.announce(outgoing::notification(method, |params| {
            fill(params);
            if let Some(meta) = self.meta() {
                params.json("_meta", &meta);
            }
        }))
    }

    fn close(&self, tell_client: bool) {
        if self.filter.lock().take().is_none() {
            return;
        }
        if let Some(registry) = self.registry.upgrade() {
            registry.lock().remove(&self.serial);
        }
        if let Some((peer, id)) = self.label() {
            peer.forget(id, self.serial);
        }
        let (Some(id), Some(meta)) = (&self.listen_id, self.meta()) else { return };
        if !tell_client {
            return self.sink.finish(None);
        }
        let responder =
            Responder { id, revision: Revision::NEWEST, server_info: &self.origin.scheduler.server_info };
        self.sink.finish(responder.try_result(Some(Raw::scanned(&meta)), |_| Ok::<(), ()>(())).ok());
        if self.origin.multiplexed {
            self.send("notifications/cancelled", |params| params.json("requestId", id));
        }
    }

    fn meta(&self) -> Option<String> {
        self.listen_id.as_ref().map(|id| Object::build(|meta| meta.json(SUBSCRIPTION_ID, id)))
    }

    fn label(&self) -> Option<(&Peer, IdKey)> {
        Some((self.peer.as_deref()?, IdKey::of(Raw::scanned(self.listen_id.as_deref()?))?))
    }
}

impl Pending for Subscription {
    fn withdraw(&self) {
        self.close(false);
    }
}
