//! Telling clients of changes: modern `subscriptions/listen` streams and legacy connections alike.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher as _, RandomState};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use trunnion_protocol::error::RpcError;
use trunnion_protocol::json::{Object, Raw, Type, quoted};
use trunnion_protocol::message::IdKey;
use trunnion_protocol::method::{List, Method};
use trunnion_protocol::outgoing::{self, Reply, Responder};
use trunnion_protocol::params::{self, SUBSCRIPTION_ID};
use trunnion_protocol::revision::Revision;
use trunnion_protocol::task::TaskId;

use crate::auth::{Access, Verdict};
use crate::budget::{Budget, Charge};
use crate::call::{Origin, Peer, Pending, Sink};
use crate::catalog::{Catalog, Definition};
use crate::principal::Principal;

/// The URIs of one subscription, each counted with `URI_OVERHEAD`.
const MAX_URI_BYTES: usize = 1 << 20;
const URI_OVERHEAD: usize = 64;

const LIST_FLAGS: [(&str, List); 3] = [
    ("toolsListChanged", List::Tools),
    ("promptsListChanged", List::Prompts),
    ("resourcesListChanged", List::Resources),
];

const READ: &str = "resources/read";

/// Its lock may be taken while a filter's is held, but not the other way round.
#[derive(Default)]
struct Registry {
    by_serial: BTreeMap<u64, Arc<Subscription>>,
    /// The hash of each URI with the serial number of each subscription to it, so that news costs only its hearers.
    by_uri: BTreeSet<(u64, u64)>,
    hasher: RandomState,
}

#[derive(Clone)]
pub(crate) struct Subscriptions {
    open: Arc<Mutex<Registry>>,
    access: Arc<Access>,
    catalog: Arc<Catalog>,
    /// Rises whenever the resources that clients want to hear of may have changed.
    pub edition: watch::Sender<u64>,
}

pub(crate) struct Subscription {
    serial: u64,
    registry: Weak<Mutex<Registry>>,
    edition: watch::Sender<u64>,
    origin: Arc<Origin>,
    pub sink: Arc<dyn Sink>,
    /// The id of the `subscriptions/listen` request as JSON text. A legacy connection has none.
    listen_id: Option<Box<str>>,
    peer: Option<Arc<Peer>>,
    /// `None` once closed. Held while sending, so that nothing follows the end.
    filter: Mutex<Option<Filter>>,
    ended: Notify,
    _charge: Charge,
}

/// Legacy HTTP sessions in a shared store hear later than the rest, since another replica may have changed them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hearers {
    All,
    Sessions,
    AllButSessions,
}

/// What a client wants to hear of.
#[derive(Default)]
pub(crate) struct Filter {
    /// By the latest token that has been seen.
    pub caller: Option<Arc<Principal>>,
    lists: Vec<List>,
    uris: BTreeSet<String>,
    uri_bytes: usize,
    /// What has joined or left `uris` since the registry was told.
    changed_uris: Vec<String>,
    /// For the URIs that a legacy client has added.
    added: Option<Charge>,
    /// Nothing is told before the acknowledgement, or before a legacy client has finished its handshake.
    muted: bool,
}

impl Filter {
    /// The part of a `subscriptions/listen` filter that will be delivered.
    pub fn read(params: Raw<'_>, lists_change: bool) -> Result<Self, RpcError> {
        let wanted = params::required_object("params.notifications", params.get("notifications"))?;
        let mut filter = Self { muted: true, ..Self::default() };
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

    pub fn uris(&self) -> &BTreeSet<String> {
        &self.uris
    }

    pub fn add_uri(&mut self, uri: &str) -> Result<(), RpcError> {
        if !self.uris.contains(uri) {
            if self.uri_bytes + uri.len() + URI_OVERHEAD > MAX_URI_BYTES {
                return Err(RpcError::invalid_params("Too many resources in one subscription"));
            }
            self.uri_bytes += uri.len() + URI_OVERHEAD;
            self.uris.insert(uri.to_owned());
            self.changed_uris.push(uri.to_owned());
        }
        Ok(())
    }

    pub fn remove_uri(&mut self, uri: &str) {
        if let Some(uri) = self.uris.take(uri) {
            self.uri_bytes -= uri.len() + URI_OVERHEAD;
            self.changed_uris.push(uri);
        }
    }

    fn to_json(&self, tasks: Option<&[TaskId]>) -> String {
        Object::build(|filter| {
            for (flag, _) in LIST_FLAGS.iter().filter(|(_, list)| self.lists.contains(list)) {
                filter.scalar(flag, true);
            }
            if !self.uris.is_empty() {
                filter.array("resourceSubscriptions", self.uris.iter().map(|uri| quoted(uri)));
            }
            tasks
                .iter()
                .for_each(|ids| filter.array("taskIds", ids.iter().map(|id| quoted(&id.to_string()))));
        })
    }
}

impl Registry {
    fn note(&mut self, serial: u64, uri: &str, is_wanted: bool) {
        let entry = (self.hasher.hash_one(uri), serial);
        _ = if is_wanted { self.by_uri.insert(entry) } else { self.by_uri.remove(&entry) };
    }

    fn subscribers_to(&self, uri: &str) -> Vec<Arc<Subscription>> {
        let hash = self.hasher.hash_one(uri);
        let entries = self.by_uri.range((hash, 0)..=(hash, u64::MAX));
        entries.filter_map(|(_, serial)| self.by_serial.get(serial).cloned()).collect()
    }
}

impl Hearers {
    fn among(self, open: Vec<Arc<Subscription>>) -> impl Iterator<Item = Arc<Subscription>> {
        open.into_iter().filter(move |one| self == Self::All || one.is_session() == (self == Self::Sessions))
    }
}

impl Subscriptions {
    pub fn new(access: Arc<Access>, catalog: Arc<Catalog>) -> Self {
        Self { open: Arc::default(), access, catalog, edition: watch::Sender::new(0) }
    }

    /// Leaves out what could never be delivered. What a definition hides stays in, as what does not exist does.
    pub fn narrow(&self, filter: &mut Filter) {
        let (access, caller) = (&self.access, filter.caller.as_deref());
        filter.lists.retain(|&list| access.may_use(list_method(list), caller));
        filter.uris.retain(|uri| access.may_use(READ, caller) && access.admits_uri(uri));
    }

    /// Opens a subscription. One that answers a `subscriptions/listen` with `listen_id` is still to be acknowledged.
    pub fn open(
        &self,
        filter: Filter,
        listen_id: Option<Raw<'_>>,
        peer: Option<Arc<Peer>>,
        origin: &Arc<Origin>,
        sink: Arc<dyn Sink>,
        budget: &Arc<Budget>,
    ) -> Arc<Subscription> {
        let life =
            filter.caller.as_ref().filter(|_| listen_id.is_some()).and_then(|caller| caller.life_left());
        let subscription = Arc::new(Subscription {
            _charge: budget.charge(filter.uri_bytes + listen_id.map_or(0, |id| 2 * id.text().len())),
            serial: origin.scheduler.next_serial(),
            registry: Arc::downgrade(&self.open),
            edition: self.edition.clone(),
            origin: origin.clone(),
            sink,
            listen_id: listen_id.map(|id| id.text().into()),
            peer,
            filter: Mutex::new(Some(filter)),
            ended: Notify::new(),
        });
        self.open.lock().by_serial.insert(subscription.serial, subscription.clone());
        // The registry learns of its URIs as of any later ones.
        subscription.change(|_| ());
        if let Some((peer, id)) = subscription.label() {
            peer.track(id, subscription.serial, subscription.clone());
        }
        if let Some(life) = life {
            let subscription = subscription.clone();
            origin.runtime.spawn(async move {
                _ = tokio::time::timeout(life, subscription.closed()).await;
                subscription.close(true);
            });
        }
        // The transport may have closed all its subscriptions just before this one was registered.
        if origin.is_stopping() {
            subscription.close(true);
        }
        subscription
    }

    /// How many are open in all.
    pub fn count(&self) -> usize {
        self.open.lock().by_serial.len()
    }

    pub fn list_changed(&self, list: List, to: Hearers) {
        self.list_changed_for(list, to, |_| true);
    }

    pub fn list_changed_for(&self, list: List, to: Hearers, concerns: impl Fn(Option<&Principal>) -> bool) {
        let wants = |filter: &Filter| {
            let caller = filter.caller.as_deref();
            filter.lists.contains(&list) && concerns(caller) && self.access.may_use(list_method(list), caller)
        };
        to.among(self.all())
            .for_each(|subscription| subscription.deliver(wants, list.changed_notification(), |_| {}));
    }

    pub fn touch(&self) {
        self.edition.send_modify(|edition| *edition += 1);
    }

    /// The resources that clients want to hear of and could read now, each with who wants it.
    pub fn readable_uris(&self) -> Vec<(Option<Arc<Principal>>, String)> {
        let wanted = self
            .all()
            .into_iter()
            .filter_map(|open| open.change(|filter| (filter.caller.clone(), filter.uris.clone())));
        let wanted = wanted.flat_map(|(caller, uris)| uris.into_iter().map(move |uri| (caller.clone(), uri)));
        wanted
            .filter(|(caller, uri)| {
                self.may_read(uri, self.catalog.resolve(uri).unzip().0.as_deref(), caller.as_deref())
            })
            .collect()
    }

    pub fn resource_updated(&self, uri: &str, to: Hearers) {
        self.resource_updated_for(uri, to, |_| true);
    }

    /// Of the callers whom it `concerns`, only those hear of it who could read it now.
    pub fn resource_updated_for(
        &self,
        uri: &str,
        to: Hearers,
        concerns: impl Fn(Option<&Principal>) -> bool,
    ) {
        let definition =
            std::cell::LazyCell::new(|| self.catalog.resolve(uri).map(|(definition, _)| definition));
        let may_read = |filter: &Filter| {
            let caller = filter.caller.as_deref();
            filter.uris.contains(uri) && concerns(caller) && self.may_read(uri, definition.as_deref(), caller)
        };
        let subscribers = self.open.lock().subscribers_to(uri);
        for subscription in to.among(subscribers) {
            let Some(caller) =
                subscription.change(|filter| may_read(filter).then(|| filter.caller.clone())).flatten()
            else {
                continue;
            };
            let (access, uri, origin) = (self.access.clone(), uri.to_owned(), subscription.origin.clone());
            let missed = subscription.clone();
            let tell = move || {
                subscription.deliver(
                    |_| true,
                    "notifications/resources/updated",
                    |params| params.string("uri", &uri),
                )
            };
            match definition.clone().filter(|definition| definition.visible.is_some()) {
                None => tell(),
                Some(_) if origin.scheduler.is_crowded_aside() => missed.lose_news(),
                Some(tested) => drop(
                    origin
                        .runtime
                        .clone()
                        .spawn(async move { access.is_visible(&tested, caller, &origin).await.then(tell) }),
                ),
            }
        }
    }

    /// Some changes are not known.
    pub fn news_missed(&self) {
        self.all().iter().for_each(|open| open.lose_news());
    }

    /// Ends the subscriptions of a transport that is stopping.
    pub fn close_all(&self, origin: &Arc<Origin>) {
        self.all().iter().filter(|open| Arc::ptr_eq(&open.origin, origin)).for_each(|open| open.close(true));
    }

    fn may_read(&self, uri: &str, definition: Option<&Definition>, caller: Option<&Principal>) -> bool {
        self.access.may_use(READ, caller)
            && self.access.admits_uri(uri)
            && definition.is_none_or(|definition| self.access.judge(definition, caller) == Verdict::Allowed)
    }

    fn all(&self) -> Vec<Arc<Subscription>> {
        self.open.lock().by_serial.values().cloned().collect()
    }
}

impl Subscription {
    /// Changes the filter, unless the subscription is closed.
    pub fn change<R>(&self, change: impl FnOnce(&mut Filter) -> R) -> Option<R> {
        let mut open = self.filter.lock();
        let filter = open.as_mut()?;
        let outcome = change(filter);
        if !filter.changed_uris.is_empty()
            && let Some(registry) = self.registry.upgrade()
        {
            for uri in std::mem::take(&mut filter.changed_uris) {
                registry.lock().note(self.serial, &uri, filter.uris.contains(&uri));
            }
            self.edition.send_modify(|edition| *edition += 1);
        }
        Some(outcome)
    }

    pub fn subscribe(&self, uri: &str, budget: &Arc<Budget>) -> Result<(), RpcError> {
        if budget.is_spent() {
            return Err(RpcError::at_capacity("limits.buffered_bytes"));
        }
        let add = |filter: &mut Filter| {
            filter.add_uri(uri).map(|()| filter.added = Some(budget.charge(filter.uri_bytes)))
        };
        self.change(add).unwrap_or(Ok(()))
    }

    pub fn unsubscribe(&self, uri: &str, budget: &Arc<Budget>) {
        self.change(|filter| {
            filter.remove_uri(uri);
            filter.added = Some(budget.charge(filter.uri_bytes));
        });
    }

    /// Tells the client what will be delivered, once. No news comes before this, and none after it is missed.
    pub fn acknowledge(&self, tasks: Option<&[TaskId]>) {
        self.change(|filter| {
            if std::mem::take(&mut filter.muted) {
                let method = "notifications/subscriptions/acknowledged";
                self.send(method, |params| params.json("notifications", &filter.to_json(tasks)));
            }
        });
    }

    pub fn deliver(&self, wants: impl Fn(&Filter) -> bool, method: &str, fill: impl Fn(&mut Object<'_>)) {
        // A session's news waits in its stream, which only a good token can read.
        let has_lapsed = |filter: &Filter| {
            !self.is_session() && filter.caller.as_ref().is_some_and(|caller| caller.has_expired())
        };
        let has_missed_news = self.change(|filter| {
            !filter.muted && wants(filter) && !has_lapsed(filter) && !self.send(method, fill)
        });
        if has_missed_news == Some(true) {
            self.lose_news();
        }
    }

    /// The end of a listener's stream tells it to catch up and listen again.
    fn lose_news(&self) {
        if self.listen_id.is_some() {
            self.close(true);
        }
    }

    /// Ends a subscription that has not been acknowledged.
    pub fn refuse(&self, error: &RpcError) {
        self.end(|responder| Some(responder.error(error)));
    }

    pub async fn closed(&self) {
        let ended = self.ended.notified();
        if self.change(|_| ()).is_some() {
            ended.await;
        }
    }

    fn is_session(&self) -> bool {
        self.listen_id.is_none() && !self.origin.multiplexed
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
        let meta = self.meta().filter(|_| tell_client);
        // The first message with its id must be the acknowledgement, which may still be waiting for the store.
        if meta.is_some() {
            self.acknowledge(None);
        }
        let is_ended = self.end(|responder| {
            responder.try_result(Some(Raw::scanned(meta.as_ref()?)), |_| Ok::<(), ()>(())).ok()
        });
        if let Some(id) =
            self.listen_id.as_ref().filter(|_| is_ended && tell_client && self.origin.multiplexed)
        {
            self.send("notifications/cancelled", |params| params.json("requestId", id));
        }
    }

    /// Tells whether this call ended it.
    fn end(&self, reply: impl FnOnce(Responder<'_>) -> Option<Reply>) -> bool {
        let Some(filter) = self.filter.lock().take() else { return false };
        if !filter.uris.is_empty() {
            self.edition.send_modify(|edition| *edition += 1);
        }
        self.ended.notify_waiters();
        if let Some(registry) = self.registry.upgrade() {
            let mut registry = registry.lock();
            filter.uris.iter().for_each(|uri| registry.note(self.serial, uri, false));
            registry.by_serial.remove(&self.serial);
        }
        if let Some((peer, id)) = self.label() {
            peer.forget(id, self.serial);
        }
        if let Some(id) = &self.listen_id {
            let server_info = &self.origin.scheduler.server_info;
            self.sink.finish(reply(Responder { id, revision: Revision::NEWEST, server_info }));
        }
        true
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

fn list_method(list: List) -> &'static str {
    Method::List(list).name().unwrap_or_default()
}
