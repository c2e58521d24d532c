//! URLs and hosts, read more strictly than the `http` crate does.

use std::net::IpAddr;

use http::Uri;
use http::uri::Authority;

/// An absolute `http:` or `https:` URL, without a password or a fragment.
pub(crate) fn web_url(text: &str) -> Option<Uri> {
    let url: Uri = text.parse().ok().filter(|_| !text.contains(['#', '"', '\\']))?;
    let is_plain = url.authority().is_some_and(|host| authority(host.as_str()).is_some());
    (is_plain && matches!(url.scheme_str(), Some("http" | "https"))).then_some(url)
}

/// A host with or without a port, and without a user.
pub(crate) fn authority(text: &str) -> Option<Authority> {
    let authority: Authority = text.parse().ok().filter(|_| !text.contains('@'))?;
    // The parser lets any text stand for a port, or follow an address in brackets.
    let is_port = |port: &str| port.bytes().all(|byte| byte.is_ascii_digit()) && authority.port().is_some();
    let rest = text.get(authority.host().len()..)?;
    (matches!(rest, "" | ":") || rest.strip_prefix(':').is_some_and(is_port)).then_some(authority)
}

pub(crate) fn is_loopback(host: &str) -> bool {
    let bracketed = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    match bracketed.map_or_else(|| host.parse(), |address| address.parse().map(IpAddr::V6)) {
        Ok(address) => address.to_canonical().is_loopback(),
        Err(_) => host.trim_end_matches('.').eq_ignore_ascii_case("localhost"),
    }
}

#[test]
fn a_host_is_followed_by_digits_or_nothing() {
    for good in ["a", "a:", "a:80", "[::1]", "[::1]:080"] {
        assert!(authority(good).is_some(), "{good}");
    }
    for bad in ["a:+80", "a:b", "a:65536", "[::1]a", "[::1]a:80", "u@a"] {
        assert!(authority(bad).is_none(), "{bad}");
    }
    assert!(is_loopback("[::ffff:127.0.0.1]") && !is_loopback("[127.0.0.1]"));
}
