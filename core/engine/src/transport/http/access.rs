//! Who may reach the endpoint: `Host` against DNS rebinding, `Origin` against foreign pages, and CORS.

use http::header::{self, HeaderMap, HeaderValue};
use http::request::Parts;
use http::uri::Authority;
use trunnion_protocol::error::RpcError;

use super::link::Link;
use crate::config::Http;
use crate::url::authority;

/// Refuses a foreign request. Gives the origin of an allowed browser, for [`allow_origin`].
pub(super) fn check(request: &Parts, config: &Http, link: &Link) -> Result<Option<HeaderValue>, RpcError> {
    let forbidden = |message: &str| RpcError::invalid_request(message).with_status(403);
    if link.on_loopback || !config.allowed_hosts.is_empty() {
        // A target in absolute form overrides the header (RFC 9112, section 3.2.2).
        let host =
            request.uri.authority().map(Authority::as_str).or_else(|| only(&request.headers, header::HOST));
        let is_allowed = |host: &&str| {
            link.allowed_host.get().is_some_and(|known| **known == **host)
                || authority(host).is_some_and(|host| is_allowed_host(&host, config))
        };
        let host = host
            .filter(is_allowed)
            .ok_or_else(|| forbidden("This Host is not allowed; add it to http.allowed_hosts"))?;
        link.allowed_host.get_or_init(|| host.into());
    }
    let Some(origin) = request.headers.get(header::ORIGIN) else { return Ok(None) };
    if only(&request.headers, header::ORIGIN).is_some_and(|origin| is_allowed_origin(origin, config)) {
        Ok(Some(origin.clone()))
    } else {
        Err(forbidden("This Origin is not allowed; add it to http.allowed_origins"))
    }
}

pub(super) fn allow_origin(response: &mut HeaderMap, origin: HeaderValue) {
    response.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
    response.insert(
        header::ACCESS_CONTROL_EXPOSE_HEADERS,
        HeaderValue::from_static("Mcp-Session-Id, Retry-After, WWW-Authenticate"),
    );
    response.append(header::VARY, HeaderValue::from_static("Origin"));
}

/// Any header may be asked for, because tools name `Mcp-Param-*` headers of their own.
pub(super) fn answer_preflight(request: &HeaderMap, response: &mut HeaderMap) {
    response.insert(header::ACCESS_CONTROL_ALLOW_METHODS, HeaderValue::from_static("GET, POST, DELETE"));
    response.insert(header::ACCESS_CONTROL_MAX_AGE, HeaderValue::from_static("600"));
    for names in request.get_all(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        response.append(header::ACCESS_CONTROL_ALLOW_HEADERS, names.clone());
    }
}

/// A header that is there exactly once.
pub(super) fn only(headers: &HeaderMap, name: impl header::AsHeaderName) -> Option<&str> {
    let mut lines = headers.get_all(name).into_iter();
    lines.next().filter(|_| lines.next().is_none())?.to_str().ok()
}

pub(super) fn scheme_and_token(headers: &HeaderMap) -> Option<(&str, &str)> {
    let (scheme, token) = only(headers, header::AUTHORIZATION)?.split_once(' ')?;
    Some((scheme, token.trim_start()))
}

fn is_loopback(authority: &Authority) -> bool {
    crate::url::is_loopback(authority.host())
}

fn same_name(a: &str, b: &str) -> bool {
    a.trim_end_matches('.').eq_ignore_ascii_case(b.trim_end_matches('.'))
}

/// Whether the operator has named the URL's host, or it is loopback and was reached there.
pub(super) fn is_own_url(url: &str, config: &Http, on_loopback: bool) -> bool {
    let host = crate::url::web_url(url).and_then(|url| url.authority().cloned());
    host.is_some_and(|host| (on_loopback && is_loopback(&host)) || is_named_host(&host, config))
}

fn is_allowed_host(host: &Authority, config: &Http) -> bool {
    is_loopback(host) || config.allowed_hosts.iter().any(|entry| entry == "*") || is_named_host(host, config)
}

fn is_named_host(host: &Authority, config: &Http) -> bool {
    let matches = |allowed: Authority| {
        let port_fits = |port| host.port_u16().map_or(matches!(port, 80 | 443), |given| given == port);
        same_name(allowed.host(), host.host()) && allowed.port_u16().is_none_or(port_fits)
    };
    config.allowed_hosts.iter().any(|entry| entry != "*" && authority(entry).is_some_and(matches))
}

fn is_allowed_origin(origin: &str, config: &Http) -> bool {
    fn parts(origin: &str) -> Option<(String, Authority, Option<u16>)> {
        let (scheme, host) = origin.split_once("://")?;
        let (scheme, host) =
            (scheme.to_ascii_lowercase(), authority(host.strip_suffix('/').unwrap_or(host))?);
        let usual_port =
            [("http", 80), ("https", 443)].into_iter().find_map(|(s, port)| (s == scheme).then_some(port));
        let port = host.port_u16().or(usual_port);
        Some((scheme, host, port))
    }
    config.allowed_origins.iter().any(|entry| entry == "*")
        || parts(origin).is_some_and(|(scheme, host, port)| {
            let mut allowed = config.allowed_origins.iter().filter_map(|entry| parts(entry));
            is_loopback(&host)
                || allowed.any(|(s, h, p)| s == scheme && same_name(h.host(), host.host()) && p == port)
        })
}
