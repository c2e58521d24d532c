//! The paths for operators: health, readiness and metrics. They need none of the callers' credentials.

use http::header::{HeaderValue, WWW_AUTHENTICATE};
use http::request::Parts;
use http::{Method, Response, StatusCode};

use super::access::{self, scheme_and_token};
use super::gate::Gate;
use super::link::Link;
use super::response::{self, Body};
use super::route::Route;
use crate::config::Http;
use crate::server::Run;
use crate::store::Mark;

#[derive(Clone, Copy)]
pub(super) enum Probe {
    Health,
    Ready,
    Metrics,
}

pub(super) fn find(request: &Parts, config: &Http, route: &Route) -> Option<Probe> {
    let paths =
        [(&config.health, Probe::Health), (&config.ready, Probe::Ready), (&config.metrics, Probe::Metrics)];
    let is_read = matches!(request.method, Method::GET | Method::HEAD);
    paths
        .into_iter()
        .find(|(path, _)| {
            is_read && path.as_deref().is_some_and(|path| route.leads_to(request.uri.path(), path))
        })
        .map(|(_, probe)| probe)
}

impl Gate {
    /// Probes and scrapers call an address and not a name, so `http.allowed_hosts` does not apply to them.
    pub(super) async fn probe(&self, probe: Probe, request: &Parts, link: &Link) -> Response<Body> {
        let Run { engine, origin, .. } = &self.service.run;
        let token = scheme_and_token(&request.headers).map(|(_, token)| Mark::of(&[token.as_bytes()]));
        match probe {
            Probe::Health => plain(StatusCode::OK, "ok"),
            Probe::Ready if !origin.is_stopping() && engine.is_ready().await => {
                plain(StatusCode::OK, "ready")
            }
            Probe::Ready => plain(StatusCode::SERVICE_UNAVAILABLE, "not ready"),
            Probe::Metrics if self.metrics_token.is_some() && token != self.metrics_token => {
                let mut response =
                    plain(StatusCode::UNAUTHORIZED, "This needs http.metrics_token as a bearer token");
                response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
                response
            }
            // A web page can reach loopback under a name of its own.
            Probe::Metrics
                if link.on_loopback && access::check(request, &engine.config.http, link).is_err() =>
            {
                plain(StatusCode::FORBIDDEN, "This Host or Origin is not allowed")
            }
            Probe::Metrics => {
                let mut gauges = engine.gauges();
                gauges.push((
                    "trunnion_connections",
                    "Open HTTP connections.",
                    self.connections.used() as u64,
                ));
                gauges.push((
                    "trunnion_sessions",
                    "Legacy sessions on this replica.",
                    self.service.sessions.count() as u64,
                ));
                match engine.observers.metrics.as_ref().and_then(|metrics| metrics.render(gauges).ok()) {
                    Some(text) => response::document(StatusCode::OK, prometheus::TEXT_FORMAT, text),
                    None => response::empty(StatusCode::INTERNAL_SERVER_ERROR),
                }
            }
        }
    }
}

pub(super) fn plain(status: StatusCode, text: &str) -> Response<Body> {
    response::document(status, "text/plain; charset=utf-8", format!("{text}\n"))
}
