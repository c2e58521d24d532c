//! The credentials of stdio's one client, which are in the environment.

use std::time::{Duration, Instant};

use trunnion_protocol::error::RpcError;

use crate::auth::Caller;
use crate::auth::{Credentials, Denial};
use crate::server::Run;

const VARIABLE: &str = "TRUNNION_TOKEN";
/// How long a verdict stands, so that a burst does not ask the issuer for every line.
const CHECK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Bearer {
    pub caller: Caller,
    token: Option<String>,
    verdict: Option<(Instant, Result<(), RpcError>)>,
}

impl Bearer {
    pub fn from_environment() -> Self {
        let token = std::env::var(VARIABLE)
            .ok()
            .map(|token| token.trim().to_owned())
            .filter(|token| !token.is_empty());
        Self { caller: Caller::new("stdio", None), token, verdict: None }
    }

    /// Brings `caller` up to date, or gives the answer that each request gets for now.
    pub async fn check(&mut self, run: &Run) -> Result<(), RpcError> {
        let has_expired = self.caller.principal().is_some_and(|principal| principal.has_expired());
        if let Some((_, verdict)) =
            self.verdict.as_ref().filter(|(when, _)| when.elapsed() < CHECK_EVERY && !has_expired)
        {
            return verdict.clone();
        }
        let granted = match self.token.as_deref() {
            Some(token) => {
                let credentials = Credentials { token, proof: None, certificate: None, headers: None };
                run.engine.auth.authenticate(credentials, &run.origin).await
            }
            None => Err(Denial::Missing),
        };
        let verdict = granted.as_ref().map(drop).map_err(|denial| {
            let refusal = RpcError::from(denial);
            RpcError {
                message: format!("{} (the environment variable {VARIABLE})", refusal.message),
                ..refusal
            }
        });
        self.caller.grant = granted.ok();
        self.verdict.insert((Instant::now(), verdict)).1.clone()
    }
}
