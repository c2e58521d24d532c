//! The endpoint: from an HTTP request to the engine and back.

use std::sync::Arc;
use std::time::Duration;

use http::header::{HeaderMap, HeaderValue};

use http::{Method, Response, StatusCode};
use trunnion_protocol::error::RpcError;
use trunnion_protocol::json::{Raw, Type};
use trunnion_protocol::message::{self, Message, Refusal};
use trunnion_protocol::outgoing::{self, Reply};
use trunnion_protocol::params::Params;
use trunnion_protocol::revision::Revision;

use super::body::{self, Incoming};
use super::enveloped::Legacy;
use super::negotiate::{self, Accepts};
use super::response::{self, Body, Hold};
use super::sessions::{SessionUse, Sessions};
use super::stream::{self, Opening, Stream};
use crate::call::{Handshake, Sink as _};

use crate::auth::Caller;
use crate::net::headers::{LAST_EVENT_ID, SESSION_ID, VERSION};
use crate::server::{Delivery, Run};

pub(super) struct Service {
    pub run: Run,
    pub sessions: Sessions,
    /// By their numbers, the senders of envelopes.
    pub senders: Vec<Legacy>,
}

/// A POST that the engine has been given.
struct Posted {
    stream: Arc<Stream>,
    hold: Hold,
    /// Whether it held a request, as opposed to only notifications and responses.
    expects_answer: bool,
    new_session: Option<HeaderValue>,
}

impl Service {
    pub fn new(run: Run) -> Self {
        let senders = run.engine.envelopes.as_ref().map_or(0, |reception| reception.count_senders());
        let senders = (0..senders).map(|_| Legacy::default()).collect();
        Self { sessions: Sessions::new(run.engine.clone(), run.origin.clone()), senders, run }
    }

    pub async fn handle(
        &self,
        method: &Method,
        headers: &Arc<HeaderMap>,
        incoming: Incoming,
        caller: &Caller,
    ) -> Response<Body> {
        if let Some(reception) = &self.run.engine.envelopes {
            return Box::pin(self.handle_enveloped(reception, method, headers, incoming, caller)).await;
        }
        if method != Method::POST {
            body::decline(incoming, headers);
            let answered = Box::pin(self.without_body(method, headers, caller)).await;
            return answered.unwrap_or_else(|refusal| self.refuse(refusal, caller));
        }
        match negotiate::check_content_type(headers, false).and_then(|()| Accepts::read(headers)) {
            Ok(accepts) => self.post(headers, incoming, accepts, caller).await,
            Err(refusal) => {
                body::decline(incoming, headers);
                self.refuse(refusal, caller)
            }
        }
    }

    /// For what is refused before the engine has taken it as a request.
    pub fn refuse(&self, error: RpcError, caller: &Caller) -> Response<Body> {
        self.refuse_with(outgoing::error(None, &error, None), caller)
    }

    /// A small request can have a large answer, so none is taken while too many answers are unread.
    pub fn is_held_back(&self, message: Raw<'_>, caller: &Caller) -> bool {
        let asks_for_more = |one: Raw<'_>| {
            one.get("id").is_some()
                && one.get_str("method").is_some_and(|method| !matches!(&*method, "ping" | "tasks/cancel"))
        };
        self.run.engine.account(caller).unread.has_no_room()
            && (asks_for_more(message) || message.items().any(asks_for_more))
    }

    fn refuse_with(&self, reply: Reply, caller: &Caller) -> Response<Body> {
        self.run.engine.observe_refusal(caller, &reply);
        response::json(reply)
    }

    async fn without_body(
        &self,
        method: &Method,
        headers: &HeaderMap,
        caller: &Caller,
    ) -> Result<Response<Body>, RpcError> {
        let has_sessions = self.run.engine.revisions.iter().any(|revision| !revision.is_modern());
        if !(matches!(*method, Method::GET | Method::DELETE)
            && headers.contains_key(SESSION_ID)
            && has_sessions)
        {
            return Err(RpcError::invalid_request("Send a POST; GET and DELETE need an Mcp-Session-Id")
                .with_status(405));
        }
        self.load_session(headers, caller).await?;
        let session = self.session(headers, caller)?;
        if method == Method::DELETE {
            self.sessions.delete(&session).await?;
            return Ok(response::empty(StatusCode::OK));
        }
        let mut response = self.listen(session, headers).await?;
        response.body_mut().end_after(caller.principal().and_then(|principal| principal.life_left()));
        Ok(response::counted(response, self.run.engine.account(caller)))
    }

    /// A session's GET: its stream of news, or the rest of the stream that `Last-Event-ID` names.
    async fn listen(&self, session: SessionUse, headers: &HeaderMap) -> Result<Response<Body>, RpcError> {
        if !Accepts::read(headers)?.events {
            return Err(negotiate::not_acceptable("text/event-stream"));
        }
        let unknown = || RpcError::invalid_request("The stream of this Last-Event-ID is not kept");
        let resumed = match headers.get(LAST_EVENT_ID).filter(|id| !id.is_empty()) {
            None => None,
            Some(id) => {
                let (number, position) =
                    id.to_str().ok().and_then(stream::parse_event_id).ok_or_else(unknown)?;
                // News that another replica was delivering simply goes on here.
                let was_news = number == session.listener().cast_unsigned();
                match session.recall(number) {
                    None if was_news => None,
                    stream => Some((stream.ok_or_else(unknown)?, Some(position))),
                }
            }
        };
        let (stream, position) = resumed.unwrap_or_else(|| (session.news.clone(), None));
        if Arc::ptr_eq(&stream, &session.news) {
            if self.run.origin.is_stopping() {
                return Err(RpcError::shutting_down());
            }
            session.listen_here();
            self.sessions.save(&session).await;
        }
        let attached = stream.attach(position).ok_or_else(unknown)?;
        // This status tells a reader of server-sent events not to come back.
        if stream.is_exhausted() {
            return Ok(response::empty(StatusCode::NO_CONTENT));
        }
        let keep_alive = self.run.engine.config.http.keep_alive;
        // A keep-alive at once, because some proxies and clients hold the headers back until the body begins.
        Ok(response::events(stream, attached, Hold::Session(session), Duration::ZERO, keep_alive))
    }

    async fn post(
        &self,
        headers: &Arc<HeaderMap>,
        incoming: Incoming,
        accepts: Accepts,
        caller: &Caller,
    ) -> Response<Body> {
        let budget = caller.inbound(&self.run.origin);
        let posted = match body::read(incoming, headers, &self.run.engine.config.limits, budget).await {
            Ok(bytes) if self.run.engine.store.is_shared() => {
                let _while_the_store_is_asked = budget.charge(bytes.len());
                Box::pin(self.submit_shared(&bytes, headers, accepts, caller)).await
            }
            bytes => bytes.and_then(|bytes| self.submit(&bytes, headers, accepts, caller)),
        };
        let posted = match posted {
            Ok(posted) => posted,
            Err(Refusal { id, error }) => {
                let revision = self
                    .session(headers, caller)
                    .ok()
                    .and_then(|session| session.connection.legacy_revision());
                return self.refuse_with(outgoing::error(id.as_deref(), &error, revision), caller);
            }
        };
        let Posted { stream, mut hold, expects_answer, new_session } = posted;
        let keep_alive = self.run.engine.config.http.keep_alive;
        let mut response = match stream.opening(keep_alive).await {
            Some(Opening::Single(reply)) => {
                hold.release();
                response::json(reply)
            }
            Some(Opening::Nothing) if !expects_answer || !accepts.events => {
                response::empty(StatusCode::ACCEPTED)
            }
            // The request was cancelled. With no event, and so no id, the client will not try to resume.
            Some(Opening::Nothing) => {
                response::events(stream, Default::default(), hold, keep_alive, keep_alive)
            }
            opening => {
                if let Hold::Session(session) = &hold {
                    session.remember(&stream);
                }
                let attached = stream.attach(None).unwrap_or_default();
                let silence = if opening.is_some() { keep_alive } else { Duration::ZERO };
                response::events(stream, attached, hold, silence, keep_alive)
            }
        };
        if let Some(id) = new_session {
            response.headers_mut().insert(SESSION_ID, id);
        }
        response::counted(response, self.run.engine.account(caller))
    }

    /// As `submit`, with the session's record read before and written after.
    async fn submit_shared(
        &self,
        bytes: &[u8],
        headers: &Arc<HeaderMap>,
        accepts: Accepts,
        caller: &Caller,
    ) -> Result<Posted, Refusal> {
        let may_begin =
            !headers.contains_key(SESSION_ID) && !header_revision(headers).is_some_and(Revision::is_modern);
        if let Some(Ok(value)) = may_begin.then(|| message::check(bytes, self.run.engine.config.limits.depth))
            && let Ok(Message::Request(request)) = Message::read(value)
            && request.method == "initialize"
            && self.sessions.is_full_everywhere().await
        {
            return Err(Refusal {
                id: Some(request.id.text().into()),
                error: RpcError::at_capacity("limits.sessions"),
            });
        }
        let loaded = self.load_session(headers, caller).await;
        let posted = self.submit(bytes, headers, accepts, caller).map_err(|refusal| match loaded {
            // A session that could not be looked for has not ended.
            Err(error) if refusal.error.http_status == 404 => Refusal { error, ..refusal },
            _ => refusal,
        })?;
        if let Hold::Session(session) = &posted.hold {
            self.sessions.save(session).await;
        }
        Ok(posted)
    }

    async fn load_session(&self, headers: &HeaderMap, caller: &Caller) -> Result<(), RpcError> {
        let Some(id) = headers.get(SESSION_ID).and_then(|id| id.to_str().ok()) else { return Ok(()) };
        self.sessions.load(id, caller).await
    }

    /// Tells which era a body belongs to, and hands it to the engine.
    fn submit(
        &self,
        bytes: &[u8],
        headers: &Arc<HeaderMap>,
        accepts: Accepts,
        caller: &Caller,
    ) -> Result<Posted, Refusal> {
        let engine = &self.run.engine;
        let value = message::check(bytes, engine.config.limits.depth)?;
        let message = (!value.is(Type::Array)).then(|| Message::read(value)).transpose()?;
        if self.is_held_back(value, caller) {
            let id = value.get("id").filter(|id| id.is_request_id()).map(|id| id.text().to_owned());
            return Err(Refusal { id, error: RpcError::at_capacity("limits.buffered_bytes") });
        }
        let has_session = headers.contains_key(SESSION_ID);
        let header_is_modern =
            engine.serves_modern() && header_revision(headers).is_some_and(Revision::is_modern);
        let delivery = |stream: &Arc<Stream>| {
            Delivery::new(&self.run.origin, stream.clone(), Some(headers.clone()), caller)
        };
        let mut id = None;
        match &message {
            Some(Message::Request(request)) => {
                let params = Params::read(request.params);
                let body_is_modern = if has_session {
                    params.names_modern_version()
                } else {
                    params.has_modern_metadata() || request.method == "server/discover"
                };
                if header_is_modern || (body_is_modern && engine.serves_modern()) {
                    let stream = Stream::new(accepts, None);
                    let hold = Hold::Request(engine.serve_modern(request, &params, delivery(&stream)));
                    return Ok(Posted { stream, hold, expects_answer: true, new_session: None });
                }
                id = Some(request.id.text().to_owned());
                if request.method == "initialize" && !has_session {
                    return self
                        .initialize(value, accepts, caller, delivery)
                        .map_err(|error| Refusal { id, error });
                }
            }
            Some(Message::Notification { .. }) if header_is_modern => {
                let stream = Stream::new(accepts, None);
                stream.finish(None);
                return Ok(Posted {
                    stream,
                    hold: Hold::Request(None),
                    expects_answer: false,
                    new_session: None,
                });
            }
            _ if header_is_modern => {
                return Err(RpcError::invalid_request("The body must be one request or notification").into());
            }
            _ => {}
        }
        let expects_answer =
            id.is_some() || value.items().any(|one| one.get("id").and(one.get("method")).is_some());
        let session = self.session(headers, caller).map_err(|error| Refusal { id, error })?;
        let stream = self.sessions.stream(&session, accepts);
        session.connection.receive_checked(value, delivery(&stream));
        Ok(Posted { stream, hold: Hold::Session(session), expects_answer, new_session: None })
    }

    fn initialize<'s>(
        &'s self,
        request: Raw<'_>,
        accepts: Accepts,
        caller: &Caller,
        delivery: impl FnOnce(&Arc<Stream>) -> Delivery<'s>,
    ) -> Result<Posted, RpcError> {
        // Its place is taken first, so that a handshake which has been answered is not refused after all.
        let (session, stream) = (
            self.sessions.begin(caller, request.text().len().min(Handshake::MAX_BYTES))?,
            Stream::new(accepts, None),
        );
        session.connection.receive_checked(request, delivery(&stream));
        let new_session =
            session.connection.legacy_revision().and_then(|_| HeaderValue::from_str(&session.id).ok());
        if new_session.is_none() {
            self.sessions.end(&session);
        }
        Ok(Posted { stream, hold: Hold::Session(session), expects_answer: true, new_session })
    }

    fn session(&self, headers: &HeaderMap, caller: &Caller) -> Result<SessionUse, RpcError> {
        let is_served =
            |revision: Revision| !revision.is_modern() && self.run.engine.revisions.contains(&revision);
        if headers.contains_key(VERSION) && !header_revision(headers).is_some_and(is_served) {
            return Err(RpcError::invalid_request(
                "MCP-Protocol-Version must be the revision that initialize gave",
            ));
        }
        let id = headers.get(SESSION_ID).ok_or_else(|| {
            RpcError::invalid_request("Send initialize first and then its Mcp-Session-Id, or the protocol's metadata in params._meta")
        })?;
        id.to_str().ok().and_then(|id| self.sessions.find(id, caller)).ok_or_else(|| {
            RpcError::invalid_request("This session is unknown or has ended; send initialize again")
                .with_status(404)
        })
    }
}

fn header_revision(headers: &HeaderMap) -> Option<Revision> {
    Revision::parse(headers.get(VERSION)?.to_str().ok()?)
}
