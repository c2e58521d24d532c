//! The in-memory transport, which tests use: the same path as stdio, without the bytes.

use std::sync::Arc;

use trunnion_protocol::error::RpcError;
use trunnion_protocol::json::IdFinder;
use trunnion_protocol::message::Refusal;
use trunnion_protocol::outgoing::Reply;

use crate::auth::Caller;
use crate::auth::Grant;
use crate::call::Sink;
use crate::principal::Principal;
use crate::server::{Connection, Delivery, Run};

pub(crate) struct Link {
    connection: Connection,
    sink: Arc<dyn Sink>,
    caller: Caller,
    run: Run,
}

struct Forward<F>(F);

impl Link {
    /// `receive` gets each of the server's messages, on any thread. It must not use the link.
    pub fn open(
        run: Run,
        principal: Option<Principal>,
        receive: impl Fn(String) + Send + Sync + 'static,
    ) -> Self {
        let sink: Arc<dyn Sink> = Arc::new(Forward(receive));
        Self {
            connection: Connection::new(run.engine.clone(), sink.clone()),
            caller: Caller {
                grant: principal.map(|principal| Grant::new(principal, &run.engine.accounts)),
                ..Caller::new("memory", None)
            },
            sink,
            run,
        }
    }

    /// Cancels what is in flight. Dropping the link afterwards touches no call.
    pub fn close(&self) {
        self.connection.close();
        self.run.close();
    }

    pub fn send(&self, message: &str) {
        let delivery = Delivery::new(&self.run.origin, self.sink.clone(), None, &self.caller);
        let denial = match self.caller.principal() {
            Some(principal) => principal.has_expired().then_some("The principal has expired"),
            None => self
                .run
                .engine
                .auth
                .is_on()
                .then_some("This server needs credentials; give the client a principal"),
        };
        if let Some(denial) = denial {
            return self.connection.deny(message.as_bytes(), RpcError::unauthenticated(denial), delivery);
        }
        let max_bytes = self.run.engine.config.limits.message_bytes;
        if message.len() <= max_bytes {
            return self.connection.receive(message.as_bytes(), delivery);
        }
        let mut finder = IdFinder::default();
        finder.feed(message.as_bytes());
        let refusal = Refusal { id: finder.id().map(str::to_owned), error: RpcError::too_large(max_bytes) };
        self.connection.refuse(&refusal, &delivery);
    }
}

impl<F: Fn(String) + Send + Sync> Sink for Forward<F> {
    fn notify(&self, message: String) -> bool {
        self.0(message);
        true
    }

    fn finish(&self, reply: Option<Reply>) {
        if let Some(reply) = reply {
            self.0(reply.text);
        }
    }
}
