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
    let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = [whole, fraction].concat();
    let significant = digits.trim_matches('0');
    if significant.is_empty() {
        return Some(Cow::Borrowed("0"));
    }
    let trailing_zeros = digits.len() - digits.trim_end_matches('0').len();
    let zeros = i64::from(exponent.parse::<i32>().ok()?) + trailing_zeros as i64 - fraction.len() as i64;
    let zeros = usize::try_from(zeros).ok().filter(|&zeros| zeros <= trailing_zeros + MAX_ADDED_ZEROS)?;
    Some(Cow::Owned([sign, significant, &"0".repeat(zeros)].concat()))
}
