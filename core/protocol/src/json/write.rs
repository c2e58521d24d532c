//! Writing JSON text.

use std::fmt::{Display, Write as _};

use super::Raw;
use super::seek::find_string_special;

/// Growing from nothing would move a small object five times.
const USUAL_OBJECT_BYTES: usize = 128;

/// Appends `text` as a JSON string, spelt as `JSON.stringify` does. Envelopes' signatures depend on that.
pub fn quote(out: &mut String, text: &str) {
    // The margin is for escapes, since growing would copy all that has been written.
    out.reserve(text.len() + text.len() / 4 + 2);
    out.push('"');
    let mut at = 0;
    loop {
        let special = find_string_special(text.as_bytes(), at);
        out.push_str(&text[at..special]);
        match text.as_bytes().get(special) {
            None => return out.push('"'),
            Some(b'"') => out.push_str("\\\""),
            Some(b'\\') => out.push_str("\\\\"),
            Some(b'\n') => out.push_str("\\n"),
            Some(b'\r') => out.push_str("\\r"),
            Some(b'\t') => out.push_str("\\t"),
            Some(0x08) => out.push_str("\\b"),
            Some(0x0C) => out.push_str("\\f"),
            Some(control) => _ = write!(out, "\\u{control:04x}"),
        }
        at = special + 1;
    }
}

pub fn quoted(text: &str) -> String {
    let mut out = String::new();
    quote(&mut out, text);
    out
}

/// Makes well-formed JSON fit on one line for every reader, without changing its value.
///
/// CR and LF can only be space between tokens. The Unicode line ends can only be inside strings.
pub fn line_safe(json: String) -> String {
    let bytes = json.as_bytes();
    let may_have_unicode_end = memchr::memchr3(0x85, 0xA8, 0xA9, bytes).is_some();
    let has_unicode_end =
        may_have_unicode_end && ["\u{85}", "\u{2028}", "\u{2029}"].iter().any(|end| json.contains(end));
    if !has_unicode_end && memchr::memchr2(b'\n', b'\r', bytes).is_none() {
        return json;
    }
    let mut out = String::with_capacity(json.len() + 16);
    let mut copied = 0;
    for (at, line_end) in json.match_indices(['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}']) {
        out.push_str(&json[copied..at]);
        out.push_str(match line_end {
            "\u{85}" => "\\u0085",
            "\u{2028}" => "\\u2028",
            "\u{2029}" => "\\u2029",
            _ => "",
        });
        copied = at + line_end.len();
    }
    out + &json[copied..]
}

/// An object being appended to a string. Keys given as `&'static str` must need no escapes.
pub struct Object<'a> {
    out: &'a mut String,
    empty: bool,
}

impl<'a> Object<'a> {
    pub fn begin(out: &'a mut String) -> Self {
        out.push('{');
        Self { out, empty: true }
    }

    /// The text of a whole object whose members `fill` writes.
    pub fn build(fill: impl FnOnce(&mut Object<'_>)) -> String {
        let mut out = String::with_capacity(USUAL_OBJECT_BYTES);
        let mut object = Object::begin(&mut out);
        fill(&mut object);
        object.end();
        out
    }

    /// Writes a key. The caller appends its value.
    #[inline]
    pub fn key(&mut self, key: &'static str) -> &mut String {
        let out = self.member();
        out.push('"');
        out.push_str(key);
        out.push_str("\":");
        out
    }

    pub fn any_key(&mut self, key: &str) -> &mut String {
        quote(self.member(), key);
        self.out.push(':');
        self.out
    }

    pub fn quoted_key(&mut self, key: Raw<'_>) -> &mut String {
        self.member().extend([key.text(), ":"]);
        self.out
    }

    #[inline]
    pub fn json(&mut self, key: &'static str, json: &str) {
        self.key(key).push_str(json);
    }

    pub fn string(&mut self, key: &'static str, text: &str) {
        quote(self.key(key), text);
    }

    /// For integers, finite floats and booleans, which print as JSON.
    pub fn scalar(&mut self, key: &'static str, value: impl Display) {
        _ = write!(self.key(key), "{value}");
    }

    /// Writes an array of values that are JSON text already.
    pub fn array(&mut self, key: &'static str, items: impl IntoIterator<Item = impl AsRef<str>>) {
        let out = self.key(key);
        out.push('[');
        for (index, item) in items.into_iter().enumerate() {
            out.push_str(if index > 0 { "," } else { "" });
            out.push_str(item.as_ref());
        }
        out.push(']');
    }

    /// Copies the members of `object`, but for those named in `except`.
    pub fn extend(&mut self, object: Raw<'_>, except: &[&str]) {
        for (key, value) in object.entries() {
            if except.is_empty() || !key.as_str().is_some_and(|name| except.contains(&&*name)) {
                self.quoted_key(key).push_str(value.text());
            }
        }
    }

    pub fn end(self) {
        self.out.push('}');
    }

    #[inline]
    fn member(&mut self) -> &mut String {
        if !std::mem::take(&mut self.empty) {
            self.out.push(',');
        }

        self.out
    }
}
