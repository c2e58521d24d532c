//! Streamable HTTP, in both eras.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue, LOCATION};
use http::{Method, Request, Response, StatusCode};
use http_body_util::{BodyExt as _, Full, LengthLimitError, Limited};
use hyper::body::Incoming;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use trunnion_protocol::error::{RpcError, excerpt};
use trunnion_protocol::json::{MAX_DEPTH, Raw, Type};
use trunnion_protocol::message;
use trunnion_protocol::revision::Revision;
use trunnion_protocol::sse::{self, Bookmark};

use super::inlet::too_large;
use super::{
    Carriage, Inlet, Link, Outgoing, broken, is_passing, not_taken, unreachable, unusable, was_not_taken,
    with_http_status,
};
use crate::client::endpoint::Site;
use crate::client::line::Backoff;
use crate::net::headers::{LAST_EVENT_ID, SESSION_ID, VERSION};
use crate::text::causes;

/// Room for the headers that a request usually gets, besides those that are configured.
const OWN_HEADERS: usize = 12;
/// The code with which servers on the TypeScript SDK's examples refuse an unknown session, under status 400.
const SDK_BAD_SESSION: i64 = -32000;

/// The pause before a stream is taken up again, unless the server names one, and the least that it can name.
const USUAL_RETRY: Duration = Duration::from_secs(1);
const LEAST_RETRY: Duration = Duration::from_millis(50);
/// A response is given up after this many resumptions in a row have failed.
const MAX_FAILED_RESUMES: usize = 3;
/// The time for what the link can do without: opening the stream of news, and ending the session.
const COURTESY: Duration = Duration::from_secs(2);

pub(super) struct Http {
    shared: Arc<Shared>,
    listening: Mutex<Option<AbortHandle>>,
}

struct Shared {
    site: Arc<Site>,
    max_bytes: usize,
    inlet: Inlet,
    revision: Mutex<Option<Revision>>,
    session: Mutex<Option<HeaderValue>>,
}

impl Http {
    pub fn new(site: Arc<Site>, max_bytes: usize, inlet: Inlet) -> Self {
        let (revision, session) = Default::default();
        Self {
            shared: Arc::new(Shared { site, max_bytes, inlet, revision, session }),
            listening: Mutex::default(),
        }
    }
}

impl Link for Http {
    fn send(&self, message: Outgoing) -> Result<Option<Carriage>, RpcError> {
        let shared = self.shared.clone();
        Ok(Some(Box::pin(async move { shared.post(message).await })))
    }

    fn is_http(&self) -> bool {
        true
    }

    fn speak(&self, revision: Option<Revision>) {
        *self.shared.revision.lock() = revision;
    }

    fn listen(&self) -> BoxFuture<'static, ()> {
        let (opened, is_open) = oneshot::channel();
        // A GET can carry no envelope.
        if self.shared.inlet.sealed_as.is_none() {
            *self.listening.lock() = Some(tokio::spawn(self.shared.clone().listen(opened)).abort_handle());
        }
        Box::pin(async { _ = timeout(COURTESY, is_open).await })
    }

    fn close(&self) -> BoxFuture<'static, ()> {
        self.listening.lock().take().iter().for_each(AbortHandle::abort);
        let shared = self.shared.clone();
        Box::pin(async move {
            let request = shared.request(Method::DELETE, Bytes::new());
            if shared.session.lock().take().is_some() {
                _ = timeout(COURTESY, shared.fetch(request)).await;
            }
        })
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        self.listening.get_mut().iter().for_each(AbortHandle::abort);
    }
}

impl Shared {
    async fn post(&self, message: Outgoing) -> Result<(), RpcError> {
        let mut request = self.request(Method::POST, message.bytes.into());
        let (content_type, accept) = match self.inlet.sealed_as {
            None | Some("application/json") => ("application/json", "application/json, text/event-stream"),
            Some(binary) => (binary, "application/octet-stream, application/json, text/event-stream"),
        };
        let headers = request.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
        headers.insert(ACCEPT, HeaderValue::from_static(accept));
        headers.extend(message.mirrors);
        let has_session = headers.contains_key(SESSION_ID);
        let response = self.fetch(request).await?;
        if !response.status().is_success() {
            return Err(self.refusal(response, has_session).await);
        }
        // Only the answer to `initialize` names a session, and no revision is spoken until then.
        if message.request.is_some() && self.revision.lock().is_none() {
            *self.session.lock() = response.headers().get(SESSION_ID).cloned();
        }
        match message.request {
            Some(id) if is_event_stream(&response) => Box::pin(self.follow(response, id)).await,
            Some(id) => {
                let status = response.status();
                self.inlet.take(&self.body(response).await?, Some(id));
                match self.inlet.awaits(id) {
                    true => {
                        Err(unusable(format!("gave HTTP status {status} without an answer to the request")))
                    }
                    false => Ok(()),
                }
            }
            None => self.body(response).await.map(drop),
        }
    }

    /// Reads a response's events, taking a legacy one up again for as long as the server lets it.
    async fn follow(&self, response: Response<Incoming>, id: u64) -> Result<(), RpcError> {
        let (mut bookmark, mut failures) = (Bookmark::default(), 0);
        let mut ended = self.read_events(response, &mut bookmark, Some(id)).await?;
        let is_modern = self.revision.lock().is_some_and(Revision::is_modern);
        while self.inlet.awaits(id) && !is_modern && !bookmark.id.is_empty() && failures < MAX_FAILED_RESUMES
        {
            sleep(pause(&bookmark)).await;
            (ended, failures) = match self.get(&bookmark).await {
                Ok(response) if is_event_stream(&response) => {
                    (self.read_events(response, &mut bookmark, Some(id)).await?, 0)
                }
                Ok(response) => {
                    let fault = broken(format!("would not resume its answer ({})", response.status()));
                    if !may_open_later(&response) {
                        return Err(fault);
                    }
                    (Err(fault), failures + 1)
                }
                Err(fault) => (Err(fault), failures + 1),
            };
        }
        ended
    }

    /// Keeps the session's stream of news open, if the server has one.
    async fn listen(self: Arc<Self>, opened: oneshot::Sender<()>) {
        let (mut bookmark, mut opened, mut pauses) = (Bookmark::default(), Some(opened), Backoff::new());
        let mut has_stream = false;
        loop {
            let response = self.get(&bookmark).await;
            drop(opened.take());
            match response {
                Ok(response) if is_event_stream(&response) => {
                    has_stream = true;
                    if self.read_events(response, &mut bookmark, None).await.is_err() {
                        bookmark.id.clear();
                    }
                    sleep(pause(&bookmark)).await;
                    continue;
                }
                Ok(response) if may_open_later(&response) => {}
                // Many a server without such a stream says 404, and does not mean the session.
                Ok(_) if !has_stream => return,
                Ok(response) => {
                    let has_session = self.session.lock().is_some();
                    if was_not_taken(&self.refusal(response, has_session).await) {
                        return;
                    }
                    bookmark = Bookmark::default();
                }
                Err(_) => {
                    self.inlet.channel.upgrade().iter().for_each(|channel| channel.unreached.notify_waiters())
                }
            }
            sleep(pauses.next()).await;
        }
    }

    /// The inner error is of a stream that broke, and could be resumed.
    async fn read_events(
        &self,
        response: Response<Incoming>,
        bookmark: &mut Bookmark,
        on: Option<u64>,
    ) -> Result<Result<(), RpcError>, RpcError> {
        let (mut body, mut reader) =
            (response.into_body(), sse::Reader::new(self.max_bytes, bookmark.clone()));
        let ended = loop {
            match body.frame().await {
                Some(Ok(frame)) => reader
                    .feed(&frame.into_data().unwrap_or_default(), |data| self.inlet.take(data, on))
                    .map_err(|sse::TooLarge| too_large(self.max_bytes))?,
                Some(Err(fault)) => break Err(broken(format!("broke off its answer: {}", causes(&fault)))),
                None => break Ok(()),
            }
            // However fast this server sends, others get their turn.
            tokio::task::coop::consume_budget().await;
        };
        *bookmark = reader.bookmark;
        Ok(ended)
    }

    async fn get(&self, bookmark: &Bookmark) -> Result<Response<Incoming>, RpcError> {
        let mut request = self.request(Method::GET, Bytes::new());
        let resumed = HeaderValue::from_bytes(&bookmark.id).ok().filter(|id| !id.is_empty());
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("text/event-stream"));
        request.headers_mut().extend(resumed.map(|id| (LAST_EVENT_ID, id)));
        self.fetch(request).await
    }

    fn request(&self, method: Method, body: Bytes) -> Request<Full<Bytes>> {
        let mut request = Request::new(Full::new(body));
        (*request.method_mut(), *request.uri_mut()) = (method, self.site.url.clone());
        let headers = request.headers_mut();
        *headers = HeaderMap::with_capacity(OWN_HEADERS + self.site.headers.len());
        self.site.headers.iter().for_each(|(name, value)| _ = headers.append(name, value.clone()));
        if let Some(revision) = *self.revision.lock() {
            headers.insert(VERSION, HeaderValue::from_static(revision.name()));
        }
        if let Some(id) = self.session.lock().clone() {
            headers.insert(SESSION_ID, id);
        }
        request
    }

    async fn fetch(&self, request: Request<Full<Bytes>>) -> Result<Response<Incoming>, RpcError> {
        match &self.site.tokens {
            Some(tokens) => Box::pin(tokens.send(&self.site.fetcher, request)).await,
            None => self.site.fetcher.stream(request).await.map_err(unreachable),
        }
    }

    async fn body(&self, response: Response<Incoming>) -> Result<Bytes, RpcError> {
        match Limited::new(response.into_body(), self.max_bytes).collect().await {
            Ok(body) => Ok(body.to_bytes()),
            Err(fault) if fault.is::<LengthLimitError>() => Err(too_large(self.max_bytes)),
            Err(fault) => Err(broken(format!("broke off its answer: {}", causes(&*fault)))),
        }
    }

    /// The error that a status other than success stands for. One that says the session is gone ends the link.
    async fn refusal(&self, response: Response<Incoming>, has_session: bool) -> RpcError {
        let status = response.status();
        let elsewhere = response.headers().get(LOCATION).and_then(|place| place.to_str().ok());
        if let Some(place) = elsewhere.filter(|_| status.is_redirection()) {
            let cause = format!("redirects to {:?}, which is not followed; use that URL", excerpt(place));
            return with_http_status(broken(cause), status);
        }
        let body = self.body(response).await.unwrap_or_default();
        let error = message::check(&body, MAX_DEPTH).ok().and_then(|message| message.get("error"));
        let error =
            error.filter(|error| error.get("code").is_some_and(|code: Raw<'_>| code.is(Type::Number)));
        let error = error.map(RpcError::read);
        let is_sdk_refusal = status == StatusCode::BAD_REQUEST
            && error.as_ref().is_some_and(|error| error.code == SDK_BAD_SESSION);
        // Among envelopes, an unsigned status or error is nobody's word.
        let is_believed = self.inlet.sealed_as.is_none();
        if is_believed && has_session && (status == StatusCode::NOT_FOUND || is_sdk_refusal) {
            let ended = broken("has ended the session");
            self.inlet.retire(ended.clone());
            return not_taken(ended);
        }
        match error.filter(|_| is_believed) {
            Some(error) => error.with_status(status.as_u16()),
            None => with_http_status(broken(format!("answered with HTTP status {status}")), status),
        }
    }
}

fn is_event_stream(response: &Response<Incoming>) -> bool {
    let kind = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|line| line.as_bytes().split(|&byte| byte == b';').next());
    response.status() == StatusCode::OK
        && kind.is_some_and(|kind| kind.trim_ascii().eq_ignore_ascii_case(b"text/event-stream"))
}

/// A server that has not yet seen the old stream close refuses a second with 409.
fn may_open_later(response: &Response<Incoming>) -> bool {
    is_passing(response.status().as_u16()) || response.status() == StatusCode::CONFLICT
}

fn pause(bookmark: &Bookmark) -> Duration {
    bookmark.retry.unwrap_or(USUAL_RETRY).max(LEAST_RETRY)
}
