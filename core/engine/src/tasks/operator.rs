//! What an operator can do with tasks, from outside any server. No ownership is checked: they hold the store.

use std::sync::Arc;
use std::time::Duration;

use trunnion_protocol::task::{Status, TaskId};

use super::record::{DAMAGED, Edit, NEWER, is_newer};
use super::{Record, now};
use crate::relay::{Change, Relay};
use crate::store::{self, Phase, Store, Survey, TaskRow};

const REASON: &str = "The task was cancelled by the operator";

/// One row of a survey.
pub(crate) struct Found {
    pub server: String,
    pub id: TaskId,
    pub number: i64,
    /// Or why it cannot be read.
    pub record: Result<Record, &'static str>,
}

/// Tasks of any server, newest first.
pub(crate) async fn survey(
    store: &Store,
    status: Option<Status>,
    mut survey: Survey,
) -> store::Result<Vec<Found>> {
    // An ended task's state has no text of a client's outside strings, in which quotes are escaped.
    survey.state_holds =
        status.filter(|status| status.has_ended()).map(|status| format!(r#""status":"{}""#, status.name()));
    survey.phase = status.map(|status| match status {
        Status::Working => Phase::Working,
        Status::InputRequired => Phase::Waiting,
        _ => Phase::Ended,
    });
    let read = |(server, row): (String, TaskRow)| {
        let fault = if is_newer(&row) { NEWER } else { DAMAGED };
        Found { server, id: row.id, number: row.number, record: Record::read(row).map_err(|_| fault) }
    };
    Ok(store.survey_tasks(survey).await?.into_iter().map(read).collect())
}

/// As [`Tasks::cancel`](super::Tasks::cancel). A worker that misses the news finds out when it renews its lease.
pub(crate) async fn cancel(
    store: &Arc<Store>,
    id: TaskId,
    must_end: bool,
) -> store::Result<Option<(Record, bool)>> {
    loop {
        let Some(mut record) = Record::find(store, id, 0).await? else { return Ok(None) };
        if !record.can_be_cancelled(must_end) {
            return Ok(Some((record, false)));
        }
        let error = record.task.cancel(REASON, now());
        if record.save(store, Duration::ZERO, &Edit::ending_in(&error)).await? {
            Relay::new(store.clone()).publish_now(Change::Task(id.to_string())).await;
            return Ok(Some((record, true)));
        }
    }
}
