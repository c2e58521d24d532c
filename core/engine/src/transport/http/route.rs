//! Which of the paths that reach the engine is the endpoint.

use std::borrow::Cow;

use crate::auth::METADATA_PATH;

/// How requests find the endpoint.
#[derive(Debug, Clone)]
pub enum Route {
    /// The engine has the whole port, and the endpoint is at `http.path`.
    Own,
    /// An application sends all that is below a prefix. The endpoint has one path there, for it to guard.
    Below {
        /// Empty, or percent-encoded and beginning with a slash.
        prefix: String,
        /// In place of `http.path`.
        path: Option<String>,
    },
    /// An application sends only what is meant for the endpoint, whatever its path.
    Any,
}

impl Route {
    /// The endpoint's whole path, for all that a request for `path` can tell.
    pub(super) fn endpoint<'p>(&self, path: &'p str, configured: &'p str) -> Cow<'p, str> {
        match (self, self.metadata(path)) {
            (Self::Own, _) => configured.into(),
            // The metadata is routed apart from the endpoint, whose path it ends with.
            (_, Some(metadata)) => match metadata[METADATA_PATH.len()..].trim_end_matches('/') {
                rest if rest.starts_with('/') => rest.into(),
                _ => configured.into(),
            },
            // Clients look there for other documents, and must be told that there are none.
            (Self::Any, None) if path.starts_with("/.well-known/") => configured.into(),
            (Self::Any, None) => if path == "/" { path } else { without_slash(path) }.into(),
            (Self::Below { prefix, path: own }, None) => {
                format!("{}{}", prefix.trim_end_matches('/'), own.as_deref().unwrap_or(configured)).into()
            }
        }
    }

    /// The path from where it names the protected-resource metadata. A proxy may have put a prefix before that.
    pub(super) fn metadata<'p>(&self, path: &'p str) -> Option<&'p str> {
        let start = match self {
            Self::Own => path.starts_with(METADATA_PATH).then_some(0),
            _ => path.find(METADATA_PATH),
        };
        start.map(|start| &path[start..])
    }

    /// Whether `path` asks for what the options put at `configured`.
    pub(super) fn leads_to(&self, path: &str, configured: &str) -> bool {
        path == configured
            || matches!(self, Self::Below { prefix, .. } if path.strip_prefix(&**prefix) == Some(configured))
    }
}

/// `/mcp` and `/mcp/` are the same.
pub(super) fn same_path(a: &str, b: &str) -> bool {
    without_slash(a) == without_slash(b)
}

fn without_slash(path: &str) -> &str {
    path.strip_suffix('/').unwrap_or(path)
}

#[test]
fn each_route_finds_its_endpoint() {
    let below =
        |prefix: &str, path: Option<&str>| Route::Below { prefix: prefix.into(), path: path.map(Into::into) };
    for (route, path, endpoint) in [
        (Route::Own, "/other", "/mcp"),
        (Route::Own, "/.well-known/oauth-protected-resource/other", "/mcp"),
        (Route::Any, "/v1/tools/", "/v1/tools"),
        (Route::Any, "/", "/"),
        (Route::Any, "/.well-known/oauth-authorization-server", "/mcp"),
        (Route::Any, "/.well-known/oauth-protected-resource/v1/tools", "/v1/tools"),
        (Route::Any, "/.well-known/oauth-protected-resources", "/mcp"),
        (below("", None), "/", "/mcp"),
        (below("/api", None), "/api/other", "/api/mcp"),
        (below("/api", None), "/api/", "/api/mcp"),
        (below("/api", Some("/")), "/api", "/api/"),
        (below("/api", Some("/rpc")), "/api/mcp", "/api/rpc"),
        (below("/edge", None), "/edge/.well-known/oauth-protected-resource/edge/api/mcp", "/edge/api/mcp"),
    ] {
        assert_eq!(route.endpoint(path, "/mcp"), endpoint, "{route:?} {path}");
    }
}
