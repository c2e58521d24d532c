//! Reading options from JSON or TOML, and laying the operator's file over the program's.

use std::fmt::Display;
use std::path::Path;

use serde_json::Value;

use super::Config;
use super::check::check;
use crate::error::{SetupError, nearest};

const FILE_VARIABLE: &str = "TRUNNION_CONFIG";

/// The options that a program gave as JSON.
pub(crate) fn from_json(text: &str) -> Result<Config, SetupError> {
    let options = parse_json(text).map_err(|fault| SetupError::config(format!("options: {fault}")))?;
    typed(&options).map_err(|fault| SetupError::config(fault.message))
}

/// The program's options under the operator's, checked.
pub(crate) fn resolve(config: Config) -> Result<Config, SetupError> {
    let mut options = serde_json::to_value(&config).map_err(|fault| SetupError::config(fault.to_string()))?;
    // Through JSON even without a file, so that over-long durations are always cut.
    let config = typed(&options).map_err(|fault| SetupError::config(fault.message))?;
    let Some(path) = std::env::var_os(FILE_VARIABLE).filter(|path| !path.is_empty()) else {
        return Ok(config);
    };
    let path = Path::new(&path);
    let in_file =
        |fault: &dyn Display| SetupError::config(format!("{} ({FILE_VARIABLE}): {fault}", path.display()));
    let text = std::fs::read_to_string(path).map_err(|fault| in_file(&fault))?;
    let text = text.strip_prefix('\u{FEFF}').unwrap_or(&text);
    // No TOML document starts with a brace, so the name of the file need not tell its format.
    let overrides = if text.trim_start().starts_with('{') {
        parse_json(text).map_err(|fault| in_file(&fault))?
    } else {
        // The error's own text would show the line, which may hold a secret.
        toml::from_str(text).map_err(|fault: toml::de::Error| {
            let line = text[..fault.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
            in_file(&format_args!("line {line}: {}", fault.message()))
        })?
    };
    merge(&mut options, overrides);
    typed(&options).map_err(|fault| match line_of(text, &fault.key) {
        Some(line) => in_file(&format_args!("line {line}: {}", fault.message)),
        None => in_file(&fault.message),
    })
}

struct Fault {
    /// Dotted, from the top.
    key: String,
    message: String,
}

fn parse_json(text: &str) -> Result<Value, String> {
    let value: Value = serde_json::from_str(text).map_err(|fault| fault.to_string())?;
    trunnion_protocol::json::scan(text, usize::MAX).map_err(|fault| fault.to_string())?;
    if value.is_object() { Ok(value) } else { Err("expected a JSON object".into()) }
}

fn typed(options: &Value) -> Result<Config, Fault> {
    let defaults = serde_json::to_value(Config::default()).unwrap_or_default();
    check_keys(options, &defaults, "", &defaults)?;
    let config: Config = serde_path_to_error::deserialize(options).map_err(|fault| {
        let key = fault.path().to_string();
        // The usual message would quote the value.
        let is_secret = key.starts_with("state.secrets");
        Fault {
            message: if is_secret {
                "state.secrets must be a list of strings".into()
            } else {
                fault.to_string()
            },
            key,
        }
    })?;
    check(&config).map_err(|message| Fault { key: message.split(' ').take(1).collect(), message })?;
    Ok(config)
}

fn check_keys(given: &Value, known: &Value, section: &str, defaults: &Value) -> Result<(), Fault> {
    let Some(known) = known.as_object() else { return Ok(()) };
    let Some(given) = given.as_object() else {
        let key = section.trim_end_matches('.').to_owned();
        return Err(Fault { message: format!("{key} must be a table of options"), key });
    };
    for (name, value) in given {
        let key = format!("{section}{name}");
        let Some(known_value) = known.get(name) else {
            // The right name in the wrong section is likelier than a misspelling.
            let mut sections = defaults.as_object().into_iter().flatten();
            let elsewhere = sections.find(|(_, options)| options.get(name).is_some());
            let suggestion = match elsewhere {
                Some((other, _)) => format!("{other}.{name}"),
                None if defaults.get(name).is_some() => name.clone(),
                None => format!("{section}{}", nearest(name, known.keys().map(String::as_str)).unwrap_or("")),
            };
            return Err(Fault {
                message: format!("unknown option {key:?}; the nearest is {suggestion:?}"),
                key,
            });
        };
        check_keys(value, known_value, &format!("{key}."), defaults)?;
    }
    Ok(())
}

fn merge(base: &mut Value, overrides: Value) {
    match (base, overrides) {
        (Value::Object(base), Value::Object(overrides)) => {
            for (key, value) in overrides {
                merge(base.entry(key).or_insert(Value::Null), value);
            }
        }
        (base, value) => *base = value,
    }
}

/// The line of a file on which the dotted `key` is set.
fn line_of(text: &str, key: &str) -> Option<usize> {
    let mut steps = key.split('[').next()?.split('.');
    let offset = match trunnion_protocol::json::scan(text, usize::MAX) {
        Ok(root) => {
            steps.try_fold(root, |value, step| value.get(step))?.text().as_ptr().addr() - text.as_ptr().addr()
        }
        Err(_) => {
            let root = toml::de::DeTable::parse(text).ok()?;
            let first = root.get_ref().get(steps.next()?)?;
            steps.try_fold(first, |value, step| value.get_ref().get(step))?.span().start
        }
    };
    Some(text[..offset].matches('\n').count() + 1)
}
