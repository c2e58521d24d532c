//! JSON Schemas that hosts register, and checking values against them.

mod coerce;
mod output;

use std::fmt;
use std::sync::OnceLock;

use jsonschema::error::ValidationErrorKind;
use jsonschema::json::{JsonText, JsonTextNode};
use jsonschema::{Draft, ValidationError, Validator};
use serde_json::Value;
use trunnion_protocol::error::excerpt;
use trunnion_protocol::json::{self, Object, Raw, Type};

pub(crate) use output::{OutputSchema, Wrapping};

/// A model needs only so many hints at once.
const MAX_PROBLEMS: usize = 20;
/// The validator gathers every problem before it yields one, so a larger value gets only its first.
const MAX_BYTES_FULLY_REPORTED: usize = 256 << 10;

pub(crate) struct Schema {
    text: Box<str>,
    /// Compiled on first use, which keeps start-up quick with many tools.
    validator: OnceLock<Result<Validator<JsonText>, String>>,
}

/// One way in which a value fails a schema. It never quotes the value.
pub(crate) struct Problem {
    /// A JSON Pointer.
    pub path: String,
    pub message: String,
}

impl Schema {
    /// Checks a schema, and also gives it as a tree.
    pub fn new(schema: Raw<'_>) -> Result<(Self, Value), String> {
        if !schema.is(Type::Object) {
            return Err("must be an object".into());
        }
        let tree = tree_of(schema)?;
        if Draft::default().detect(&tree) == Draft::Unknown {
            return Err(format!("has the unsupported $schema {}; use draft 4 to 2020-12", tree["$schema"]));
        }
        jsonschema::meta::validate(&tree).map_err(|fault| {
            format!("is not a valid JSON Schema at {:?}: {fault}", fault.instance_path().as_str())
        })?;
        let schema = Self { text: schema.text().into(), validator: OnceLock::new() };
        // The meta-schema lets bad patterns and dangling references through.
        if ["\"pattern", "\"$ref", "\"$dynamicRef", "\"$recursiveRef", "\"$id"]
            .iter()
            .any(|k| schema.text.contains(k))
        {
            schema.validator().map_err(|fault| format!("cannot be used: {fault}"))?;
        }
        Ok((schema, tree))
    }

    pub fn raw(&self) -> Raw<'_> {
        Raw::scanned(&self.text)
    }

    pub fn check(&self, value: Raw<'_>) -> Result<(), Vec<Problem>> {
        let problems =
            self.with_errors(value, |errors| errors.iter().take(MAX_PROBLEMS).map(Problem::of).collect());
        match problems {
            Ok(None) => Ok(()),
            Ok(Some(problems)) => Err(problems),
            Err(message) => Err(vec![Problem { path: String::new(), message }]),
        }
    }

    /// What `report` makes of the validator's errors, or `None` if `value` is valid.
    fn with_errors<R>(
        &self,
        value: Raw<'_>,
        report: impl FnOnce(&[ValidationError<'_>]) -> R,
    ) -> Result<Option<R>, String> {
        let validator = self.validator()?;
        let run = |root: JsonTextNode<'_>| {
            (!validator.is_valid(root)).then(|| {
                if value.text().len() > MAX_BYTES_FULLY_REPORTED {
                    report(validator.validate(root).err().as_slice())
                } else {
                    report(&validator.iter_errors(root).collect::<Vec<_>>())
                }
            })
        };
        match JsonText::parse(value.text().as_bytes()) {
            Ok(document) => Ok(run(document.root())),
            Err(_) => match JsonText::parse(json::for_validator(value).as_bytes()) {
                Ok(document) => Ok(run(document.root())),
                Err(fault) => Err(fault.to_string()),
            },
        }
    }

    fn validator(&self) -> Result<&Validator<JsonText>, String> {
        let compile = || {
            // Formats are annotations in 2020-12. Older drafts get the same, so that a dialect changes no verdict.
            let options = jsonschema::options_for::<JsonText>().offline().should_validate_formats(false);
            options.build(&tree_of(self.raw())?).map_err(|fault| fault.to_string())
        };
        self.validator.get_or_init(compile).as_ref().map_err(Clone::clone)
    }
}

fn tree_of(schema: Raw<'_>) -> Result<Value, String> {
    serde_json::from_str(&json::for_validator(schema)).map_err(|fault| format!("cannot be read: {fault}"))
}

/// A schema as revisions before 2026 need it: each property's own schema an object, never `true` or `false`.
pub(crate) fn with_object_properties(schema: Raw<'_>) -> String {
    let booleans =
        schema.get("properties").unwrap_or(Raw::EMPTY_OBJECT).members().filter_map(|(name, property)| {
            let equivalent = if property.as_bool()? { "{}" } else { r#"{"not":{}}"# };
            Some((format!("/properties/{}", json::pointer_step(&name)), equivalent.to_owned()))
        });
    let replacements: std::collections::HashMap<_, _> = booleans.collect();
    if replacements.is_empty() {
        schema.text().to_owned()
    } else {
        json::replace_values(schema, &replacements)
    }
}

impl Problem {
    fn of(error: &ValidationError<'_>) -> Self {
        let path = excerpt(error.instance_path().as_str());
        match error.kind() {
            ValidationErrorKind::Required { property: Value::String(name) } => {
                Self { path: format!("{path}/{}", json::pointer_step(name)), message: "is required".into() }
            }
            ValidationErrorKind::AnyOf { context } | ValidationErrorKind::OneOfNotValid { context } => {
                let reasons =
                    context.iter().filter_map(|branch| branch.first()).take(MAX_PROBLEMS).map(Self::of);
                let reasons =
                    reasons.map(|inner| if inner.path == path { inner.message } else { inner.to_string() });
                Self { message: format!("fits none of the alternatives ({})", join(reasons, "; ")), path }
            }
            _ => Self { path, message: excerpt(&error.masked_with("the value").to_string()) },
        }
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

pub(crate) fn join(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
