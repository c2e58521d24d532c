//! Allowances that replicas draw on together. Each is the time, in microseconds, at which it will be whole again.

use std::time::Duration;

use super::{Mark, Result, Statement, Store, Value};

const DRAW: Statement = Statement::write(
    "INSERT INTO trunnion_marks (key, value, expires) VALUES ($1, {now} * 1000 + $2, {now} + $3 / 1000 + 1)
     ON CONFLICT (key) DO UPDATE SET expires = excluded.expires,
         value = $2 + CASE WHEN trunnion_marks.value > {now} * 1000 THEN trunnion_marks.value ELSE {now} * 1000 END
     WHERE trunnion_marks.value + $2 <= {now} * 1000 + $3 RETURNING value",
);
const WAIT: Statement =
    Statement::read("SELECT value + $2 - $3 - {now} * 1000 FROM trunnion_marks WHERE key = $1");

impl Store {
    /// Takes `cost` from an allowance of `whole`, which grows back as time passes. Otherwise gives the time to wait.
    pub async fn draw(&self, name: &[u8], cost: Duration, whole: Duration) -> Result<Option<Duration>> {
        let [cost, whole] = [cost, whole].map(|span| Value::from(span.as_micros() as i64));
        let values = vec![Mark::of(&[b"allowance", &self.server, name]).into(), cost, whole];
        if self.run_one(&DRAW, values.clone()).await?.is_some() {
            return Ok(None);
        }
        let wait = self.integer(&WAIT, values).await?.unwrap_or(0);
        Ok(Some(Duration::from_micros(wait.max(0).cast_unsigned())))
    }
}
