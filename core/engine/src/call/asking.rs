//! The part of a [`Call`] that reaches beyond one entry: questions, steps and handles.

use trunnion_protocol::json::{self, Raw};

use super::round::{Interrupt, Notes};
use super::{Call, Kind};
use crate::state::{HandleOptions, Vault};

impl Call {
    /// The answer to `question`, which is the JSON text of `{method, params}`: the protocol's result, checked.
    ///
    /// Without an answer the entry is suspended. Further questions may still be asked, and go in the same round.
    /// The handler is then entered again from its start. A key names a question; without one, a question is
    /// known by its content and by how often it has been asked. A changed question never gets an old answer.
    pub fn ask(&self, key: Option<&str>, question: &str) -> Result<String, Interrupt> {
        self.with_notes(|notes| notes.ask(key, question))
    }

    /// The JSON text that an earlier entry recorded under `key`. On `None`, do the work and record it.
    pub fn step_get(&self, key: &str) -> Result<Option<String>, Interrupt> {
        self.with_notes(|notes| notes.step_result(key))
    }

    /// Records a step's result, as JSON text, for later entries. The first result under a key stands.
    pub fn step_put(&self, key: &str, result: &str) -> Result<(), Interrupt> {
        self.with_notes(|notes| notes.record_step(key, result))
    }

    /// Whether a question is waiting to be sent, so that no outcome of this entry will be.
    pub fn is_suspended(&self) -> bool {
        self.notes().is_suspended()
    }

    /// In a round built by hand, the client's answers as a JSON object. Only their shape has been checked.
    pub fn input_responses(&self) -> Option<String> {
        self.notes().round.responses.clone()
    }

    /// In a round built by hand, the state that the handler gave last time, as a JSON string.
    pub fn request_state(&self) -> Option<String> {
        self.notes().round.state.clone()
    }

    /// Seals `value`, which is JSON text, for this caller and `scope`. An error here and in the next two methods
    /// is the text of a tool error.
    pub fn handle_seal(&self, scope: &str, value: &str, options: HandleOptions) -> Result<String, String> {
        let value: Raw<'_> = json::scan(value, json::MAX_DEPTH - 1)
            .map_err(|fault| format!("A handle's value has {fault}"))?;
        let (vault, principal) = self.vault()?;
        vault.seal_handle(principal, scope, value, options)
    }

    /// The JSON text that was sealed in `handle`.
    pub fn handle_open(&self, scope: &str, handle: &str) -> Result<String, String> {
        let (vault, principal) = self.vault()?;
        vault.open_handle(principal, scope, handle)
    }

    /// Kills the handles that this caller has been given for `scope`.
    pub fn handle_revoke(&self, scope: &str) -> Result<(), String> {
        let (vault, principal) = self.vault()?;
        vault.revoke_handles(principal, scope)
    }

    fn vault(&self) -> Result<(&Vault, Option<&[u8]>), String> {
        let job = self.job();
        Ok((&job.origin.scheduler.vault, job.principal().map_err(|_| "The caller could not be identified.")?))
    }

    fn with_notes<R>(&self, work: impl FnOnce(&mut Notes) -> Result<R, Interrupt>) -> Result<R, Interrupt> {
        if matches!(self.kind(), Kind::Completion | Kind::Method) {
            return Err(Interrupt::Invalid(
                "only a tool, a prompt or a resource can ask or take steps".into(),
            ));
        }
        let mut notes = self.notes();
        // Work that outlives its entry must not go on as if it had been answered.
        if self.is_complete() { Err(Interrupt::Suspended) } else { work(&mut notes) }
    }
}
