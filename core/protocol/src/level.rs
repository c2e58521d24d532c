//! The severities of log messages sent to clients.
//!
//! `trunnion` exports [`Level`], so that type and its methods are stable, unlike the rest of this crate.

/// The severity of a log message, least severe first, as in syslog.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Level {
    Debug,
    Info,
    Notice,
    Warning,
    Error,
    Critical,
    Alert,
    Emergency,
}

const LEVELS: [(Level, &str); 8] = [
    (Level::Debug, "debug"),
    (Level::Info, "info"),
    (Level::Notice, "notice"),
    (Level::Warning, "warning"),
    (Level::Error, "error"),
    (Level::Critical, "critical"),
    (Level::Alert, "alert"),
    (Level::Emergency, "emergency"),
];

impl Level {
    /// The level that the protocol calls `name`.
    pub fn parse(name: &str) -> Option<Self> {
        LEVELS.iter().find_map(|&(level, known)| (known == name).then_some(level))
    }

    /// The level's name in the protocol.
    pub fn name(self) -> &'static str {
        LEVELS[self as usize].1
    }
}

/// Every level's name, for error messages.
pub fn names() -> String {
    LEVELS.map(|(_, name)| name).join(", ")
}

pub fn least_severe_first() -> impl Iterator<Item = Level> {
    LEVELS.into_iter().map(|(level, _)| level)
}
