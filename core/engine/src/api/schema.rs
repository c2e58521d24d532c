//! Schemas that are written by hand.

use serde_json::Value;

/// A JSON Schema, made from its text or from a [`Value`]. It is checked where it is used.
#[derive(Debug, Clone)]
pub struct Schema(pub(super) String);

impl From<&str> for Schema {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl From<String> for Schema {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<Value> for Schema {
    fn from(schema: Value) -> Self {
        Self(schema.to_string())
    }
}
