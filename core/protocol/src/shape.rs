//! Checking a host's value against a protocol type while copying it for one revision.

use std::fmt;

use crate::json::{Object, Raw, Type};
use crate::revision::Revision;
use crate::shapes;

pub enum Shape {
    Any(Type),
    /// An object, or a list of objects.
    Objects,
    Count,
    /// A number from 0 to 1.
    Fraction,
    OneOf(&'static [&'static str]),
    ListOf(&'static Shape),
    Record(&'static [Field]),
    ContentBlock,
    ResourceContents,
}

pub struct Field {
    pub name: &'static str,
    pub shape: Shape,
    pub required: bool,
    pub since: Revision,
}

/// Where a value departs from its type.
#[derive(Debug, PartialEq, Eq)]
pub struct Misfit {
    path: String,
    expected: String,
}

impl Misfit {
    pub fn new(expected: impl Into<String>) -> Self {
        Self { path: String::new(), expected: expected.into() }
    }

    pub fn within(self, step: impl fmt::Display) -> Self {
        Self { path: format!("/{step}{}", self.path), ..self }
    }
}

impl fmt::Display for Misfit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = if self.path.is_empty() { "the value" } else { &self.path };
        write!(f, "{place} must be {}", self.expected)
    }
}

impl Shape {
    /// Appends `value`, without what is newer than `revision`.
    pub fn copy(&self, out: &mut String, value: Raw<'_>, revision: Revision) -> Result<(), Misfit> {
        match self {
            Self::Any(kind) => expect_type(value, *kind)?,
            Self::Objects if value.is(Type::Array) => {
                value.items().try_for_each(|item| expect_type(item, Type::Object))?
            }
            Self::Objects => expect_type(value, Type::Object)?,
            Self::Count => expect(value.as_i64().is_some_and(|count| count >= 0), "a whole number")?,
            Self::Fraction => {
                expect(value.as_f64().is_some_and(|n| (0.0..=1.0).contains(&n)), "a number from 0 to 1")?;
            }
            Self::OneOf(words) => {
                if !value.as_str().is_some_and(|word| words.contains(&&*word)) {
                    return Err(Misfit::new(format!("one of {}", words.join(", "))));
                }
            }
            Self::ListOf(item) => return copy_list(out, value, |out, value| item.copy(out, value, revision)),
            Self::Record(fields) => return copy_record(out, value, fields, revision),
            Self::ContentBlock => return copy_block(out, value, revision),
            Self::ResourceContents => {
                let has_body = value.given("text").is_some() != value.given("blob").is_some();
                expect(has_body, "an object with either text or blob")?;
                return copy_record(out, value, shapes::RESOURCE_CONTENTS, revision);
            }
        }
        out.push_str(value.text());
        Ok(())
    }
}

fn copy_list<'a>(
    out: &mut String,
    list: Raw<'a>,
    mut copy_item: impl FnMut(&mut String, Raw<'a>) -> Result<(), Misfit>,
) -> Result<(), Misfit> {
    expect_type(list, Type::Array)?;
    out.push('[');
    for (index, item) in list.items().enumerate() {
        out.push_str(if index > 0 { "," } else { "" });
        copy_item(out, item).map_err(|misfit| misfit.within(index))?;
    }
    out.push(']');
    Ok(())
}

/// Copies the members of `value` into `object`, but for those named in `except`.
///
/// A null field counts as absent, and members that `fields` does not know pass as they are.
pub fn copy_members(
    object: &mut Object<'_>,
    value: Raw<'_>,
    fields: &[Field],
    except: &[&str],
    revision: Revision,
) -> Result<(), Misfit> {
    expect_type(value, Type::Object)?;
    let mut present = 0_u32;
    for (key, member) in value.entries() {
        let name = key.as_str().unwrap_or_default();
        match fields.iter().enumerate().find(|(_, field)| field.name == name) {
            _ if except.contains(&&*name) => {}
            None => object.quoted_key(key).push_str(member.text()),
            Some((_, field)) if member.is(Type::Null) || field.since > revision => {}
            Some((index, field)) => {
                present |= 1 << index;
                field
                    .shape
                    .copy(object.key(field.name), member, revision)
                    .map_err(|m| m.within(field.name))?;
            }
        }
    }
    match fields.iter().enumerate().find(|(index, field)| field.required && present & (1 << index) == 0) {
        Some((_, missing)) => Err(Misfit::new("present").within(missing.name)),
        None => Ok(()),
    }
}

fn copy_record(out: &mut String, value: Raw<'_>, fields: &[Field], revision: Revision) -> Result<(), Misfit> {
    let mut object = Object::begin(out);
    copy_members(&mut object, value, fields, &[], revision)?;
    object.end();
    Ok(())
}

/// A kind of content that is newer than the client becomes text that tells of it.
fn copy_block(out: &mut String, block: Raw<'_>, revision: Revision) -> Result<(), Misfit> {
    let kind = block.get_str("type").unwrap_or_default();
    let (fields, since) = match &*kind {
        "text" => (shapes::TEXT_BLOCK, Revision::V2024_11_05),
        "image" => (shapes::MEDIA_BLOCK, Revision::V2024_11_05),
        "resource" => (shapes::RESOURCE_BLOCK, Revision::V2024_11_05),
        "audio" => (shapes::MEDIA_BLOCK, Revision::V2025_03_26),
        "resource_link" => (shapes::RESOURCE, Revision::V2025_06_18),
        _ => {
            return Err(Misfit::new("a content block of type text, image, audio, resource or resource_link"));
        }
    };
    let start = out.len();
    copy_record(out, block, fields, revision)?;
    if since > revision {
        let member = |key| block.get_str(key).unwrap_or_default();
        let text = match &*kind {
            "audio" => {
                format!("[Audio ({}) that protocol revision {revision} cannot carry]", member("mimeType"))
            }
            _ => format!("Resource {}: {}", member("name"), member("uri")),
        };
        out.truncate(start);
        let mut object = Object::begin(out);
        object.string("type", "text");
        object.string("text", &text);
        object.end();
    }
    Ok(())
}

pub fn expect_type(value: Raw<'_>, kind: Type) -> Result<(), Misfit> {
    let expected = match kind {
        Type::Null => "null",
        Type::Boolean => "a boolean",
        Type::Number => "a number",
        Type::String => "a string",
        Type::Array => "a list",
        Type::Object => "an object",
    };
    expect(value.is(kind), expected)
}

fn expect(holds: bool, expected: &str) -> Result<(), Misfit> {
    if holds { Ok(()) } else { Err(Misfit::new(expected)) }
}
