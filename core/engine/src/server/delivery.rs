//! How one incoming message arrived, and where its answer goes.

use std::sync::Arc;

use http::HeaderMap;
use trunnion_protocol::message::Request;
use trunnion_protocol::method::Method;
use trunnion_protocol::outgoing::Reply;
use trunnion_protocol::params::Params;
use trunnion_protocol::revision::Revision;

use super::Engine;
use crate::auth::Caller;
use crate::call::{Origin, Sink};
use crate::envelope::Rejection;
use crate::limit::Account;
use crate::observe::{Record, Source, Watch};
use crate::principal::Principal;

#[derive(Clone)]
pub(crate) struct Delivery<'a> {
    pub origin: &'a Arc<Origin>,
    pub sink: Arc<dyn Sink>,
    pub headers: Option<Arc<HeaderMap>>,
    pub caller: &'a Caller,
    /// The same as `sink`, once the request is being observed.
    pub(super) watch: Option<Arc<Watch>>,
}

impl<'a> Delivery<'a> {
    pub fn new(
        origin: &'a Arc<Origin>,
        sink: Arc<dyn Sink>,
        headers: Option<Arc<HeaderMap>>,
        caller: &'a Caller,
    ) -> Self {
        Self { origin, sink, headers, caller, watch: None }
    }

    pub fn principal(&self) -> Option<&'a Principal> {
        self.caller.principal().map(|principal| &**principal)
    }
}

impl Engine {
    pub fn account<'c>(&'c self, caller: &'c Caller) -> &'c Account {
        caller.grant.as_ref().map_or(&self.accounts.whole, |grant| &grant.account)
    }

    /// Has whatever ends this request recorded, if anything is.
    pub(super) fn observe(
        &self,
        request: &Request<'_>,
        params: &Params<'_>,
        session: Option<Revision>,
        delivery: &mut Delivery<'_>,
    ) {
        if !self.observers.is_on() {
            return;
        }
        let mut record = Record::new(
            source(delivery.caller),
            Method::parse(&request.method),
            self.scheduler.next_serial(),
        );
        if self.observers.wants_detail() {
            record.describe(
                request,
                params,
                session.or_else(|| params.named_revision()),
                delivery.headers.as_deref(),
            );
        }
        let watch = self.observers.watch(record, delivery.sink.clone());
        (delivery.sink, delivery.watch) = (watch.clone(), Some(watch));
    }

    /// Records the refusal of a message that was not taken as a request.
    pub fn observe_refusal(&self, caller: &Caller, reply: &Reply) {
        self.observers.refused(|| self.blank_record(caller), reply);
    }

    /// Records the refusal of an envelope with its cause, and gives the response, which has none.
    pub fn observe_rejection(&self, caller: &Caller, rejection: &Rejection) -> Reply {
        let reply = rejection.reply();
        self.observers.refused(|| self.blank_record(caller).because(rejection.cause), &reply);
        reply
    }

    fn blank_record(&self, caller: &Caller) -> Record {
        Record::new(source(caller), Method::Other, self.scheduler.next_serial())
    }
}

fn source(caller: &Caller) -> Source {
    Source { transport: caller.transport, address: caller.address, principal: caller.principal().cloned() }
}
