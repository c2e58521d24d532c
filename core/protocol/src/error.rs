//! JSON-RPC errors, each with the HTTP status that carries it.

use crate::json::{Object, Raw, quoted};
use crate::revision::Revision;

pub const PARSE_ERROR: i64 = -32700;
pub const INVALID_REQUEST: i64 = -32600;
pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;
pub const INTERNAL_ERROR: i64 = -32603;
pub const LEGACY_RESOURCE_NOT_FOUND: i64 = -32002;
pub const HEADER_MISMATCH: i64 = -32020;
pub const MISSING_CAPABILITY: i64 = -32021;
pub const UNSUPPORTED_VERSION: i64 = -32022;
pub const UNAUTHENTICATED: i64 = -33001;
pub const FORBIDDEN: i64 = -33003;
pub const TIMED_OUT: i64 = -33008;
pub const AT_CAPACITY: i64 = -33029;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    /// JSON text.
    pub data: Option<String>,
    pub http_status: u16,
}

impl RpcError {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None, http_status: 200 }
    }

    pub fn with_status(self, http_status: u16) -> Self {
        Self { http_status, ..self }
    }

    pub fn with_data(self, data: String) -> Self {
        Self { data: Some(data), ..self }
    }

    /// Reads the `error` of a response.
    pub fn read(error: Raw<'_>) -> Self {
        let code = error.get("code").and_then(Raw::as_i64).unwrap_or(INTERNAL_ERROR);
        let data = error.get("data").map(|data| data.text().to_owned());
        Self { data, ..Self::new(code, error.get_str("message").unwrap_or_default()) }
    }

    pub fn to_json(&self) -> String {
        Object::build(|error| {
            error.scalar("code", self.code);
            error.string("message", &self.message);
            self.data.iter().for_each(|data| error.json("data", data));
        })
    }

    pub fn parse_error(cause: impl std::fmt::Display) -> Self {
        Self::new(PARSE_ERROR, format!("Parse error: {cause}")).with_status(400)
    }

    pub fn invalid_request(message: impl Into<String>) -> Self {
        Self::new(INVALID_REQUEST, message).with_status(400)
    }

    pub fn too_large(limit: usize) -> Self {
        Self::invalid_request(format!("The message is larger than limits.message_bytes ({limit})"))
            .with_status(413)
    }

    /// For one that the policy denies and one that does not exist alike, so that a caller cannot tell them apart.
    pub fn method_not_found(method: &str, revision: Revision) -> Self {
        Self::new(METHOD_NOT_FOUND, format!("Method not found: {}", excerpt(method)))
            .with_data(r#"{"reason":"method_not_allowed"}"#.into())
            .with_status(if revision.is_modern() { 404 } else { 200 })
    }

    pub fn refused(message: &str) -> Self {
        Self::new(FORBIDDEN, message).with_data(r#"{"reason":"not_authorized"}"#.into())
    }

    pub fn invalid_params(message: impl Into<String>) -> Self {
        Self::new(INVALID_PARAMS, message)
    }

    pub fn internal() -> Self {
        Self::new(INTERNAL_ERROR, "Internal error")
    }

    pub(crate) fn header_mismatch(message: impl Into<String>) -> Self {
        Self::new(HEADER_MISMATCH, message).with_status(400)
    }

    pub fn unsupported_version(requested: &str, offered: &[Revision]) -> Self {
        let supported = offered.iter().filter(|revision| revision.is_modern());
        let data = Object::build(|data| {
            data.string("requested", requested);
            data.array("supported", supported.map(|revision| quoted(revision.name())));
        });
        Self::new(UNSUPPORTED_VERSION, "Unsupported protocol version").with_data(data).with_status(400)
    }

    /// `needed` is a capabilities object as JSON text.
    pub fn missing_capabilities(needed: &str) -> Self {
        Self::new(MISSING_CAPABILITY, "The client has not declared a capability that this request needs")
            .with_data(Object::build(|data| data.json("requiredCapabilities", needed)))
            .with_status(400)
    }

    /// The one answer to every bad token, so that it tells a forger nothing.
    pub fn invalid_request_state() -> Self {
        Self::invalid_params("Invalid or expired requestState")
            .with_data(r#"{"reason":"invalid_request_state"}"#.into())
    }

    /// `limit` names the option that was reached.
    pub fn at_capacity(limit: &str) -> Self {
        Self::new(AT_CAPACITY, format!("The server is at its {limit}; try again shortly")).with_status(429)
    }

    pub fn over_rate(retry_after_seconds: u64) -> Self {
        Self::new(
            AT_CAPACITY,
            format!("Too many calls for limits.calls_per_minute; try again in {retry_after_seconds} s"),
        )
        .with_data(format!(r#"{{"reason":"rate_limited","retryAfter":{retry_after_seconds}}}"#))
        .with_status(429)
    }

    pub fn unauthenticated(message: impl Into<String>) -> Self {
        Self::new(UNAUTHENTICATED, message).with_status(401)
    }

    /// `scopes` are all that the request needs.
    pub fn insufficient_scope<'s>(scopes: impl IntoIterator<Item = &'s str>) -> Self {
        Self::new(FORBIDDEN, "The caller lacks a scope that this needs")
            .with_data(Object::build(|data| {
                data.string("reason", "not_authorized");
                data.array("requiredScopes", scopes.into_iter().map(quoted));
            }))
            .with_status(403)
    }

    pub fn shutting_down() -> Self {
        Self::unavailable("The server is shutting down")
    }

    /// The request is good, and may succeed if it is sent again.
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(AT_CAPACITY, message).with_status(503)
    }

    pub fn resource_not_found(uri: &str, revision: Revision) -> Self {
        let code = if revision.is_modern() { INVALID_PARAMS } else { LEGACY_RESOURCE_NOT_FOUND };
        Self::new(code, format!("Resource not found: {}", excerpt(uri)))
            .with_data(Object::build(|data| data.string("uri", uri)))
    }

    /// A handler's own error, under the code and status that `revision` gives its meaning.
    pub fn raised(code: i64, message: &str, revision: Revision) -> Self {
        match code {
            LEGACY_RESOURCE_NOT_FOUND if revision.is_modern() => Self::invalid_params(message),
            UNSUPPORTED_VERSION..=HEADER_MISMATCH if revision.is_modern() => {
                Self::new(code, message).with_status(400)
            }
            // The specification keeps these for itself, and gives them no meaning in a modern revision.
            -32099..UNSUPPORTED_VERSION if revision.is_modern() => Self::new(INTERNAL_ERROR, message),
            METHOD_NOT_FOUND if revision.is_modern() => Self::new(code, message).with_status(404),
            AT_CAPACITY => Self::new(code, message).with_status(429),
            _ => Self::new(code, message),
        }
    }
}

/// The start of a sender's text, short enough to repeat in a message.
pub fn excerpt(text: &str) -> String {
    const MAX_BYTES: usize = 200;
    let end = text.floor_char_boundary(MAX_BYTES);
    [&text[..end], if end < text.len() { "…" } else { "" }].concat()
}
