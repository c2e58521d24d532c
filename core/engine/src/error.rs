//! Why a server could not be set up or run.

use std::fmt;

/// A bad option or definition, or a transport that could not start. The message names the cause.
#[derive(Clone, PartialEq, Eq)]
pub struct SetupError {
    kind: SetupErrorKind,
    message: String,
}

/// What a [`SetupError`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum SetupErrorKind {
    /// An option, in code or in the configuration file.
    Config,
    /// A tool, resource, prompt, completion or method.
    Definition,
    /// The operating system refused, as when a port is in use.
    Io,
}

impl SetupError {
    /// What the error is about.
    pub fn kind(&self) -> SetupErrorKind {
        self.kind
    }

    pub(crate) fn config(message: impl Into<String>) -> Self {
        Self { kind: SetupErrorKind::Config, message: message.into() }
    }

    pub(crate) fn definition(message: impl Into<String>) -> Self {
        Self { kind: SetupErrorKind::Definition, message: message.into() }
    }

    pub(crate) fn io(action: &str, cause: impl fmt::Display) -> Self {
        Self { kind: SetupErrorKind::Io, message: format!("cannot {action}: {cause}") }
    }
}

impl fmt::Display for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

/// The plain message, because this is what `main` prints when it returns the error.
impl fmt::Debug for SetupError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for SetupError {}

/// The known name that `name` is most likely a misspelling of.
pub(crate) fn nearest<'k>(name: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    let likeness = |known: &str| strsim::jaro_winkler(name, known);
    known.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
