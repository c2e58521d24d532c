//! The revisions of the protocol.

use std::fmt;

/// Oldest first, so that comparing two tells which is newer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Revision {
    V2024_11_05,
    V2025_03_26,
    V2025_06_18,
    V2025_11_25,
    V2026_07_28,
}

impl Revision {
    pub const NEWEST_FIRST: [Self; 5] =
        [Self::V2026_07_28, Self::V2025_11_25, Self::V2025_06_18, Self::V2025_03_26, Self::V2024_11_05];
    pub const NEWEST: Self = Self::NEWEST_FIRST[0];

    pub fn parse(name: &str) -> Option<Self> {
        Self::NEWEST_FIRST.into_iter().find(|revision| revision.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    /// Modern revisions have no handshake: each request carries its own metadata.
    pub fn is_modern(self) -> bool {
        self >= Self::V2026_07_28
    }

    pub fn has_tasks(self) -> bool {
        self >= Self::V2025_11_25
    }

    pub fn has_batches(self) -> bool {
        self == Self::V2025_03_26
    }

    pub fn has_structured_content(self) -> bool {
        self >= Self::V2025_06_18
    }

    /// Whether an error for an unreadable id says `"id": null` instead of leaving it out.
    pub(crate) fn has_null_ids(self) -> bool {
        self < Self::V2025_11_25
    }

    /// Whether clients expect an event with no data, and resume a stream that the server closes.
    pub fn has_stream_polling(self) -> bool {
        self == Self::V2025_11_25
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
