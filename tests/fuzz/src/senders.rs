//! What headers say of who sent them. Each line of the input is given as a line of every header.

#[path = "../../../core/engine/src/transport/http/access.rs"]
#[allow(dead_code)]
mod access;
#[path = "../../../core/engine/src/client/oauth/challenge.rs"]
mod challenge;
#[path = "../../../core/engine/src/transport/http/link.rs"]
#[allow(dead_code)]
mod link;
#[path = "../../../core/engine/src/transport/http/route.rs"]
#[allow(dead_code)]
mod route;

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{LazyLock, OnceLock};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Uri};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use self::challenge::Challenge;
use self::link::{Link, Proxies};
use crate::config::Http;
use crate::url::web_url;

type Scopes = BTreeSet<String>;

const PROXY: [u8; 4] = [10, 0, 0, 1];
const STRANGER: [u8; 4] = [192, 0, 2, 1];

static CONFIG: LazyLock<Http> = LazyLock::new(|| Http {
    allowed_hosts: vec!["mcp.test:8443".into()],
    allowed_origins: vec!["https://app.test".into()],
    trusted_proxies: vec!["10.0.0.0/8".into()],
    client_cert_header: Some("client-cert".into()),
    ..Http::default()
});
static PROXIES: LazyLock<Proxies> = LazyLock::new(|| Proxies::new(&CONFIG));

pub fn senders(input: &[u8]) {
    let names =
        ["authorization", "host", "x-forwarded-for", "x-forwarded-proto", "client-cert", "www-authenticate"];
    let all = headers(&names, input);
    check_host_and_origin(input);
    check_proxies(&all, input);
    if let Some((scheme, token)) = access::scheme_and_token(&all) {
        let line = all["authorization"].to_str().unwrap();
        assert!(!scheme.contains(' ') && line.starts_with(scheme) && line.ends_with(token));
        assert!(line[scheme.len()..line.len() - token.len()].trim().is_empty());
    }
    assert!(Challenge::read(&all).scopes.iter().all(|scope| !scope.is_empty() && !scope.contains(' ')));

    let Some(text) = access::only(&all, "host") else { return };
    let escaped = text.replace('\\', r"\\").replace('"', r#"\""#);
    let line = format!(
        r#"DPoP error="insufficient_scope", Bearer realm="{escaped}", resource_metadata="{escaped}""#
    );
    let read = Challenge::read(&headers(&["www-authenticate"], line.as_bytes()));
    assert_eq!((read.metadata.as_deref(), read.scopes.len(), read.lacks_scope), (Some(text), 0, false));
}

fn check_host_and_origin(input: &[u8]) {
    let is_let_in = |headers: HeaderMap, link: &Link| {
        let (mut request, ()) = Request::new(()).into_parts();
        request.headers = headers;
        access::check(&request, &CONFIG, link).is_ok()
    };
    let (given, connection) = (headers(&["host"], input), link(STRANGER));
    let mut with_origin = headers(&["origin"], input);
    with_origin.insert("host", HeaderValue::from_static("localhost"));
    let is_origin_allowed = is_let_in(with_origin, &connection);
    let is_host_allowed = is_let_in(given.clone(), &link(STRANGER));
    assert_eq!(is_let_in(given.clone(), &connection), is_host_allowed);

    let Some(text) = access::only(&given, "host").map(str::to_ascii_lowercase) else {
        return assert!(!is_host_allowed && is_origin_allowed == given.is_empty());
    };
    let host =
        name_and_port(&text).is_some_and(|host| is_loopback(host.0) || host == ("mcp.test", Some(8443)));
    assert!(host || !is_host_allowed, "{text}");
    let origin = text.split_once("://").is_some_and(|(scheme, rest)| {
        name_and_port(rest.strip_suffix('/').unwrap_or(rest)).is_some_and(|(name, port)| {
            is_loopback(name) || (scheme, name, port.unwrap_or(443)) == ("https", "app.test", 443)
        })
    });
    assert!(origin || !is_origin_allowed, "{text}");
}

fn check_proxies(all: &HeaderMap, input: &[u8]) {
    let (direct, proxied, target) = (link(STRANGER), link(PROXY), Uri::default());
    assert_eq!(PROXIES.address(&direct, all), direct.peer);
    assert_eq!(PROXIES.certificate(&direct, all), None);
    assert!(PROXIES.url(&direct, &target, all, "/mcp").starts_with("http://"));
    _ = (PROXIES.address(&proxied, all), PROXIES.certificate(&proxied, all));
    // This goes into a quoted string of the challenge.
    let url = web_url(&PROXIES.url(&proxied, &target, all, "/mcp"));
    assert!(url.is_none_or(|url| !url.to_string().contains(['"', '\\'])));

    // A proxy adds its peer to whatever that wrote, on the same line or on another.
    for separator in [", ", "\n"] {
        let mut said = [input, separator.as_bytes(), b"192.0.2.1, 10.0.0.2"].concat();
        said.retain(|byte| *byte == b'\n' || !byte.is_ascii_control());
        assert_eq!(PROXIES.address(&proxied, &headers(&["x-forwarded-for"], &said)), direct.peer);
    }
    let encoded = BASE64_STANDARD.encode(input);
    let pem = format!("-----BEGIN CERTIFICATE-----\n{encoded}\n-----END CERTIFICATE-----\n");
    for line in [format!(":{encoded}:"), utf8_percent_encode(&pem, NON_ALPHANUMERIC).to_string()] {
        let read = PROXIES.certificate(&proxied, &headers(&["client-cert"], line.as_bytes()));
        assert_eq!(read, Some(link::thumbprint(input)));
    }
}

/// By RFC 3986, and without a name's last dots.
fn name_and_port(text: &str) -> Option<(&str, Option<u16>)> {
    let (name, port) = text.rsplit_once(':').filter(|_| !text.ends_with(']')).unwrap_or((text, ""));
    let is_number = port.bytes().all(|byte| byte.is_ascii_digit());
    let port = if port.is_empty() { None } else { Some(port.parse().ok().filter(|_| is_number)?) };
    Some((name.trim_end_matches('.'), port))
}

fn is_loopback(name: &str) -> bool {
    let address = match name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        Some(inner) => inner.parse::<Ipv6Addr>().map(|address| address.to_canonical()),
        None => name.parse::<Ipv4Addr>().map(IpAddr::from),
    };
    name == "localhost" || address.is_ok_and(|address| address.is_loopback())
}

fn headers(names: &[&'static str], lines: &[u8]) -> HeaderMap {
    let values = lines.split(|&byte| byte == b'\n').filter_map(|line| HeaderValue::from_bytes(line).ok());
    values
        .flat_map(|value| names.iter().map(move |name| (HeaderName::from_static(name), value.clone())))
        .collect()
}

fn link(peer: [u8; 4]) -> Link {
    let (peer, allowed_host) = (Some(peer.into()), OnceLock::new());
    Link { peer, on_loopback: true, is_tls: false, certificate: None, allowed_host, route: route::Route::Own }
}
