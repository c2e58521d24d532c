//! Telling a client how to get a token: protected-resource metadata by RFC 9728, and `WWW-Authenticate`.

use std::collections::BTreeSet;

use http::Uri;
use serde_json::json;

use super::Denial;
use crate::config::{self, ALGORITHMS, Config};
use crate::url::web_url;

pub(crate) const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// Where a method takes `arrived_at`, that is the endpoint's URL by the request, for a server that has not named its own.
pub(crate) struct Resource {
    pub url: Option<String>,
    name: String,
    issuers: Vec<String>,
    scopes: Vec<String>,
    takes_bound_tokens: bool,
    takes_certificates: bool,
    requires_proof: bool,
}

impl Resource {
    pub(super) fn new(config: &Config, options: &config::Auth) -> Self {
        let mut issuers = options.authorization_servers.clone();
        if issuers.is_empty() {
            issuers.extend(options.jwt.iter().map(|jwt| jwt.issuer.clone()));
            issuers.extend(options.introspection.iter().map(|own| own.issuer.clone()));
            issuers.dedup();
        }
        let mut scopes = options.scopes_supported.clone();
        if scopes.is_empty() {
            scopes.extend(options.method_scopes.values().flatten().cloned().collect::<BTreeSet<_>>());
        }
        let has_client_ca = config.http.tls.as_ref().is_some_and(|tls| tls.client_ca.is_some());
        let takes_certificates = has_client_ca || config.http.client_cert_header.is_some();
        Self {
            url: options.resource.clone(),
            name: config.title.clone().unwrap_or_else(|| config.name.clone()),
            takes_bound_tokens: !issuers.is_empty() || options.require_bound,
            requires_proof: options.require_bound && !takes_certificates,
            issuers,
            scopes,
            takes_certificates,
        }
    }

    /// Whether the metadata is served at `path`: at the root, or under the endpoint's path here or in public.
    pub fn is_metadata_path(&self, path: &str, endpoint: &str) -> bool {
        let Some(rest) = path.strip_prefix(METADATA_PATH).map(|rest| rest.trim_end_matches('/')) else {
            return false;
        };
        let public = self.url.as_deref().and_then(web_url);
        ["", endpoint]
            .into_iter()
            .chain(public.as_ref().map(Uri::path))
            .any(|own| own.trim_end_matches('/') == rest)
    }

    pub fn metadata(&self, arrived_at: &str) -> String {
        let mut all = json!({
            "resource": self.url.as_deref().unwrap_or(arrived_at),
            "resource_name": self.name,
            "bearer_methods_supported": ["header"],
        });
        let optional = [
            ("authorization_servers", !self.issuers.is_empty(), json!(self.issuers)),
            ("scopes_supported", !self.scopes.is_empty(), json!(self.scopes)),
            ("dpop_signing_alg_values_supported", self.takes_bound_tokens, json!(ALGORITHMS)),
            ("dpop_bound_access_tokens_required", self.requires_proof, true.into()),
            ("tls_client_certificate_bound_access_tokens", self.takes_certificates, true.into()),
        ];
        optional
            .into_iter()
            .filter(|(_, applies, _)| *applies)
            .for_each(|(name, _, value)| all[name] = value);
        all.to_string()
    }

    pub fn challenge(&self, denial: &Denial, is_dpop: bool, arrived_at: &str) -> Option<String> {
        let (error, is_dpop) = match *denial {
            Denial::Missing => (None, self.requires_proof),
            Denial::Malformed(reason) => (Some(("invalid_request", reason)), is_dpop),
            Denial::BadToken(reason) => (Some(("invalid_token", reason)), is_dpop),
            Denial::NeedsProof(reason) => (Some(("invalid_token", reason)), true),
            Denial::BadProof(reason) => (Some(("invalid_dpop_proof", reason)), true),
            Denial::Unavailable => return None,
        };
        Some(self.write(is_dpop, error, &self.scopes.join(" "), arrived_at))
    }

    pub fn step_up(&self, scopes: &str, is_dpop: bool, arrived_at: &str) -> String {
        self.write(
            is_dpop,
            Some(("insufficient_scope", "The token lacks a scope that this needs")),
            scopes,
            arrived_at,
        )
    }

    /// No value here can hold a quote: scopes are checked when they are configured, and URLs when they are parsed.
    fn write(&self, is_dpop: bool, error: Option<(&str, &str)>, scopes: &str, arrived_at: &str) -> String {
        let metadata = web_url(self.url.as_deref().unwrap_or(arrived_at)).map(|url| {
            let (scheme, host) =
                (url.scheme_str().unwrap_or_default(), url.authority().map_or("", |host| host.as_str()));
            format!("{scheme}://{host}{METADATA_PATH}{}", url.path().trim_end_matches('/'))
        });
        let algorithms = is_dpop.then(|| ALGORITHMS.join(" "));
        let parameters = [
            ("error", error.map(|(code, _)| code)),
            ("error_description", error.map(|(_, reason)| reason)),
            ("resource_metadata", metadata.as_deref()),
            ("scope", Some(scopes).filter(|scopes| !scopes.is_empty())),
            ("algs", algorithms.as_deref()),
        ];
        let parameters =
            parameters.into_iter().filter_map(|(name, value)| Some(format!(r#"{name}="{}""#, value?)));
        format!("{} {}", if is_dpop { "DPoP" } else { "Bearer" }, crate::text::join(parameters, ", "))
    }
}
