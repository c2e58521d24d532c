//! The legacy session that each sender of envelopes has, by its name and not by a header.

use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use trunnion_protocol::error::RpcError;
use trunnion_protocol::json::Raw;
use trunnion_protocol::message::Request;
use trunnion_protocol::params::Params;

use crate::auth::Caller;
use crate::server::{Connection, Delivery, Unheard};
use crate::store::Mark;
use crate::system::random_number;
use crate::transport::http::records;
use crate::transport::http::response::Hold;
use crate::transport::http::service::Service;
use crate::transport::http::sessions::SessionUse;
use crate::transport::way::Way;

/// What this process keeps for one sender's legacy messages.
#[derive(Default)]
pub(in crate::transport::http) struct Legacy {
    sessionless: OnceLock<Connection>,
    /// The number of its session, or 0. A shared store's is the one that counts.
    session: AtomicI64,
    /// Of two handshakes at once, the later must see the earlier's session in order to end it.
    initializing: tokio::sync::Mutex<()>,
}

impl Service {
    pub(super) async fn submit_legacy(
        &self,
        own: &Legacy,
        way: Way<'_>,
        value: Raw<'_>,
        delivery: Delivery<'_>,
    ) -> Result<Hold, RpcError> {
        if let Way::Initialize(request, params) = &way {
            return self.replace_session(own, request, params, delivery).await.map(|()| Hold::Request(None));
        }
        let (engine, caller) = (&self.run.engine, delivery.caller);
        let sessionless = own.sessionless.get_or_init(|| Connection::enveloped(engine.clone(), None));
        let Some(session) = self.session_of(own, caller).await? else {
            sessionless.receive_checked(value, delivery);
            return Ok(Hold::Request(None));
        };
        if let Way::Cancellation = way {
            sessionless
                .receive_checked(value, Delivery::new(delivery.origin, Arc::new(Unheard), None, caller));
        }
        session.connection.receive_checked(value, delivery);
        self.sessions.save(&session).await;
        Ok(Hold::Session(session))
    }

    async fn session_of(&self, own: &Legacy, caller: &Caller) -> Result<Option<SessionUse>, RpcError> {
        let store = &self.run.engine.store;
        let number = match store.is_shared() {
            true => store.mark_value(self.session_mark(caller)).await?.unwrap_or(0),
            false => own.session.load(SeqCst),
        };
        if number == 0 {
            return Ok(None);
        }
        let id = session_id(number);
        self.sessions.load(&id, caller).await?;
        Ok(self.sessions.find(&id, caller))
    }

    /// Each session has a number of its own, so no replica can take its copy of the last one for the new.
    async fn replace_session(
        &self,
        own: &Legacy,
        request: &Request<'_>,
        params: &Params<'_>,
        delivery: Delivery<'_>,
    ) -> Result<(), RpcError> {
        let (engine, caller, number) = (&self.run.engine, delivery.caller, random_number());
        let _alone = own.initializing.lock().await;
        let last = self.session_of(own, caller).await?;
        let session = self.sessions.copy_of(session_id(number), caller);
        // A record that stays behind is never looked for again, and expires.
        let install = async {
            if engine.store.is_shared() {
                records::reconcile(engine, &session, true).await?;
                engine.store.set_mark(self.session_mark(caller), number).await?;
            }
            // First, since the new session may need its place.
            last.iter().for_each(|last| self.sessions.end(last));
            let kept = self.sessions.keep(&session, caller);
            own.session.store(number, SeqCst);
            if let Some(surplus) = if kept.is_ok() { last.as_ref() } else { Some(&session) } {
                _ = self.sessions.delete(surplus).await;
            }
            kept
        };
        session.connection.receive_initialize(request, params, delivery, install).await;
        Ok(())
    }

    fn session_mark(&self, caller: &Caller) -> Mark {
        let sender = caller.principal().map(|principal| principal.mark());
        let server = self.run.engine.config.name.as_bytes();
        Mark::of(&[b"session", server, sender.as_ref().map_or(&[], Mark::as_ref)])
    }
}

/// It never leaves the server, and is as long as those that do.
fn session_id(number: i64) -> String {
    format!("{number:032x}")
}
