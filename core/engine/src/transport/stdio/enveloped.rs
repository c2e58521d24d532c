//! stdio with signed envelopes. Several senders may share the stream, and each has connections of its own.

use std::collections::HashMap;
use std::sync::Arc;

use trunnion_protocol::envelope::Intent;
use trunnion_protocol::error::RpcError;

use super::burst::Burst;
use super::lines::Line;
use super::outbox::Outbox;
use super::replies::{Correlated, Order};
use crate::auth::Caller;
use crate::call::Sink;
use crate::envelope::{Reception, Rejection};
use crate::server::{Connection, Delivery, Run, Unheard};
use crate::transport::way::Way;

pub(super) struct Enveloped<'r> {
    run: &'r Run,
    reception: &'r Reception,
    pub order: Arc<Order>,
    /// By the senders' numbers.
    senders: HashMap<usize, Connections>,
}

struct Connections {
    /// For modern requests, and for all others until `initialize`.
    sessionless: Connection,
    session: Option<Connection>,
}

impl<'r> Enveloped<'r> {
    pub fn new(run: &'r Run, outbox: &Arc<Outbox>) -> Option<Self> {
        let (reception, order) = (run.engine.envelopes.as_ref()?, Order::new(outbox.clone()));
        Some(Self { run, reception, order, senders: HashMap::new() })
    }

    /// `bearer` is the process's own caller, and `verdict` is on its token.
    pub async fn receive(
        &mut self,
        line: Line<'_>,
        burst: Arc<Burst>,
        bearer: &Caller,
        verdict: Result<(), RpcError>,
    ) {
        if let Err(rejection) = self.serve(line, &burst, bearer, verdict).await {
            let reply = self.run.engine.observe_rejection(&rejection.caller(bearer), &rejection);
            // In order, which suits a peer of either kind.
            self.order.take_place(burst, rejection.address, Intent::Error).finish(Some(reply));
        }
    }

    async fn serve(
        &mut self,
        line: Line<'_>,
        burst: &Arc<Burst>,
        bearer: &Caller,
        verdict: Result<(), RpcError>,
    ) -> Result<(), Rejection> {
        let Run { engine, origin, .. } = self.run;
        let Line::Whole(bytes) = line else { return Err(self.reception.reject_too_large()) };
        let letter = self.reception.open(bytes, false).await?;
        let content = letter.content.with_escapes();
        let checked = self.reception.scan(&letter, &content, engine.config.limits.depth)?;
        let way = checked.as_ref().map_or(Way::Other, |&value| Way::of(value, engine));

        let caller = Caller { grant: Some(letter.grant(bearer.grant.as_ref())), ..bearer.clone() };
        let correlated = |is_request| -> Option<Arc<dyn Sink>> {
            let sink = || Correlated::new(burst.clone(), letter.address.clone(), is_request) as _;
            letter.sender.correlates.then(sink)
        };
        let sink = correlated(!matches!(way, Way::Cancellation | Way::Other))
            .unwrap_or_else(|| self.order.take_place(burst.clone(), letter.address.clone(), Intent::Result));
        let deliver = |connection: &Connection, sink| {
            let delivery = Delivery::new(origin, sink, None, &caller);
            match (&verdict, &checked) {
                (Err(denial), _) => connection.deny(content.as_bytes(), denial.clone(), delivery),
                (Ok(()), Ok(value)) => connection.receive_checked(*value, delivery),
                (Ok(()), Err(refusal)) => connection.refuse(refusal, &delivery),
            }
        };
        let connect = |news| Connection::enveloped(engine.clone(), news);
        let own = (self.senders.entry(letter.sender.number))
            .or_insert_with(|| Connections { sessionless: connect(None), session: None });
        match (way, &own.session) {
            (Way::Initialize(..), _) => {
                // The session's news is a stream of its own, which answers this envelope too.
                let session = connect(correlated(true));
                deliver(&session, sink);
                if session.legacy_revision().is_some() {
                    own.session = Some(session);
                }
            }
            (Way::Modern(..), _) | (_, None) => deliver(&own.sessionless, sink),
            (Way::Cancellation, Some(session)) => {
                deliver(&own.sessionless, Arc::new(Unheard));
                deliver(session, sink);
            }
            (Way::Request | Way::Other, Some(session)) => deliver(session, sink),
        }
        Ok(())
    }
}
