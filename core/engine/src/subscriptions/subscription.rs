//! One open subscription: what is sent on it, and how it ends.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use trunnion_protocol::error::RpcError;
use trunnion_protocol::json::{Object, Raw};
use trunnion_protocol::message::IdKey;
use trunnion_protocol::outgoing::{self, Reply, Responder};
use trunnion_protocol::params::SUBSCRIPTION_ID;
use trunnion_protocol::revision::Revision;
use trunnion_protocol::task::TaskId;

use super::{Filter, Registry};
use crate::budget::{Budget, Charge};
use crate::call::{Origin, Peer, Pending, Sink};

pub(crate) struct Subscription {
    pub(super) serial: u64,
    pub(super) registry: Weak<Mutex<Registry>>,
    pub(super) edition: watch::Sender<u64>,
    pub(super) origin: Arc<Origin>,
    pub sink: Arc<dyn Sink>,
    /// The id of the `subscriptions/listen` request as JSON text. A legacy connection has none.
    pub(super) listen_id: Option<Box<str>>,
    pub(super) peer: Option<Arc<Peer>>,
    /// `None` once closed. Held while sending, so that nothing follows the end.
    pub(super) filter: Mutex<Option<Filter>>,
    pub(super) ended: Notify,
    pub(super) _charge: Charge,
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
    pub(super) fn lose_news(&self) {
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

    pub(super) fn is_session(&self) -> bool {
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

    pub(super) fn close(&self, tell_client: bool) {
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

    pub(super) fn label(&self) -> Option<(&Peer, IdKey)> {
        Some((self.peer.as_deref()?, IdKey::of(Raw::scanned(self.listen_id.as_deref()?))?))
    }
}

impl Pending for Subscription {
    fn withdraw(&self) {
        self.close(false);
    }
}
