//! Telling clients of changes: modern `subscriptions/listen` streams and legacy connections alike.

mod filter;
mod subscription;

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher as _, RandomState};
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use trunnion_protocol::json::Raw;
use trunnion_protocol::method::{List, Method};

pub(crate) use self::filter::Filter;
pub(crate) use self::subscription::Subscription;
use crate::auth::{Access, Verdict};
use crate::budget::Budget;
use crate::call::{Origin, Peer, Sink};
use crate::catalog::{Catalog, Definition};
use crate::principal::Principal;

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

/// Legacy HTTP sessions in a shared store hear later than the rest, since another replica may have changed them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hearers {
    All,
    Sessions,
    AllButSessions,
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

fn list_method(list: List) -> &'static str {
    Method::List(list).name().unwrap_or_default()
}
