//! The one check at the door: syntax, depth and duplicate keys.

use std::borrow::Cow;
use std::fmt;

use super::Raw;
use super::seek::{find_string_special, skip_space};

/// The deepest nesting that any limit may allow, which is also the schema validator's.
pub const MAX_DEPTH: usize = 128;

/// Up to this many keys, comparing every pair is faster than sorting.
const FEW_KEYS: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ScanError {
    Syntax { offset: usize },
    TooDeep { limit: usize },
    DuplicateKey(String),
}

impl fmt::Display for ScanError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Syntax { offset } => write!(f, "invalid JSON at byte {offset}"),
            Self::TooDeep { limit } => write!(f, "JSON nested more than {limit} deep"),
            Self::DuplicateKey(key) => write!(f, "duplicate key {key:?}"),
        }
    }
}

impl std::error::Error for ScanError {}

/// Checks that `text` is one JSON value which every reader will read the same way.
pub fn scan(text: &str, max_depth: usize) -> Result<Raw<'_>, ScanError> {
    let limit = max_depth.min(MAX_DEPTH);
    let mut scanner = Scanner { text, limit, keys: Vec::new(), duplicate: None };
    let start = skip_space(text.as_bytes(), 0);
    let end = scanner.value(start, 0).map_err(|stop| match stop {
        Stop::Syntax(offset) => ScanError::Syntax { offset },
        Stop::TooDeep => ScanError::TooDeep { limit },
    })?;
    let offset = skip_space(text.as_bytes(), end);
    if offset != text.len() {
        return Err(ScanError::Syntax { offset });
    }
    match scanner.duplicate {
        Some(key) => Err(ScanError::DuplicateKey(key)),
        None => Ok(Raw::scanned(&text[start..end])),
    }
}

/// A `ScanError` that fits in registers.
enum Stop {
    Syntax(usize),
    TooDeep,
}

/// Each method takes the offset where its token starts and gives the offset past it.
struct Scanner<'a> {
    text: &'a str,
    limit: usize,
    /// The decoded keys of the objects that are open, outermost first.
    keys: Vec<Cow<'a, [u8]>>,
    duplicate: Option<String>,
}

impl Scanner<'_> {
    fn byte(&self, at: usize) -> Option<u8> {
        self.text.as_bytes().get(at).copied()
    }

    /// Most values are strings, which so cost no call.
    #[inline(always)]
    fn value(&mut self, at: usize, depth: usize) -> Result<usize, Stop> {
        match self.byte(at) {
            Some(b'"') => self.string(at).map(|(end, _)| end),
            _ => self.other_value(at, depth),
        }
    }

    fn other_value(&mut self, at: usize, depth: usize) -> Result<usize, Stop> {
        match self.byte(at) {
            Some(b'{' | b'[') if depth == self.limit => Err(Stop::TooDeep),
            Some(b'{') => self.object(at, depth + 1),
            Some(b'[') => self.sequence(at, b']', |scanner, at| scanner.value(at, depth + 1)),
            Some(b't') => self.expect(at, "true"),
            Some(b'f') => self.expect(at, "false"),
            Some(b'n') => self.expect(at, "null"),
            _ => self.number(at),
        }
    }

    #[inline]
    fn expect(&self, at: usize, word: &str) -> Result<usize, Stop> {
        if self.text.as_bytes()[at..].starts_with(word.as_bytes()) {
            Ok(at + word.len())
        } else {
            Err(Stop::Syntax(at))
        }
    }

    fn sequence(
        &mut self,
        open: usize,
        close: u8,
        mut element: impl FnMut(&mut Self, usize) -> Result<usize, Stop>,
    ) -> Result<usize, Stop> {
        let bytes = self.text.as_bytes();
        let mut at = skip_space(bytes, open + 1);
        if self.byte(at) == Some(close) {
            return Ok(at + 1);
        }
        loop {
            at = skip_space(bytes, element(self, at)?);
            if self.byte(at) == Some(close) {
                return Ok(at + 1);
            }
            at = skip_space(bytes, self.expect(at, ",")?);
        }
    }

    fn object(&mut self, open: usize, depth: usize) -> Result<usize, Stop> {
        let text = self.text;
        let first_key = self.keys.len();
        self.keys.reserve(2 * FEW_KEYS);
        let end = self.sequence(open, b'}', |scanner, at| {
            scanner.expect(at, "\"")?;
            let (end, escaped) = scanner.string(at)?;
            scanner.keys.push(if escaped {
                Raw::scanned(&text[at..end]).as_wtf8().unwrap_or_default()
            } else {
                Cow::Borrowed(&text.as_bytes()[at + 1..end - 1])
            });
            let after_colon = scanner.expect(skip_space(text.as_bytes(), end), ":")?;
            scanner.value(skip_space(text.as_bytes(), after_colon), depth)
        })?;
        if let Some(key) = find_duplicate(&mut self.keys[first_key..]) {
            self.duplicate = Some(String::from_utf8_lossy(key).chars().take(64).collect());
        }
        self.keys.truncate(first_key);
        Ok(end)
    }

    /// Also tells whether the string holds an escape.
    #[inline(always)]
    fn string(&self, open: usize) -> Result<(usize, bool), Stop> {
        match find_string_special(self.text.as_bytes(), open + 1) {
            close if self.byte(close) == Some(b'"') => Ok((close + 1, false)),
            special => Ok((self.string_from_escape(special)?, true)),
        }
    }

    fn string_from_escape(&self, mut at: usize) -> Result<usize, Stop> {
        let bytes = self.text.as_bytes();
        loop {
            at += match &bytes[at..] {
                [b'"', ..] => return Ok(at + 1),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(|x| x.is_ascii_hexdigit()) => 6,
                _ => return Err(Stop::Syntax(at)),
            };
            at = find_string_special(bytes, at);
        }
    }

    fn number(&self, mut at: usize) -> Result<usize, Stop> {
        at += usize::from(self.byte(at) == Some(b'-'));
        at = if self.byte(at) == Some(b'0') { at + 1 } else { self.digits(at)? };
        if self.byte(at) == Some(b'.') {
            at = self.digits(at + 1)?;
        }
        if matches!(self.byte(at), Some(b'e' | b'E')) {
            at += 1 + usize::from(matches!(self.byte(at + 1), Some(b'+' | b'-')));
            at = self.digits(at)?;
        }
        Ok(at)
    }

    fn digits(&self, at: usize) -> Result<usize, Stop> {
        match self.text.as_bytes()[at..].iter().take_while(|byte| byte.is_ascii_digit()).count() {
            0 => Err(Stop::Syntax(at)),
            count => Ok(at + count),
        }
    }
}

fn find_duplicate<'k>(keys: &'k mut [Cow<'_, [u8]>]) -> Option<&'k [u8]> {
    let position = if keys.len() <= FEW_KEYS {
        (1..keys.len()).find(|&index| keys[..index].contains(&keys[index]))
    } else {
        keys.sort_unstable();
        keys.windows(2).position(|pair| pair[0] == pair[1])
    };
    position.map(|index| &*keys[index])
}
