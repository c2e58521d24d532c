//! The records of legacy sessions. A session's id is a credential of sorts, so only its digest is kept.

use std::time::Duration;

use super::{Result, Statement, Store};

const CREATE: Statement = Statement::write(
    "INSERT INTO trunnion_sessions (key, server, version, expires, state) VALUES ($1, $2, 1, {now} + $3, $4)
     ON CONFLICT (key) DO UPDATE SET expires = excluded.expires",
);
const COUNT: Statement =
    Statement::read("SELECT count(*) FROM trunnion_sessions WHERE server = $1 AND expires > {now}");
const FIND: Statement = Statement::read(
    "SELECT version, expires - {now}, CASE WHEN version <> $2 THEN state END FROM trunnion_sessions WHERE key = $1",
);
const SAVE: Statement = Statement::write(
    "UPDATE trunnion_sessions SET version = version + 1, state = $3 WHERE key = $1 AND version = $2 RETURNING version",
);
const PROLONG: Statement =
    Statement::write("UPDATE trunnion_sessions SET expires = {now} + $2 WHERE key = $1");
const DELETE: Statement = Statement::write("DELETE FROM trunnion_sessions WHERE key = $1");

pub(crate) struct SessionRow {
    pub version: i64,
    pub life_left: Duration,
    /// `None` if the caller has this version.
    pub state: Option<String>,
}

impl Store {
    /// The record has version 1.
    pub async fn create_session(&self, id: &str, state: String, life: Duration) -> Result<()> {
        self.run(&CREATE, vec![self.key(id.as_bytes()), self.server(), life.into(), state.into()])
            .await
            .map(drop)
    }

    pub async fn count_sessions(&self) -> Result<usize> {
        Ok(self.integer(&COUNT, vec![self.server()]).await?.unwrap_or(0) as usize)
    }

    /// A session that has not expired.
    pub async fn find_session(&self, id: &str, known_version: i64) -> Result<Option<SessionRow>> {
        let found = self.run_one(&FIND, vec![self.key(id.as_bytes()), known_version.into()]).await?;
        let Some(mut row) = found else { return Ok(None) };
        let (version, left, state) = (row.integer()?, row.integer()?, row.optional_text()?);
        Ok(left.try_into().ok().map(|left| SessionRow {
            version,
            life_left: Duration::from_millis(left),
            state,
        }))
    }

    /// Tells whether the record still had `version`. It then has the next.
    pub async fn save_session(&self, id: &str, version: i64, state: String) -> Result<bool> {
        Ok(self.run_one(&SAVE, vec![self.key(id.as_bytes()), version.into(), state.into()]).await?.is_some())
    }

    pub async fn prolong_session(&self, id: &str, life: Duration) -> Result<()> {
        self.run(&PROLONG, vec![self.key(id.as_bytes()), life.into()]).await.map(drop)
    }

    pub async fn delete_session(&self, id: &str) -> Result<()> {
        self.run(&DELETE, vec![self.key(id.as_bytes())]).await.map(drop)
    }
}
