//! Conversions to and from text that belong to no one part of the engine.

use serde_json::Value;
use trunnion_protocol::json::{self, Raw};

pub(crate) fn join(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// An error and all that lies behind it, on one line.
pub(crate) fn causes(error: &dyn std::error::Error) -> String {
    join(std::iter::successors(Some(error), |error| error.source()), ": ")
}

/// A `Value` holds no lone surrogate, so those become U+FFFD.
pub(crate) fn tree(value: Raw<'_>) -> Value {
    serde_json::from_str(value.text())
        .or_else(|_| serde_json::from_str(&json::for_validator(value)))
        .unwrap_or_default()
}
