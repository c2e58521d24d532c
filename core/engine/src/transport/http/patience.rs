//! A socket that gives up on a client which has stopped reading, so that its response is not held for ever.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Sleep;

use crate::budget::Budget;

/// A stall is looked at this many times. While unread answers hold others back, the first look ends it.
const LOOKS: u32 = 30;
/// Up to this size, a copy and `send` cost less than `writev`.
const JOINED_BYTES: usize = 1024;

pub(super) struct Impatient {
    socket: TcpStream,
    patience: Duration,
    unread: Arc<Budget>,
    /// While writing makes no progress: the looks so far, and the wait for the next.
    stall: Option<(u32, Pin<Box<Sleep>>)>,
}

impl Impatient {
    pub fn new(socket: TcpStream, patience: Option<Duration>, unread: Arc<Budget>) -> Self {
        Self { socket, patience: patience.unwrap_or(Duration::MAX), unread, stall: None }
    }

    fn poll_giving_up(&mut self, task: &mut Context<'_>) -> Poll<()> {
        let pause = || tokio::time::sleep(self.patience / LOOKS);
        let (looks, next_look) = self.stall.get_or_insert_with(|| (0, Box::pin(pause())));
        loop {
            ready!(next_look.as_mut().poll(task));
            *looks += 1;
            if *looks >= LOOKS || self.unread.is_spent() {
                return Poll::Ready(());
            }
            next_look.set(pause());
        }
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
