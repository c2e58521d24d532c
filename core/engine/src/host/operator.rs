//! An operator's view of the tasks in a store that servers have made. It never creates or migrates one.
//!
//! A task is JSON text: the members that `tasks/get` has, and `server`, `tool`, `owner` and `cancellable`. One that is
//! shown alone also has its `log`, and its `inputRequests`, `result` or `error`. A row that cannot be read is listed
//! with its `taskId` and `server`, the `status` `unreadable`, and the cause as `statusMessage`.

use std::sync::Arc;

use trunnion_protocol::json::{Object, Raw};
use trunnion_protocol::revision::Revision;
use trunnion_protocol::task::{Status, TaskId};

use super::SetupError;
use crate::config::Config;
use crate::later::block_on;
use crate::store::{Fault, Store, Survey};
use crate::tasks::{Record, operator};

/// The most tasks on one page.
pub const MAX_PAGE: usize = 1000;

/// The statuses that a list can be narrowed to.
pub const TASK_STATUSES: [&str; 5] = Status::NAMES;

/// Its methods block.
pub struct Operator {
    config: Config,
    server: Option<String>,
}

/// Tasks, newest first.
pub struct Page {
    /// Each as JSON text.
    pub tasks: Vec<String>,
    /// The cursor of the next page, if there is one.
    pub next: Option<i64>,
}

impl Operator {
    /// Uses the store of `config`, and sees the tasks of one server or of all.
    pub fn new(config: Config, server: Option<String>) -> Self {
        Self { config, server }
    }

    /// Up to `most` tasks that have not expired, perhaps only those with one status.
    pub fn list(&self, status: Option<&str>, cursor: Option<i64>, most: usize) -> Result<Page, SetupError> {
        let named = |name: &str| serde_json::from_value::<Status>(name.into());
        let status = status.map(named).transpose().map_err(|fault| SetupError::config(fault.to_string()))?;
        let most = most.clamp(1, MAX_PAGE);
        let survey =
            Survey { server: self.server.clone(), before: cursor, most: most + 1, ..Survey::default() };
        let found = block_on(operator::survey(&*self.store("")?, status, survey)).map_err(unusable)?;
        let next = (found.len() > most).then(|| found[most - 1].number);
        let tasks = found.iter().take(most).map(|found| match &found.record {
            Ok(record) => self.describe(&found.server, record, false),
            Err(fault) => Object::build(|out| {
                out.string("taskId", &found.id.to_string());
                out.string("status", "unreadable");
                out.string("statusMessage", fault);
                out.string("server", &found.server);
            }),
        });
        Ok(Page { tasks: tasks.collect(), next })
    }

    /// `None` if the task is unknown or has expired.
    pub fn show(&self, id: &str) -> Result<Option<String>, SetupError> {
        let Some((server, id)) = self.locate(id)? else { return Ok(None) };
        let record = block_on(Record::find(&*self.store(&server)?, id, usize::MAX)).map_err(unusable)?;
        Ok(record.map(|record| self.describe(&server, &record, true)))
    }

    /// Gives the task, and whether this call cancelled it. A running tool that is not cancellable is left alone,
    /// unless the task `must_end`: it then runs on unheard.
    pub fn cancel(&self, id: &str, must_end: bool) -> Result<Option<(String, bool)>, SetupError> {
        let Some((server, id)) = self.locate(id)? else { return Ok(None) };
        let outcome = block_on(operator::cancel(&self.store(&server)?, id, must_end)).map_err(unusable)?;
        Ok(outcome.map(|(record, did)| (self.describe(&server, &record, false), did)))
    }

    /// The name of the task's server. Finding it takes a scan, since rows are keyed by name and id together.
    fn locate(&self, id: &str) -> Result<Option<(String, TaskId)>, SetupError> {
        let Some(id) = TaskId::parse(id) else { return Ok(None) };
        if let Some(server) = &self.server {
            return Ok(Some((server.clone(), id)));
        }
        let survey = Survey { id: Some(id), most: 1, ..Survey::default() };
        let found = block_on(self.store("")?.survey_tasks(survey)).map_err(unusable)?;
        Ok(found.into_iter().next().map(|(server, _)| (server, id)))
    }

    fn store(&self, server: &str) -> Result<Arc<Store>, SetupError> {
        Store::existing(&self.config, server)
    }

    fn describe(&self, server: &str, record: &Record, in_detail: bool) -> String {
        let (task, snapshot) = (&record.task, record.snapshot(self.config.tasks.poll_interval));
        let wire = Object::build(|out| match in_detail {
            true => snapshot.write_in_detail(out),
            false => snapshot.write(out, Revision::NEWEST),
        });
        Object::build(|out| {
            // Only the server knows its interval.
            out.extend(Raw::scanned(&wire), &["pollIntervalMs"]);
            out.string("server", server);
            out.string("tool", &task.tool);
            out.json("owner", &serde_json::json!(task.owner).to_string());
            out.scalar("cancellable", task.cancellable);
            if in_detail {
                out.json("log", &serde_json::json!(task.log).to_string());
            }
        })
    }
}

fn unusable(fault: Fault) -> SetupError {
    match fault {
        Fault::Refused(cause) => SetupError::io("use the store", cause),
        fault => SetupError::io("go on", fault),
    }
}
