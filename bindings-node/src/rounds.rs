//! What reaches beyond one entry into a handler: questions, steps, handles and the hooks of sealing.

use std::time::Duration;

use napi::Result;
use napi_derive::napi;
use trunnion::host::{Call, HandleOptions, Interrupt};

use crate::engine::{Engine, thrown};
use crate::events;

/// Questions and steps give nothing when the entry is suspended or over, and throw when they are misused.
#[napi]
impl Engine {
    #[napi(catch_unwind)]
    pub fn ask(&self, call: i64, key: Option<String>, question: String) -> Result<Option<String>> {
        self.unless_suspended(call, |call| call.ask(key.as_deref(), &question))
    }

    /// The step's result as JSON text, or an empty string if the step is still to be taken.
    #[napi(catch_unwind)]
    pub fn step_get(&self, call: i64, key: String) -> Result<Option<String>> {
        self.unless_suspended(call, |call| call.step_get(&key).map(Option::unwrap_or_default))
    }

    /// Gives the result that stands, which is the first under its key.
    #[napi(catch_unwind)]
    pub fn step_put(&self, call: i64, key: String, result: String) -> Result<Option<String>> {
        self.unless_suspended(call, |call| call.step_put(&key, &result))?;
        self.step_get(call, key)
    }

    #[napi(catch_unwind)]
    pub fn is_suspended(&self, call: i64) -> bool {
        self.with_call(call, Call::is_suspended).unwrap_or(false)
    }

    #[napi(catch_unwind)]
    pub fn seal_handle(
        &self,
        call: i64,
        scope: String,
        value: String,
        once: bool,
        ttl: Option<f64>,
    ) -> Result<String> {
        let mut options = HandleOptions::default().once(once);
        options.ttl = ttl.map(Duration::try_from_secs_f64).transpose().map_err(thrown)?;
        self.with_handles(call, |call| call.handle_seal(&scope, &value, options))
    }

    #[napi(catch_unwind)]
    pub fn open_handle(&self, call: i64, scope: String, handle: String) -> Result<String> {
        self.with_handles(call, |call| call.handle_open(&scope, &handle))
    }

    #[napi(catch_unwind)]
    pub fn revoke_handles(&self, call: i64, scope: String) -> Result<()> {
        self.with_handles(call, |call| call.handle_revoke(&scope))
    }

    #[napi(catch_unwind)]
    pub fn set_state_codec(&self, seal: u32, unseal: u32) -> Result<()> {
        let [seal, unseal] = [seal, unseal].map(|hook| events::handler(&self.events, hook));
        self.host.set_state_codec(seal, unseal).map_err(thrown)
    }

    #[napi(catch_unwind)]
    pub fn set_state_principal(&self, hook: u32) {
        self.host.set_state_principal(events::handler(&self.events, hook));
    }
}

impl Engine {
    fn unless_suspended<T>(
        &self,
        call: i64,
        action: impl FnOnce(&Call) -> std::result::Result<T, Interrupt>,
    ) -> Result<Option<T>> {
        match self.with_call(call, action) {
            Some(Ok(value)) => Ok(Some(value)),
            Some(Err(Interrupt::Invalid(reason))) => Err(thrown(reason)),
            Some(Err(Interrupt::Suspended)) | None => Ok(None),
        }
    }

    fn with_handles<T>(
        &self,
        call: i64,
        action: impl FnOnce(&Call) -> std::result::Result<T, String>,
    ) -> Result<T> {
        self.with_call(call, action).ok_or_else(|| thrown("The call is over."))?.map_err(thrown)
    }
}
