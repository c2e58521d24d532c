//! HTTP responses: one JSON body, or a stream of server-sent events.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderName, HeaderValue, RETRY_AFTER};
use http::{Response, StatusCode};
use http_body::{Frame, SizeHint};
use tokio::time::{Instant, Sleep};
use trunnion_protocol::json::Raw;
use trunnion_protocol::message::Refusal;
use trunnion_protocol::outgoing::{self, Reply};

use super::sessions::SessionUse;
use super::stream::{Stream, write_event};
use crate::budget::{Budget, Charge};
use crate::call::Pending;
use crate::envelope::Frames;
use crate::limit::Account;

const LARGE_BYTES: usize = 64 << 10;

pub(super) enum Body {
    Whole(Option<Bytes>),
    Events(Box<Events>),
}

/// What lasts for as long as a client waits on a response.
pub(super) enum Hold {
    /// A modern request is cancelled when its connection drops.
    Request(Option<Arc<dyn Pending>>),
    /// A legacy one is not, but its session is in use.
    Session(SessionUse),
}

pub(super) struct Events {
    stream: Arc<Stream>,
    reader: u64,
    first: String,
    keep_alive: Duration,
    silence: Pin<Box<Sleep>>,
    _hold: Hold,
    /// The turns of the token's owner and of the envelope's sender, where there are such.
    turns: Vec<Charge>,
    /// Puts each event in an envelope, until the one that ends the stream.
    signed: Option<Frames>,
    expiry: Option<Pin<Box<Sleep>>>,
    /// What its large frames count against.
    budgets: Option<[Arc<Budget>; 2]>,
}

impl Hold {
    /// The request has its response, so there is nothing left to cancel.
    pub fn release(&mut self) {
        if let Self::Request(request) = self {
            *request = None;
        }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        if let Self::Request(Some(request)) = self {
            request.withdraw();
        }
    }
}

pub(super) fn empty(status: StatusCode) -> Response<Body> {
    let mut response = Response::new(Body::Whole(None));
    *response.status_mut() = status;
    response
}

pub(super) fn document(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<Bytes>,
) -> Response<Body> {
    let mut response = empty(status);
    *response.body_mut() = Body::Whole(Some(body.into()));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(super) fn json(reply: Reply) -> Response<Body> {
    let status = StatusCode::from_u16(reply.http_status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    let retry_after =
        matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE).then(|| {
            Raw::scanned(&reply.text)
                .pointer("/error/data/retryAfter")
                .and_then(Raw::as_i64)
                .unwrap_or(1)
                .max(1)
        });
    let mut response = document(status, "application/json", reply.text);
    response.headers_mut().extend(retry_after.map(|seconds| (RETRY_AFTER, seconds.into())));
    response
}

/// The scopes that a refusal asks for, with a space between them.
pub(super) fn missing_scopes(response: &Response<Body>) -> Option<String> {
    let (StatusCode::FORBIDDEN, Body::Whole(Some(text))) = (response.status(), response.body()) else {
        return None;
    };
    let scopes = Raw::scanned(str::from_utf8(text).ok()?).pointer("/error/data/requiredScopes")?;
    Some(crate::text::join(scopes.items().filter_map(Raw::as_str), " "))
}

/// Counts a large body or frame against `account` until the client has taken it, so that unread answers hold
/// back new requests.
pub(super) fn counted(mut response: Response<Body>, account: &Account) -> Response<Body> {
    let budgets = || [account.inbound.clone(), account.unread.clone()];
    match response.body_mut() {
        Body::Whole(Some(bytes)) if bytes.len() >= LARGE_BYTES => *bytes = charged(bytes.clone(), &budgets()),
        Body::Whole(_) => {}
        Body::Events(events) => {
            events.stream.count_backlog(&account.unread);
            events.budgets = Some(budgets());
        }
    }
    response
}

fn charged(bytes: Bytes, budgets: &[Arc<Budget>; 2]) -> Bytes {
    struct Charged(Bytes, #[expect(dead_code, reason = "held for its drop")] [Charge; 2]);
    impl AsRef<[u8]> for Charged {
        fn as_ref(&self) -> &[u8] {
            &self.0
        }
    }
    let charges = budgets.each_ref().map(|budget| budget.charge(bytes.len()));
    Bytes::from_owner(Charged(bytes, charges))
}

pub(super) fn refusal(refusal: impl Into<Refusal>) -> Response<Body> {
    let Refusal { id, error } = refusal.into();
    json(outgoing::error(id.as_deref(), &error, None))
}

/// The events of `stream` for the reader that `attached` describes. The first keep-alive is due after `silence`.
pub(super) fn events(
    stream: Arc<Stream>,
    (reader, first): (u64, String),
    hold: Hold,
    silence: Duration,
    keep_alive: Duration,
) -> Response<Body> {
    let silence = Box::pin(tokio::time::sleep(silence));
    let events = Events {
        stream,
        reader,
        first,
        keep_alive,
        silence,
        _hold: hold,
        turns: Vec::new(),
        signed: None,
        expiry: None,
        budgets: None,
    };
    let mut response = Response::new(Body::Events(Box::new(events)));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/event-stream"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache, no-transform"));
    headers.insert(HeaderName::from_static("x-accel-buffering"), HeaderValue::from_static("no"));
    response
}

impl Body {
    /// Holds the caller's turn for as long as a stream lasts.
    pub fn keep(&mut self, turn: Option<Charge>) {
        if let Self::Events(events) = self {
            events.turns.extend(turn);
        }
    }

    pub fn sign(&mut self, frames: Frames) {
        if let Self::Events(events) = self {
            events.signed = Some(frames);
        }
    }

    pub fn end_after(&mut self, life: Option<Duration>) {
        if let Self::Events(events) = self {
            events.expiry = life.map(|life| Box::pin(tokio::time::sleep(life)));
        }
    }
}

impl Events {
    fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<String>> {
        if self.expiry.as_mut().is_some_and(|expiry| expiry.as_mut().poll(context).is_ready()) {
            return Poll::Ready(None);
        }
        if !self.first.is_empty() {
            return Poll::Ready(Some(std::mem::take(&mut self.first)));
        }
        let next = match self.stream.poll_events(self.reader, self.signed.as_mut(), context) {
            Poll::Ready(None) => self.signed.take().map(|frames| {
                let mut last = String::new();
                write_event(&mut last, &frames.end());
                last
            }),
            Poll::Ready(next) => next,
            Poll::Pending => {
                ready!(self.silence.as_mut().poll(context));
                Some(": keep-alive\n\n".to_owned())
            }
        };
        self.silence.as_mut().reset(Instant::now() + self.keep_alive);
        Poll::Ready(next)
    }
}

impl http_body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let data = match self.get_mut() {
            Self::Whole(data) => data.take(),
            Self::Events(events) => ready!(events.poll_next(context)).map(|frame| match &events.budgets {
                Some(budgets) if frame.len() >= LARGE_BYTES => charged(frame.into(), budgets),
                _ => Bytes::from(frame),
            }),
        };
        Poll::Ready(data.map(|data| Ok(Frame::data(data))))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Self::Whole(None))
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Whole(data) => SizeHint::with_exact(data.as_ref().map_or(0, |data| data.len() as u64)),
            Self::Events(_) => SizeHint::default(),
        }
    }
}
