//! Telling integers by their value, not their spelling.

use std::borrow::Cow;

/// An exponent may add this many zeros, which covers every double and keeps `1e999999999` cheap.
const MAX_ADDED_ZEROS: usize = 308;

/// The plain digits of the JSON number `text`, if it is exactly an integer.
pub(super) fn integer_digits(text: &str) -> Option<Cow<'_, str>> {
    let (sign, unsigned) = text.split_at(usize::from(text.starts_with('-')));
    if unsigned != "0" && unsigned.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(Cow::Borrowed(text));
    }
    let (digits, fraction_digits, exponent) = parts(unsigned);
    let significant = digits.trim_matches('0');
    if significant.is_empty() {
        return Some(Cow::Borrowed("0"));
    }
    let trailing_zeros = digits.len() - digits.trim_end_matches('0').len();
    let zeros = i64::from(exponent.parse::<i32>().ok()?) + trailing_zeros as i64 - fraction_digits as i64;
    let zeros = usize::try_from(zeros).ok().filter(|&zeros| zeros <= trailing_zeros + MAX_ADDED_ZEROS)?;
    Some(Cow::Owned([sign, significant, &"0".repeat(zeros)].concat()))
}

/// For a fraction whose nearest double is whole, the double nearest to it that is still a fraction.
pub(super) fn lost_fraction(text: &str) -> Option<f64> {
    const LARGEST_FRACTION: f64 = (1_u64 << 52) as f64 - 0.5;
    // A double keeps 15 digits of any number that is not tiny.
    if text.len() <= 15 && !text.contains("e-") && !text.contains("E-") {
        return None;
    }
    let rounded = text.parse::<f64>().ok().filter(|n| n.fract() == 0.0 && integer_digits(text).is_none())?;
    let (digits, fraction_digits, exponent) = parts(text.trim_start_matches('-'));
    let point = (digits.len() - fraction_digits).checked_add_signed(exponent.parse().unwrap_or(isize::MIN));
    let was_rounded_up =
        point.and_then(|point| digits.as_bytes().get(point)).is_some_and(|&tenths| tenths >= b'5');
    let size = if was_rounded_up { rounded.abs().next_down() } else { rounded.abs().next_up() };
    Some(size.min(LARGEST_FRACTION).copysign(rounded))
}

/// An unsigned number's digits without the point, how many of them came after it, and its exponent.
pub(super) fn parts(unsigned: &str) -> (String, usize, &str) {
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    ([whole, fraction].concat(), fraction.len(), exponent)
}
