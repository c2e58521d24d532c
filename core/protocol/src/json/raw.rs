//! Reading JSON text that has passed the scan, without building a tree.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer as _;

use super::{find_string_special, number, skip_space};

/// Within a string this short, as keys are, calling `memchr` costs more than it saves.
const SHORT_BYTES: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

/// One well-formed JSON value, with no space around it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Raw<'a>(&'a str);

impl<'a> Raw<'a> {
    pub const EMPTY_OBJECT: Raw<'static> = Raw("{}");

    /// Takes text that the scan accepted or that the engine wrote. Reading any other text may panic.
    pub fn scanned(text: &'a str) -> Self {
        Self(text)
    }

    pub fn text(self) -> &'a str {
        self.0
    }

    pub fn kind(self) -> Type {
        match self.0.as_bytes()[0] {
            b'n' => Type::Null,
            b't' | b'f' => Type::Boolean,
            b'"' => Type::String,
            b'[' => Type::Array,
            b'{' => Type::Object,
            _ => Type::Number,
        }
    }

    pub fn is(self, kind: Type) -> bool {
        self.kind() == kind
    }

    pub fn as_bool(self) -> Option<bool> {
        self.is(Type::Boolean).then(|| self.0 == "true")
    }

    /// The nearest double, unless the number is beyond a double's range.
    pub fn as_f64(self) -> Option<f64> {
        self.is(Type::Number).then(|| self.0.parse::<f64>().ok()).flatten().filter(|value| value.is_finite())
    }

    /// The plain decimal digits of a number that is exactly an integer, however it is spelt (`1.0`, `1e3`).
    pub fn as_integer(self) -> Option<Cow<'a, str>> {
        self.is(Type::Number).then(|| number::integer_digits(self.0)).flatten()
    }

    pub fn as_i64(self) -> Option<i64> {
        self.as_integer()?.parse().ok()
    }

    /// A string's text, unless it holds a lone surrogate.
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        match self.as_wtf8()? {
            Cow::Borrowed(_) => Some(Cow::Borrowed(&self.0[1..self.0.len() - 1])),
            Cow::Owned(bytes) => String::from_utf8(bytes).ok().map(Cow::Owned),
        }
    }

    /// A string's text as UTF-8 in which lone surrogates are encoded like any other code point.
    pub fn as_wtf8(self) -> Option<Cow<'a, [u8]>> {
        let inner = self.0.strip_prefix('"')?.strip_suffix('"')?.as_bytes();
        let is_plain = match inner.len() {
            ..SHORT_BYTES => find_string_special(&self.0.as_bytes()[1..], 0) == inner.len(),
            _ => memchr::memchr(b'\\', inner).is_none(),
        };
        if is_plain {
            return Some(Cow::Borrowed(inner));
        }
        // serde_json lets lone surrogates through only when it is asked for bytes.
        serde_json::Deserializer::from_str(self.0).deserialize_bytes(OwnedBytes).ok().map(Cow::Owned)
    }

    /// An array's elements. Any other value has none.
    pub fn items(self) -> impl Iterator<Item = Raw<'a>> {
        self.children(Type::Array)
    }

    /// An object's keys, still quoted, and values. Any other value has none.
    pub fn entries(self) -> impl Iterator<Item = (Raw<'a>, Raw<'a>)> {
        let mut children = self.children(Type::Object);
        std::iter::from_fn(move || Some((children.next()?, children.next()?)))
    }

    /// An object's decoded keys and values. A key with a lone surrogate is given as it was spelt.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Raw<'a>)> {
        self.entries().map(|(key, value)| (key.as_str().unwrap_or(Cow::Borrowed(key.0)), value))
    }

    pub fn get(self, key: &str) -> Option<Raw<'a>> {
        self.members().find_map(|(name, value)| (name == key).then_some(value))
    }

    /// A member that is neither absent nor null.
    pub fn given(self, key: &str) -> Option<Raw<'a>> {
        self.get(key).filter(|value| !value.is(Type::Null))
    }

    pub fn get_str(self, key: &str) -> Option<Cow<'a, str>> {
        self.get(key)?.as_str()
    }

    /// The value at an RFC 6901 JSON Pointer.
    pub fn pointer(self, pointer: &str) -> Option<Raw<'a>> {
        if pointer.is_empty() {
            return Some(self);
        }
        pointer.strip_prefix('/')?.split('/').try_fold(self, |value, step| match value.kind() {
            Type::Array => value.items().nth(step.parse().ok().filter(|n: &usize| n.to_string() == step)?),
            _ if step.contains('~') => value.get(&step.replace("~1", "/").replace("~0", "~")),
            _ => value.get(step),
        })
    }

    fn children(self, of: Type) -> impl Iterator<Item = Raw<'a>> {
        let text = self.0;
        // Always on the bracket, comma or colon before the next child.
        let mut at = if self.is(of) { 0 } else { text.len() };
        std::iter::from_fn(move || {
            let start = skip_space(text.as_bytes(), at + 1);
            if start + 1 >= text.len() {
                return None;
            }
            let end = value_end(text.as_bytes(), start);
            at = skip_space(text.as_bytes(), end);
            Some(Raw(&text[start..end]))
        })
    }
}

/// A key as one step of a JSON Pointer.
pub fn pointer_step(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// The offset past the value that starts at `start`.
pub(super) fn value_end(bytes: &[u8], start: usize) -> usize {
    match bytes[start] {
        b'"' => string_end(bytes, start),
        b'{' | b'[' => {
            let (mut at, mut depth) = (start + 1, 1_usize);
            while depth > 0 {
                match bytes[at] {
                    b'"' => at = string_end(bytes, at) - 1,
                    b'{' | b'[' => depth += 1,
                    b'}' | b']' => depth -= 1,
                    _ => {}
                }
                at += 1;
            }
            at
        }
        _ => start + bytes[start..].iter().take_while(|b| !matches!(b, b',' | b'}' | b']' | ..=b' ')).count(),
    }
}

fn string_end(bytes: &[u8], open: usize) -> usize {
    let first_special = find_string_special(&bytes[..bytes.len().min(open + SHORT_BYTES)], open + 1);
    if bytes.get(first_special) == Some(&b'"') {
        return first_special + 1;
    }
    let mut at = first_special;
    while let Some(found) = memchr::memchr(b'"', &bytes[at..]) {
        let backslashes = bytes[at..at + found].iter().rev().take_while(|&&byte| byte == b'\\').count();
        at += found + 1;
        if backslashes % 2 == 0 {
            return at;
        }
    }
    bytes.len()
}

struct OwnedBytes;

impl serde::de::Visitor<'_> for OwnedBytes {
    type Value = Vec<u8>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
        Ok(bytes.to_vec())
    }
}
