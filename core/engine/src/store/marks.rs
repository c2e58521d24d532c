//! Used tokens and revoked scopes. They belong to whoever has the secrets, and not to one server's name.

use std::fmt;
use std::time::Duration;

use bytes::Bytes;
use sha2::{Digest as _, Sha256};

use super::{Result, Statement, Store, Value};

const SPEND: Statement = Statement::write(
    "INSERT INTO trunnion_marks (key, value, expires) VALUES ($1, 0, {now} + $2)
     ON CONFLICT DO NOTHING RETURNING value",
);
const REFUND: Statement = Statement::write("DELETE FROM trunnion_marks WHERE key = $1");
const SET: Statement = Statement::write(
    "INSERT INTO trunnion_marks (key, value, expires) VALUES ($1, $2, NULL)
     ON CONFLICT (key) DO UPDATE SET value = excluded.value",
);
const GET: Statement = Statement::read("SELECT value FROM trunnion_marks WHERE key = $1");

/// A name of fixed size for something of any size.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Mark([u8; 32]);

impl Mark {
    pub fn of(parts: &[&[u8]]) -> Self {
        let add = |hash: Sha256, part: &&[u8]| {
            hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part)
        };
        Self(parts.iter().fold(Sha256::new(), add).finalize().into())
    }
}

impl AsRef<[u8]> for Mark {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for Mark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl From<Mark> for Value {
    fn from(mark: Mark) -> Self {
        Bytes::copy_from_slice(&mark.0).into()
    }
}

impl Store {
    /// Keeps a mark for at least `life`, and tells whether it is new.
    pub async fn spend_mark(&self, mark: Mark, life: Duration) -> Result<bool> {
        Ok(self.run_one(&SPEND, vec![mark.into(), life.into()]).await?.is_some())
    }

    pub async fn refund_mark(&self, mark: Mark) -> Result<()> {
        self.run(&REFUND, vec![mark.into()]).await.map(drop)
    }

    /// Keeps a value for ever.
    pub async fn set_mark(&self, mark: Mark, value: i64) -> Result<()> {
        self.run(&SET, vec![mark.into(), value.into()]).await.map(drop)
    }

    pub async fn mark_value(&self, mark: Mark) -> Result<Option<i64>> {
        self.integer(&GET, vec![mark.into()]).await
    }
}
