//! Talking to an identity provider, and finding its endpoints.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, StatusCode, Uri};
use http_body_util::Full;
use serde_json::{Map, Value};

use crate::config;
use crate::net::Fetcher;
use crate::net::oauth::issuer_metadata_urls;

/// Each error is for the log, and holds no token.
pub(super) struct Issuer {
    name: String,
    allows_http: bool,
    timeout: Duration,
    fetcher: Fetcher,
}

impl Issuer {
    pub fn new(name: &str, options: &config::Auth) -> Self {
        Self {
            name: name.into(),
            allows_http: options.allow_http,
            timeout: options.timeout,
            fetcher: Fetcher::default(),
        }
    }

    /// A URL that keys may be read from, and tokens sent to.
    pub fn endpoint(&self, text: &str) -> Result<Uri, String> {
        let url = crate::url::web_url(text).ok_or("must be an http: or https: URL without a password")?;
        if url.scheme_str() == Some("https")
            || self.allows_http
            || url.host().is_some_and(crate::url::is_loopback)
        {
            return Ok(url);
        }
        Err("must be an https: URL, unless it is on loopback or auth.allow_http is set".into())
    }

    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T, String>>) -> Result<T, String> {
        let late = |_| Err(format!("{} did not answer within auth.timeout", self.name));
        tokio::time::timeout(self.timeout, work).await.unwrap_or_else(late)
    }

    /// The endpoint that the issuer's metadata gives as `member`, by RFC 8414 or OpenID Connect Discovery.
    pub async fn discover(&self, member: &str) -> Result<Uri, String> {
        let mut fault = String::new();
        for place in issuer_metadata_urls(&self.endpoint(&self.name)?) {
            fault = match self.get(self.endpoint(&place)?).await {
                Ok(metadata) if metadata.get("issuer").is_none_or(|issuer| *issuer != *self.name) => {
                    format!("{place} describes another issuer than {:?}; mind the last slash", self.name)
                }
                Ok(metadata) => match metadata.get(member).and_then(Value::as_str) {
                    Some(found) => {
                        return self
                            .endpoint(found)
                            .map_err(|fault| format!("the issuer's {member} {fault}"));
                    }
                    None => format!("{place} has no {member}"),
                },
                Err(_) if fault.contains("another issuer") => continue,
                Err(fault) => fault,
            };
        }
        Err(fault)
    }

    pub async fn get(&self, url: Uri) -> Result<Map<String, Value>, String> {
        let mut request = Request::new(Full::default());
        *request.uri_mut() = url;
        self.send(request).await
    }

    pub async fn send(&self, request: Request<Full<Bytes>>) -> Result<Map<String, Value>, String> {
        let url =
            format!("{}{}", request.uri().authority().map_or("", |host| host.as_str()), request.uri().path());
        match self.fetcher.send(request).await {
            Ok(response) if response.status() == StatusCode::OK => {
                serde_json::from_slice(response.body()).map_err(|_| format!("{url} gave no JSON object"))
            }
            Ok(response) => Err(format!("{url} answered {}", response.status())),
            Err(fault) => Err(format!("{url}: {fault}")),
        }
    }
}
