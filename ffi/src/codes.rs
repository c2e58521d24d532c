//! The engine's enums as integers of a fixed width.

use trunnion::host::{CancelReason, Kind, Level, SetupError, SetupErrorKind};

use crate::boundary::status::{TRUNNION_INVALID_CONFIG, TRUNNION_INVALID_DEFINITION, TRUNNION_IO};
use crate::boundary::{Error, Result};

/// A kind of definition: one of TRUNNION_KIND_*, and never 0. Later versions may add kinds.
pub type KindCode = i32;

pub const TRUNNION_KIND_TOOL: KindCode = 1;
pub const TRUNNION_KIND_RESOURCE: KindCode = 2;
pub const TRUNNION_KIND_PROMPT: KindCode = 3;
pub const TRUNNION_KIND_COMPLETION: KindCode = 4;
pub const TRUNNION_KIND_METHOD: KindCode = 5;

/// The severity of a log message: one of TRUNNION_LEVEL_*.
pub type LevelCode = i32;

pub const TRUNNION_LEVEL_DEBUG: LevelCode = 0;
pub const TRUNNION_LEVEL_INFO: LevelCode = 1;
pub const TRUNNION_LEVEL_NOTICE: LevelCode = 2;
pub const TRUNNION_LEVEL_WARNING: LevelCode = 3;
pub const TRUNNION_LEVEL_ERROR: LevelCode = 4;
pub const TRUNNION_LEVEL_CRITICAL: LevelCode = 5;
pub const TRUNNION_LEVEL_ALERT: LevelCode = 6;
pub const TRUNNION_LEVEL_EMERGENCY: LevelCode = 7;

/// Why a call was cancelled: one of TRUNNION_CANCEL_*. Later versions may add reasons.
pub type ReasonCode = i32;

/// It was not.
pub const TRUNNION_CANCEL_NONE: ReasonCode = 0;
/// The client cancelled the request or the task, or went away; or another process took the task over.
pub const TRUNNION_CANCEL_CLIENT: ReasonCode = 1;
/// By trunnion_server_cancel_call.
pub const TRUNNION_CANCEL_HOST: ReasonCode = 2;
/// The call ran out of time.
pub const TRUNNION_CANCEL_TIMEOUT: ReasonCode = 3;
/// The server is stopping.
pub const TRUNNION_CANCEL_SHUTDOWN: ReasonCode = 4;

pub fn kind(code: KindCode) -> Result<Kind> {
    Ok(match code {
        TRUNNION_KIND_TOOL => Kind::Tool,
        TRUNNION_KIND_RESOURCE => Kind::Resource,
        TRUNNION_KIND_PROMPT => Kind::Prompt,
        TRUNNION_KIND_COMPLETION => Kind::Completion,
        TRUNNION_KIND_METHOD => Kind::Method,
        _ => return Err(Error::invalid(format!("{code} is no trunnion_kind"))),
    })
}

pub fn kind_code(kind: Kind) -> KindCode {
    match kind {
        Kind::Tool => TRUNNION_KIND_TOOL,
        Kind::Resource => TRUNNION_KIND_RESOURCE,
        Kind::Prompt => TRUNNION_KIND_PROMPT,
        Kind::Completion => TRUNNION_KIND_COMPLETION,
        _ => TRUNNION_KIND_METHOD,
    }
}

/// The engine's log has only these three levels.
pub fn log_level_code(level: Level) -> LevelCode {
    match level {
        Level::Info => TRUNNION_LEVEL_INFO,
        Level::Warning => TRUNNION_LEVEL_WARNING,
        _ => TRUNNION_LEVEL_ERROR,
    }
}

pub fn level(code: LevelCode) -> Result<Level> {
    Ok(match code {
        TRUNNION_LEVEL_DEBUG => Level::Debug,
        TRUNNION_LEVEL_INFO => Level::Info,
        TRUNNION_LEVEL_NOTICE => Level::Notice,
        TRUNNION_LEVEL_WARNING => Level::Warning,
        TRUNNION_LEVEL_ERROR => Level::Error,
        TRUNNION_LEVEL_CRITICAL => Level::Critical,
        TRUNNION_LEVEL_ALERT => Level::Alert,
        TRUNNION_LEVEL_EMERGENCY => Level::Emergency,
        _ => return Err(Error::invalid(format!("{code} is no trunnion_level"))),
    })
}

pub fn reason_code(reason: Option<CancelReason>) -> ReasonCode {
    match reason {
        None => TRUNNION_CANCEL_NONE,
        Some(CancelReason::Client) => TRUNNION_CANCEL_CLIENT,
        Some(CancelReason::Timeout) => TRUNNION_CANCEL_TIMEOUT,
        Some(CancelReason::Shutdown) => TRUNNION_CANCEL_SHUTDOWN,
        Some(_) => TRUNNION_CANCEL_HOST,
    }
}

impl From<SetupError> for Error {
    fn from(fault: SetupError) -> Self {
        let status = match fault.kind() {
            SetupErrorKind::Definition => TRUNNION_INVALID_DEFINITION,
            SetupErrorKind::Io => TRUNNION_IO,
            _ => TRUNNION_INVALID_CONFIG,
        };
        Self::new(status, fault.to_string())
    }
}

impl From<std::io::Error> for Error {
    fn from(fault: std::io::Error) -> Self {
        Self::new(TRUNNION_IO, fault.to_string())
    }
}
