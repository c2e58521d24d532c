//! Handles: values that a tool seals for use in later calls.

use std::time::Duration;

use trunnion_protocol::json::Raw;
use trunnion_protocol::seal::{HandleClaims, Lifetime};

use super::{Mark, NEEDS_STORE, Vault, now};
use crate::system::random_bytes;

const STALE: &str = "This handle is invalid, has expired or has been used up. Get a new one.";
const FULL: &str = "The server is at its limits.marks; try again later.";

/// How long a handle lives, and how often it opens.
#[derive(Debug, Clone, Copy, Default)]
#[non_exhaustive]
pub struct HandleOptions {
    /// `state.ttl` if not given.
    pub ttl: Option<Duration>,
    /// Whether it opens only once.
    pub once: bool,
}

impl HandleOptions {
    /// Sets how long the handle lives.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// Makes the handle open only once.
    pub fn once(self, once: bool) -> Self {
        Self { once, ..self }
    }
}

/// Each error is the text of a tool error.
impl Vault {
    pub fn seal_handle(
        &self,
        principal: Option<&[u8]>,
        scope: &str,
        value: Raw<'_>,
        options: HandleOptions,
    ) -> Result<String, String> {
        if options.once {
            self.check_memory("A single-use handle")?;
        }
        let mut marks = self.marks.lock();
        let life =
            Lifetime { now: marks.stamp(now()), ttl: options.ttl.map_or(self.ttl, |ttl| ttl.as_secs_f64()) };
        marks.last_handle_expires = marks.last_handle_expires.max(life.now + life.ttl);
        drop(marks);
        let claims =
            HandleClaims::write(value, scope, options.once, self.holder(principal), life, random_bytes);
        Ok(self.handle_keys.seal(&claims, &random_bytes()))
    }

    pub fn open_handle(&self, principal: Option<&[u8]>, scope: &str, handle: &str) -> Result<String, String> {
        // Models and people copy handles with space around them.
        let handle = handle.trim();
        let plaintext = self.handle_keys.open(handle).map_err(|_| STALE)?;
        // By the clock that stamped it, which does not follow the system's backwards.
        let now = self.marks.lock().stamp(now());
        let claims = HandleClaims::read(&plaintext, scope, self.holder(principal), now).map_err(|_| STALE)?;
        let revoked = self.marks.lock().made(&revocation(principal, scope));
        if revoked.is_some_and(|revoked| claims.issued < revoked) {
            return Err(STALE.into());
        }
        if claims.once {
            self.check_memory("A single-use handle")?;
            if !self.spend(handle, claims.expires).map_err(|_| FULL)? {
                return Err(STALE.into());
            }
        }
        Ok(claims.value.text().to_owned())
    }

    /// Kills the handles that this principal has been given for `scope`. Later ones live.
    pub fn revoke_handles(&self, principal: Option<&[u8]>, scope: &str) -> Result<(), String> {
        self.check_memory("A revocation")?;
        let (mark, mut marks) = (revocation(principal, scope), self.marks.lock());
        let (stamp, matters_until) = (marks.stamp(now()), marks.last_handle_expires);
        marks.remove(&mark);
        marks.add(mark, matters_until, stamp).map(drop).map_err(|_| FULL.into())
    }

    fn check_memory(&self, what: &str) -> Result<(), String> {
        if self.has_secrets { Err(format!("{what} {NEEDS_STORE}.")) } else { Ok(()) }
    }
}

fn revocation(principal: Option<&[u8]>, scope: &str) -> Mark {
    let kind: &[u8] = if principal.is_some() { b"scope" } else { b"anonymous scope" };
    Mark::of(&[kind, principal.unwrap_or_default(), scope.as_bytes()])
}
