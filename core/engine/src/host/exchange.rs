//! One HTTP request that a host's web framework passes to a mount, and its response.
//!
//! The host writes the first piece of the body unasked, and each further one after [`Step::Hungry`]. It answers each
//! [`Step::Part`] that has `more` with [`Exchange::proceed`], once the client can take more. So neither side ever
//! holds more than one piece.

use std::io;
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::header::CONTENT_LENGTH;
use http::{Request, Response};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt as _, Collected};
use tokio::sync::{Notify, mpsc};
use tokio::task::AbortHandle;
use trunnion_protocol::error::RpcError;

use super::{Principal, Route, Serving, SetupError};
use crate::transport::http::{Connection, Incoming, ResponseBody, refusal};

/// A request without its body.
pub struct Arrival<'a> {
    /// Such as `POST`.
    pub method: &'a str,
    /// The whole path as the client sent it, or an absolute URL.
    pub target: &'a str,
    /// Each line as it came, so that a repeated one is seen.
    pub headers: Vec<(&'a [u8], &'a [u8])>,
    /// The client's IP address.
    pub peer: Option<&'a str>,
    /// The address that the connection arrived on. An unknown one counts as loopback, where `Host` is checked.
    pub local: Option<&'a str>,
    /// Whether the client's URL begins with `https:`.
    pub is_tls: bool,
    /// Which paths are the endpoint.
    pub route: Route,
    /// Whom the application has authenticated, as [`Call::principal_json`](super::Call) gives it. A server that
    /// checks credentials itself ignores this.
    pub principal: Option<&'a str>,
}

/// What the engine tells the host of an exchange. Unless the host has closed it, the response ends with a
/// [`Part`](Self::Part) without `more`, or with [`Broken`](Self::Broken).
pub enum Step {
    /// The next piece of the request's body is wanted. This may also come after the response's end.
    Hungry,
    /// A piece of the response.
    Part {
        /// With the first piece, the status and the headers.
        head: Option<Head>,
        /// It may be empty.
        data: Bytes,
        /// Whether another piece follows.
        more: bool,
    },
    /// The response cannot be finished, so the connection must be dropped.
    Broken,
}

/// Closing or dropping it before the response's end is the client's leaving.
pub struct Exchange {
    pieces: mpsc::UnboundedSender<(Bytes, bool)>,
    taken: Arc<Notify>,
    task: AbortHandle,
}

type Head = (u16, Vec<(String, String)>);
type Tell = Arc<dyn Fn(Step) + Send + Sync>;

impl Serving {
    /// Passes a request to a [`Transport::Mount`](super::Transport). `tell` is called on any thread.
    ///
    /// The request's calls give `attachment`, as an `Arc<T>`, from [`Call::extension`](super::Call::extension). It is dropped, on any
    /// thread, when the exchange and all of them have ended.
    pub fn exchange<T: Send + Sync + 'static>(
        &self,
        arrival: Arrival<'_>,
        attachment: T,
        tell: impl Fn(Step) + Send + Sync + 'static,
    ) -> Result<Exchange, SetupError> {
        let mount = self.mount.clone().ok_or_else(|| SetupError::config("this transport is not a mount"))?;
        let principal =
            arrival.principal.filter(|_| !mount.checks_credentials()).map(Principal::from_json).transpose();
        let principal =
            principal.map_err(|fault| SetupError::config(format!("the request's principal: {fault}")))?;

        let mut head =
            Request::builder().method(arrival.method).uri(arrival.target).extension(Arc::new(attachment));
        head.extensions_mut().zip(principal).map(|(extensions, principal)| extensions.insert(principal));
        let head = arrival.headers.into_iter().fold(head, |head, (name, value)| head.header(name, value));
        let length = head.headers_ref().and_then(|all| all.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok());
        let (tell, (pieces, receiver)): (Tell, _) = (Arc::new(tell), mpsc::unbounded_channel());
        let body = Written { receiver, length, tell: tell.clone(), asks: false, is_ended: false };
        let request = head.body(Incoming::mounted(body));
        let connection = Connection {
            peer: arrival.peer.and_then(|peer| peer.parse().ok()),
            on_loopback: arrival.local.map(|local| {
                local
                    .parse()
                    .map_or(local == "localhost", |address: IpAddr| address.to_canonical().is_loopback())
            }),
            is_tls: arrival.is_tls,
            route: arrival.route,
        };

        let (mut answer, taken) = (Answer { tell, progress: Progress::Unbegun }, Arc::new(Notify::new()));
        let is_taken = taken.clone();
        let task = mount.runtime().clone().spawn(async move {
            let response = match request {
                Ok(request) => mount.handle(request, connection).await,
                Err(fault) => {
                    refusal(RpcError::invalid_request(format!("Bad HTTP request: {fault}")).with_status(400))
                }
            };
            let (mut head, mut body) = split(response);
            while let Ok(frame) = body.frame().await.transpose() {
                let data = frame.and_then(|frame| frame.into_data().ok()).unwrap_or_default();
                let more = !body.is_end_stream();
                answer.give(head.take(), data, more);
                if !more {
                    return;
                }
                tokio::select! { biased; () = is_taken.notified() => {}, () = mount.giving_up() => return }
            }
        });
        Ok(Exchange { pieces, taken, task: task.abort_handle() })
    }
}

impl Exchange {
    /// Gives a piece of the request's body, and tells whether `more` follow. A request without a body has one empty piece.
    pub fn write(&self, piece: Vec<u8>, more: bool) {
        _ = self.pieces.send((piece.into(), more));
    }

    /// The last [`Step::Part`] has been written.
    pub fn proceed(&self) {
        self.taken.notify_one();
    }

    /// The client has gone, or the response has ended. A step may still be told.
    pub fn close(&self) {
        self.task.abort();
    }
}

impl Drop for Exchange {
    fn drop(&mut self) {
        self.close();
    }
}

/// The request's body, as the host writes it.
struct Written {
    receiver: mpsc::UnboundedReceiver<(Bytes, bool)>,
    length: Option<u64>,
    tell: Tell,
    asks: bool,
    is_ended: bool,
}

impl Body for Written {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if self.is_ended {
            return Poll::Ready(None);
        }
        if std::mem::take(&mut self.asks) {
            (self.tell)(Step::Hungry);
        }
        let piece = ready!(self.receiver.poll_recv(context)).ok_or(io::ErrorKind::UnexpectedEof.into());
        Poll::Ready(Some(piece.map(|(piece, more)| {
            (self.asks, self.is_ended) = (more, !more);
            Frame::data(piece)
        })))
    }

    fn is_end_stream(&self) -> bool {
        self.is_ended
    }

    fn size_hint(&self) -> SizeHint {
        self.length.map(SizeHint::with_exact).unwrap_or_default()
    }
}

/// Ends the response for the host even if its task is dropped, as all are when the mount stops.
struct Answer {
    tell: Tell,
    progress: Progress,
}

enum Progress {
    Unbegun,
    Begun,
    Ended,
}

impl Answer {
    fn give(&mut self, head: Option<Head>, data: Bytes, more: bool) {
        self.progress = if more { Progress::Begun } else { Progress::Ended };
        (self.tell)(Step::Part { head, data, more });
    }
}

fn split(response: Response<ResponseBody>) -> (Option<Head>, ResponseBody) {
    let (head, body) = response.into_parts();
    let lines = head.headers.iter();
    let lines =
        lines.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    (Some((head.status.as_u16(), lines.collect())), body)
}

impl Drop for Answer {
    fn drop(&mut self) {
        match self.progress {
            Progress::Unbegun => {
                let (head, body) = split(refusal(RpcError::shutting_down()));
                let whole = crate::later::block_on(body.collect()).map(Collected::to_bytes);
                self.give(head, whole.unwrap_or_default(), false);
            }
            Progress::Begun => (self.tell)(Step::Broken),
            Progress::Ended => {}
        }
    }
}
