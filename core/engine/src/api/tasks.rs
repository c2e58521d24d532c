//! Tasks, as a handler and its server see them.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::{Context, Error, Result, Server};

/// Whether a tool's calls become tasks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Task {
    /// For a client that takes one. Any other waits for the result.
    Optional,
    /// Always. A client that takes none is refused.
    Required,
}

/// One entry of a task's log.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskEvent {
    /// `created`, `input_requested`, `input_resolved`, `restarted`, `completed`, `failed` or `cancelled`.
    pub kind: String,
    /// When it happened.
    pub at: SystemTime,
    /// The question that was asked or resolved.
    pub key: Option<String>,
    /// Who made the task or gave the answer.
    pub by: Option<String>,
    /// Why the task was restarted, failed or was cancelled.
    pub reason: Option<String>,
}

/// The store is away. Its text is fit for clients, and in a handler `?` makes it a tool error.
#[derive(Debug, Clone)]
pub struct StoreError(String);

impl fmt::Display for StoreError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for StoreError {}

impl Context {
    /// Makes the task of a tool with [`defer_task`](super::Tool::defer_task). Return the error, as `?` does: **the
    /// handler starts again from the top** inside the task. There, and for a client that takes no task, it does nothing.
    pub async fn continue_as_task(&self) -> Result<()> {
        self.call.continue_as_task().map_err(Error::interrupted)
    }

    /// The task that the handler is running in.
    pub fn task_id(&self) -> Option<String> {
        self.call.task_id()
    }

    /// Sets the task's status message. Outside a task it does nothing.
    pub fn set_status(&self, message: &str) {
        self.call.set_status(message);
    }
}

impl Server {
    /// What has happened to a task, oldest first; `None` if it is unknown or has expired. It checks no ownership.
    pub async fn task_log(&self, id: &str) -> Result<Option<Vec<TaskEvent>>, StoreError> {
        let log = self.engine.task_log(id).await.map_err(StoreError)?;
        let event = |entry: trunnion_protocol::task::LogEntry| TaskEvent {
            at: UNIX_EPOCH + Duration::from_millis(entry.at.unsigned_abs()),
            kind: entry.kind,
            key: entry.key,
            by: entry.by,
            reason: entry.reason,
        };
        Ok(log.map(|log| log.into_iter().map(event).collect()))
    }
}
