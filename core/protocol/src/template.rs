//! Matching URIs against RFC 6570 templates. The RFC defines only expansion; this is its inverse.

use std::borrow::Cow;

use percent_encoding::percent_decode_str;
use regex::Regex;

use crate::json::{Object, quoted};

pub struct Template {
    /// Has one group for each of `variables`.
    pattern: Regex,
    variables: Vec<Variable>,
    /// The names in `{?…}` and `{&…}`. They are optional and may come in any order.
    query: Vec<String>,
}

struct Variable {
    name: String,
    /// What separates the items of an exploded variable, whose value is a list.
    separator: Option<char>,
}

/// A variable's name, its decoded items, and whether they are a list.
type Value<'t, 'u> = (&'t str, Vec<Cow<'u, str>>, bool);

#[derive(Debug, PartialEq, Eq)]
pub enum Match {
    No,
    /// The variables, decoded once, as a JSON object.
    Variables(String),
    /// The URI fits, but this variable would lead out of a directory.
    Escapes(String),
}

impl Template {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (mut pattern, mut variables, mut query) = (String::from("^"), Vec::new(), Vec::new());
        let mut rest = text;
        while !rest.is_empty() {
            let (literal, tail) = rest.split_at(rest.find('{').unwrap_or(rest.len()));
            if literal.contains('}') {
                return Err("has a } without a {".into());
            }
            let (expression, after) = match tail.strip_prefix('{') {
                Some(tail) => tail.split_once('}').ok_or("has a { without a }")?,
                None => ("", ""),
            };
            let is_query = expression.starts_with(['?', '&']);
            if !query.is_empty() && (!literal.is_empty() || !is_query) {
                return Err("must have its query variables last".into());
            }
            pattern.push_str(&regex::escape(literal));
            if is_query {
                for name in expression[1..].split(',') {
                    query.push(variable_name(name)?);
                }
            } else if !tail.is_empty() {
                add_expression(expression, &mut pattern, &mut variables)?;
            }
            rest = after;
        }
        pattern.push_str(if query.is_empty() { "$" } else { "(?:[?&]([^#]*))?$" });
        let template = Self { pattern: Regex::new(&pattern).map_err(|_| "is too long")?, variables, query };
        let names: Vec<&str> = template.names().collect();
        match (1..names.len()).find(|&index| names[..index].contains(&names[index])) {
            Some(index) => Err(format!("uses the variable {} twice", names[index])),
            None => Ok(template),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables.iter().map(|variable| &variable.name).chain(&self.query).map(String::as_str)
    }

    pub fn apply(&self, uri: &str, allow_escapes: bool) -> Match {
        let Some(values) = self.values(uri) else { return Match::No };
        let escaping = values.iter().find(|(_, items, _)| {
            items.iter().any(|item| leaves_directory(item)) || leaves_directory(&items.join("/"))
        });
        if let (Some((name, ..)), false) = (escaping, allow_escapes) {
            return Match::Escapes((*name).to_owned());
        }
        Match::Variables(Object::build(|object| {
            for (name, items, is_list) in &values {
                let items = items.iter().map(|item| quoted(item)).collect::<Vec<_>>().join(",");
                let value = if *is_list { format!("[{items}]") } else { items };
                object.any_key(name).push_str(&value);
            }
        }))
    }

    fn values<'u>(&self, uri: &'u str) -> Option<Vec<Value<'_, 'u>>> {
        let groups = self.pattern.captures(uri)?;
        let decode = |text: &'u str| percent_decode_str(text).decode_utf8().ok();
        let mut values = Vec::new();
        for (variable, group) in self.variables.iter().zip(groups.iter().skip(1)) {
            let items = group?.as_str().split(|c| Some(c) == variable.separator).map(decode);
            values.push((
                variable.name.as_str(),
                items.collect::<Option<_>>()?,
                variable.separator.is_some(),
            ));
        }
        let query = groups.get(self.variables.len() + 1).map_or("", |group| group.as_str());
        for name in &self.query {
            let mut pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
            if let Some((_, value)) = pairs.find(|(key, _)| key == name) {
                values.push((name, vec![decode(value)?], false));
            }
        }
        Some(values)
    }
}

fn add_expression(
    expression: &str,
    pattern: &mut String,
    variables: &mut Vec<Variable>,
) -> Result<(), String> {
    let has_operator = expression.starts_with(['+', '#', '.', '/', ';']);
    let (operator, names) = expression.split_at(usize::from(has_operator));
    let (first, separator) = match operator {
        "" | "+" => ("", ','),
        "#" => ("#", ','),
        _ => (operator, char::from(operator.as_bytes()[0])),
    };
    for (index, name) in names.split(',').enumerate() {
        let exploded = name.strip_suffix('*').filter(|_| operator != ";");
        let name = variable_name(exploded.unwrap_or(name))?;
        pattern.push_str(&regex::escape(&if index == 0 { first.into() } else { separator.to_string() }));
        if operator == ";" {
            pattern.extend([&regex::escape(&name), "="]);
        }
        pattern.push_str(match operator {
            // Lazy, so that a query or a literal after it is not swallowed.
            "+" | "#" => "((?s:.+?))",
            "/" if exploded.is_some() => "([^?#]+)",
            _ => "([^/?#]+)",
        });
        variables.push(Variable { name, separator: exploded.map(|_| separator) });
    }
    Ok(())
}

fn variable_name(name: &str) -> Result<String, String> {
    if name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || matches!(c, '_' | '.' | '-')) {
        return Err(format!("has {name:?} where a variable's name should be"));
    }
    Ok(name.to_owned())
}

/// Whether joining `value` to a directory's path could name something outside it, on any system.
fn leaves_directory(value: &str) -> bool {
    let has_drive = matches!(value.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
    has_drive
        || value.starts_with(['/', '\\'])
        || value.contains('\0')
        || value.split(['/', '\\']).any(|step| step == "..")
}
