//! What a task is, apart from its request and its result, and every way in which that can change.

use std::collections::{BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use crate::error::{INTERNAL_ERROR, RpcError};
use crate::input::Question;

/// A longer status message is cut.
const MAX_MESSAGE_BYTES: usize = 4096;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Working,
    InputRequired,
    Completed,
    Failed,
    Cancelled,
}

/// Whom something belongs to. It outlives any one token.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub issuer: Option<String>,
    pub tenant: Option<String>,
    pub subject: Option<String>,
    /// Only where there is no subject.
    pub client: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Task {
    pub tool: String,
    pub owner: Option<Identity>,
    pub restartable: bool,
    pub cancellable: bool,

    pub ttl_ms: u64,
    pub progress: Progress,
    pub status: Status,
    pub message: Option<String>,
    /// Whether the result has `isError`.
    pub is_tool_error: bool,
    /// Whether the handler may have begun since the task last waited.
    pub has_begun: bool,
    pub open: Vec<OpenQuestion>,
    /// Every approver that a question has named.
    pub readers: BTreeSet<String>,
    pub log: Vec<LogEntry>,
}

/// What the next entry into the handler starts from. Every text is JSON.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Progress {
    /// Without the steps taken inside the task, which are stored one by one.
    pub journal: String,
    /// The state of a round built by hand.
    pub state: Option<String>,
    /// The answers to the last round, under the handler's keys.
    pub answers: Vec<(String, String)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct OpenQuestion {
    /// The key that clients see, which no other question of the task has had.
    pub label: String,
    pub key: String,
    pub question: Question,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct LogEntry {
    #[serde(rename = "type")]
    pub kind: String,
    /// Unix milliseconds.
    pub at: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Status {
    pub const NAMES: [&str; 5] = ["working", "input_required", "completed", "failed", "cancelled"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Working | Self::InputRequired)
    }
}

impl Identity {
    fn name(&self) -> Option<String> {
        self.subject.clone().or_else(|| self.client.clone())
    }
}

/// `now` is in Unix milliseconds. A method that ends the task gives the error that stands for its result.
impl Task {
    pub fn note_creation(&mut self, now: i64) {
        self.note("created", now).by = self.owner.as_ref().and_then(Identity::name);
    }

    pub fn is_owned_by(&self, caller: Option<&Identity>) -> bool {
        self.owner.as_ref() == caller
    }

    pub fn may_be_read_by(&self, caller: Option<&Identity>) -> bool {
        self.is_owned_by(caller) || self.is_among(&self.readers, caller)
    }

    /// The open questions that `caller` can resolve.
    pub fn questions_for<'t>(
        &'t self,
        caller: Option<&'t Identity>,
    ) -> impl Iterator<Item = &'t OpenQuestion> {
        self.open.iter().filter(move |open| match &open.question.approvers {
            Some(approvers) => self.is_among(approvers, caller),
            None => self.is_owned_by(caller),
        })
    }

    pub fn set_message(&mut self, text: &str) {
        self.message = Some(text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned());
    }

    /// A worker takes the task. One that was interrupted is restarted, or fails.
    pub fn take_up(&mut self, max_restarts: usize, now: i64) -> Result<(), RpcError> {
        if !std::mem::replace(&mut self.has_begun, true) {
            return Ok(());
        }
        self.interrupt(now)?;
        if self.log.iter().filter(|entry| entry.kind == "restarted").count() >= max_restarts {
            return Err(self.fail("The task was interrupted more often than tasks.restarts allows", now));
        }
        self.note("restarted", now).reason = Some("Its server stopped while it ran".into());
        Ok(())
    }

    /// The handler has stopped without an outcome.
    pub fn interrupt(&mut self, now: i64) -> Result<(), RpcError> {
        if self.restartable {
            return Ok(());
        }
        Err(self
            .fail("The task was interrupted when its server stopped, and its tool is not restartable", now))
    }

    /// The handler has ended in a round. Without questions it is simply entered again.
    pub fn ask(&mut self, questions: Vec<(String, Question)>, progress: Progress, now: i64) {
        let mut used: HashSet<String> = self.log.iter().filter_map(|entry| entry.key.clone()).collect();
        for (key, question) in questions {
            let mut labels = std::iter::once(key.clone()).chain((2..).map(|n: u64| format!("{key}-{n}")));
            let label = labels.find(|label| !used.contains(label)).unwrap_or_default();
            used.insert(label.clone());
            self.note("input_requested", now).key = Some(label.clone());
            self.readers.extend(question.approvers.iter().flatten().cloned());
            self.open.push(OpenQuestion { label, key, question });
        }
        (self.progress, self.has_begun) = (progress, false);
        self.status = if self.open.is_empty() { Status::Working } else { Status::InputRequired };
    }

    /// Takes a checked answer to one of the [`questions_for`](Self::questions_for) `caller`.
    pub fn resolve(&mut self, label: &str, answer: String, caller: Option<&Identity>, now: i64) {
        let Some(index) = self.open.iter().position(|open| open.label == label) else { return };
        let OpenQuestion { label, key, .. } = self.open.remove(index);
        let entry = self.note("input_resolved", now);
        (entry.key, entry.by) = (Some(label), caller.and_then(Identity::name));
        self.progress.answers.push((key, answer));
        if self.open.is_empty() {
            self.status = Status::Working;
        }
    }

    pub fn complete(&mut self, is_tool_error: bool, now: i64) {
        self.is_tool_error = is_tool_error;
        self.end(Status::Completed, now);
    }

    /// `reason` is the engine's own, and quotes neither arguments nor answers.
    pub fn fail(&mut self, reason: &str, now: i64) -> RpcError {
        self.end_early(Status::Failed, reason, now)
    }

    pub fn cancel(&mut self, reason: &str, now: i64) -> RpcError {
        self.end_early(Status::Cancelled, reason, now)
    }

    fn end_early(&mut self, status: Status, reason: &str, now: i64) -> RpcError {
        self.message = Some(reason.into());
        self.end(status, now).reason = Some(reason.into());
        RpcError::new(INTERNAL_ERROR, reason)
    }

    fn end(&mut self, status: Status, now: i64) -> &mut LogEntry {
        (self.status, self.open, self.progress) = (status, Vec::new(), Progress::default());
        self.note(status.name(), now)
    }

    fn note(&mut self, kind: &str, at: i64) -> &mut LogEntry {
        self.log.push_mut(LogEntry { kind: kind.into(), at, ..LogEntry::default() })
    }

    /// A subject names one person only under the owner's issuer and in the owner's tenant.
    fn is_among(&self, subjects: &BTreeSet<String>, caller: Option<&Identity>) -> bool {
        let Some(caller) = caller else { return false };
        let is_colleague = match &self.owner {
            Some(owner) => owner.issuer == caller.issuer && owner.tenant == caller.tenant,
            None => caller.tenant.is_none(),
        };
        is_colleague && caller.subject.as_ref().is_some_and(|subject| subjects.contains(subject))
    }
}
