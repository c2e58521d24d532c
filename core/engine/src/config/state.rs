//! The options for what outlives one request.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::seconds;

/// Sealed request state and handles.
#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct State {
    /// The first seals and all open. Each is a literal, `env:NAME`, `file:PATH` or `base64:DATA`, of 32 bytes or
    /// more. With none, the server makes a random one, which no other process has.
    pub secrets: Vec<String>,
    /// The time that a client has for one round, and the usual life of a handle.
    #[serde(with = "seconds")]
    pub ttl: Duration,
    /// Whether a round's state is refused once it has been accepted.
    pub single_use: bool,
    /// What tokens are bound to, in place of the server's name.
    pub audience: Option<String>,
}

/// Where used tokens and revocations are remembered.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Store {
    /// `memory:`.
    pub url: String,
}

impl Default for State {
    fn default() -> Self {
        Self { secrets: Vec::new(), ttl: Duration::from_secs(600), single_use: false, audience: None }
    }
}

impl Default for Store {
    fn default() -> Self {
        Self { url: "memory:".into() }
    }
}

/// Without the secrets.
impl fmt::Debug for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ttl, single_use, audience, .. } = self;
        f.debug_struct("State")
            .field("ttl", ttl)
            .field("single_use", single_use)
            .field("audience", audience)
            .finish_non_exhaustive()
    }
}
