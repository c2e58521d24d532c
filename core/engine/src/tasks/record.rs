//! A task and its row.

use std::time::Duration;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use trunnion_protocol::error::RpcError;
use trunnion_protocol::json::Raw;
use trunnion_protocol::outgoing::Reply;
use trunnion_protocol::task::{Snapshot, Status, Task, TaskId};

use super::{Tasks, now};
use crate::store::{self, Change, Fault, Phase, Store, TaskRow};
use crate::system::random_number;

pub(super) const DAMAGED: &str = "The task's row is not as the engine wrote it";
pub(super) const NEWER: &str = "The task was written by a newer release";
/// Of a task's state, request, journal and steps together. docs/formats.md says when it rises.
const VERSION: u64 = 1;

pub(crate) struct Record {
    pub task: Task,
    /// Without its state, which is `task`.
    pub row: TaskRow,
}

/// A change to a row, which can be tried again.
pub(super) struct Edit {
    fence: i64,
    is_held: bool,
    if_overdue: bool,
    outcome: Option<Bytes>,
}

impl Edit {
    /// The worker with this fence holds the lease.
    pub fn holding(fence: i64) -> Self {
        Self { fence, is_held: true, if_overdue: false, outcome: None }
    }

    /// Nobody holds the lease, and whoever did is fenced off.
    pub fn releasing() -> Self {
        Self { fence: random_number(), is_held: false, if_overdue: false, outcome: None }
    }

    /// `outcome` is the result or the error as JSON text.
    pub fn ending(outcome: String) -> Self {
        Self { outcome: Some(outcome.into()), ..Self::releasing() }
    }

    /// Only if the lease has not been renewed since the row was read, which changes no version.
    pub fn if_overdue(self) -> Self {
        Self { if_overdue: true, ..self }
    }

    pub fn ending_in(error: &RpcError) -> Self {
        Self::ending(error.to_json())
    }
}

impl Record {
    pub(super) fn read(mut row: TaskRow) -> store::Result<Self> {
        if is_newer(&row) {
            return Err(Fault::Refused(NEWER.into()));
        }
        let task = serde_json::from_str(&std::mem::take(&mut row.state)).map_err(|_| Fault::damaged())?;
        Ok(Self { task, row })
    }

    /// A task that has not expired, with its outcome if that is within `outcome_bytes`.
    pub async fn find(store: &Store, id: TaskId, outcome_bytes: usize) -> store::Result<Option<Self>> {
        store.find_task(id, outcome_bytes).await?.map(Self::read).transpose()
    }

    pub fn snapshot(&self, poll_interval: Duration) -> Snapshot<'_> {
        let Self { task, row } = self;
        Snapshot {
            id: row.id,
            task,
            created: row.created,
            updated: row.updated,
            expires: if task.status == Status::Working { row.now + task.ttl_ms as i64 } else { row.due },
            poll_interval,
            outcome: row.result.as_deref().map(Raw::scanned),
        }
    }

    /// A running tool that is not cancellable is left alone, unless the task `must_end`.
    pub(super) fn can_be_cancelled(&self, must_end: bool) -> bool {
        let runs_on = self.task.status == Status::Working && !self.task.cancellable && !must_end;
        !self.task.status.has_ended() && !runs_on
    }

    /// Saves the task, and tells whether the row was still as it was read.
    pub(super) async fn save(&mut self, store: &Store, lease: Duration, edit: &Edit) -> store::Result<bool> {
        let Record { task, row } = self;
        let (phase, due_in) = match task.status {
            Status::Working if edit.is_held => (Phase::Working, lease),
            Status::Working => (Phase::Working, Duration::ZERO),
            Status::InputRequired => (Phase::Waiting, Duration::from_millis(task.ttl_ms)),
            _ => (Phase::Ended, Duration::from_millis(task.ttl_ms)),
        };
        let (state, result) = (to_json(task), edit.outcome.clone());
        let change = Change {
            id: row.id,
            version: row.version,
            phase,
            fence: edit.fence,
            due_in,
            state,
            result,
            if_overdue: edit.if_overdue,
        };
        let Some(now) = store.save_task(change).await? else { return Ok(false) };
        (row.version, row.fence, row.updated, row.now) = (row.version + 1, edit.fence, now, now);
        row.due = now + due_in.as_millis() as i64;
        Ok(true)
    }
}

/// Such a task is never read, and so never changed: it is left to the replicas that know its version.
pub(super) fn is_newer(row: &TaskRow) -> bool {
    #[derive(Deserialize)]
    struct Version {
        v: u64,
    }
    serde_json::from_str(&row.state).is_ok_and(|Version { v }| v > VERSION)
}

pub(super) fn to_json(task: &Task) -> String {
    #[derive(Serialize)]
    struct Versioned<'t> {
        v: u64,
        #[serde(flatten)]
        task: &'t Task,
    }
    serde_json::to_string(&Versioned { v: VERSION, task }).expect("a task has only strings for keys")
}

impl Tasks {
    pub(super) async fn find(&self, id: TaskId, outcome_bytes: usize) -> store::Result<Option<Record>> {
        Record::find(&self.store, id, outcome_bytes).await
    }

    pub fn snapshot<'r>(&self, record: &'r Record) -> Snapshot<'r> {
        record.snapshot(self.options.poll_interval)
    }

    /// As [`Record::save`], and tells those who wait for the task or for work.
    pub(super) async fn save(&self, record: &mut Record, edit: &Edit) -> store::Result<bool> {
        if !record.save(&self.store, self.options.lease, edit).await? {
            return Ok(false);
        }
        self.announce(record.row.id);
        if let Some(shift) = self.shift().filter(|_| record.task.status == Status::Working && !edit.is_held) {
            shift.has_work.notify_one();
        }
        Ok(true)
    }
}

/// Ends a task in what would have been the response to its call.
pub(super) fn conclude(task: &mut Task, reply: &Reply) -> Edit {
    let response = Raw::scanned(&reply.text);
    match response.get("result") {
        Some(result) => {
            task.complete(result.get("isError").and_then(Raw::as_bool) == Some(true), now());
            Edit::ending(result.text().into())
        }
        None => {
            let general = task.fail("The call ended in a JSON-RPC error", now());
            Edit::ending_in(&response.get("error").map_or(general, RpcError::read))
        }
    }
}
