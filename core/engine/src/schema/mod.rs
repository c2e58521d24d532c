//! JSON Schemas that hosts register, and checking values against them.

mod coerce;
mod diagnose;
mod output;
mod recent;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use jsonschema::json::{JsonText, JsonTextNode};
use jsonschema::{Draft, ValidationError, Validator};
use serde_json::Value;
use trunnion_protocol::json::{self, Raw, Type};

pub(crate) use diagnose::Problem;
use diagnose::{Detail, MAX_PROBLEMS};
pub(crate) use output::{OutputSchema, Wrapping};

type Compiled = OnceLock<Box<Result<Validator<JsonText>, String>>>;

pub(crate) struct Schema {
    text: Box<str>,
    /// Compiled on first use, which keeps start-up quick with many tools.
    validator: Compiled,
    /// Explains, but never judges, values that would cost too much to explain in full.
    terse: Compiled,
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
        // The verdict alone is several times as quick.
        if !jsonschema::meta::is_valid(&tree)
            && let Err(fault) = jsonschema::meta::validate(&tree)
        {
            return Err(format!(
                "is not a valid JSON Schema at {:?}: {fault}",
                fault.instance_path().as_str()
            ));
        }
        let schema = Self::unchecked(schema);
        // The meta-schema lets bad patterns and dangling references through.
        if has_unchecked_keywords(&tree) {
            schema.validator().map_err(|fault| format!("cannot be used: {fault}"))?;
        }
        Ok((schema, tree))
    }

    /// For a schema that has been checked before.
    pub fn unchecked(schema: Raw<'_>) -> Self {
        Self { text: schema.text().into(), validator: OnceLock::new(), terse: OnceLock::new() }
    }

    pub fn raw(&self) -> Raw<'_> {
        Raw::scanned(&self.text)
    }

    pub fn check(&self, value: Raw<'_>) -> Result<(), Vec<Problem>> {
        let report = |errors: &[ValidationError<'_>]| {
            errors.iter().take(MAX_PROBLEMS).map(Problem::of).collect::<Vec<_>>()
        };
        match self.with_errors(value, report) {
            Ok(None) => Ok(()),
            Ok(Some(problems)) if problems.is_empty() => {
                Err(vec![Problem::general("the value does not fit the schema")])
            }
            Ok(Some(problems)) => Err(problems),
            Err(message) => Err(vec![Problem::general(message)]),
        }
    }

    /// What `report` makes of the validator's errors, or `None` if `value` is valid.
    fn with_errors<R>(
        &self,
        value: Raw<'_>,
        report: impl Fn(&[ValidationError<'_>]) -> R,
    ) -> Result<Option<R>, String> {
        let validator = self.validator()?;
        let judge = |root: JsonTextNode<'_>| {
            if validator.is_valid(root) {
                return Ok(None);
            }
            let terse = || self.compile(&self.terse, diagnose::hide_alternatives).into_iter();
            let errors: Vec<_> = match Detail::affordable(tree_of(self.raw())?, value) {
                Detail::Full => validator.iter_errors(root).collect(),
                Detail::WithoutAlternatives => terse().flat_map(|terse| terse.iter_errors(root)).collect(),
                Detail::FirstError => terse().filter_map(|terse| terse.validate(root).err()).collect(),
            };
            Ok(Some(report(&errors)))
        };
        let read_and_judge = |value: Raw<'_>| match JsonText::parse(value.text().as_bytes()) {
            Ok(document) => judge(document.root()),
            Err(_) => {
                let copy = json::for_validator(value);
                // Keys that differ only in lone surrogates are one key in the copy, and would hide each other.
                json::scan(&copy, json::MAX_DEPTH)
                    .map_err(|_| "keys must differ in more than lone surrogates")?;
                judge(JsonText::parse(copy.as_bytes()).map_err(|fault| fault.to_string())?.root())
            }
        };
        // The validator reads doubles, and would take 1.00000000000000000001 for an integer.
        let judge_exactly = || match (read_and_judge(value)?, json::with_visible_fractions(value)) {
            (None, Some(copy)) => read_and_judge(Raw::scanned(&copy)),
            (verdict, _) => Ok(verdict),
        };
        // This runs on a transport's thread, which a fault in the validator must not end.
        catch_unwind(AssertUnwindSafe(judge_exactly))
            .unwrap_or_else(|_| Err("the value cannot be checked".into()))
    }

    fn validator(&self) -> Result<&Validator<JsonText>, String> {
        self.compile(&self.validator, |_| {})
    }

    fn compile<'c>(
        &self,
        cache: &'c Compiled,
        adapt: fn(&mut Value),
    ) -> Result<&'c Validator<JsonText>, String> {
        let compile = || {
            let mut tree = tree_of(self.raw())?;
            adapt(&mut tree);
            // Formats are annotations in 2020-12. Older drafts get the same, so that a dialect changes no verdict.
            let options = jsonschema::options_for::<JsonText>().offline().should_validate_formats(false);
            options.build(&tree).map_err(|fault| fault.to_string())
        };
        (**cache.get_or_init(|| Box::new(compile()))).as_ref().map_err(Clone::clone)
    }
}

/// A name or a value that only looks like such a keyword costs no more than an early compilation.
fn has_unchecked_keywords(schema: &Value) -> bool {
    const UNCHECKED: [&str; 6] =
        ["pattern", "patternProperties", "$ref", "$dynamicRef", "$recursiveRef", "$id"];
    match schema {
        Value::Object(members) => {
            members.iter().any(|(key, value)| UNCHECKED.contains(&&**key) || has_unchecked_keywords(value))
        }
        Value::Array(items) => items.iter().any(has_unchecked_keywords),
        _ => false,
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
