//! What reaches beyond one entry into a handler: questions, steps, handles and the hooks of sealing.

use std::time::Duration;

use napi::{Either, Result};
use napi_derive::napi;
use trunnion::host::{Call, HandleOptions, Interrupt, Later};

use crate::engine::{Engine, thrown};
use crate::waiting::{Eventual, Settlement};

/// Questions and steps give nothing when the entry is suspended or over, and throw when they are misused.
#[napi]
impl Engine {
    #[napi(catch_unwind)]
    pub fn ask(&self, call: i64, key: Option<String>, question: String) -> Result<Option<String>> {
        self.unless_suspended(call, |call| call.ask(key.as_deref(), &question))
    }

    /// The step's result as JSON text, or an empty string if the step is still to be taken.
    #[napi(catch_unwind)]
    pub fn step_get(&self, call: i64, key: String) -> Result<Eventual> {
        let Some(found) = self.with_call(call, |call| call.step_get(&key)) else {
            return Ok(Either::B(None));
        };
        self.eventually(found, |found| none_if_suspended(found.map(Option::unwrap_or_default)))
    }

    /// Gives the result that stands, which is the first under its key. In a task it has been stored by then.
    #[napi(catch_unwind)]
    pub fn step_put(&self, call: i64, key: String, result: String) -> Result<Eventual> {
        let stored = self.with_call(call, |call| call.step_put(&key, &result));
        stored.map_or(Ok(Either::B(None)), |stored| self.eventually(stored, none_if_suspended))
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
    ) -> Result<Eventual> {
        let mut options = HandleOptions::default().once(once);
        if let Some(ttl) = ttl {
            options = options.ttl(Duration::try_from_secs_f64(ttl).map_err(thrown)?);
        }
        self.with_handles(call, |call| call.handle_seal(&scope, &value, options), |handle| handle.map(Some))
    }

    #[napi(catch_unwind)]
    pub fn open_handle(&self, call: i64, scope: String, handle: String) -> Result<Eventual> {
        self.with_handles(call, |call| call.handle_open(&scope, &handle), |value| value.map(Some))
    }

    #[napi(catch_unwind)]
    pub fn revoke_handles(&self, call: i64, scope: String) -> Result<Eventual> {
        self.with_handles(call, |call| call.handle_revoke(&scope), |done| done.map(|()| None))
    }

    #[napi(catch_unwind)]
    pub fn set_state_codec(&self, seal: u32, unseal: u32) -> Result<()> {
        let [seal, unseal] = [seal, unseal].map(|hook| self.handler(hook));
        self.host.set_state_codec(seal, unseal).map_err(thrown)
    }

    #[napi(catch_unwind)]
    pub fn set_state_principal(&self, hook: u32) {
        self.host.set_state_principal(self.handler(hook));
    }
}

impl Engine {
    pub(crate) fn unless_suspended<T>(
        &self,
        call: i64,
        action: impl FnOnce(&Call) -> std::result::Result<T, Interrupt>,
    ) -> Result<Option<T>> {
        self.with_call(call, action).map_or(Ok(None), none_if_suspended).map_err(thrown)
    }

    fn with_handles<T: Send + 'static>(
        &self,
        call: i64,
        action: impl FnOnce(&Call) -> Later<T>,
        settle: fn(T) -> Settlement,
    ) -> Result<Eventual> {
        self.eventually(self.with_call(call, action).ok_or_else(|| thrown("The call is over."))?, settle)
    }
}

fn none_if_suspended<T>(
    outcome: std::result::Result<T, Interrupt>,
) -> std::result::Result<Option<T>, String> {
    match outcome {
        Ok(value) => Ok(Some(value)),
        Err(Interrupt::Invalid(reason)) => Err(reason),
        Err(Interrupt::Suspended) => Ok(None),
    }
}
