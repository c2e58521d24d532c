//! A client with state of its own: a stdio stream, a legacy HTTP session or an in-memory connection.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};

use trunnion_protocol::error::RpcError;
use trunnion_protocol::json::{Raw, Type};
use trunnion_protocol::message::{self, IdKey, Message, Refusal, Request};
use trunnion_protocol::method::Method;
use trunnion_protocol::outgoing::{self, Reply};
use trunnion_protocol::params::{self, Params};
use trunnion_protocol::revision::Revision;

use super::clearance::Clearance;
use super::dispatch::Admitted;
use super::{Caller, Delivery, Engine, batch, tasks};
use crate::call::{Handshake, Kind, Origin, Peer, Pending as _, Sink};
use crate::subscriptions::{Filter, Subscription};

pub(crate) struct Connection {
    engine: Arc<Engine>,
    pub peer: Arc<Peer>,

    /// Set by the first valid modern request, as the peer's handshake is by `initialize`.
    is_modern: AtomicBool,
    is_closed: AtomicBool,
    /// Its messages come in envelopes, whose format needs no handshake and fixes no era.
    is_enveloped: bool,
    subscription: OnceLock<Arc<Subscription>>,
    /// The digest by which other replicas know it, if they may hold some of its requests.
    pub shared_as: Option<String>,
}

/// For what no client can be sent.
pub(crate) struct Unheard;

impl Sink for Unheard {
    fn notify(&self, _: String) -> bool {
        false
    }

    fn finish(&self, _: Option<Reply>) {}

    fn can_stream(&self) -> bool {
        false
    }
}

/// A request whose answer is waiting for something. If its client leaves meanwhile, it ends as cancelled.
struct Owed {
    sink: Arc<dyn Sink>,
    reply: Option<Reply>,
}

impl Drop for Owed {
    fn drop(&mut self) {
        self.sink.finish(self.reply.take());
    }
}

impl Connection {
    pub fn new(engine: Arc<Engine>, news: Arc<dyn Sink>) -> Self {
        Self {
            engine,
            peer: Peer::new(news),
            is_modern: AtomicBool::new(false),
            is_closed: AtomicBool::new(false),
            is_enveloped: false,
            subscription: OnceLock::new(),
            shared_as: None,
        }
    }

    /// One of a sender of envelopes, who may have no way to hear `news`.
    pub fn enveloped(engine: Arc<Engine>, news: Option<Arc<dyn Sink>>) -> Self {
        let mut connection = Self::new(engine, news.unwrap_or_else(|| Arc::new(Unheard)));
        connection.is_enveloped = true;
        connection
    }

    /// The revision that `initialize` settled on.
    pub fn legacy_revision(&self) -> Option<Revision> {
        self.peer.handshake.get().map(|handshake| handshake.revision)
    }

    /// Makes it a legacy connection. Tells whether it was not one yet.
    pub fn establish(&self, handshake: Handshake, origin: &Arc<Origin>, caller: &Caller) -> bool {
        let is_new = self.peer.handshake.set(handshake).is_ok();
        let (filter, news) =
            (Filter::for_legacy(self.engine.config.protocol.list_changed), self.peer.news.clone());
        self.subscription.get_or_init(|| {
            self.engine.subscriptions.open(filter, None, None, origin, news, caller.inbound(origin))
        });
        self.set_caller(caller);
        // The format's first clients can send no notification. News still waits for one.
        if self.is_enveloped {
            self.peer.set_initialized();
        }
        is_new
    }

    pub fn set_initialized(&self) {
        self.peer.set_initialized();
        self.change_filter(Filter::unmute);
    }

    /// Changes what a legacy client hears of.
    pub fn change_filter<R>(&self, change: impl FnOnce(&mut Filter) -> R) -> Option<R> {
        self.subscription.get()?.change(change)
    }

    /// Serves the bytes of one message or batch.
    pub fn receive(&self, bytes: &[u8], delivery: Delivery<'_>) {
        match message::check(bytes, self.engine.config.limits.depth) {
            Ok(value) => self.receive_checked(value, delivery),
            Err(refusal) => self.refuse(&refusal, &delivery),
        }
    }

    pub fn receive_checked(&self, value: Raw<'_>, delivery: Delivery<'_>) {
        if !value.is(Type::Array) {
            return self.receive_one(value, delivery);
        }
        match batch::split(
            value,
            self.legacy_revision(),
            &delivery.sink,
            self.engine.config.limits.message_bytes,
        ) {
            Ok(parts) => parts
                .into_iter()
                .for_each(|(one, sink)| self.receive_one(one, Delivery { sink, ..delivery.clone() })),
            Err(refusal) => self.refuse(&refusal.into(), &delivery),
        }
    }

    /// Serves `initialize`. A good one is answered, and audited, only when it is known how `install` has ended.
    pub async fn receive_initialize(
        &self,
        request: &Request<'_>,
        params: &Params<'_>,
        mut delivery: Delivery<'_>,
        install: impl Future<Output = Result<(), RpcError>>,
    ) {
        self.engine.observe(request, params, None, &mut delivery);
        let mut owed = Owed { sink: delivery.sink.clone(), reply: None };
        let answered = async {
            let reply = self.legacy_housekeeping(request, Method::Initialize, params, &delivery)?;
            install.await.map(|()| reply)
        };
        let refusal = |error| Some(outgoing::error(Some(request.id.text()), &error, None));
        owed.reply = answered.await.unwrap_or_else(refusal);
    }

    pub fn refuse(&self, refusal: &Refusal, delivery: &Delivery<'_>) {
        let is_repeat = refusal.id.as_deref().is_some_and(|id| self.repeats(Raw::scanned(id), delivery));
        let reply = outgoing::error(refusal.id.as_deref(), &refusal.error, self.legacy_revision());
        self.engine.observe_refusal(delivery.caller, &reply);
        delivery.sink.finish((!is_repeat).then_some(reply));
    }

    /// Answers a message from a client whose credentials are not good. A cancellation still counts, and so do all
    /// other notifications and responses while the credentials merely cannot be checked.
    pub fn deny(&self, bytes: &[u8], error: RpcError, delivery: Delivery<'_>) {
        let message = message::check(bytes, self.engine.config.limits.depth)
            .ok()
            .and_then(|value| Message::read(value).ok());
        let id = match message {
            Some(Message::Request(request)) => Some(request.id.text().to_owned()),
            Some(Message::Notification { method, .. }) if method == "notifications/cancelled" => {
                return self.receive(bytes, delivery);
            }
            Some(_) if error.http_status == 503 => return self.receive(bytes, delivery),
            Some(_) => return delivery.sink.finish(None),
            None => None,
        };
        self.refuse(&Refusal { id, error }, &delivery);
    }

    /// What a legacy client hears of follows its latest token.
    pub fn set_caller(&self, caller: &Caller) {
        if let Some(principal) = caller.principal() {
            self.change_filter(|filter| filter.caller = Some(principal.clone()));
        }
    }

    /// Cancels what the client still has in flight, and tells it nothing more.
    pub fn close(&self) {
        if self.is_closed.swap(true, SeqCst) {
            return;
        }
        self.peer.withdraw_all();
        if let Some(subscription) = self.subscription.get() {
            subscription.withdraw();
        }
    }

    fn receive_one(&self, value: Raw<'_>, mut delivery: Delivery<'_>) {
        match Message::read(value) {
            Ok(Message::Request(request)) if !self.repeats(request.id, &delivery) => {
                let params = Params::read(request.params);
                self.engine.observe(&request, &params, self.legacy_revision(), &mut delivery);
                if let Err(error) = self.request(&request, &params, &delivery) {
                    delivery.sink.finish(Some(outgoing::error(Some(request.id.text()), &error, None)));
                }
            }
            Ok(Message::Notification { method, params }) if self.notification(&method, params) => {
                delivery.sink.finish(None)
            }
            Ok(Message::Response) if self.peer.respond(value) => delivery.sink.finish(None),
            Ok(Message::Notification { .. } | Message::Response) => self.forward(value, &delivery),
            Ok(Message::Request(request)) => {
                let error = RpcError::invalid_request("This id is in flight");
                self.refuse(&Refusal { id: Some(request.id.text().into()), error }, &delivery);
            }
            Err(refusal) => self.refuse(&refusal, &delivery),
        }
    }

    /// Processes that share one port cannot have a session's requests routed to the same one.
    fn forward(&self, stray: Raw<'_>, delivery: &Delivery<'_>) {
        match self.shared_as.iter().try_for_each(|session| self.engine.relay.forward(session, stray.text())) {
            Ok(()) => delivery.sink.finish(None),
            Err(error) => self.refuse(&error.into(), delivery),
        }
    }

    /// Takes what another replica has forwarded.
    pub fn receive_stray(&self, text: &str) {
        let Ok(value) = message::check(text.as_bytes(), self.engine.config.limits.depth) else { return };
        match Message::read(value) {
            Ok(Message::Response) => _ = self.peer.respond(value),
            Ok(Message::Notification { params: Some(params), .. }) => _ = self.peer.cancel(params),
            _ => {}
        }
    }

    /// Whether any answer to `id` would be taken for the answer to an earlier request that is still in flight.
    fn repeats(&self, id: Raw<'_>, delivery: &Delivery<'_>) -> bool {
        delivery.origin.multiplexed && IdKey::of(id).is_some_and(|id| !self.peer.in_flight(&id).is_empty())
    }

    /// Tells whether that is all, as opposed to its cancelling a request that is not here.
    fn notification(&self, method: &str, params: Option<Raw<'_>>) -> bool {
        let params = Params::read(params);
        match (method, self.subscription.get()) {
            _ if params.check(Method::Other, self.engine.config.protocol.strict).is_err() => {}
            ("notifications/cancelled", _) => return self.peer.cancel(params.object()),
            ("notifications/initialized", Some(_)) => self.set_initialized(),
            _ => {}
        }
        true
    }

    fn request(
        &self,
        request: &Request<'_>,
        params: &Params<'_>,
        delivery: &Delivery<'_>,
    ) -> Result<(), RpcError> {
        let method = Method::parse(&request.method);
        self.set_caller(delivery.caller);
        let (revision, log_level) = if self.takes_as_modern(method, params)? {
            let admitted = self.engine.admit_modern(request, method, params, None)?;
            let is_known =
                method != Method::Other || self.engine.catalog.get(Kind::Method, &request.method).is_some();
            if is_known && method != Method::Discover && !self.is_enveloped {
                self.is_modern.store(true, SeqCst);
            }
            if method == Method::Listen && self.is_enveloped && !delivery.sink.can_stream() {
                return Err(RpcError::invalid_request("A subscription needs a peer that correlates replies"));
            }
            admitted
        } else {
            if let Some(reply) = self.legacy_housekeeping(request, method, params, delivery)? {
                delivery.sink.finish(Some(reply));
                return Ok(());
            }
            (self.ready_revision(delivery)?, None)
        };
        let admitted = Admitted {
            request,
            method,
            params,
            revision,
            log_level,
            peer: Some(&self.peer),
            clearance: &Clearance::default(),
        };
        self.engine.dispatch(&admitted, delivery.clone());
        Ok(())
    }

    /// Which era's rules a request is read by. One from the era that the connection has not taken is refused.
    fn takes_as_modern(&self, method: Method, params: &Params<'_>) -> Result<bool, RpcError> {
        if self.is_modern.load(SeqCst) {
            let cure =
                "This connection is modern: send requests with their metadata in _meta, not initialize";
            return if method == Method::Initialize {
                Err(RpcError::invalid_request(cure))
            } else {
                Ok(true)
            };
        }
        if !self.engine.serves_modern() {
            return Ok(false);
        }
        match self.legacy_revision() {
            None => Ok(method == Method::Discover || params.has_modern_metadata()),
            Some(revision) if params.names_modern_version() => Err(RpcError::invalid_request(format!(
                "This connection was initialized for {revision}: send requests without a protocol version in _meta"
            ))),
            Some(_) => Ok(false),
        }
    }

    /// The revision of a legacy client whose handshake has come far enough for it to be served.
    fn ready_revision(&self, delivery: &Delivery<'_>) -> Result<Revision, RpcError> {
        let assumed = || {
            Some(Revision::V2025_11_25).filter(|own| self.is_enveloped && self.engine.revisions.contains(own))
        };
        let Some(revision) = self.legacy_revision().or_else(assumed) else {
            let modern =
                if self.engine.serves_modern() { ", or the protocol's metadata in params._meta" } else { "" };
            return Err(RpcError::invalid_request(format!("Send initialize first{modern}")));
        };
        // On HTTP a request can overtake the notification.
        if delivery.origin.multiplexed && !self.is_enveloped && !self.peer.is_initialized() {
            return Err(RpcError::invalid_request("Send notifications/initialized first"));
        }
        Ok(revision)
    }

    /// Answers the legacy requests that are about the connection itself, and checks the others.
    fn legacy_housekeeping(
        &self,
        request: &Request<'_>,
        method: Method,
        params: &Params<'_>,
        delivery: &Delivery<'_>,
    ) -> Result<Option<Reply>, RpcError> {
        let strict = self.engine.config.protocol.strict;
        let is_early_ping = method == Method::Ping && (!strict || self.legacy_revision().is_some());
        if method != Method::Initialize && !is_early_ping {
            let revision = self.ready_revision(delivery)?;
            if !method.exists_in(revision) {
                return Err(RpcError::method_not_found(&request.method, revision));
            }
        }
        params.check(method, strict)?;
        if matches!(
            method,
            Method::Initialize | Method::Ping | Method::SetLevel | Method::Subscribe | Method::Unsubscribe
        ) {
            self.engine.access.check_method(&request.method, delivery.principal(), Revision::V2025_11_25)?;
        }
        let uri = || params::required_string("params.uri", params.uri);
        match (method, self.subscription.get()) {
            (Method::Initialize, _) => return self.initialize(request, params.object(), delivery).map(Some),
            (Method::Ping, _) => {}
            (Method::SetLevel, _) => {
                *self.peer.log_level.lock() =
                    params::log_level("params.level", params.object().get("level"))?;
            }
            (Method::Subscribe, _) if !self.peer.news.can_stream() => {
                let cure =
                    "In envelopes, only a session on stdio whose peer correlates replies hears of changes";
                return Err(RpcError::invalid_request(cure));
            }
            (Method::Subscribe, Some(subscription)) => {
                subscription.subscribe(&uri()?, delivery.caller.inbound(delivery.origin))?;
            }
            (Method::Unsubscribe, Some(subscription)) => {
                subscription.unsubscribe(&uri()?, delivery.caller.inbound(delivery.origin));
            }
            _ => return Ok(None),
        }
        Ok(Some(self.engine.responder(request, Revision::V2025_11_25).result(|_| {})))
    }

    fn initialize(
        &self,
        request: &Request<'_>,
        params: Raw<'_>,
        delivery: &Delivery<'_>,
    ) -> Result<Reply, RpcError> {
        let again = || RpcError::invalid_request("initialize was sent already; send other requests now");
        if self.legacy_revision().is_some() {
            return Err(again());
        }
        let asked = params::required_string("params.protocolVersion", params.get("protocolVersion"))?;
        let capabilities = params::required_object("params.capabilities", params.get("capabilities"))?;
        let client_info = params::implementation("params.clientInfo", params.get("clientInfo"))?;
        if capabilities.text().len() + client_info.text().len() > Handshake::MAX_BYTES {
            let limit = Handshake::MAX_BYTES;
            return Err(RpcError::invalid_params(format!(
                "capabilities and clientInfo must be within {limit} bytes"
            )));
        }
        let engine = &self.engine;
        let legacy = || engine.revisions.iter().copied().filter(|revision| !revision.is_modern());
        let revision = (legacy().find(|revision| revision.name() == asked).or(legacy().next()))
            .ok_or_else(|| RpcError::unsupported_version(&asked, &engine.revisions))?;
        let (client_info, capabilities) = (client_info.text().into(), capabilities.text().into());
        if !self.establish(
            Handshake { revision, client_info, capabilities },
            delivery.origin,
            delivery.caller,
        ) {
            return Err(again());
        }
        Ok(engine.initialization(engine.responder(request, revision), tasks::lists_tasks(delivery)))
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}
