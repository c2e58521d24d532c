//! A tool's output schema, and when its values travel as `{"result": …}`.

use trunnion_protocol::json::{self, Object, Raw, Type};
use trunnion_protocol::revision::Revision;

use super::{Schema, with_object_properties};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wrapping {
    /// The schema describes an object.
    Never,
    /// It was written by hand for another type, which only modern clients accept.
    ForLegacy,
    /// It was derived from a handler's return type, and every client sees the same wrapped form.
    Always,
}

pub(crate) struct OutputSchema {
    /// Describes the value before any wrapping.
    pub schema: Schema,
    pub wrapping: Wrapping,
}

impl OutputSchema {
    pub fn new(schema: Raw<'_>, unless_object: Wrapping) -> Result<Self, String> {
        let (schema, tree) = Schema::new(schema)?;
        Ok(Self { schema, wrapping: if tree["type"] == "object" { Wrapping::Never } else { unless_object } })
    }

    pub fn wraps(&self, revision: Revision) -> bool {
        self.wrapping == Wrapping::Always || (self.wrapping == Wrapping::ForLegacy && !revision.is_modern())
    }

    pub fn listed(&self, revision: Revision) -> String {
        let schema = self.schema.raw();
        if !self.wraps(revision) {
            return if revision.is_modern() {
                schema.text().to_owned()
            } else {
                with_object_properties(schema)
            };
        }
        // With an `$id` the schema stays the root of its own references.
        let moved = if schema.get("$id").is_some() { schema.text().to_owned() } else { rebase(schema) };
        Object::build(|wrapper| {
            if let Some(dialect) = schema.get("$schema") {
                wrapper.json("$schema", dialect.text());
            }
            wrapper.string("type", "object");
            let inner = Object::build(|inner| inner.extend(Raw::scanned(&moved), &["$schema"]));
            wrapper.json("properties", &Object::build(|properties| properties.json("result", &inner)));
            wrapper.json("required", r#"["result"]"#);
        })
    }
}

/// Points the local references of `schema` at its place inside the wrapper.
fn rebase(schema: Raw<'_>) -> String {
    let mut after_ref = false;
    json::rewrite_scalars(schema, |scalar| {
        let text = scalar.is(Type::String).then(|| scalar.as_str()).flatten().unwrap_or_default();
        let is_target = std::mem::replace(&mut after_ref, text == "$ref");
        let pointer =
            text.strip_prefix('#').filter(|rest| is_target && (rest.is_empty() || rest.starts_with('/')))?;
        Some(json::quoted(&format!("#/properties/result{pointer}")))
    })
}
