//! One spelling for each value: what CPython's `json.dumps(value, sort_keys=True, separators=(",", ":"))` writes.

use std::fmt::Write as _;

use super::{Raw, Type};

pub fn canonical(value: Raw<'_>) -> String {
    let mut out = String::with_capacity(value.text().len());
    write(&mut out, value);
    out
}

fn write(out: &mut String, value: Raw<'_>) {
    match value.kind() {
        Type::Object => {
            let members = value.entries().map(|(key, value)| (key.as_wtf8().unwrap_or_default(), value));
            let mut members: Vec<_> = members.collect();
            // The order of these bytes is the order of the code points.
            members.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            out.push('{');
            for (index, (key, value)) in members.iter().enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                write_string(out, key);
                out.push(':');
                write(out, *value);
            }
            out.push('}');
        }
        Type::Array => {
            out.push('[');
            for (index, item) in value.items().enumerate() {
                out.push_str(if index > 0 { "," } else { "" });
                write(out, item);
            }
            out.push(']');
        }
        Type::String => write_string(out, &value.as_wtf8().unwrap_or_default()),
        Type::Number if value.text().contains(['.', 'e', 'E']) => write_float(out, value),
        Type::Number if value.text() == "-0" => out.push('0'),
        _ => out.push_str(value.text()),
    }
}

fn write_string(out: &mut String, wtf8: &[u8]) {
    out.push('"');
    let plain =
        wtf8.iter().take_while(|byte| matches!(byte, 0x20..0x7F) && !matches!(byte, b'"' | b'\\')).count();
    let (plain, mut rest) = wtf8.split_at(plain);
    out.push_str(str::from_utf8(plain).unwrap_or_default());
    while let Some(&first) = rest.first() {
        let (sequence, after) = rest.split_at((first.leading_ones() as usize).max(1));
        rest = after;
        let lead = u32::from(first) & (0x7F >> first.leading_ones());
        match sequence[1..].iter().fold(lead, |point, byte| point << 6 | u32::from(byte & 0x3F)) {
            0x22 => out.push_str("\\\""),
            0x5C => out.push_str("\\\\"),
            0x20..0x7F => out.push(char::from(first)),
            0x08 => out.push_str("\\b"),
            0x09 => out.push_str("\\t"),
            0x0A => out.push_str("\\n"),
            0x0C => out.push_str("\\f"),
            0x0D => out.push_str("\\r"),
            point @ ..0x10000 => _ = write!(out, "\\u{point:04x}"),
            point => _ = write!(out, "\\u{:04x}\\u{:04x}", 0xD7C0 + (point >> 10), 0xDC00 | (point & 0x3FF)),
        }
    }
    out.push('"');
}

/// As Python's `repr`: the shortest digits, with an exponent below 1e-4 and from 1e16.
fn write_float(out: &mut String, value: Raw<'_>) {
    out.push_str(if value.text().starts_with('-') { "-" } else { "" });
    let Some(number) = value.as_f64() else { return out.push_str("Infinity") };
    // serde_json breaks a tie between two shortest spellings as Python does, and the standard library does not.
    let shortest = serde_json::Value::from(number.abs()).to_string();
    let (all_digits, fraction_digits, exponent) = super::number::parts(&shortest);
    let unpadded = all_digits.trim_start_matches('0');
    let digits = unpadded.trim_end_matches('0');
    // How many digits stand before the point.
    let point = unpadded.len() as i32 - fraction_digits as i32 + exponent.parse::<i32>().unwrap_or(0);
    let zeros = |count: i32| "0".repeat(count.unsigned_abs() as usize);
    _ = match point {
        _ if digits.is_empty() => write!(out, "0.0"),
        -3..=0 => write!(out, "0.{}{digits}", zeros(point)),
        1..=16 if digits.len() as i32 <= point => {
            write!(out, "{digits}{}.0", zeros(point - digits.len() as i32))
        }
        1..=16 => write!(out, "{}.{}", &digits[..point as usize], &digits[point as usize..]),
        _ => write!(
            out,
            "{}{}{}e{:+03}",
            &digits[..1],
            if digits.len() > 1 { "." } else { "" },
            &digits[1..],
            point - 1
        ),
    };
}
