//! Who is at the other end of a request: the connection's peer, or whom a trusted proxy vouches for.

use std::net::{IpAddr, SocketAddr};
use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine as _};
use http::header::{HOST, HeaderMap};
use http::uri::{Authority, Uri};
use ipnet::IpNet;
use percent_encoding::percent_decode_str;
use sha2::{Digest as _, Sha256};

use super::access::only;
use super::route::Route;
use crate::config::{Http, network};

/// What holds for every request of one connection.
pub(super) struct Link {
    pub peer: Option<IpAddr>,
    pub on_loopback: bool,
    pub is_tls: bool,
    pub route: Route,
    /// The thumbprint of the peer's certificate.
    pub certificate: Option<String>,
    /// The first `Host` that was allowed, which nearly every later request repeats.
    pub allowed_host: OnceLock<Box<str>>,
}

pub(super) struct Proxies {
    trusted: Vec<IpNet>,
    certificate_header: Option<String>,
}

impl Proxies {
    pub fn new(config: &Http) -> Self {
        let trusted = config.trusted_proxies.iter().filter_map(|text| network(text)).collect();
        Self { trusted, certificate_header: config.client_cert_header.clone() }
    }

    /// The nearest address that is not a trusted proxy's. Whatever lies beyond it, the client may have written.
    pub fn address(&self, link: &Link, headers: &HeaderMap) -> Option<IpAddr> {
        let mut nearest = link.peer?;
        if self.trusts(nearest) {
            let lines = headers.get_all("x-forwarded-for").into_iter().rev();
            for hop in lines.flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b',')) {
                let hop = str::from_utf8(hop).unwrap_or_default().trim();
                match hop.parse().or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip())) {
                    Ok(address) if self.trusts(nearest) => nearest = address,
                    _ => break,
                }
            }
        }
        Some(nearest.to_canonical())
    }

    /// The URL of `path` as the client knows it, for all that the request can tell.
    pub fn url(&self, link: &Link, target: &Uri, headers: &HeaderMap, path: &str) -> String {
        let said = only(headers, "x-forwarded-proto").filter(|_| self.is_proxied(link));
        let is_tls = said.map_or(link.is_tls, |said| {
            said.split(',').next().is_some_and(|first| first.trim().eq_ignore_ascii_case("https"))
        });
        let host = target.authority().map(Authority::as_str).or_else(|| only(headers, HOST));
        format!("{}://{}{path}", if is_tls { "https" } else { "http" }, host.unwrap_or("localhost"))
    }

    /// The thumbprint of the client's certificate. A proxy sends escaped PEM as nginx does, or RFC 9440's base64.
    pub fn certificate(&self, link: &Link, headers: &HeaderMap) -> Option<String> {
        let Some(header) = self.certificate_header.as_deref().filter(|_| self.is_proxied(link)) else {
            return link.certificate.clone();
        };
        let text = percent_decode_str(only(headers, header)?).decode_utf8().ok()?;
        // The first of a chain is the client's own.
        let encoded = text.split("-----").nth(2).unwrap_or(text.trim_matches(':'));
        Some(thumbprint(&BASE64_STANDARD.decode(encoded.split_ascii_whitespace().collect::<String>()).ok()?))
    }

    fn is_proxied(&self, link: &Link) -> bool {
        link.peer.is_some_and(|peer| self.trusts(peer))
    }

    fn trusts(&self, address: IpAddr) -> bool {
        self.trusted.iter().any(|network| network.contains(&address.to_canonical()))
    }
}

pub(super) fn thumbprint(certificate: &[u8]) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(certificate))
}
