//! From a token's claims to a principal, whether they were signed or fetched.

use serde_json::{Map, Value};

use super::Rejection;
use super::jws::Signed;
use crate::principal::{Principal, name_in};
use crate::system::unix_time;
use crate::url::web_url;

pub(super) const INVALID: &str = "The token is not valid";
pub(super) const MISDIRECTED: &str = "The token is for another audience";
pub(super) const EXPIRED: &str = "The token has expired";

/// How far an issuer's clock may be ahead. Expiry gets no such grace, since a client can simply refresh.
const CLOCK_MARGIN: f64 = 30.0;

pub(super) struct Expected {
    pub issuer: String,
    audiences: Vec<String>,
    tenant_claim: Option<String>,
}

impl Expected {
    pub fn new(issuer: &str, audiences: [&Option<String>; 2], tenant_claim: &Option<String>) -> Self {
        let audiences = audiences.into_iter().flatten().map(|audience| canonical(audience)).collect();
        Self { issuer: issuer.into(), audiences, tenant_claim: tenant_claim.clone() }
    }

    /// Whom an access token stands for, if its signature turns out to be good.
    pub fn bearer(&self, token: &Signed<'_>, algorithms: &[String]) -> Result<Principal, Rejection> {
        if !token.header_text("alg").is_some_and(|name| algorithms.iter().any(|allowed| allowed == name)) {
            return Err(Rejection::Bad("The token's algorithm is not allowed"));
        }
        let is_access_token =
            !token.header.contains_key("typ") || ["jwt", "at+jwt"].iter().any(|kind| token.has_type(kind));
        if !is_access_token || token.claims.get("exp").is_none_or(Value::is_null) {
            return Err(Rejection::Bad("The token is not an access token with an expiry"));
        }
        self.principal(token.claims.clone())
    }

    pub fn principal(&self, mut claims: Map<String, Value>) -> Result<Principal, Rejection> {
        claims.retain(|_, value| !value.is_null());
        let malformed = || Rejection::Bad("The token has a malformed claim");
        let text = |name: &str| name_in(&claims, name).map_err(|_| malformed());
        let time = |name| claims.get(name).map(|time| time.as_f64().ok_or_else(malformed)).transpose();
        if claims.get("iss").is_some_and(|issuer| *issuer != *self.issuer) {
            return Err(Rejection::Bad("The token is from another issuer"));
        }
        if !one_or_many(claims.get("aud")).any(|audience| self.audiences.contains(&canonical(audience))) {
            return Err(Rejection::Bad(MISDIRECTED));
        }
        let latest_start = unix_time().as_secs_f64() + CLOCK_MARGIN;
        if [time("nbf")?, time("iat")?].into_iter().flatten().any(|start| start > latest_start) {
            return Err(Rejection::Bad("The token is not valid yet"));
        }
        let scopes =
            one_or_many(claims.get("scope").or(claims.get("scp"))).flat_map(str::split_ascii_whitespace);
        let principal = Principal {
            subject: text("sub")?,
            tenant: self.tenant_claim.as_deref().map(text).transpose()?.flatten(),
            issuer: Some(self.issuer.clone()),
            client_id: text("client_id")?.or(text("azp")?),
            scopes: scopes.map(String::from).collect(),
            expires_at: time("exp")?.map(|time| time as u64),
            claims,
            ..Principal::default()
        };
        principal.checked().map_err(|_| Rejection::Bad("The token has neither a subject nor a client id"))
    }
}

/// A URL with its scheme and host in lower case, and without a usual port. Any other text is left as it is.
pub(super) fn canonical(text: &str) -> String {
    let Some(url) = web_url(text) else { return text.into() };
    let scheme = url.scheme_str().unwrap_or_default();
    let port = url.port_u16().filter(|&port| port != if scheme == "https" { 443 } else { 80 });
    let (host, port) =
        (url.host().unwrap_or_default().to_ascii_lowercase(), port.map(|port| format!(":{port}")));
    let query = url.query().map(|query| format!("?{query}"));
    format!("{scheme}://{host}{}{}{}", port.unwrap_or_default(), url.path(), query.unwrap_or_default())
}

fn one_or_many(claim: Option<&Value>) -> impl Iterator<Item = &str> {
    let all =
        claim.map_or(&[][..], |claim| claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice));
    all.iter().filter_map(Value::as_str)
}
