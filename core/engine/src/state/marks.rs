//! What the process remembers of used tokens and revoked scopes, each until it can no longer matter.

use std::collections::{BTreeSet, HashMap};

use sha2::{Digest as _, Sha256};

/// A name of fixed size for something of any size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Mark([u8; 32]);

/// `limits.marks` are live. None is ever dropped early, since that would let a used token through again.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Full;

pub(super) struct Marks {
    limit: usize,
    /// When each was made, and when it expires.
    live: HashMap<Mark, (f64, f64)>,
    /// Times are positive, so their bits sort as they do.
    by_expiry: BTreeSet<(u64, Mark)>,
    /// The latest time given out by `stamp`.
    clock: f64,
    /// When the longest-lived handle made so far expires.
    pub last_handle_expires: f64,
}

impl Mark {
    pub fn of(parts: &[&[u8]]) -> Self {
        let add = |hash: Sha256, part: &&[u8]| {
            hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
        };
        Self(parts.iter().fold(Sha256::new(), add).finalize().into())
    }
}

impl Marks {
    pub fn new(limit: usize) -> Self {
        Self { limit, live: HashMap::new(), by_expiry: BTreeSet::new(), clock: 0.0, last_handle_expires: 0.0 }
    }

    /// The time, but always later than the last stamp, so that a handle is clearly before or after a revocation.
    pub fn stamp(&mut self, now: f64) -> f64 {
        self.clock = now.max(self.clock.next_up());
        self.clock
    }

    /// Tells whether the mark is new.
    pub fn add(&mut self, mark: Mark, expires: f64, now: f64) -> Result<bool, Full> {
        while let Some(&(_, expired)) =
            self.by_expiry.first().filter(|(when, _)| f64::from_bits(*when) <= now)
        {
            self.remove(&expired);
        }
        // A token that expired since it was checked may have lost its earlier mark just now.
        if self.live.contains_key(&mark) || expires <= now {
            return Ok(false);
        }
        if self.live.len() >= self.limit {
            return Err(Full);
        }
        self.live.insert(mark, (now, expires));
        self.by_expiry.insert((expires.to_bits(), mark));
        Ok(true)
    }

    pub fn made(&self, mark: &Mark) -> Option<f64> {
        self.live.get(mark).map(|&(made, _)| made)
    }

    pub fn remove(&mut self, mark: &Mark) {
        if let Some((_, expires)) = self.live.remove(mark) {
            self.by_expiry.remove(&(expires.to_bits(), *mark));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mark_holds_its_place_until_it_expires() {
        let (mut marks, a, b) = (Marks::new(1), Mark::of(&[b"a", b""]), Mark::of(&[b"", b"a"]));
        assert_eq!([marks.add(a, 10.0, 1.0), marks.add(a, 10.0, 9.0)], [Ok(true), Ok(false)]);
        assert_eq!([marks.add(b, 20.0, 9.0), marks.add(b, 20.0, 10.0)], [Err(Full), Ok(true)]);
        assert_eq!(marks.add(a, 10.0, 10.0), Ok(false));
    }
}
