//! What a client sent, kept for as long as its call lasts.

use std::sync::Arc;

use http::{Extensions, HeaderMap};
use trunnion_protocol::json::Raw;
use trunnion_protocol::level::Level;
use trunnion_protocol::params::{CLIENT_CAPABILITIES, CLIENT_INFO};
use trunnion_protocol::revision::Revision;

use super::{Handshake, Keeper, Offer, Origin, Peer, Retry, Tasking};
use crate::budget::Budget;
use crate::principal::Principal;

/// Every text but `uri` and `traceparent` is JSON.
#[derive(Clone)]
pub(crate) struct Request {
    pub id: Box<str>,
    pub revision: Revision,
    pub arguments: Box<str>,
    /// The arguments before they were coerced, if they were. Sealed state is bound to these.
    pub sent_arguments: Option<Box<str>>,
    pub uri: Option<Box<str>>,
    pub meta: Box<str>,
    pub progress_token: Option<Box<str>>,
    pub retry: Option<Retry>,
    /// A modern request's own level. A legacy client's is its peer's.
    pub log_level: Option<Level>,
    pub headers: Option<Arc<HeaderMap>>,
    pub extensions: Option<Arc<Extensions>>,
    pub peer: Option<Arc<Peer>>,
    pub principal: Option<Arc<Principal>>,
    pub task: Option<Tasking>,
    /// What the request's bytes count against.
    pub budget: Arc<Budget>,
    /// Of the server's own span.
    pub traceparent: Option<Box<str>>,
}

impl Request {
    /// For a hook that belongs to no call.
    pub fn for_hook(
        origin: &Origin,
        headers: Option<Arc<HeaderMap>>,
        principal: Option<Arc<Principal>>,
    ) -> Self {
        Self {
            id: "0".into(),
            revision: Revision::NEWEST,
            arguments: "{}".into(),
            sent_arguments: None,
            uri: None,
            meta: "{}".into(),
            progress_token: None,
            retry: None,
            log_level: None,
            headers,
            extensions: None,
            peer: None,
            principal,
            task: None,
            budget: origin.scheduler.inbound.clone(),
            traceparent: None,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        let retry = self.retry.iter().flat_map(|retry| [&retry.state, &retry.responses]);
        let optional = [&self.sent_arguments, &self.uri].into_iter().chain(retry).flatten();
        [&self.id, &self.arguments, &self.meta].into_iter().chain(optional).map(|text| text.len()).sum()
    }

    /// The task that this request runs in.
    pub(super) fn keeper(&self) -> Option<&dyn Keeper> {
        if let Some(Tasking::Inside(keeper)) = &self.task { Some(&**keeper) } else { None }
    }

    /// The task that this request may become.
    pub(super) fn offer(&self) -> Option<&Offer> {
        if let Some(Tasking::Offered(offer)) = &self.task { Some(offer) } else { None }
    }

    pub fn client_info(&self) -> Option<Raw<'_>> {
        self.handshake()
            .map(|said| Raw::scanned(&said.client_info))
            .or_else(|| Raw::scanned(&self.meta).get(CLIENT_INFO))
    }

    pub fn client_capabilities(&self) -> Raw<'_> {
        let legacy = self.handshake().map(|said| Raw::scanned(&said.capabilities));
        legacy.or_else(|| Raw::scanned(&self.meta).get(CLIENT_CAPABILITIES)).unwrap_or(Raw::EMPTY_OBJECT)
    }

    fn handshake(&self) -> Option<&Handshake> {
        self.peer.as_ref()?.handshake.get()
    }
}
