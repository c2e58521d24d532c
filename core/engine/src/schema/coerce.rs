//! Reading strings as JSON where a schema asks for another type.

use std::borrow::Cow;
use std::collections::HashMap;

use jsonschema::ValidationError;
use jsonschema::error::ValidationErrorKind as Kind;
use trunnion_protocol::json::{self, Raw, Type};

use super::{Problem, Schema};

/// Each round can open one more layer of JSON text inside JSON text.
const MAX_ROUNDS: usize = 4;

impl Schema {
    /// Checks `value`, first reading as JSON each string that the schema refuses for its type.
    ///
    /// The validator says where those are, so references and alternatives are followed as it follows them.
    pub fn check_coercing<'v>(&self, value: Raw<'v>, max_depth: usize) -> Result<Cow<'v, str>, Vec<Problem>> {
        let mut text = Cow::Borrowed(value.text());
        for _ in 0..MAX_ROUNDS {
            let found = self.with_errors(Raw::scanned(&text), |errors| {
                let mut replacements = HashMap::new();
                gather(errors, max_depth, &mut replacements);
                replacements
            });
            let replacements = match found {
                Ok(None) => return Ok(text),
                Ok(Some(replacements)) if !replacements.is_empty() => replacements,
                _ => break,
            };
            let coerced = json::replace_values(Raw::scanned(&text), &replacements);
            if json::scan(&coerced, max_depth).is_err() {
                break;
            }
            text = Cow::Owned(coerced);
        }
        self.check(Raw::scanned(&text)).map(|()| text)
    }
}

fn gather(errors: &[ValidationError<'_>], max_depth: usize, replacements: &mut HashMap<String, String>) {
    for error in errors {
        match error.kind() {
            Kind::AnyOf { context } | Kind::OneOfNotValid { context } => {
                context.iter().for_each(|branch| gather(branch, max_depth, replacements));
            }
            Kind::Type { .. } | Kind::Enum { .. } | Kind::Constant { .. } => {
                if let Some(text) = error.instance().as_str()
                    && let Ok(parsed) = json::scan(text, max_depth)
                    && !parsed.is(Type::String)
                {
                    replacements.insert(error.instance_path().as_str().to_owned(), parsed.text().to_owned());
                }
            }
            _ => {}
        }
    }
}
