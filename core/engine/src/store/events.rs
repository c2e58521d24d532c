//! A numbered log of what has changed, which the processes of one server read from each other.

use std::time::Duration;

use super::{Result, Statement, Store, Value};

const KEPT_FOR: Duration = Duration::from_secs(300);
const PAGE: usize = 64;

// A number is taken only once the one before it is visible. With a sequence, a late commit could be skipped.
const APPEND: Statement = Statement::write(
    "INSERT INTO trunnion_events (server, number, expires, body)
     SELECT $1, coalesce((SELECT max(number) FROM trunnion_events WHERE server = $1), 0) + 1, {now} + $2, $3 WHERE true
     ON CONFLICT DO NOTHING RETURNING number",
);
const LAST: Statement =
    Statement::read("SELECT coalesce(max(number), 0) FROM trunnion_events WHERE server = $1");
const AFTER: Statement = Statement::read(
    "SELECT number, body FROM trunnion_events WHERE server = $1 AND number > $2 ORDER BY number LIMIT $3",
);

impl Store {
    pub async fn append_event(&self, body: String) -> Result<()> {
        let body = Value::from(body);
        while self.run_one(&APPEND, vec![self.server(), KEPT_FOR.into(), body.clone()]).await?.is_none() {}
        Ok(())
    }

    pub async fn last_event(&self) -> Result<i64> {
        Ok(self.integer(&LAST, vec![self.server()]).await?.unwrap_or(0))
    }

    /// The next few events. Their numbers have no gaps, unless some have expired.
    pub async fn events_after(&self, number: i64) -> Result<Vec<(i64, String)>> {
        let rows = self.run(&AFTER, vec![self.server(), number.into(), PAGE.into()]).await?;
        rows.into_iter().map(|mut row| Ok((row.integer()?, row.text()?))).collect()
    }

    /// Waits until it is worth looking for events again. Only on the store's runtime.
    pub async fn pause_for_events(&self) {
        match self.open() {
            Ok((database, _)) => database.pause_for_events().await,
            Err(_) => tokio::time::sleep(self.timeout).await,
        }
    }
}
