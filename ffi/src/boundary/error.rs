//! The error that C can own.

use super::status::{Status, TRUNNION_INVALID_ARGUMENT, TRUNNION_NOT_FOUND, TRUNNION_RPC_ERROR};
use super::{Str, or_default, terminated};

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Why a function failed, in words.
pub struct Error {
    pub(crate) status: Status,
    message: String,
    /// A JSON-RPC error's code and data.
    rpc: Option<(i64, String)>,
}

impl Error {
    pub fn new(status: Status, message: impl Into<String>) -> Self {
        Self { status, message: message.into() + "\0", rpc: None }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(TRUNNION_INVALID_ARGUMENT, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(TRUNNION_NOT_FOUND, message)
    }

    pub fn rpc(code: i64, message: String, data: &str) -> Self {
        Self { rpc: Some((code, terminated(data))), ..Self::new(TRUNNION_RPC_ERROR, message) }
    }

    pub fn message(&self) -> &str {
        &self.message[..self.message.len() - 1]
    }
}

/// An error's message, lent until the error is freed.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_error_message(error: Option<&Error>) -> Str {
    or_default(|| Some(Str::lend(&error?.message)))
}

/// The JSON-RPC code of a TRUNNION_RPC_ERROR, and otherwise 0.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_error_code(error: Option<&Error>) -> i64 {
    or_default(|| Some(error?.rpc.as_ref()?.0))
}

/// The `data` of a TRUNNION_RPC_ERROR as JSON text, or an empty string. It is lent until the error is freed.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_error_data(error: Option<&Error>) -> Str {
    or_default(|| Some(Str::lend(&error?.rpc.as_ref()?.1)))
}

/// Frees an error.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_error_free(error: Option<Box<Error>>) {
    or_default(|| error.map(drop));
}
