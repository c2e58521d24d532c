//! Handles: values that a tool seals for use in later calls.

use std::time::Duration;

use trunnion_protocol::json::Raw;
use trunnion_protocol::seal::{HandleClaims, Lifetime};

use super::{NEEDS_STORE, Token, Vault, now, too_many_marks};
use crate::store::Mark;
use crate::system::{random_bytes, random_number};

const STALE: &str = "This handle is invalid, has expired or has been used up. Get a new one.";

/// How long a handle lives, and how often it opens.
#[derive(Debug, Clone, Default)]
pub struct HandleOptions {
    ttl: Option<Duration>,
    once: bool,
}

impl HandleOptions {
    /// Sets how long the handle lives, in place of `state.ttl`.
    pub fn ttl(self, ttl: Duration) -> Self {
        Self { ttl: Some(ttl), ..self }
    }

    /// Makes the handle open only once.
    pub fn once(self, once: bool) -> Self {
        Self { once, ..self }
    }
}

/// Each error is the text of a tool error.
///
/// Revoking a scope begins a new era for it, and a handle opens only in the era that it was made in. So no two
/// replicas' clocks need to agree on which came first.
impl Vault {
    pub async fn seal_handle(
        &self,
        principal: Option<&[u8]>,
        scope: &str,
        value: Raw<'_>,
        options: HandleOptions,
    ) -> Result<String, String> {
        if options.once {
            self.check_memory("A single-use handle")?;
        }
        let life = Lifetime { now: now(), ttl: options.ttl.map_or(self.ttl, |ttl| ttl.as_secs_f64()) };
        self.marks.lock().outlast(life.now + life.ttl);
        let era = self.era(principal, scope).await?.unwrap_or(0);
        let claims =
            HandleClaims::write(value, scope, options.once, era, self.holder(principal), life, random_bytes);
        Ok(self.handle_keys.seal(&claims, &random_bytes()))
    }

    pub async fn open_handle(
        &self,
        principal: Option<&[u8]>,
        scope: &str,
        handle: &str,
    ) -> Result<String, String> {
        // Models and people copy handles with space around them.
        let handle = handle.trim();
        let plaintext = self.handle_keys.open(handle).map_err(|_| STALE)?;
        let claims =
            HandleClaims::read(&plaintext, scope, self.holder(principal), now()).map_err(|_| STALE)?;
        if self.era(principal, scope).await?.is_some_and(|era| era != claims.era) {
            return Err(STALE.into());
        }
        if claims.once {
            self.check_memory("A single-use handle")?;
            if !self
                .spend(&Token::new(handle, false), claims.expires)
                .await
                .map_err(|refusal| refusal.message)?
            {
                return Err(STALE.into());
            }
        }
        Ok(claims.value.text().to_owned())
    }

    /// Kills the handles that this principal has been given for `scope`. Later ones live.
    pub async fn revoke_handles(&self, principal: Option<&[u8]>, scope: &str) -> Result<(), String> {
        self.check_memory("A revocation")?;
        let (mark, era) = (self.revocation(principal, scope), random_number());
        match self.store_for(false) {
            // For ever, since nobody knows how long the handles of other processes live.
            Some(store) => store.set_mark(mark, era).await.map_err(|fault| fault.advice()),
            None => self.marks.lock().revoke(mark, era, now()).map_err(|_| too_many_marks().message),
        }
    }

    async fn era(&self, principal: Option<&[u8]>, scope: &str) -> Result<Option<i64>, String> {
        let mark = self.revocation(principal, scope);
        match self.store_for(false) {
            Some(store) => store.mark_value(mark).await.map_err(|fault| fault.advice()),
            None => Ok(self.marks.lock().value(&mark)),
        }
    }

    fn check_memory(&self, what: &str) -> Result<(), String> {
        if self.has_secrets && self.store.is_none() { Err(format!("{what} {NEEDS_STORE}.")) } else { Ok(()) }
    }

    fn revocation(&self, principal: Option<&[u8]>, scope: &str) -> Mark {
        let kind: &[u8] = if principal.is_some() { b"scope" } else { b"anonymous scope" };
        let audience = self.audience.as_deref().unwrap_or_default();
        Mark::of(&[kind, audience.as_bytes(), principal.unwrap_or_default(), scope.as_bytes()])
    }
}
