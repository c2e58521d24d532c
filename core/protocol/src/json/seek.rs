//! Finding the bytes that give JSON its structure, many at a time.

use wide::u8x16;

const LANES: usize = 16;
/// One bit of a `u64` for each byte.
const BLOCK: usize = 64;

/// The offset of the first quote, backslash or control character at or after `at`, or the length.
#[inline]
pub(super) fn find_string_special(bytes: &[u8], mut at: usize) -> usize {
    while let Some(chunk) = bytes[at..].first_chunk::<LANES>() {
        let hits = string_specials(chunk);
        if hits != 0 {
            return at + hits.trailing_zeros() as usize;
        }
        at += LANES;
    }
    // The last chunk overlaps what has been looked at, or what comes before `at`.
    match bytes.last_chunk::<LANES>() {
        Some(chunk) => {
            let left = bytes.len() - at;
            at + (string_specials(chunk) >> (LANES - left) | 1 << left).trailing_zeros() as usize
        }
        None => at + bytes[at..].iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | 0..0x20)).count(),
    }
}

#[inline]
fn string_specials(chunk: &[u8; LANES]) -> u32 {
    let lanes = u8x16::from_array(*chunk);
    let control = lanes.min(u8x16::splat(0x1F)).simd_eq(lanes);
    (control | equal(lanes, b'"') | equal(lanes, b'\\')).to_bitmask()
}

#[inline]
pub(super) fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\n' | b'\r' | b'\t') = bytes.get(at) {
        at += 1;
    }
    at
}

/// The offset past the well-formed value that starts at `start`.
#[inline]
pub(super) fn value_end(bytes: &[u8], start: usize) -> usize {
    match bytes[start] {
        b'"' => match find_string_special(bytes, start + 1) {
            close if bytes.get(close) == Some(&b'"') => close + 1,
            first_escape => string_end(bytes, first_escape),
        },
        b'{' if bytes[start + 1] == b'}' => start + 2,
        b'{' | b'[' => container_end(bytes, start),
        _ => start + bytes[start..].iter().take_while(|b| !matches!(b, b',' | b'}' | b']' | ..=b' ')).count(),
    }
}

fn string_end(bytes: &[u8], from: usize) -> usize {
    let mut escapes = Escapes::default();
    for (at, block) in blocks(bytes, from) {
        let quotes = escapes.bare_quotes(&block);
        if quotes != 0 {
            return at + quotes.trailing_zeros() as usize + 1;
        }
    }
    bytes.len()
}

fn container_end(bytes: &[u8], open: usize) -> usize {
    let (mut escapes, mut starts_in_string, mut depth) = (Escapes::default(), false, 0_usize);
    for (at, block) in blocks(bytes, open) {
        // Each bit becomes the parity of the quotes up to it.
        let parity =
            [1, 2, 4, 8, 16, 32].iter().fold(escapes.bare_quotes(&block), |bits, by| bits ^ (bits << by));
        let in_string = if starts_in_string { !parity } else { parity };
        starts_in_string = in_string >> (BLOCK - 1) == 1;
        // This bit is all that tells a square bracket from a curly one.
        let brackets = |curly| mask(&block, |lanes| equal(lanes | u8x16::splat(0x20), curly)) & !in_string;
        let opens = brackets(b'{');
        let mut unvisited = opens | brackets(b'}');
        while unvisited != 0 {
            let index = unvisited.trailing_zeros();
            depth = if (opens >> index) & 1 == 1 { depth + 1 } else { depth - 1 };
            if depth == 0 {
                return at + index as usize + 1;
            }
            unvisited &= unvisited - 1;
        }
    }
    bytes.len()
}

#[derive(Default)]
struct Escapes {
    /// The last block ended in a backslash that escapes the first byte of the next.
    reaches_over: bool,
}

impl Escapes {
    /// The quotes of the next block that begin or end a string.
    #[inline]
    fn bare_quotes(&mut self, block: &Block) -> u64 {
        let mut escaped = u64::from(std::mem::take(&mut self.reaches_over));
        let mut backslashes = mask(block, |lanes| equal(lanes, b'\\')) & !escaped;
        while backslashes != 0 {
            let first = backslashes & backslashes.wrapping_neg();
            self.reaches_over = first << 1 == 0;
            escaped |= first << 1;
            backslashes &= !(first | first << 1);
        }
        mask(block, |lanes| equal(lanes, b'"')) & !escaped
    }
}

type Block = [u8; BLOCK];

/// Each with its offset. The last is filled up with zeros.
#[inline]
fn blocks(bytes: &[u8], from: usize) -> impl Iterator<Item = (usize, Block)> {
    (from..bytes.len()).step_by(BLOCK).map(|at| {
        let padded = || {
            let mut block = [0; BLOCK];
            block[..bytes.len() - at].copy_from_slice(&bytes[at..]);
            block
        };
        (at, bytes[at..].first_chunk().copied().unwrap_or_else(padded))
    })
}

#[inline]
fn mask(block: &Block, test: impl Fn(u8x16) -> u8x16) -> u64 {
    let chunks = block.as_chunks::<LANES>().0.iter().rev();
    chunks.fold(0, |bits, chunk| bits << LANES | u64::from(test(u8x16::from_array(*chunk)).to_bitmask()))
}

#[inline]
fn equal(lanes: u8x16, byte: u8) -> u8x16 {
    lanes.simd_eq(u8x16::splat(byte))
}
