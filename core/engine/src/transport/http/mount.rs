//! The endpoint inside an application's own HTTP server, which has the sockets.

use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{Request, Response, StatusCode};
use http_body::{Body as _, Frame, SizeHint};
use http_body_util::BodyExt as _;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use trunnion_protocol::error::RpcError;

use super::body::Incoming;
use super::gate::Gate;
use super::link::Link;
use super::patience::giving_up;
use super::response::{self, Body};
use super::route::Route;
use crate::budget::Charge;
use crate::error::SetupError;
use crate::server::{Engine, Run};

/// The most of a response that the application is given at once. The rest stays here, where it is counted.
const PIECE_BYTES: usize = 64 << 10;
/// How often an ending mount looks whether its last responses have been taken.
const POLL: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub(crate) struct Mount(Arc<Gate>);

/// What an application knows of a request's connection.
pub(crate) struct Connection {
    pub peer: Option<IpAddr>,
    /// `None` counts as loopback, where `Host` is checked.
    pub on_loopback: Option<bool>,
    pub is_tls: bool,
    pub route: Route,
}

/// The body of a [`Service`](crate::Service)'s response. Dropping it before its end is the client's leaving.
#[derive(Debug)]
pub struct ResponseBody(Source);

#[derive(Debug)]
enum Source {
    Whole(Option<Bytes>),
    /// `None` marks the end. Without it, the response was given up.
    Pieces(mpsc::Receiver<Option<Bytes>>),
}

impl Mount {
    pub fn open(engine: &Arc<Engine>, runtime: &Handle) -> Result<Self, SetupError> {
        Ok(Self(Arc::new(Gate::new(|| Run::begin(engine, runtime, false), &engine.config)?)))
    }

    pub fn checks_credentials(&self) -> bool {
        self.0.service.run.engine.auth.is_on()
    }

    pub fn runtime(&self) -> &Handle {
        &self.0.service.run.origin.runtime
    }

    /// Ends when a client that does not read has been waited for long enough.
    pub fn giving_up(&self) -> impl Future<Output = ()> + Send {
        giving_up(&self.0.service.run.engine)
    }

    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let Self(gate) = self;
        tokio::select! { () = gate.service.sessions.sweep_for_ever() => {}, () = stop => {} }
        let all_taken = async {
            while gate.connections.used() > 0 {
                tokio::time::sleep(POLL).await;
            }
        };
        gate.end(all_taken).await;
        // The application may keep its mount for long after this.
        gate.service.run.close();
    }

    /// Each request counts as a connection, until its response has been taken.
    pub async fn handle(&self, request: Request<Incoming>, connection: Connection) -> Response<ResponseBody> {
        let Connection { peer, on_loopback, is_tls, route } = connection;
        let Some(counted) = self.0.connections.take_one() else {
            return whole(self.0.turn_away(Some(&request.into_parts().0), peer, &route));
        };
        let on_loopback = on_loopback.unwrap_or(true);
        let link =
            Link { peer, on_loopback, is_tls, route, certificate: None, allowed_host: OnceLock::new() };
        let response = self.0.handle(request, &link).await;
        if response.body().size_hint().exact().is_some_and(|length| length < PIECE_BYTES as u64) {
            return whole(response);
        }
        with_length(response).map(|body| {
            let (sender, receiver) = mpsc::channel(1);
            self.runtime().spawn(pass_on(body, sender, self.0.service.run.engine.clone(), counted));
            ResponseBody(Source::Pieces(receiver))
        })
    }
}

pub(crate) fn refusal(error: RpcError) -> Response<ResponseBody> {
    whole(response::refusal(error))
}

fn whole(response: Response<Body>) -> Response<ResponseBody> {
    with_length(response)
        .map(|body| ResponseBody(Source::Whole(if let Body::Whole(bytes) = body { bytes } else { None })))
}

fn with_length(mut response: Response<Body>) -> Response<Body> {
    let length = response.body().size_hint().exact().filter(|_| response.status() != StatusCode::NO_CONTENT);
    response.headers_mut().extend(length.map(|length| (CONTENT_LENGTH, length.into())));
    response
}

/// Runs apart from the application, which stops asking for more when its client stops reading. Such a response is
/// given up as the listener would, or it would hold back other callers for ever.
async fn pass_on(
    mut body: Body,
    sender: mpsc::Sender<Option<Bytes>>,
    engine: Arc<Engine>,
    _counted: Charge,
) -> Option<()> {
    let mut rest = Bytes::new();
    loop {
        let room = tokio::select! {
            biased;
            room = sender.reserve() => room.ok()?,
            () = giving_up(&engine) => return None,
        };
        while rest.is_empty() {
            let frame = tokio::select! { frame = body.frame() => frame, () = sender.closed() => return None };
            let Some(Ok(frame)) = frame else {
                room.send(None);
                // This waits for the end to be taken.
                return tokio::select! { _ = sender.reserve() => Some(()), () = giving_up(&engine) => None };
            };
            rest = frame.into_data().unwrap_or_default();
        }
        // A copy, since a slice would keep the whole in memory, and on its budget.
        room.send(Some(Bytes::copy_from_slice(&rest.split_to(rest.len().min(PIECE_BYTES)))));
    }
}

impl http_body::Body for ResponseBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let source = &mut self.get_mut().0;
        let piece = match source {
            Source::Whole(bytes) => Some(bytes.take()),
            Source::Pieces(receiver) => ready!(receiver.poll_recv(context)),
        };
        if !matches!(piece, Some(Some(_))) {
            *source = Source::Whole(None);
        }
        let piece = piece.ok_or_else(|| io::Error::other("the response was not taken in time"));
        Poll::Ready(piece.transpose().map(|piece| piece.map(Frame::data)))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.0, Source::Whole(None))
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Source::Whole(bytes) => {
                SizeHint::with_exact(bytes.as_ref().map_or(0, |bytes| bytes.len() as u64))
            }
            Source::Pieces(_) => SizeHint::default(),
        }
    }
}
