//! A pair of sockets, by which any thread wakes an event loop.

use std::io::{self, Read as _, Write as _};

use self::system::Socket;

/// Its two ends close together, so a ring never meets a broken pipe.
pub struct Bell {
    reader: Socket,
    writer: Socket,
}

impl Bell {
    pub fn new() -> io::Result<Self> {
        let (reader, writer) = system::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        Ok(Self { reader, writer })
    }

    pub fn ring(&self) {
        _ = (&self.writer).write(&[0]);
    }

    pub fn silence(&self) {
        _ = (&self.reader).read(&mut [0; 16]);
    }

    /// The socket that is readable after a ring.
    pub fn number(&self) -> system::Number {
        system::number(&self.reader)
    }
}

#[cfg(unix)]
pub mod system {
    use std::os::fd::AsRawFd as _;
    pub use std::os::fd::RawFd as Number;
    pub use std::os::unix::net::UnixStream as Socket;

    pub fn pair() -> std::io::Result<(Socket, Socket)> {
        Socket::pair()
    }

    pub fn number(socket: &Socket) -> Number {
        socket.as_raw_fd()
    }
}

#[cfg(windows)]
pub mod system {
    pub use std::net::TcpStream as Socket;
    use std::net::{Ipv4Addr, TcpListener};
    use std::os::windows::io::AsRawSocket as _;
    pub use std::os::windows::io::RawSocket as Number;

    pub fn pair() -> std::io::Result<(Socket, Socket)> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let writer = Socket::connect(listener.local_addr()?)?;
        writer.set_nodelay(true)?;
        loop {
            // Another process may have connected first.
            let (reader, peer) = listener.accept()?;
            if peer == writer.local_addr()? {
                return Ok((reader, writer));
            }
        }
    }

    pub fn number(socket: &Socket) -> Number {
        socket.as_raw_socket()
    }
}
