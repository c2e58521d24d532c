//! The server as a tower service, inside an application's own HTTP server.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use http::uri::Scheme;
use http::{Request, Response};
use tokio::runtime::Handle;
use tokio::sync::{Notify, watch};

use super::Server;
use crate::error::SetupError;
use crate::transport::Opened;
use crate::transport::http::{Connection, Incoming, Mount, ResponseBody, Route};

/// Streamable HTTP at whatever path is routed to it. Dropping the last clone begins an orderly stop.
///
/// Handlers see a request's extensions. A [`SocketAddr`] there is taken as the client's address, and a
/// [`Principal`](crate::Principal) as the caller, unless the server checks credentials itself.
#[derive(Clone)]
pub struct Service(Arc<Running>);

struct Running {
    mount: Mount,
    stop: Arc<Notify>,
    /// Its sender is dropped when the mount has drained.
    serving: watch::Receiver<()>,
}

impl Server {
    /// Starts serving on the present tokio runtime, with no port and no signals of its own.
    pub fn service(&self) -> Result<Service, SetupError> {
        let runtime = Handle::try_current().map_err(|fault| SetupError::io("start the service", fault))?;
        let mount = Mount::open(&self.engine, &runtime)?;
        let ((stop, stopped), (while_serving, serving)) = (self.stopper(), watch::channel(()));
        let served = Opened::Mount(mount.clone()).serve(stopped);
        runtime.spawn(async move { (served.await, drop(while_serving)) });
        Ok(Service(Arc::new(Running { mount, stop, serving })))
    }
}

impl Service {
    /// Refuses new requests, ends open streams, lets calls finish within `limits.drain`, and returns when all is over.
    pub async fn close(&self) {
        self.0.stop.notify_one();
        _ = self.0.serving.clone().changed().await;
    }
}

impl<B> tower_service::Service<Request<B>> for Service
where
    B: http_body::Body + Send + 'static,
{
    type Response = Response<ResponseBody>;
    type Error = Infallible;
    type Future = Pin<Box<dyn Future<Output = Result<Self::Response, Infallible>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let connection = Connection {
            peer: request.extensions().get().map(SocketAddr::ip),
            on_loopback: None,
            is_tls: request.uri().scheme() == Some(&Scheme::HTTPS),
            route: Route::Any,
        };
        let (mount, request) = (self.0.mount.clone(), request.map(Incoming::mounted));
        Box::pin(async move { Ok(mount.handle(request, connection).await) })
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.stop.notify_one();
    }
}
