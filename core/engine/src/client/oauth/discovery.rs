//! From a server's URL to the token endpoint of its issuer, by RFC 9728 and RFC 8414.

use http::{Request, StatusCode, Uri};
use http_body_util::Full;
use serde_json::Value;
use trunnion_protocol::error::excerpt;

use super::{Fault, Scopes};
use crate::net::Fetcher;
use crate::net::oauth::{issuer_metadata_urls, origin};
use crate::url::{is_loopback, web_url};

const RESOURCE_METADATA: &str = "/.well-known/oauth-protected-resource";
const SECURE: &str = "must be an https: URL, unless it is on loopback";

pub(super) struct Discovery {
    server: Uri,
    /// The option, or else the first one that was found: credentials belong to one issuer.
    issuer: Option<String>,
    /// Whether the user has named a place on this machine. A server elsewhere may not lead there.
    is_local: bool,
    /// Where the server last said that its metadata is.
    metadata: Option<String>,
    found: Option<Authority>,
}

pub(super) struct Authority {
    pub issuer: String,
    pub token_endpoint: Uri,
    /// The ways to authenticate there, and the algorithms of assertions. Empty if it does not say.
    pub methods: Vec<String>,
    pub algorithms: Vec<String>,
    /// The server's name for itself.
    pub resource: String,
    pub usual_scopes: Scopes,
}

impl Discovery {
    pub fn new(server: &Uri, issuer: Option<String>) -> Result<Self, String> {
        let pinned = issuer.as_deref().and_then(web_url);
        if !is_secure(server) {
            return Err(format!("url {SECURE} or has no oauth"));
        } else if !pinned.iter().all(is_secure) {
            return Err(format!("oauth.issuer {SECURE}"));
        }
        let is_local = pinned.iter().chain([server]).any(is_on_loopback);
        Ok(Self { server: server.clone(), issuer, is_local, metadata: None, found: None })
    }

    /// Has the metadata read again next time.
    pub fn forget(&mut self) {
        self.found = None;
    }

    pub async fn authority(
        &mut self,
        fetcher: &Fetcher,
        metadata: Option<&str>,
    ) -> Result<&Authority, Fault> {
        self.metadata = metadata.map(String::from).or(self.metadata.take());
        let found = match self.found.take() {
            Some(found) => found,
            None => self.find(fetcher).await?,
        };
        self.issuer = Some(found.issuer.clone());
        Ok(self.found.insert(found))
    }

    async fn find(&self, fetcher: &Fetcher) -> Result<Authority, Fault> {
        let (root, path) = (origin(&self.server), self.server.path().trim_end_matches('/'));
        let mut places = match &self.metadata {
            Some(named) => vec![named.clone()],
            None => vec![format!("{root}{RESOURCE_METADATA}{path}"), format!("{root}{RESOURCE_METADATA}")],
        };
        places.dedup();
        let described = match self.first_document(fetcher, &places, "resource").await {
            Err(Fault::Refusal(_)) if self.issuer.is_some() => serde_json::json!({"resource": root + path}),
            described => described?,
        };
        let resource = described["resource"].as_str().unwrap_or_default().to_owned();
        if !web_url(&resource).is_some_and(|resource| covers(&resource, &self.server)) {
            return Err(Fault::Refusal(format!("its metadata is for {:?}", excerpt(&resource))));
        }
        let issuer = self.choose(texts(&described["authorization_servers"]))?;
        let places = issuer_metadata_urls(&self.url(&issuer)?);
        let offered = self.first_document(fetcher, &places, "token_endpoint").await?;
        if offered["issuer"] != *issuer {
            let other = excerpt(offered["issuer"].as_str().unwrap_or_default());
            return Err(Fault::Refusal(format!("the metadata of {:?} is for {other:?}", excerpt(&issuer))));
        }
        Ok(Authority {
            issuer,
            token_endpoint: self.url(offered["token_endpoint"].as_str().unwrap_or_default())?,
            methods: texts(&offered["token_endpoint_auth_methods_supported"]),
            algorithms: texts(&offered["token_endpoint_auth_signing_alg_values_supported"]),
            resource,
            usual_scopes: texts(&described["scopes_supported"]).into_iter().collect(),
        })
    }

    fn choose(&self, named: Vec<String>) -> Result<String, Fault> {
        let Some(own) = &self.issuer else {
            let first = named.into_iter().next();
            return first.ok_or_else(|| Fault::Refusal("it names no issuer; set oauth.issuer".into()));
        };
        if named.is_empty() || named.contains(own) {
            return Ok(own.clone());
        }
        let named = excerpt(&named.join(" "));
        Err(Fault::Refusal(format!("it names the issuer {named:?}, and the credentials are for {own:?}")))
    }

    /// The first of these places that has a JSON object with a text as `member`.
    async fn first_document(
        &self,
        fetcher: &Fetcher,
        places: &[String],
        member: &str,
    ) -> Result<Value, Fault> {
        let mut outage = None;
        for place in places {
            let mut request = Request::new(Full::default());
            *request.uri_mut() = self.url(place)?;
            let place = excerpt(place);
            let answer = fetcher.send(request).await;
            let response =
                answer.map_err(|fault| Fault::Outage(format!("{place} cannot be reached: {fault}")))?;
            let document: Value = serde_json::from_slice(response.body()).unwrap_or_default();
            match response.status() {
                StatusCode::OK if document[member].is_string() => return Ok(document),
                status => match Fault::of(status, format!("{place} answered {status}")) {
                    Fault::Refusal(_) => {}
                    passing => outage = Some(passing),
                },
            }
        }
        let places = excerpt(&places.join(" or "));
        Err(outage.unwrap_or(Fault::Refusal(format!("there is no metadata at {places}"))))
    }

    fn url(&self, text: &str) -> Result<Uri, Fault> {
        let fault = match web_url(text) {
            Some(url) if is_on_loopback(&url) && !self.is_local => {
                "is on this machine, and the server is not"
            }
            Some(url) if is_secure(&url) => return Ok(url),
            _ => SECURE,
        };
        Err(Fault::Refusal(format!("{:?} {fault}", excerpt(text))))
    }
}

fn is_on_loopback(url: &Uri) -> bool {
    url.host().is_some_and(is_loopback)
}

fn is_secure(url: &Uri) -> bool {
    url.scheme_str() == Some("https") || is_on_loopback(url)
}

/// Whether a resource is the server or a folder above it. A token for any other must not go to the server.
fn covers(resource: &Uri, server: &Uri) -> bool {
    let site = |url: &Uri| {
        let is_https = url.scheme_str() == Some("https");
        let port = url.port_u16().unwrap_or(if is_https { 443 } else { 80 });
        (is_https, url.host().map(str::to_ascii_lowercase), port)
    };
    let rest = server.path().strip_prefix(resource.path().trim_end_matches('/'));
    site(resource) == site(server)
        && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        && resource.query().is_none_or(|query| server.query() == Some(query))
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(|text| Some(text.as_str()?.into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SERVER: &str = "https://tools.example.com/team/mcp";

    #[test]
    fn a_resource_covers_itself_and_what_is_below_it() {
        let is_covered_by = |resource: &str| covers(&resource.parse().unwrap(), &SERVER.parse().unwrap());
        for own in [SERVER, "https://TOOLS.example.com:443/team/mcp/", "https://tools.example.com"] {
            assert!(is_covered_by(own), "{own}");
        }
        for other in [
            "https://tools.example.com/te",
            "https://tools.example.com/team/mcp/more",
            "https://tools.example.com/team/mcp?tenant=b",
            "https://tools.example.com:8443/team/mcp",
            "http://tools.example.com/team/mcp",
            "https://example.com/team/mcp",
        ] {
            assert!(!is_covered_by(other), "{other}");
        }
    }

    #[test]
    fn a_server_elsewhere_leads_neither_to_plain_http_nor_to_this_machine() {
        let discovery = Discovery::new(&SERVER.parse().unwrap(), None).unwrap();
        assert!(discovery.url("https://login.example.com/token").is_ok());
        for place in
            ["http://login.example.com", "http://127.0.0.1:1", "https://localhost", "file:///etc", ""]
        {
            assert!(discovery.url(place).is_err(), "{place}");
        }
    }

    #[test]
    fn the_options_need_https_off_loopback() {
        let fault =
            |server: &str, issuer: &str| Discovery::new(&server.parse().unwrap(), Some(issuer.into())).err();
        assert!(
            fault("http://tools.example.com", "https://login.example.com").unwrap().starts_with("url must")
        );
        assert!(fault(SERVER, "http://login.example.com").unwrap().starts_with("oauth.issuer must"));
        assert_eq!(fault("http://[::1]:1", "http://localhost:2"), None);
    }
}
