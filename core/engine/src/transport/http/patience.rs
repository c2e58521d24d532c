//! Giving up on a client which has stopped reading, so that its response is not held for ever.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use futures_util::future::{BoxFuture, maybe_done};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;

use crate::config::seconds::unless_off;
use crate::server::Engine;

/// A stall is looked at this many times. While unread answers hold others back, the first look ends it.
const LOOKS: u32 = 30;
/// Up to this size, a copy and `send` cost less than `writev`.
const JOINED_BYTES: usize = 1024;

/// Ends when a response that makes no progress has been waited for long enough.
pub(super) fn giving_up(engine: &Engine) -> impl Future<Output = ()> + Send + use<> {
    let patience = unless_off(engine.config.limits.read_timeout).unwrap_or(Duration::MAX);
    let unread = engine.accounts.whole.unread.clone();
    async move {
        for _ in 0..LOOKS {
            tokio::time::sleep(patience / LOOKS).await;
            if unread.is_spent() {
                return;
            }
        }
    }
}

pub(super) struct Impatient {
    socket: TcpStream,
    engine: Arc<Engine>,
    /// While writing makes no progress.
    stall: Option<BoxFuture<'static, ()>>,
}

impl Impatient {
    pub fn new(socket: TcpStream, engine: Arc<Engine>) -> Self {
        Self { socket, engine, stall: None }
    }

    fn poll_giving_up(&mut self, task: &mut Context<'_>) -> Poll<()> {
        self.stall.get_or_insert_with(|| Box::pin(maybe_done(giving_up(&self.engine)))).as_mut().poll(task)
    }
}

impl AsyncRead for Impatient {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(task, buffer)
    }
}

impl AsyncWrite for Impatient {
    fn poll_write(self: Pin<&mut Self>, task: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(task, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let socket = Pin::new(&mut self.socket);
        let written = match slices {
            [head, body] if head.len() + body.len() <= JOINED_BYTES => {
                let (mut joined, length) = ([0; JOINED_BYTES], head.len() + body.len());
                joined[..head.len()].copy_from_slice(head);
                joined[head.len()..length].copy_from_slice(body);
                socket.poll_write(task, &joined[..length])
            }
            _ => socket.poll_write_vectored(task, slices),
        };
        if written.is_ready() {
            self.stall = None;
            return written;
        }
        self.poll_giving_up(task).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(task)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(task)
    }
}
