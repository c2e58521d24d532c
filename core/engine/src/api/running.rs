//! Serving on a transport, and stopping.

use std::fmt::Display;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::sync::Notify;
use tokio::task::JoinHandle;

use super::{Server, handler};
use crate::error::SetupError;
use crate::system::StopSignals;
use crate::transport::Transport;

/// A running HTTP listener. Dropping it begins an orderly stop.
#[derive(Debug)]
#[must_use = "dropping it stops the listener"]
pub struct Listener {
    address: SocketAddr,
    stop: Arc<Notify>,
    serving: JoinHandle<()>,
}

impl Server {
    /// Serves on standard input and output until the input ends, a signal arrives or [`stop`](Self::stop) is called.
    ///
    /// From then on `println!` goes to standard error. SIGINT or SIGTERM begins an orderly stop, and a second
    /// returns at once. The option `http.listen` makes this serve HTTP instead.
    pub async fn run_stdio(&self) -> Result<(), SetupError> {
        self.run(Transport::Stdio).await
    }

    /// Serves HTTP at a `host:port`, or at `http.listen` if that is set. It ends as [`run_stdio`](Self::run_stdio) does.
    pub async fn run_http(&self, address: impl Display) -> Result<(), SetupError> {
        self.run(Transport::Http(address.to_string())).await
    }

    /// Serves HTTP at a `host:port` in the background, and leaves signals alone.
    pub async fn listen(&self, address: impl Display) -> Result<Listener, SetupError> {
        let listener =
            crate::transport::http::Listener::bind(&self.engine, &Handle::current(), &address.to_string())?;
        let (address, (stop, stopped)) = (listener.address, self.stopper());
        Ok(Listener {
            address,
            stop,
            serving: tokio::spawn(crate::transport::Opened::Http(listener).serve(stopped)),
        })
    }

    /// Begins an orderly stop of everything that the server is serving now.
    pub fn stop(&self) {
        self.engine.stop();
    }

    /// A way to stop one transport, and what ends at that or at [`stop`](Self::stop).
    pub(super) fn stopper(&self) -> (Arc<Notify>, impl Future<Output = ()> + Send + use<>) {
        let (stop, all_stopped) = (Arc::new(Notify::new()), self.engine.stopped());
        let this_stopped = stop.clone().notified_owned();
        (stop, async {
            tokio::select! { () = this_stopped => {}, () = all_stopped => {} }
        })
    }

    async fn run(&self, asked: Transport) -> Result<(), SetupError> {
        handler::log_panics();
        let mut signals =
            StopSignals::install().map_err(|fault| SetupError::io("watch for signals", fault))?;
        let opened = asked.for_run(&self.engine).open(&self.engine, &Handle::current())?;
        let twice = async {
            signals.next().await;
            self.stop();
            signals.next().await;
        };
        tokio::select! {
            biased;
            () = opened.serve(self.engine.stopped()) => {}
            () = twice => {}
        }
        Ok(())
    }
}

impl Listener {
    /// The address that is listened on, with the port that the system chose if it was asked for port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Stops accepting, lets calls finish within `limits.drain`, and returns when all is closed.
    pub async fn close(mut self) {
        self.stop.notify_one();
        _ = (&mut self.serving).await;
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stop.notify_one();
    }
}
