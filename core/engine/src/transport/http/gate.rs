//! All that comes before the endpoint: `Host` and `Origin`, the paths for operators, and credentials.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{ALLOW, AUTHORIZATION, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use trunnion_protocol::error::RpcError;

use super::access::{self, only, scheme_and_token};
use super::body::{self, Incoming};
use super::link::{Link, Proxies};
use super::probes::{self, Probe};
use super::response::{self, Body};
use super::route::{Route, same_path};
use super::service::Service;
use crate::auth::Caller;
use crate::auth::{Credentials, Denial, Grant, Proof};
use crate::budget::Budget;
use crate::config::secret;
use crate::error::SetupError;
use crate::net::headers::SESSION_ID;
use crate::principal::Principal;
use crate::server::{Ending, Run};
use crate::store::Mark;

/// The least time that last answers get to be written.
const LAST_WORDS: Duration = Duration::from_secs(1);

pub(super) struct Gate {
    pub service: Service,
    /// One for each that is open.
    pub connections: Arc<Budget>,
    pub(super) metrics_token: Option<Mark>,
    proxies: Proxies,
}

impl Gate {
    pub fn new(
        begin: impl FnOnce() -> Result<Run, SetupError>,
        config: &crate::Config,
    ) -> Result<Self, SetupError> {
        let token = config.http.metrics_token.as_deref().map(secret::read_token).transpose();
        let token = token.map_err(|fault| SetupError::config(format!("http.metrics_token {fault}")))?;
        Ok(Self {
            metrics_token: token.map(|token| Mark::of(&[token.as_bytes()])),
            proxies: Proxies::new(&config.http),
            connections: Budget::new(config.limits.connections),
            service: Service::new(begin()?),
        })
    }

    pub async fn handle(&self, request: Request<Incoming>, link: &Link) -> Response<Body> {
        let (engine, (mut parts, incoming)) = (&self.service.run.engine, request.into_parts());
        let config = &engine.config.http;
        if let Some(probe) = probes::find(&parts, config, &link.route) {
            return Box::pin(self.probe(probe, &parts, link)).await;
        }
        let mut caller = Caller::new("http", self.proxies.address(link, &parts.headers));
        caller.extensions =
            (!parts.extensions.is_empty()).then(|| Arc::new(std::mem::take(&mut parts.extensions)));
        let endpoint = link.route.endpoint(parts.uri.path(), &config.path);
        let (origin, screened) = match access::check(&parts, config, link) {
            Ok(origin) => (origin, self.screen(&parts, &endpoint, link, &caller)),
            Err(forbidden) => (None, Some(self.service.refuse(forbidden, &caller))),
        };
        let is_dpop =
            scheme_and_token(&parts.headers).is_some_and(|(scheme, _)| scheme.eq_ignore_ascii_case("dpop"));
        let headers = Arc::new(std::mem::take(&mut parts.headers));

        let url = |path: &str| self.proxies.url(link, &parts.uri, &headers, path);
        let mut turn = None;
        let verdict = match &screened {
            None if engine.auth.is_on() => Some(self.authenticate(&parts, &headers, link, url).await),
            None => self.vouched_for(&caller),
            Some(_) => None,
        };
        let screened = match verdict {
            Some(Ok(grant)) => {
                turn = caller.grant.insert(grant).account.connections.take_one();
                let crowded = || RpcError::at_capacity("limits.connections_per_principal");
                turn.is_none().then(|| self.service.refuse(crowded(), &caller))
            }
            Some(Err(denial)) => {
                let challenge = engine.auth.resource.challenge(&denial, is_dpop, &url(&endpoint));
                Some(challenging(self.service.refuse(RpcError::from(&denial), &caller), challenge))
            }
            None => screened,
        };
        let mut response = match screened {
            None => self.service.handle(&parts.method, &headers, incoming, &caller).await,
            Some(response) => {
                body::decline(incoming, &headers);
                response
            }
        };
        if let Some(scopes) = response::missing_scopes(&response) {
            response =
                challenging(response, Some(engine.auth.resource.step_up(&scopes, is_dpop, &url(&endpoint))));
        } else if response.status() == StatusCode::UNAUTHORIZED
            && caller.principal().is_some_and(|principal| principal.has_expired())
        {
            // The token ran out while its request waited.
            let expired = Denial::BadToken("The token has expired");
            response =
                challenging(response, engine.auth.resource.challenge(&expired, is_dpop, &url(&endpoint)));
        }
        response.body_mut().keep(turn);
        if response.status() == StatusCode::METHOD_NOT_ALLOWED {
            response.headers_mut().insert(ALLOW, HeaderValue::from_static("POST"));
        }
        if let Some(origin) = origin {
            access::allow_origin(response.headers_mut(), origin);
        }
        // hyper reads the next request into the response's map, and this one has the room for it.
        if let Some(mut roomy) = Arc::into_inner(headers) {
            roomy.clear();
            roomy.extend(response.headers_mut().drain());
            *response.headers_mut() = roomy;
        }
        response
    }

    /// The answer on a connection beyond the limit. A server that is full is alive, and must not be restarted for it.
    pub fn turn_away(&self, request: Option<&Parts>, peer: Option<IpAddr>, route: &Route) -> Response<Body> {
        let config = &self.service.run.engine.config.http;
        if let Some(Probe::Health) = request.and_then(|request| probes::find(request, config, route)) {
            return probes::plain(StatusCode::OK, "ok");
        }
        let caller = Caller::new("http", peer.map(|peer| peer.to_canonical()));
        self.service.refuse(RpcError::at_capacity("limits.connections"), &caller)
    }

    /// Ends the streams and drains the calls. The last answers then get what is left of `limits.drain`.
    pub async fn end(&self, all_written: impl Future<Output = ()>) {
        let began = Instant::now();
        // First, so that a session which is restored meanwhile cannot open its news.
        self.service.run.origin.refuse_new_work();
        self.service.sessions.end_news();
        self.service.run.drain(Ending::Stopped).await;
        let left = self.service.run.engine.config.limits.drain.saturating_sub(began.elapsed());
        _ = tokio::time::timeout(left.max(LAST_WORDS), all_written).await;
    }

    /// The answer to a request that needs no credentials to get it.
    fn screen(
        &self,
        request: &Parts,
        endpoint: &str,
        link: &Link,
        caller: &Caller,
    ) -> Option<Response<Body>> {
        let Run { engine, origin, .. } = &self.service.run;
        let is_endpoint = same_path(request.uri.path(), endpoint);
        let is_metadata = !is_endpoint
            && engine.auth.is_on()
            && link
                .route
                .metadata(request.uri.path())
                .is_some_and(|path| engine.auth.resource.is_metadata_path(path, endpoint));
        Some(match request.method {
            Method::OPTIONS if is_endpoint || is_metadata => {
                let mut response = response::empty(StatusCode::NO_CONTENT);
                access::answer_preflight(&request.headers, response.headers_mut());
                response
            }
            Method::GET | Method::HEAD if is_metadata => {
                let metadata = engine.auth.resource.metadata(&self.proxies.url(
                    link,
                    &request.uri,
                    &request.headers,
                    endpoint,
                ));
                response::document(StatusCode::OK, "application/json", metadata)
            }
            _ if !is_endpoint => response::refusal(
                RpcError::invalid_request(format!("The endpoint is at {endpoint}")).with_status(404),
            ),
            _ if origin.is_stopping() && !request.headers.contains_key(SESSION_ID) => {
                self.service.refuse(RpcError::shutting_down(), caller)
            }
            _ => return None,
        })
    }

    /// The caller whom a mount's application has authenticated by its own means.
    fn vouched_for(&self, caller: &Caller) -> Option<Result<Arc<Grant>, Denial>> {
        let principal = caller.extensions.as_ref()?.get::<Principal>()?;
        Some(match principal.clone().checked() {
            Ok(principal) if principal.has_expired() => Err(Denial::BadToken("The token has expired")),
            Ok(principal) => Ok(Grant::new(principal, &self.service.run.engine.accounts)),
            Err(_) => Err(Denial::BadToken("The caller has neither a subject nor a client id")),
        })
    }

    async fn authenticate(
        &self,
        request: &Parts,
        headers: &Arc<HeaderMap>,
        link: &Link,
        url: impl Fn(&str) -> String,
    ) -> Result<Arc<Grant>, Denial> {
        let Run { engine, origin, .. } = &self.service.run;
        if headers.get_all(AUTHORIZATION).iter().nth(1).is_some() {
            return Err(Denial::Malformed("The request has more than one Authorization header"));
        }
        let (scheme, token) = scheme_and_token(headers).ok_or(Denial::Missing)?;
        let proof = match () {
            () if scheme.eq_ignore_ascii_case("bearer") => None,
            () if scheme.eq_ignore_ascii_case("dpop") => {
                // The sender writes `Host`, and could name the server that a stolen proof was made for.
                let published = &engine.auth.resource.url;
                let is_own = |url: &String| {
                    published.is_none() || access::is_own_url(url, &engine.config.http, link.on_loopback)
                };
                let urls =
                    published.iter().cloned().chain(Some(url(request.uri.path())).filter(is_own)).collect();
                Some(Proof {
                    text: only(headers, "dpop").unwrap_or_default(),
                    method: request.method.as_str(),
                    urls,
                })
            }
            () => return Err(Denial::Missing),
        };
        let certificate = self.proxies.certificate(link, headers);
        let credentials =
            Credentials { token, proof, certificate: certificate.as_deref(), headers: Some(headers) };
        engine.auth.authenticate(credentials, origin).await
    }
}

fn challenging(mut response: Response<Body>, challenge: Option<String>) -> Response<Body> {
    let challenge = challenge.and_then(|challenge| HeaderValue::try_from(challenge).ok());
    response.headers_mut().extend(challenge.map(|challenge| (WWW_AUTHENTICATE, challenge)));
    response
}
