//! Saying why a value fails a schema, at a bounded cost.
//!
//! To explain an `anyOf`, the validator explains every alternative. Under a recursive schema that is exponential in
//! the value's depth, although the verdict alone is quick.

use std::fmt;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use serde_json::{Value, json};
use trunnion_protocol::error::excerpt;
use trunnion_protocol::json::{self, Object, Raw, Type};

use crate::text::join;

/// A model needs only so many hints at once.
pub(super) const MAX_PROBLEMS: usize = 20;
/// The most errors that an explanation may come to, by estimate.
const MAX_ERRORS: usize = 100_000;
/// Each error has its own copy of its path. This is the most that those may come to, by estimate.
const MAX_PATH_BYTES: usize = 32 << 20;
/// Each level of a value that is measured costs a pass over it.
const MEASURED_LEVELS: usize = 8;
const ALTERNATIVES: [&str; 2] = ["anyOf", "oneOf"];

/// How much can be said of an invalid value.
pub(super) enum Detail {
    Full,
    /// Every error, but nothing about the alternatives that failed.
    WithoutAlternatives,
    FirstError,
}

/// One way in which a value fails a schema. It never quotes the value.
pub(crate) struct Problem {
    /// A JSON Pointer.
    pub path: String,
    pub message: String,
}

impl Detail {
    pub fn affordable(mut schema: Value, value: Raw<'_>) -> Self {
        let (tokens, depth) = json::measure(value);
        let (mut alternatives, mut has_references) = (1_usize, false);
        visit(&mut schema, &mut |keywords| {
            let lists = ALTERNATIVES.iter().filter_map(|keyword| keywords.get(*keyword)?.as_array());
            alternatives += lists.map(Vec::len).sum::<usize>();
            has_references |=
                keywords.keys().any(|key| matches!(&**key, "$ref" | "$dynamicRef" | "$recursiveRef"));
        });
        let for_each_token = alternatives.saturating_pow(if has_references { depth as u32 + 1 } else { 1 });
        if tokens > MAX_ERRORS {
            return Self::FirstError;
        }
        let max_errors = MAX_ERRORS.min(MAX_PATH_BYTES / longest_path(value, MEASURED_LEVELS).max(1));
        match tokens {
            _ if tokens.saturating_mul(for_each_token) <= max_errors => Self::Full,
            _ if tokens <= max_errors => Self::WithoutAlternatives,
            _ => Self::FirstError,
        }
    }
}

/// The most bytes of keys on the way to any part of `value`. Whatever lies below `levels` counts in full.
fn longest_path(value: Raw<'_>, levels: usize) -> usize {
    let longest = match value.kind() {
        Type::Object | Type::Array if levels == 0 => Some(value.text().len()),
        Type::Object => {
            value.entries().map(|(key, member)| key.text().len() + longest_path(member, levels - 1)).max()
        }
        Type::Array => value.items().map(|item| longest_path(item, levels - 1)).max(),
        _ => None,
    };
    longest.unwrap_or(0)
}

/// Puts each list of alternatives under a double `not`, which the validator judges without explaining.
pub(super) fn hide_alternatives(schema: &mut Value) {
    visit(schema, &mut |keywords| {
        for keyword in ALTERNATIVES {
            if keywords.get(keyword).is_some_and(Value::is_array) {
                let hidden = json!({"not": {"not": {keyword: keywords.remove(keyword)}}});
                if let Value::Array(all) = keywords.entry("allOf").or_insert(json!([])) {
                    all.push(hidden);
                }
            }
        }
    });
}

/// Calls `each` on every object, innermost first.
fn visit(value: &mut Value, each: &mut impl FnMut(&mut serde_json::Map<String, Value>)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, each)),
        Value::Object(members) => {
            members.values_mut().for_each(|member| visit(member, each));
            each(members);
        }
        _ => {}
    }
}

impl Problem {
    pub(super) fn general(message: impl Into<String>) -> Self {
        Self { path: String::new(), message: message.into() }
    }

    pub(super) fn of(error: &ValidationError<'_>) -> Self {
        let path = excerpt(error.instance_path().as_str());
        let message = match error.kind() {
            Kind::Required { property: Value::String(name) } => {
                return Self {
                    path: format!("{path}/{}", json::pointer_step(name)),
                    message: "is required".into(),
                };
            }
            Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
                let reasons =
                    context.iter().filter_map(|branch| branch.first()).take(MAX_PROBLEMS).map(Self::of);
                let reasons =
                    reasons.map(|inner| if inner.path == path { inner.message } else { inner.to_string() });
                format!(
                    "fits none of the alternatives ({})",
                    join(reasons.map(|reason| excerpt(&reason)), "; ")
                )
            }
            Kind::Not { schema } if schema.get("not").is_some() => "fits none of the alternatives".into(),
            _ => excerpt(&error.masked_with("the value").to_string()),
        };
        Self { path, message }
    }

    pub fn to_json(&self) -> String {
        Object::build(|problem| {
            problem.string("path", &self.path);
            problem.string("message", &self.message);
        })
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.path.as_str() {
            "" => f.write_str(&self.message),
            path => write!(f, "{path}: {}", self.message),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schema::Schema;

    #[test]
    fn many_errors_under_a_long_key_are_not_all_gathered() {
        let schema =
            Schema::unchecked(Raw::scanned(r#"{"additionalProperties":{"items":{"type":"string"}}}"#));
        let problems = |key_bytes: usize| {
            let value = format!(r#"{{"{}":[{}0]}}"#, "k".repeat(key_bytes), "0,".repeat(1000));
            schema.check(Raw::scanned(&value)).err().map_or(0, |problems| problems.len())
        };
        assert_eq!([problems(10), problems(100_000)], [MAX_PROBLEMS, 1]);
    }
}
