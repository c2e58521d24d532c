//! Reading JSON text that has passed the scan, without building a tree.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer as _;

use super::number;
use super::seek::{find_string_special, skip_space, value_end};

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

    #[inline]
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

    #[inline]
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
        self.0.parse().ok().or_else(|| self.as_integer()?.parse().ok())
    }

    /// A string's text, unless it holds a lone surrogate.
    #[inline]
    pub fn as_str(self) -> Option<Cow<'a, str>> {
        match self.between_quotes()? {
            inner if !has_escape(inner) => Some(Cow::Borrowed(inner)),
            _ => self.unescaped().map(Cow::Owned),
        }
    }

    /// A string's text as UTF-8 in which lone surrogates are encoded like any other code point.
    pub fn as_wtf8(self) -> Option<Cow<'a, [u8]>> {
        match self.between_quotes()? {
            inner if !has_escape(inner) => Some(Cow::Borrowed(inner.as_bytes())),
            // serde_json lets lone surrogates through only when it is asked for bytes.
            _ => {
                serde_json::Deserializer::from_str(self.0).deserialize_bytes(OwnedBytes).ok().map(Cow::Owned)
            }
        }
    }

    /// An array's elements. Any other value has none.
    pub fn items(self) -> impl Iterator<Item = Raw<'a>> {
        let mut children = Children::of(self, Type::Array);
        std::iter::from_fn(move || children.value())
    }

    /// An object's keys, still quoted, and values. Any other value has none.
    pub fn entries(self) -> impl Iterator<Item = (Raw<'a>, Raw<'a>)> {
        let mut children = Children::of(self, Type::Object);
        std::iter::from_fn(move || Some((children.value()?, children.value()?)))
    }

    /// An object's decoded keys and values. A key with a lone surrogate is given as it was spelt.
    pub fn members(self) -> impl Iterator<Item = (Cow<'a, str>, Raw<'a>)> {
        let mut children = Children::of(self, Type::Object);
        std::iter::from_fn(move || children.member())
    }

    pub fn get(self, key: &str) -> Option<Raw<'a>> {
        self.members().find_map(|(name, value)| (name == key).then_some(value))
    }

    /// Several members in one pass.
    pub fn pick<const N: usize>(self, keys: [&str; N]) -> [Option<Raw<'a>>; N] {
        let mut found = [None; N];
        for (name, value) in self.members() {
            if let Some(index) = keys.iter().position(|&key| key == name) {
                found[index] = Some(value);
            }
        }
        found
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

    fn unescaped(self) -> Option<String> {
        serde_json::from_str(self.0).ok()
    }

    #[inline]
    fn between_quotes(self) -> Option<&'a str> {
        self.0.strip_prefix('"')?.strip_suffix('"')
    }
}

struct Children<'a> {
    text: &'a str,
    /// Always on the bracket, comma or colon before the next child.
    at: usize,
}

impl<'a> Children<'a> {
    #[inline]
    fn of(parent: Raw<'a>, kind: Type) -> Self {
        Self { text: parent.0, at: if parent.is(kind) { 0 } else { parent.0.len() } }
    }

    #[inline(always)]
    fn value(&mut self) -> Option<Raw<'a>> {
        let (bytes, start) = (self.text.as_bytes(), self.start()?);
        let end = value_end(bytes, start);
        self.at = skip_space(bytes, end);
        Some(Raw(&self.text[start..end]))
    }

    #[inline(always)]
    fn member(&mut self) -> Option<(Cow<'a, str>, Raw<'a>)> {
        let (bytes, start) = (self.text.as_bytes(), self.start()? + 1);
        let special = find_string_special(bytes, start);
        let key = if bytes[special] == b'"' {
            self.at = skip_space(bytes, special + 1);
            Cow::Borrowed(&self.text[start..special])
        } else {
            self.escaped_key()?
        };
        Some((key, self.value()?))
    }

    #[cold]
    fn escaped_key(&mut self) -> Option<Cow<'a, str>> {
        self.value().map(|key| key.as_str().unwrap_or(Cow::Borrowed(key.0)))
    }

    #[inline]
    fn start(&self) -> Option<usize> {
        Some(skip_space(self.text.as_bytes(), self.at + 1)).filter(|start| start + 1 < self.text.len())
    }
}

/// Inside a well-formed string, the first special byte can only be a backslash.
#[inline]
fn has_escape(inner: &str) -> bool {
    find_string_special(inner.as_bytes(), 0) < inner.len()
}

/// A key as one step of a JSON Pointer.
pub fn pointer_step(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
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
