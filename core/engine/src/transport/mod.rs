//! The ways that messages reach the engine.

pub(crate) mod http;
pub(crate) mod memory;
pub(crate) mod stdio;
mod way;

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::runtime::Handle;

use crate::error::SetupError;
use crate::server::Engine;

/// How a server is reached.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Transport {
    /// The process's standard input and output.
    Stdio,
    /// Streamable HTTP at a `host:port`.
    Http(String),
    /// Streamable HTTP inside the host's own web server, through [`Serving::exchange`](crate::host::Serving::exchange).
    Mount,
}

/// A transport that has its port or its descriptors. Failing to get those is the only way that it can fail.
pub(crate) enum Opened {
    Stdio(stdio::Stdio),
    Http(http::Listener),
    Mount(http::Mount),
}

impl Transport {
    /// What a `run` helper serves: the operator's `http.listen`, or else what the code asked for.
    pub(crate) fn for_run(self, engine: &Engine) -> Self {
        engine.config.http.listen.clone().map_or(self, Self::Http)
    }

    pub(crate) fn open(&self, engine: &Arc<Engine>, runtime: &Handle) -> Result<Opened, SetupError> {
        let _context = runtime.enter();
        match self {
            Self::Stdio => stdio::Stdio::open(engine, runtime).map(Opened::Stdio),
            Self::Http(address) => http::Listener::bind(engine, runtime, address).map(Opened::Http),
            Self::Mount => http::Mount::open(engine, runtime).map(Opened::Mount),
        }
    }
}

impl Opened {
    pub fn address(&self) -> Option<SocketAddr> {
        match self {
            Self::Stdio(_) | Self::Mount(_) => None,
            Self::Http(listener) => Some(listener.address),
        }
    }

    /// Serves until `stop` ends or the transport does, and then drains.
    pub async fn serve(self, stop: impl Future<Output = ()>) {
        match self {
            Self::Stdio(stdio) => stdio.serve(stop).await,
            Self::Http(listener) => listener.serve(stop).await,
            Self::Mount(mount) => mount.serve(stop).await,
        }
        _ = tokio::task::spawn_blocking(crate::log::flush).await;
    }
}
