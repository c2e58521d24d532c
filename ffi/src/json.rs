//! Enough JSON for a program that has no library for it.

use std::borrow::Cow;

use trunnion::host::json::{self, Raw, ScanError, Type};

use crate::boundary::status::{Status, TRUNNION_OUT_OF_RANGE, TRUNNION_WRONG_TYPE};
use crate::boundary::{Error, OwnedString, Result, Str, guard_new};

impl From<ScanError> for Error {
    fn from(fault: ScanError) -> Self {
        Self::invalid(fault.to_string())
    }
}

pub fn find<'a>(root: Raw<'a>, pointer: &str) -> Result<Raw<'a>> {
    find_by(pointer, |pointer| root.pointer(pointer))
}

pub fn find_by<'a>(pointer: &str, search: impl FnOnce(&str) -> Option<Raw<'a>>) -> Result<Raw<'a>> {
    if !pointer.is_empty() && !pointer.starts_with('/') {
        return Err(Error::invalid("a JSON Pointer begins with a slash"));
    }
    search(pointer).ok_or_else(|| Error::not_found("there is no such value"))
}

/// As [`find`], in text that C passed in.
pub fn find_in<'a>(json: &'a Str, pointer: Str) -> Result<Raw<'a>> {
    find(json::scan(json.text("json")?, json::MAX_DEPTH)?, pointer.text("pointer")?)
}

fn wrong_type(value: Raw<'_>, expected: &str) -> Error {
    match value.kind() {
        Type::Null => Error::not_found("the value is null"),
        _ => Error::new(TRUNNION_WRONG_TYPE, format!("the value is not {expected}")),
    }
}

fn out_of_range(message: &str) -> Error {
    Error::new(TRUNNION_OUT_OF_RANGE, message)
}

pub fn string(value: Raw<'_>) -> Result<Cow<'_, str>> {
    if !value.is(Type::String) {
        return Err(wrong_type(value, "a string"));
    }
    value.as_str().ok_or_else(|| out_of_range("the text has a lone surrogate"))
}

pub fn integer(value: Raw<'_>) -> Result<i64> {
    if !value.is(Type::Number) {
        return Err(wrong_type(value, "a number"));
    }
    value.as_i64().ok_or_else(|| out_of_range("the number is not a signed 64-bit integer"))
}

pub fn double(value: Raw<'_>) -> Result<f64> {
    if !value.is(Type::Number) {
        return Err(wrong_type(value, "a number"));
    }
    // Fifteen digits always fit. A longer integer must be a double's exact value or its shortest spelling.
    let text = value.text();
    let is_long_integer = text.len() > 15 && !text.contains(['.', 'e', 'E']);
    let is_kept = |near: &f64| !is_long_integer || text == format!("{near:.0}") || text == near.to_string();
    value.as_f64().filter(is_kept).ok_or_else(|| out_of_range("a double cannot hold the number"))
}

pub fn boolean(value: Raw<'_>) -> Result<bool> {
    value.as_bool().ok_or_else(|| wrong_type(value, "a boolean"))
}

pub fn length(value: Raw<'_>) -> Result<usize> {
    match value.kind() {
        Type::Array => Ok(value.items().count()),
        Type::Object => Ok(value.entries().count()),
        _ => Err(wrong_type(value, "an array or an object")),
    }
}

/// Writes `text` as a JSON string, with its quotes. You own `*out`.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_json_quote(text: Str, out: Option<&mut *mut OwnedString>) -> Status {
    guard_new(out, None, || Ok(OwnedString::new(&json::quoted(text.text("text")?))))
}

/// Reads the string at a JSON Pointer in `json`, failing as trunnion_call_arg_string does. You own `*out`.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_json_string(
    json: Str,
    pointer: Str,
    out: Option<&mut *mut OwnedString>,
) -> Status {
    guard_new(out, None, || Ok(OwnedString::new(&string(find_in(&json, pointer)?)?)))
}
