//! The rows of tasks. Each change names the version that it replaces, so of two racing changes one fails.

use std::time::Duration;

use bytes::Bytes;
use trunnion_protocol::task::TaskId;

use super::sql::Variant::{Gathered, Own};
use super::{Fault, Mark, Result, Row, Statement, Store, Value};

/// What a row's `due` means: the end of the lease while it works, and its expiry otherwise. The numbers are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Working = 0,
    Waiting = 1,
    Ended = 2,
}

pub(crate) struct NewTask {
    pub id: TaskId,
    pub owner: Mark,
    pub fence: i64,
    /// Zero leaves it for any worker to take.
    pub lease: Duration,
    pub state: String,
    pub request: String,
}

pub(crate) struct Change {
    pub id: TaskId,
    /// The version that was read.
    pub version: i64,
    pub phase: Phase,
    pub fence: i64,
    pub due_in: Duration,
    pub state: String,
    /// Takes the place of the request.
    pub result: Option<Bytes>,
    /// Whether the change also needs the lease to have run out.
    pub if_overdue: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct TaskRow {
    pub id: TaskId,
    /// Rises in the order of creation.
    pub number: i64,
    pub version: i64,
    /// Known only to the worker that holds the lease.
    pub fence: i64,
    pub created: i64,
    pub updated: i64,
    pub due: i64,
    /// When it was read.
    pub now: i64,
    pub state: String,
    pub result: Option<String>,
}

/// Which tasks to take from all the servers'. What is `None` rules nothing out.
#[derive(Default)]
pub(crate) struct Survey {
    pub server: Option<String>,
    pub id: Option<TaskId>,
    pub phase: Option<Phase>,
    pub state_holds: Option<String>,
    /// A row's `number`.
    pub before: Option<i64>,
    pub most: usize,
}

macro_rules! select_tasks {
    ($result:literal, $rest:literal) => {
        Statement::read(concat!(
            "SELECT id, number, version, fence, created, updated, due, {now}, state, CASE WHEN ",
            $result,
            " THEN payload END FROM trunnion_tasks WHERE ",
            $rest
        ))
    };
}

const FIND: Statement =
    select_tasks!("phase = 2 AND length(payload) <= $2", "key = $1 AND (phase = 0 OR due > {now})");
const OVERDUE: Statement =
    select_tasks!("false", "server = $1 AND phase = 0 AND due <= {now} ORDER BY due LIMIT $2 OFFSET $3");
const LIST: Statement = select_tasks!(
    "false",
    "owner = $1 AND number > $2 AND (phase = 0 OR due > {now}) ORDER BY number LIMIT $3"
);

macro_rules! survey {
    ($position_in_state:literal) => {
        concat!(
            "SELECT server, id, number, version, fence, created, updated, due, {now}, state,
                 CASE WHEN false THEN payload END FROM trunnion_tasks
             WHERE ($1 IS NULL OR server = $1) AND ($2 IS NULL OR id = $2) AND ($3 < 0 OR phase = $3)
                 AND ($4 IS NULL OR ",
            $position_in_state,
            " > 0) AND number < $5 AND (phase = 0 OR due > {now}) ORDER BY number DESC LIMIT $6"
        )
    };
}

const SURVEY: Statement =
    Statement::read(survey!("instr(state, $4)")).on_postgres(Own(survey!("position($4 IN state)")));

const VERSION: Statement =
    Statement::read("SELECT version FROM trunnion_tasks WHERE key = $1").on_postgres(Gathered(
        "SELECT caller, version FROM unnest($1) WITH ORDINALITY AS asked (key, caller)
     JOIN trunnion_tasks USING (key) WHERE trunnion_tasks.key = ANY ($1)",
    ));

const CREATE: Statement = Statement::write(
    "INSERT INTO trunnion_tasks (key, id, server, owner, phase, version, fence, created, updated, due, state, payload)
     SELECT $1, $2, $3, $4, 0, 1, $5, {now}, {now}, {now} + $6, $7, $8
     WHERE coalesce((SELECT unfinished FROM trunnion_owners WHERE owner = $4), 0) < $9 RETURNING created",
)
.on_postgres(Gathered(
    "WITH asked AS (
         SELECT *, row_number() OVER (PARTITION BY owner ORDER BY caller) AS place
         FROM unnest($1, $2, $3, $4, $5, $6, $7, $8)
         WITH ORDINALITY AS asked (key, id, server, owner, fence, lease, state, payload, caller)
     ), counted AS (
         INSERT INTO trunnion_owners AS kept (owner, unfinished, admitted)
         SELECT owner, least(count(*), $9[1]), least(count(*), $9[1]) FROM asked GROUP BY owner ORDER BY owner
         ON CONFLICT (owner) DO UPDATE SET
             admitted = greatest(0, least(excluded.admitted, $9[1] - kept.unfinished)),
             unfinished = kept.unfinished + greatest(0, least(excluded.admitted, $9[1] - kept.unfinished))
         RETURNING owner, admitted
     ), admitted AS (
         SELECT asked.* FROM asked JOIN counted USING (owner) WHERE place <= admitted
     ), made AS (
         INSERT INTO trunnion_tasks (key, id, server, owner, phase, version, fence, created, updated, due, state, payload)
         SELECT key, id, server, owner, 0, 1, fence, {now}, {now}, {now} + lease, state, payload FROM admitted
     )
     SELECT caller, {now} FROM admitted",
));

// On PostgreSQL every statement locks tasks in the order of their keys, and then owners in theirs, so none deadlock.
const SAVE: Statement = Statement::write(
    "UPDATE trunnion_tasks SET version = version + 1, phase = $3, fence = $4, updated = {now}, due = {now} + $5,
         state = $6, payload = coalesce($7, payload)
     WHERE key = $1 AND version = $2 AND ($8 = 0 OR due <= {now}) RETURNING updated",
)
.on_postgres(Gathered(
    "WITH locked AS (
         SELECT key FROM trunnion_tasks WHERE key = ANY ($1) ORDER BY key FOR NO KEY UPDATE
     ), saved AS (
         UPDATE trunnion_tasks AS task SET version = task.version + 1, phase = asked.phase, fence = asked.fence,
             updated = {now}, due = {now} + due_in, state = asked.state, payload = coalesce(result, payload)
         FROM unnest($1, $2, $3, $4, $5, $6, $7, $8)
         WITH ORDINALITY AS asked (key, version, phase, fence, due_in, state, result, if_overdue, caller)
         WHERE task.key = ANY (ARRAY(SELECT key FROM locked)) AND task.key = asked.key AND task.version = asked.version
             AND (if_overdue = 0 OR task.due <= {now})
         RETURNING caller, owner, task.phase
     ), counted AS (
         INSERT INTO trunnion_owners AS kept (owner, unfinished, admitted)
         SELECT owner, 0, count(*) FROM saved WHERE phase = 2 GROUP BY owner ORDER BY owner
         ON CONFLICT (owner) DO UPDATE SET unfinished = kept.unfinished - excluded.admitted
     )
     SELECT caller, {now} FROM saved",
));

const RENEW: Statement =
    Statement::write("UPDATE trunnion_tasks SET due = {now} + $3 WHERE key = $1 AND fence = $2 RETURNING due")
        .on_postgres(Gathered(
            "WITH locked AS (
         SELECT key FROM trunnion_tasks WHERE key = ANY ($1) ORDER BY key FOR NO KEY UPDATE
     ), asked AS (
         SELECT * FROM unnest($1, $2, $3) WITH ORDINALITY AS asked (key, fence, lease, caller)
     ), renewed AS (
         UPDATE trunnion_tasks AS task SET due = {now} + lease FROM asked
         WHERE task.key = ANY (ARRAY(SELECT key FROM locked)) AND task.key = asked.key AND task.fence = asked.fence
         RETURNING task.key, task.fence, due
     )
     SELECT caller, due FROM asked JOIN renewed USING (key, fence)",
));

// The lock makes a worker that takes the task over wait for this step, and so see it.
const ADD_STEP: Statement = Statement::write(
    "INSERT INTO trunnion_steps (task, key, name, result)
     SELECT key, $3, $4, $5 FROM trunnion_tasks WHERE key = $1 AND fence = $2 {for share}
     ON CONFLICT (task, key) DO UPDATE SET name = excluded.name RETURNING key",
);

const TOUCH: Statement = Statement::write("UPDATE trunnion_schema SET version = version RETURNING {now}");

const REQUEST: Statement =
    Statement::read("SELECT payload FROM trunnion_tasks WHERE key = $1 AND fence = $2");
const STEPS: Statement = Statement::read("SELECT name, result FROM trunnion_steps WHERE task = $1");

impl Store {
    /// Gives the time of creation, or `None` if the owner has `limit` unfinished tasks. The row has version 1.
    pub async fn create_task(&self, task: NewTask, limit: usize) -> Result<Option<i64>> {
        let NewTask { id, owner, fence, lease, state, request } = task;
        let values = vec![
            self.task_key(id),
            id.to_string().into(),
            self.server(),
            self.key(owner.as_ref()),
            fence.into(),
            lease.into(),
            state.into(),
            request.into(),
            limit.into(),
        ];
        self.integer(&CREATE, values).await
    }

    /// Gives the time of the change, or `None` if the row has changed since it was read.
    pub async fn save_task(&self, change: Change) -> Result<Option<i64>> {
        let Change { id, version, phase, fence, due_in, state, result, if_overdue } = change;
        let (key, phase) = (self.task_key(id), (phase as i64).into());
        let values = vec![
            key,
            version.into(),
            phase,
            fence.into(),
            due_in.into(),
            state.into(),
            Value::Bytes(result),
            i64::from(if_overdue).into(),
        ];
        self.integer(&SAVE, values).await
    }

    /// Tells whether the lease is still this fence's. It changes no version.
    pub async fn renew_lease(&self, id: TaskId, fence: i64, lease: Duration) -> Result<bool> {
        Ok(self.run_one(&RENEW, vec![self.task_key(id), fence.into(), lease.into()]).await?.is_some())
    }

    /// Tells whether the lease is still this fence's. The first result under a name stands.
    pub async fn add_step(&self, id: TaskId, fence: i64, name: &str, result: &str) -> Result<bool> {
        let (key, name, result) = (Mark::of(&[name.as_bytes()]), name.to_owned(), result.to_owned());
        let values = vec![self.task_key(id), fence.into(), key.into(), name.into(), result.into()];
        Ok(self.run_one(&ADD_STEP, values).await?.is_some())
    }

    /// Makes a write that changes nothing, and gives its time.
    pub async fn prove_writable(&self) -> Result<i64> {
        self.integer(&TOUCH, Vec::new()).await?.ok_or_else(Fault::damaged)
    }

    /// A task that has not expired, with its result if that is within `result_bytes`.
    pub async fn find_task(&self, id: TaskId, result_bytes: usize) -> Result<Option<TaskRow>> {
        let values = vec![self.task_key(id), result_bytes.into()];
        self.run_one(&FIND, values).await?.map(task_row).transpose()
    }

    pub async fn task_version(&self, id: TaskId) -> Result<Option<i64>> {
        self.integer(&VERSION, vec![self.task_key(id)]).await
    }

    /// Working tasks that nobody holds, longest so first.
    pub async fn overdue_tasks(&self, skip: usize, most: usize) -> Result<Vec<TaskRow>> {
        self.run(&OVERDUE, vec![self.server(), most.into(), skip.into()])
            .await?
            .into_iter()
            .map(task_row)
            .collect()
    }

    /// An owner's tasks whose number is above `after`, in order.
    pub async fn list_tasks(&self, owner: Mark, after: i64, most: usize) -> Result<Vec<TaskRow>> {
        let values = vec![self.key(owner.as_ref()), after.into(), most.into()];
        self.run(&LIST, values).await?.into_iter().map(task_row).collect()
    }

    /// Tasks that have not expired, newest first, each after its server's name. No index serves it.
    pub async fn survey_tasks(&self, survey: Survey) -> Result<Vec<(String, TaskRow)>> {
        let text = |text: Option<String>| Value::Bytes(text.map(Bytes::from));
        let values = vec![
            text(survey.server),
            text(survey.id.map(|id| id.to_string())),
            survey.phase.map_or(-1, |phase| phase as i64).into(),
            text(survey.state_holds),
            survey.before.unwrap_or(i64::MAX).into(),
            survey.most.into(),
        ];
        self.run(&SURVEY, values)
            .await?
            .into_iter()
            .map(|mut row| Ok((row.text()?, task_row(row)?)))
            .collect()
    }

    /// The request, if the lease is still this fence's.
    pub async fn task_request(&self, id: TaskId, fence: i64) -> Result<Option<String>> {
        self.run_one(&REQUEST, vec![self.task_key(id), fence.into()])
            .await?
            .map(|mut row| row.text())
            .transpose()
    }

    /// The name and the result of each step.
    pub async fn task_steps(&self, id: TaskId) -> Result<Vec<(String, String)>> {
        let rows = self.run(&STEPS, vec![self.task_key(id)]).await?;
        rows.into_iter().map(|mut row| Ok((row.text()?, row.text()?))).collect()
    }

    pub(super) async fn integer(
        &self,
        statement: &'static Statement,
        values: Vec<Value>,
    ) -> Result<Option<i64>> {
        self.run_one(statement, values).await?.map(|mut row| row.integer()).transpose()
    }

    fn task_key(&self, id: TaskId) -> Value {
        self.key(&id.0)
    }
}

fn task_row(mut row: Row) -> Result<TaskRow> {
    Ok(TaskRow {
        id: TaskId::parse(&row.text()?).ok_or_else(Fault::damaged)?,
        number: row.integer()?,
        version: row.integer()?,
        fence: row.integer()?,
        created: row.integer()?,
        updated: row.integer()?,
        due: row.integer()?,
        now: row.integer()?,
        state: row.text()?,
        result: row.optional_text()?,
    })
}
