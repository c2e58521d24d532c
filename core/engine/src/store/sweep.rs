//! Removing what has expired, a little at a time so that other writers get their turn.

use super::sql::Variant::Own;
use super::{Result, Statement, Store};

/// A read that finds something to remove, and writes that remove many or a few. Most sweeps take no lock.
type Chore = (Statement, Statement, Statement);

macro_rules! remove {
    ($table:literal, $key:literal, $expired:literal, $most:literal) => {
        Statement::write(concat!(
            "DELETE FROM ",
            $table,
            " WHERE (",
            $key,
            ") IN (SELECT ",
            $key,
            " FROM ",
            $table,
            " WHERE ",
            $expired,
            " LIMIT ",
            $most,
            " {skip locked})"
        ))
    };
}

macro_rules! chore {
    ($table:literal, $key:literal, $expired:literal) => {
        (
            Statement::read(concat!(
                "SELECT version FROM trunnion_schema WHERE EXISTS (SELECT 1 FROM ",
                $table,
                " WHERE ",
                $expired,
                ")"
            )),
            remove!($table, $key, $expired, "1000"),
            remove!($table, $key, $expired, "10"),
        )
    };
}

macro_rules! counting {
    ($most:literal) => {
        Own(concat!(
            "WITH removed AS (
                 DELETE FROM trunnion_tasks WHERE key = ANY (ARRAY(
                     SELECT key FROM trunnion_tasks WHERE server = $1 AND phase = 1 AND due <= {now} LIMIT ",
            $most,
            " {skip locked}
                 )) RETURNING owner
             )
             INSERT INTO trunnion_owners AS kept (owner, unfinished, admitted)
             SELECT owner, 0, count(*) FROM removed GROUP BY owner ORDER BY owner
             ON CONFLICT (owner) DO UPDATE SET unfinished = kept.unfinished - excluded.admitted"
        ))
    };
}

const WAITING_TASKS: Chore = {
    let (find, many, few) = chore!("trunnion_tasks", "key", "server = $1 AND phase = 1 AND due <= {now}");
    (find, many.on_postgres(counting!("1000")), few.on_postgres(counting!("10")))
};

static CHORES: [Chore; 6] = [
    WAITING_TASKS,
    chore!("trunnion_tasks", "key", "server = $1 AND phase = 2 AND due <= {now}"),
    chore!("trunnion_owners", "owner", "unfinished <= 0"),
    chore!("trunnion_marks", "key", "expires <= {now}"),
    chore!("trunnion_sessions", "key", "server = $1 AND expires <= {now}"),
    // The last event stays, because the next is numbered after it.
    chore!(
        "trunnion_events",
        "server, number",
        "server = $1 AND expires <= {now} AND number < (SELECT min(number) + 1000 FROM trunnion_events WHERE server = $1)
         AND number < (SELECT max(number) FROM trunnion_events WHERE server = $1)"
    ),
];

/// Rows that another replica has locked are found again and again, so one sweep goes only so far.
const MAX_PASSES: usize = 100;

impl Store {
    pub async fn sweep(&self) -> Result<()> {
        for (find, many, few) in &CHORES {
            let mut takes_many = true;
            for _ in 0..MAX_PASSES {
                if self.run_one(find, vec![self.server()]).await?.is_none() {
                    break;
                }
                // Many large rows can outlast the timeout, and would then be rolled back in every sweep.
                takes_many = takes_many && self.run(many, vec![self.server()]).await.is_ok();
                if !takes_many {
                    self.run(few, vec![self.server()]).await?;
                }
            }
        }
        Ok(())
    }
}
