//! Streamable HTTP: both eras on one endpoint.

mod access;
mod body;
mod enveloped;
mod gate;
mod link;
mod listener;
mod mount;
mod negotiate;
mod patience;
mod probes;
mod records;
mod response;
mod route;
mod service;
mod sessions;
mod spares;
mod stream;
#[cfg_attr(not(feature = "tls"), path = "no_tls.rs")]
mod tls;

pub(crate) use body::Incoming;
pub(crate) use listener::Listener;
pub use mount::ResponseBody;
pub(crate) use mount::{Connection, Mount, refusal};
pub use route::Route;

/// Reads the certificates and the key as a listener would.
pub(crate) fn check_tls(files: &crate::config::Tls) -> Result<(), String> {
    tls::Acceptor::new(files).map(drop)
}
