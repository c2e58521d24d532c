//! The built-in listener: accepting connections, and closing them in good order.

use std::convert::Infallible;
use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs as _};
use std::pin::pin;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::header::{CONNECTION, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;

use super::body::Incoming;
use super::gate::Gate;
use super::link::Link;
use super::patience::Impatient;
use super::route::Route;
use super::spares::Spares;
use super::tls::Acceptor;
use crate::config::seconds::unless_off;
use crate::error::SetupError;
use crate::log;
use crate::server::{Engine, Run};

const BACKLOG: u32 = 4096;
/// Bounds a request's headers, and what a connection buffers beside `limits.buffered_bytes`.
const BUFFER_BYTES: usize = 64 << 10;
/// Connections over the limit that are being told so. Any more are just closed.
const MAX_REFUSING: usize = 128;
/// The time that a refused connection gets.
const PARTING: Duration = Duration::from_secs(1);
/// The pause after `accept` fails, as it does while even the spare descriptors are in use.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Socket for T {}

pub(crate) struct Listener {
    pub address: SocketAddr,
    socket: TcpListener,
    gate: Arc<Gate>,
    tls: Option<Arc<Acceptor>>,
}

impl Listener {
    pub fn bind(engine: &Arc<Engine>, runtime: &Handle, address: &str) -> Result<Self, SetupError> {
        let config = &engine.config;
        let tls = config.http.tls.as_ref().map(Acceptor::new).transpose().map_err(SetupError::config)?;
        let bound = bind(address).and_then(|socket| Ok((socket.local_addr()?, socket)));
        let (address, socket) =
            bound.map_err(|fault| SetupError::io(&format!("listen on {address}"), with_cure(&fault)))?;
        let has_certificates =
            config.http.tls.as_ref().is_some_and(|tls| tls.client_ca.is_some() && tls.require_client_cert);
        let is_guarded = engine.auth.is_on()
            || engine.envelopes.is_some()
            || has_certificates
            || config.limits.calls_per_minute > 0;
        if !address.ip().to_canonical().is_loopback() && !is_guarded {
            log::warning(&format!(
                "listening on {address} without authentication or a rate limit: anyone who reaches it can call tools"
            ));
        }
        // Only now, or a port in use would interrupt the tasks that it had taken up.
        let gate = Gate::new(|| Run::begin(engine, runtime, false), config)?;
        Ok(Self { address, socket, gate: Arc::new(gate), tls: tls.map(Arc::new) })
    }

    pub async fn serve(self, stop: impl Future<Output = ()>) {
        let Self { socket, gate, tls, .. } = self;
        let (service, closing, mut connections) = (&gate.service, watch::Sender::new(()), JoinSet::new());
        tokio::select! {
            () = accept(socket, &gate, tls, &closing, &mut connections) => {}
            () = service.sessions.sweep_for_ever() => {}
            () = stop => {}
        }
        closing.send_replace(());
        gate.end(async { while connections.join_next().await.is_some() {} }).await;
        connections.shutdown().await;
    }
}

fn bind(address: &str) -> io::Result<TcpListener> {
    let mut candidates: Vec<_> = address.to_socket_addrs()?.collect();
    // Clients of `localhost` all try IPv4, and not all of them try IPv6.
    candidates.sort_by_key(SocketAddr::is_ipv6);
    let address = *candidates.first().ok_or_else(|| io::Error::other("the name has no address"))?;
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(crate::system::REUSES_ADDRESSES)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn with_cure(fault: &io::Error) -> String {
    let cure = match fault.kind() {
        io::ErrorKind::AddrInUse => "stop the program that has it, or choose another port",
        io::ErrorKind::PermissionDenied => "choose a port above 1023",
        _ => "give this machine's name or address and a port, such as 127.0.0.1:8000",
    };
    format!("{fault}; {cure}")
}

async fn accept(
    socket: TcpListener,
    gate: &Arc<Gate>,
    tls: Option<Arc<Acceptor>>,
    closing: &watch::Sender<()>,
    open: &mut JoinSet<()>,
) {
    let refusing = Arc::new(Semaphore::new(MAX_REFUSING));
    let mut spares = Spares::default();
    spares.refill(&socket);
    loop {
        let accepted = socket.accept().await;
        while open.try_join_next().is_some() {}
        match accepted {
            Ok((stream, _)) if !gate.connections.is_spent() && spares.refill(&socket) => {
                let counted = gate.connections.charge(1);
                let serving = serve_connection(stream, gate.clone(), tls.clone(), closing.subscribe());
                open.spawn(async move {
                    serving.await;
                    drop(counted);
                });
            }
            // A handshake is too dear to spend on saying no.
            Ok((_, peer)) if tls.is_some() => drop(gate.turn_away(None, Some(peer.ip()), &Route::Own)),
            Ok((stream, peer)) => {
                if let Ok(permit) = refusing.clone().try_acquire_owned() {
                    let refusal = refuse(stream, gate.clone(), peer.ip());
                    tokio::spawn(async move { (tokio::time::timeout(PARTING, refusal).await, permit) });
                }
            }
            Err(_) if spares.release() => {}
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}

async fn serve_connection(
    stream: TcpStream,
    gate: Arc<Gate>,
    tls: Option<Arc<Acceptor>>,
    mut closing: watch::Receiver<()>,
) {
    _ = stream.set_nodelay(true);
    let on_loopback = stream.local_addr().map_or(true, |address| address.ip().to_canonical().is_loopback());
    let (peer, patience) = (
        stream.peer_addr().ok().map(|peer| peer.ip()),
        unless_off(gate.service.run.engine.config.limits.read_timeout),
    );
    let stream = Impatient::new(stream, gate.service.run.engine.clone());
    let (socket, certificate): (Box<dyn Socket>, _) = match &tls {
        None => (Box::new(stream), None),
        Some(tls) => {
            let handshake =
                Box::pin(tokio::time::timeout(patience.unwrap_or(Duration::MAX), tls.accept(stream)));
            let accepted =
                tokio::select! { accepted = handshake => accepted, _ = closing.changed() => return };
            let Ok(Some(accepted)) = accepted else { return };
            accepted
        }
    };
    let link = &Link {
        peer,
        on_loopback,
        is_tls: tls.is_some(),
        route: Route::Own,
        certificate,
        allowed_host: OnceLock::new(),
    };
    let (gate, has_request) = (&*gate, &AtomicBool::new(false));
    let handle = service_fn(|request: http::Request<_>| async move {
        has_request.store(true, Ordering::Relaxed);
        Ok::<_, Infallible>(gate.handle(request.map(Incoming::Socket), link).await)
    });
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(patience)
            .max_buf_size(BUFFER_BYTES)
            .serve_connection(TokioIo::new(socket), handle)
    );
    tokio::select! {
        biased;
        _ = &mut connection => return,
        _ = closing.changed() => connection.as_mut().graceful_shutdown(),
    }
    // hyper closes an idle connection now, but would wait for one whose first request is still arriving.
    if has_request.load(Ordering::Relaxed) {
        _ = connection.await;
    }
}

async fn refuse(stream: TcpStream, gate: Arc<Gate>, peer: IpAddr) {
    let handle = service_fn(|request: http::Request<hyper::body::Incoming>| async {
        let (head, mut body) = request.into_parts();
        while let Some(Ok(_)) = http_body_util::BodyExt::frame(&mut body).await {}
        let mut response = gate.turn_away(Some(&head), Some(peer), &Route::Own);
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
        Ok::<_, Infallible>(response)
    });
    _ = http1::Builder::new().serve_connection(TokioIo::new(stream), handle).await;
}
