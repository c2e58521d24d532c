//! JSON kept as text, so that large integers, key order and lone surrogates survive.

mod canonical;
mod id_finder;
mod number;
mod raw;
mod rewrite;
mod scan;
mod write;

pub use canonical::canonical;
pub use id_finder::IdFinder;
pub use raw::{Raw, Type, pointer_step};
pub use rewrite::{
    for_validator, measure, replace_values, respell_integers, rewrite_scalars, with_visible_fractions,
};
pub use scan::{MAX_DEPTH, ScanError, scan};
pub use write::{Object, line_safe, quote, quoted};

/// The offset of the first quote, backslash or control character at or after `at`, or the length.
#[inline]
fn find_string_special(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u8| word.wrapping_sub(ONES * u64::from(limit)) & !word & (ONES << 7);
    while let Some(chunk) = bytes[at..].first_chunk::<8>() {
        let word = u64::from_le_bytes(*chunk);
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let hits = below(word, 0x20) | equal(b'"') | equal(b'\\');
        if hits != 0 {
            return at + hits.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | 0..0x20)).count()
}

#[inline]
fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while matches!(bytes.get(at), Some(b' ' | b'\n' | b'\r' | b'\t')) {
        at += 1;
    }
    at
}
