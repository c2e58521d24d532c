//! The rules on options' values that their types do not express.

use std::collections::HashSet;

use http::HeaderName;
use http::uri::{Authority, Uri};
use trunnion_protocol::json::MAX_DEPTH;
use trunnion_protocol::revision::Revision;

use trunnion_protocol::method::Method;

use super::{ALGORITHMS, Auth, Config, network};
use crate::url::{self, web_url};

pub(super) const URL: &str = "an http: or https: URL, without a password or a fragment";

/// The deepest nesting that the protocol's own requests need.
const MIN_DEPTH: usize = 4;
const MAX_THREADS: usize = 4096;
const MAX_RATE: usize = 4_000_000_000;
/// Their leases are renewed together, and must fit the store's queue with room to spare.
const MAX_RUNNING_TASKS: usize = 32_768;

/// The first bad value, as its key and what is wrong.
pub(super) fn check(config: &Config) -> Result<(), String> {
    let Config { protocol, limits, http, store, tasks, .. } = config;
    let any = usize::MAX;
    let ranges = [
        ("workers", config.workers.unwrap_or(1), 1, MAX_THREADS),
        ("io_threads", config.io_threads, 1, MAX_THREADS),
        ("protocol.page_size", protocol.page_size, 1, any),
        ("limits.message_bytes", limits.message_bytes, 1, any),
        ("limits.buffered_bytes", limits.buffered_bytes, 1, any),
        ("limits.definition_bytes", limits.definition_bytes, 1, any),
        ("limits.depth", limits.depth, MIN_DEPTH, MAX_DEPTH),
        ("limits.calls", limits.calls, 1, any),
        ("limits.calls_per_principal", limits.calls_per_principal, 1, any),
        ("limits.calls_per_minute", limits.calls_per_minute as usize, 0, MAX_RATE),
        ("limits.buffered_bytes_per_principal", limits.buffered_bytes_per_principal, 1, any),
        ("limits.connections_per_principal", limits.connections_per_principal, 1, any),
        ("limits.sessions_per_principal", limits.sessions_per_principal, 1, any),
        ("limits.rounds", limits.rounds, 1, any),
        ("limits.journal_bytes", limits.journal_bytes, 1, any),
        ("limits.marks", limits.marks, 1, any),
        ("limits.connections", limits.connections, 1, any),
        ("limits.sessions", limits.sessions, 1, any),
        ("store.memory_bytes", store.memory_bytes, 1 << 20, any),
        ("tasks.per_principal", tasks.per_principal, 1, any),
        ("tasks.concurrency", tasks.concurrency, 1, MAX_RUNNING_TASKS),
    ];
    for (key, value, least, most) in ranges {
        require(value >= least, key, &format!("at least {least}"))?;
        require(value <= most, key, &format!("at most {most}"))?;
    }
    require(!config.name.is_empty(), "name", "a text that is not empty")?;
    require(!limits.session_idle.is_zero(), "limits.session_idle", "more than 0")?;
    require(!config.state.ttl.is_zero(), "state.ttl", "more than 0")?;
    let least_times = [
        ("store.timeout", store.timeout, 0.01),
        ("tasks.ttl", tasks.ttl, 0.001),
        ("tasks.lease", tasks.lease, 0.1),
        ("tasks.poll_interval", tasks.poll_interval, 0.001),
    ];
    for (key, time, least) in least_times {
        require(time.as_secs_f64() >= least, key, &format!("at least {least}"))?;
    }
    require(!http.keep_alive.is_zero(), "http.keep_alive", "more than 0")?;
    check_http(config)?;
    config.auth.iter().try_for_each(check_auth)?;
    super::upstream::check_all(&config.upstream)?;
    config.envelope.iter().try_for_each(|envelope| envelope.check("envelope"))?;
    require(config.telemetry.otlp.iter().all(|url| web_url(url).is_some()), "telemetry.otlp", URL)?;
    require((0.0..=1.0).contains(&config.telemetry.sample), "telemetry.sample", "from 0 to 1")?;

    let revisions = format!("some of {}", Revision::NEWEST_FIRST.map(Revision::name).join(", "));
    require(!protocol.versions.is_empty(), "protocol.versions", &revisions)?;
    require_each(&protocol.versions, "protocol.versions", &revisions, |name| {
        Revision::parse(name).is_some()
    })?;
    require_each(&http.listen, "http.listen", "a host and a port, such as 127.0.0.1:8000", |address| {
        authority(address).is_some_and(|address| address.port().is_some())
    })?;
    require_each(&http.allowed_hosts, "http.allowed_hosts", "* or names such as example.com:8443", |host| {
        host == "*" || authority(host).is_some()
    })?;
    let origins = "* or origins such as https://example.com";
    require_each(&http.allowed_origins, "http.allowed_origins", origins, |origin| {
        let parts = origin.strip_suffix('/').unwrap_or(origin).split_once("://");
        origin == "*" || parts.is_some_and(|(scheme, host)| !scheme.is_empty() && authority(host).is_some())
    })
}

fn check_http(Config { http, .. }: &Config) -> Result<(), String> {
    let own = [("http.health", &http.health), ("http.ready", &http.ready), ("http.metrics", &http.metrics)];
    let mut taken = HashSet::new();
    for (key, path) in [("http.path", &http.path)]
        .into_iter()
        .chain(own.into_iter().filter_map(|(key, path)| Some((key, path.as_ref()?))))
    {
        let is_path = path.starts_with('/') && path.parse::<Uri>().is_ok_and(|uri| uri.path() == path);
        require(is_path, key, "a URL path such as /mcp")?;
        require(taken.insert(path.trim_end_matches('/')), key, "a path that no other option has")?;
    }
    let networks = "addresses, or networks such as 10.0.0.0/8";
    require_each(&http.trusted_proxies, "http.trusted_proxies", networks, |text| network(text).is_some())?;
    let header = "a header's name, with http.trusted_proxies set";
    require_each(&http.client_cert_header, "http.client_cert_header", header, |name| {
        HeaderName::try_from(name).is_ok() && !http.trusted_proxies.is_empty()
    })?;
    let has_files =
        http.tls.iter().flat_map(|tls| [&tls.cert, &tls.key]).all(|path| !path.as_os_str().is_empty());
    require(has_files, "http.tls", "a table with cert and key")?;
    // Or the message that the file is missing would show the key.
    let paths = http.tls.iter().flat_map(|tls| {
        [("cert", Some(&tls.cert)), ("key", Some(&tls.key)), ("client_ca", tls.client_ca.as_ref())]
    });
    paths.filter_map(|(name, path)| Some((name, path?.to_string_lossy()))).try_for_each(|(name, path)| {
        require(
            !path.contains("-----BEGIN") && !path.contains('\n'),
            &format!("http.tls.{name}"),
            "the path of a PEM file, not its contents",
        )
    })
}

fn check_auth(auth: &Auth) -> Result<(), String> {
    require(auth.resource.iter().all(|url| web_url(url).is_some()), "auth.resource", URL)?;
    require(
        auth.authorization_servers.iter().all(|url| web_url(url).is_some()),
        "auth.authorization_servers",
        URL,
    )?;
    require(!auth.timeout.is_zero(), "auth.timeout", "more than 0")?;
    let implied = auth.scope_implies.iter().flat_map(|(broad, narrow)| narrow.iter().chain([broad]));
    let scopes = "scopes, which have no space, quote or backslash";
    require_each(&auth.scopes_supported, "auth.scopes_supported", scopes, is_scope)?;
    require_each(auth.method_scopes.values().flatten(), "auth.method_scopes", scopes, is_scope)?;
    require_each(implied, "auth.scope_implies", scopes, is_scope)?;
    // A misspelt method would be left open.
    let is_misspelt =
        |name: &str| Method::parse(name) == Method::Other && !name.contains('*') && Method::resembles(name);
    require_each(auth.method_scopes.keys(), "auth.method_scopes", "keyed by methods", |name| {
        !is_misspelt(name)
    })?;
    for (index, token) in auth.tokens.iter().enumerate() {
        require(
            !token.subject.is_empty(),
            &format!("auth.tokens[{index}].subject"),
            "a text that is not empty",
        )?;
        require_each(&token.scopes, &format!("auth.tokens[{index}].scopes"), scopes, is_scope)?;
    }
    let audience = "the endpoint's public URL, which tokens have as their audience";
    if let Some(jwt) = &auth.jwt {
        require(!jwt.issuer.is_empty(), "auth.jwt.issuer", "what tokens have as iss")?;
        require(auth.resource.is_some() || jwt.audience.is_some(), "auth.resource", audience)?;
        require(!jwt.refresh.is_zero(), "auth.jwt.refresh", "more than 0")?;
        let algorithms = format!("some of {}", ALGORITHMS.join(", "));
        require(!jwt.algorithms.is_empty(), "auth.jwt.algorithms", &algorithms)?;
        require_each(&jwt.algorithms, "auth.jwt.algorithms", &algorithms, |name| ALGORITHMS.contains(&name))?;
    }
    if let Some(own) = &auth.introspection {
        require(!own.issuer.is_empty(), "auth.introspection.issuer", "the issuer's name")?;
        require(
            !own.client_id.is_empty(),
            "auth.introspection.client_id",
            "this server's name at the issuer",
        )?;
        require(
            !own.client_secret.is_empty(),
            "auth.introspection.client_secret",
            "this server's secret at the issuer",
        )?;
        require(auth.resource.is_some() || own.audience.is_some(), "auth.resource", audience)?;
    }
    Ok(())
}

/// By RFC 6749, section 3.3.
pub(crate) fn is_scope(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\'))
}

fn authority(text: &str) -> Option<Authority> {
    url::authority(text).filter(|read| !read.host().is_empty() && !text.contains('*') && !text.ends_with(':'))
}

pub(super) fn require(holds: bool, key: &str, expected: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("{key} must be {expected}")) }
}

fn require_each<'v>(
    values: impl IntoIterator<Item = &'v String>,
    key: &str,
    expected: &str,
    holds: impl Fn(&str) -> bool,
) -> Result<(), String> {
    values.into_iter().try_for_each(|value| require(holds(value), key, &format!("{expected}, not {value:?}")))
}
