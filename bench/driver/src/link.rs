//! One non-blocking connection to a server: a socket, or a pair of pipes.

use std::io::{ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::fd::OwnedFd;

use anyhow::{Result, bail, ensure};
use mio::unix::pipe;
use mio::{Interest, Registry, Token};

use crate::framing::{Deliver, Framing, Http, Lines};

const FIRST_INBOX_BYTES: usize = 64 << 10;
const MAX_INBOX_BYTES: usize = 64 << 20;

pub struct Link {
    reader: Box<dyn Read>,
    writer: Box<dyn Write>,
    framing: Box<dyn Framing>,
    inbox: Vec<u8>,
    received: usize,
    /// Holds only requests that are in flight.
    pub outbox: Vec<u8>,
    sent: usize,
}

impl Link {
    pub fn http(port: u16, registry: &Registry, token: Token) -> Result<Self> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        socket.set_nodelay(true)?;
        socket.set_nonblocking(true)?;
        let mut reader = mio::net::TcpStream::from_std(socket.try_clone()?);
        registry.register(&mut reader, token, Interest::READABLE | Interest::WRITABLE)?;
        Ok(Self::new(reader, socket, Http::default()))
    }

    pub fn stdio(stdin: OwnedFd, stdout: OwnedFd, registry: &Registry, token: Token) -> Result<Self> {
        let (mut writer, mut reader) = (pipe::Sender::from(stdin), pipe::Receiver::from(stdout));
        writer.set_nonblocking(true)?;
        reader.set_nonblocking(true)?;
        registry.register(&mut writer, token, Interest::WRITABLE)?;
        registry.register(&mut reader, token, Interest::READABLE)?;
        Ok(Self::new(reader, writer, Lines::default()))
    }

    fn new(
        reader: impl Read + 'static,
        writer: impl Write + 'static,
        framing: impl Framing + 'static,
    ) -> Self {
        Self {
            reader: Box::new(reader),
            writer: Box::new(writer),
            framing: Box::new(framing),
            inbox: vec![0; FIRST_INBOX_BYTES],
            received: 0,
            outbox: Vec::new(),
            sent: 0,
        }
    }

    /// Writes as much of the outbox as the server will take.
    pub fn flush(&mut self) -> Result<()> {
        while self.sent < self.outbox.len() {
            match self.writer.write(&self.outbox[self.sent..]) {
                Ok(count) => self.sent += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
        self.outbox.clear();
        self.sent = 0;
        Ok(())
    }

    /// Reads what has arrived and delivers the whole messages in it.
    pub fn receive(&mut self, deliver: Deliver) -> Result<()> {
        loop {
            match self.reader.read(&mut self.inbox[self.received..]) {
                Ok(0) => bail!("the server closed the connection"),
                Ok(count) => self.received += count,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) => return Err(error.into()),
            }
            // A short read drained the stream; asking again would cost a system call for each answer.
            if self.received < self.inbox.len() {
                break;
            }
            ensure!(self.received < MAX_INBOX_BYTES, "an answer is longer than {MAX_INBOX_BYTES} bytes");
            self.inbox.resize(self.received * 2, 0);
        }
        let used = self.framing.consume(&self.inbox[..self.received], deliver)?;
        if used > 0 {
            self.inbox.copy_within(used..self.received, 0);
            self.received -= used;
        }
        Ok(())
    }
}
