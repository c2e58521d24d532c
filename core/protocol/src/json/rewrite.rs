//! Copies of scanned JSON with some values changed and all else left as it was spelt.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;

use super::number::lost_fraction;
use super::seek::value_end;
use super::{Object, Raw, Type, pointer_step, quoted};

/// Every key, scalar and bracket, in order.
fn tokens(value: Raw<'_>) -> impl Iterator<Item = Range<usize>> {
    let (bytes, mut at) = (value.text().as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = at + bytes[at..].iter().position(|byte| !matches!(byte, b',' | b':' | ..=b' '))?;
        at = if matches!(bytes[start], b'{' | b'}' | b'[' | b']') {
            start + 1
        } else {
            value_end(bytes, start)
        };
        Some(start..at)
    })
}

/// The number of keys, scalars and brackets in a value, and its depth.
pub fn measure(value: Raw<'_>) -> (usize, usize) {
    let (mut count, mut open, mut depth) = (0, 0, 0);
    for token in tokens(value) {
        match &value.text()[token] {
            "{" | "[" => open += 1,
            "}" | "]" => open -= 1,
            _ => {}
        }
        (count, depth) = (count + 1, depth.max(open));
    }
    (count, depth)
}

/// Offers every key and scalar to `change`, in order, and writes what it returns in their place.
pub fn rewrite_scalars<'a>(value: Raw<'a>, change: impl FnMut(Raw<'a>) -> Option<String>) -> String {
    rewritten(value, change).into_owned()
}

fn rewritten<'a>(value: Raw<'a>, mut change: impl FnMut(Raw<'a>) -> Option<String>) -> Cow<'a, str> {
    let (text, mut out, mut copied) = (value.text(), String::new(), 0);
    for token in tokens(value).filter(|token| !matches!(&text[token.clone()], "{" | "}" | "[" | "]")) {
        if let Some(replacement) = change(Raw::scanned(&text[token.clone()])) {
            out.extend([&text[copied..token.start], &replacement]);
            copied = token.end;
        }
    }
    if copied == 0 { text.into() } else { (out + &text[copied..]).into() }
}

/// The first string, number, boolean or null in `value` that `is_sought`. Keys count too.
pub fn find_scalar<'a>(value: Raw<'a>, mut is_sought: impl FnMut(Raw<'a>) -> bool) -> Option<Raw<'a>> {
    let all = tokens(value).map(|token| &value.text()[token]);
    all.filter(|token| !matches!(*token, "{" | "}" | "[" | "]")).map(Raw::scanned).find(|&one| is_sought(one))
}

/// Spells whole numbers such as `2.0` and `1e3` as plain integers, for readers that go by spelling.
pub fn respell_integers(value: Raw<'_>) -> String {
    // No host's integer type is wider than 128 bits, and the bound keeps the copy near the original's size.
    const MAX_DIGITS: usize = 40;
    rewrite_scalars(value, |scalar| scalar.as_integer().filter(|d| d.len() <= MAX_DIGITS).map(Into::into))
}

/// Replaces what `serde_json` refuses to read: lone surrogates, and numbers beyond a double's range.
pub fn for_validator(value: Raw<'_>) -> Cow<'_, str> {
    rewritten(value, |scalar| match scalar.kind() {
        Type::String if scalar.as_str().is_none() => {
            // A surrogate is the only sequence of 0xED and a byte from 0xA0 up. U+FFFD is as long.
            let mut bytes = scalar.as_wtf8()?.into_owned();
            for at in 0..bytes.len().saturating_sub(2) {
                if bytes[at] == 0xED && bytes[at + 1] >= 0xA0 {
                    bytes[at..at + 3].copy_from_slice("\u{FFFD}".as_bytes());
                }
            }
            Some(quoted(&String::from_utf8_lossy(&bytes)))
        }
        Type::Number if scalar.as_f64().is_none() => {
            Some(if scalar.text().starts_with('-') { "-1e308" } else { "1e308" }.to_owned())
        }
        _ => None,
    })
}

/// If reading numbers as doubles would make integers of some fractions, a copy in which those stay fractions.
pub fn with_visible_fractions(value: Raw<'_>) -> Option<String> {
    let lost = |token: &str| {
        token.starts_with(|c: char| c == '-' || c.is_ascii_digit()).then(|| lost_fraction(token))?
    };
    tokens(value).find_map(|token| lost(&value.text()[token]))?;
    Some(rewrite_scalars(value, |scalar| lost(scalar.text()).map(|fraction| format!("{fraction:e}"))))
}

/// Puts JSON text in place of the values at the JSON Pointers that key `replacements`.
pub fn replace_values(value: Raw<'_>, replacements: &HashMap<String, String>) -> String {
    let mut out = String::with_capacity(value.text().len());
    copy_replacing(&mut out, value, &mut String::new(), replacements);
    out
}

fn copy_replacing(out: &mut String, value: Raw<'_>, path: &mut String, with: &HashMap<String, String>) {
    let mut child = |out: &mut String, step: &str, value| {
        let parent = path.len();
        path.extend(["/", &pointer_step(step)]);
        match with.get(path.as_str()) {
            Some(replacement) => out.push_str(replacement),
            None => copy_replacing(out, value, path, with),
        }
        path.truncate(parent);
    };
    match value.kind() {
        Type::Object => {
            let mut object = Object::begin(out);
            for (key, value) in value.entries() {
                child(object.quoted_key(key), &key.as_str().unwrap_or_default(), value);
            }
            object.end();
        }
        Type::Array => {
            out.push('[');
            for (index, item) in value.items().enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                child(out, &index.to_string(), item);
            }
            out.push(']');
        }
        _ => out.push_str(value.text()),
    }
}
