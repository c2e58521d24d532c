//! Running a transport on a thread of the engine's own.

use std::net::SocketAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;

use parking_lot::Mutex;
use tokio::runtime::{self, Runtime};
use tokio::sync::Notify;

use super::{Host, SetupError, Transport};
use crate::transport::Opened;
use crate::transport::http::Mount;

/// A running transport. Dropping it stops the transport, without waiting.
pub struct Serving {
    address: Option<SocketAddr>,
    pub(super) mount: Option<Mount>,
    stop: Arc<Notify>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

impl Host {
    /// Takes the port or the standard streams, and serves on a new thread.
    ///
    /// `on_stopped` is called when the transport has ended and drained: after [`Serving::stop`], or on stdio when
    /// the client goes. Handlers must keep running until then. No signal is touched, so a host in which `SIGPIPE`
    /// is fatal must ignore it.
    pub fn start(
        &self,
        transport: &Transport,
        on_stopped: impl FnOnce() + Send + 'static,
    ) -> Result<Serving, SetupError> {
        let runtime = new_runtime(self.config().io_threads)?;
        let opened = transport.open(&self.engine, runtime.handle())?;
        let mount = if let Opened::Mount(mount) = &opened { Some(mount.clone()) } else { None };
        let mut serving = Serving::spawn(opened.address(), |stop| {
            move || {
                // The host must hear of the end even after a fault in the engine, or it would wait for ever.
                _ = catch_unwind(AssertUnwindSafe(|| runtime.block_on(opened.serve(stop.notified()))));
                drop(runtime);
                on_stopped();
            }
        })?;
        serving.mount = mount;
        Ok(serving)
    }
}

pub(super) fn new_runtime(threads: usize) -> Result<Runtime, SetupError> {
    let mut builder = if threads == 1 {
        runtime::Builder::new_current_thread()
    } else {
        runtime::Builder::new_multi_thread()
    };
    let runtime = builder.worker_threads(threads).thread_name("trunnion").enable_all().build();
    runtime.map_err(|fault| SetupError::io("start the engine's runtime", fault))
}

impl Serving {
    pub(super) fn spawn<F>(
        address: Option<SocketAddr>,
        work: impl FnOnce(Arc<Notify>) -> F,
    ) -> Result<Self, SetupError>
    where
        F: FnOnce() + Send + 'static,
    {
        let stop = Arc::new(Notify::new());
        let thread = std::thread::Builder::new().name("trunnion".into()).spawn(work(stop.clone()));
        let thread = thread.map_err(|fault| SetupError::io("start the engine's thread", fault))?;
        Ok(Self { address, mount: None, stop, thread: Mutex::new(Some(thread)) })
    }

    /// Where an HTTP transport listens.
    pub fn address(&self) -> Option<SocketAddr> {
        self.address
    }

    /// Begins an orderly end, and returns at once.
    pub fn stop(&self) {
        self.stop.notify_one();
    }

    /// Waits for the engine's thread, which ends right after `on_stopped`.
    pub fn join(&self) {
        if let Some(thread) = self.thread.lock().take() {
            _ = thread.join();
        }
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.stop();
    }
}
