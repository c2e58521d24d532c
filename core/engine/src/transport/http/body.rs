//! Reading a request's body within the limits on size and time.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http::header::{EXPECT, HeaderMap};
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt as _;
use http_body_util::combinators::UnsyncBoxBody;
use tokio::time::timeout;
use trunnion_protocol::error::RpcError;
use trunnion_protocol::json::IdFinder;
use trunnion_protocol::message::Refusal;

use crate::budget::Budget;
use crate::call::SMALL_MESSAGE_BYTES;
use crate::config::Limits;
use crate::config::seconds::unless_off;

/// How long the refusal of an oversized body waits for its id to go by.
const ID_PATIENCE: Duration = Duration::from_millis(500);
/// How long the rest of a refused body is read and thrown away.
const DISCARD_PATIENCE: Duration = Duration::from_secs(5);

pub(crate) enum Incoming {
    Socket(hyper::body::Incoming),
    Mounted(UnsyncBoxBody<Bytes, ()>),
}

impl Incoming {
    pub fn mounted(body: impl Body + Send + 'static) -> Self {
        Self::Mounted(UnsyncBoxBody::new(InBytes(Box::pin(body))))
    }

    fn least_bytes(&self) -> u64 {
        match self {
            Self::Socket(body) => body.size_hint().lower(),
            Self::Mounted(body) => body.size_hint().lower(),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Socket(body) => body.is_end_stream(),
            Self::Mounted(body) => body.is_end_stream(),
        }
    }
}

/// Any application's body. `map_frame` would do, but it forgets the length.
struct InBytes<B>(Pin<Box<B>>);

impl<B: Body> Body for InBytes<B> {
    type Data = Bytes;
    type Error = ();

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, ()>>> {
        let in_bytes = |mut data: B::Data| data.copy_to_bytes(data.remaining());
        self.0.as_mut().poll_frame(context).map_ok(|frame| frame.map_data(in_bytes)).map_err(drop)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

enum Fault {
    /// With what had been read by then.
    TooLarge(Vec<Bytes>),
    Other(RpcError),
}

pub(super) async fn read(
    mut body: Incoming,
    headers: &HeaderMap,
    limits: &Limits,
    budget: &Arc<Budget>,
) -> Result<Bytes, Refusal> {
    let too_large = || RpcError::too_large(limits.message_bytes);
    let fault = if body.least_bytes() > limits.message_bytes as u64 {
        if headers.contains_key(EXPECT) {
            return Err(too_large().into());
        }
        Fault::TooLarge(Vec::new())
    } else {
        match timeout(
            unless_off(limits.read_timeout).unwrap_or(Duration::MAX),
            collect(&mut body, limits, budget),
        )
        .await
        {
            Ok(Ok(bytes)) => return Ok(bytes),
            Ok(Err(fault)) => fault,
            Err(_) => {
                let message = "The body did not arrive within limits.read_timeout";
                return Err(RpcError::invalid_request(message).with_status(408).into());
            }
        }
    };
    let refusal = match fault {
        Fault::TooLarge(start) => Refusal { id: find_id(start, &mut body).await, error: too_large() },
        Fault::Other(error) => error.into(),
    };
    discard(body);
    Err(refusal)
}

/// For a body of which nothing has been read. Reading would ask a client that waits for leave to send it.
pub(super) fn decline(body: Incoming, headers: &HeaderMap) {
    if !headers.contains_key(EXPECT) {
        discard(body);
    }
}

/// Reads a refused body to its end. Closing a socket with unread data would reset it, and lose the refusal.
fn discard(mut body: Incoming) {
    if !body.is_end_stream() {
        tokio::spawn(timeout(
            DISCARD_PATIENCE,
            async move { while let Ok(Some(_)) = next(&mut body).await {} },
        ));
    }
}

async fn collect(body: &mut Incoming, limits: &Limits, budget: &Arc<Budget>) -> Result<Bytes, Fault> {
    let mut charge = budget.charge(0);
    let mut gathered = Vec::new();
    while let Some(chunk) = next(body).await.map_err(Fault::Other)? {
        if gathered.len() + chunk.len() > limits.message_bytes {
            return Err(Fault::TooLarge(vec![gathered.into(), chunk]));
        }
        if !charge.grow(chunk.len()) && gathered.len() + chunk.len() > SMALL_MESSAGE_BYTES {
            return Err(Fault::Other(RpcError::at_capacity("limits.buffered_bytes")));
        }
        if gathered.is_empty() && body.is_end_stream() {
            return Ok(chunk);
        }
        gathered.extend_from_slice(&chunk);
    }
    Ok(gathered.into())
}

async fn find_id(start: Vec<Bytes>, rest: &mut Incoming) -> Option<String> {
    let mut finder = IdFinder::default();
    start.into_iter().for_each(|chunk| finder.feed(&chunk));
    let search = async {
        while finder.id().is_none()
            && let Ok(Some(chunk)) = next(rest).await
        {
            finder.feed(&chunk);
        }
    };
    _ = timeout(ID_PATIENCE, search).await;
    finder.id().map(str::to_owned)
}

async fn next(body: &mut Incoming) -> Result<Option<Bytes>, RpcError> {
    let frame = match body {
        Incoming::Socket(body) => body.frame().await.map(|frame| frame.map_err(drop)),
        Incoming::Mounted(body) => body.frame().await,
    };
    match frame {
        None => Ok(None),
        // Trailers hold no data.
        Some(Ok(frame)) => Ok(Some(frame.into_data().unwrap_or_default())),
        Some(Err(())) => Err(RpcError::parse_error("the body is incomplete or badly framed")),
    }
}
