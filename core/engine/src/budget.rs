//! Counting the bytes that many holders keep, against one limit.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

pub(crate) struct Budget {
    limit: usize,
    used: AtomicUsize,
}

/// Bytes counted against a [`Budget`] until this is dropped.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: AtomicUsize::new(0) })
    }

    pub fn is_spent(&self) -> bool {
        self.used.load(Relaxed) >= self.limit
    }

    /// Counts bytes that are held already, whatever the limit.
    pub fn charge(self: &Arc<Self>, bytes: usize) -> Charge {
        self.used.fetch_add(bytes, Relaxed);
        Charge { budget: self.clone(), bytes }
    }
}

impl Charge {
    /// Counts more bytes, and tells whether they fit. A sole holder always fits, or it could never be served.
    pub fn grow(&mut self, bytes: usize) -> bool {
        self.bytes += bytes;
        let used = self.budget.used.fetch_add(bytes, Relaxed) + bytes;
        used <= self.budget.limit || used == self.bytes
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.budget.used.fetch_sub(self.bytes, Relaxed);
    }
}
