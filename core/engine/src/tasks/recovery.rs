//! What a process does for tasks besides running them: the beat for leases, and taking up those that nobody holds.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::sync::oneshot;
use trunnion_protocol::task::Task;

use super::lease::{Moment, persist};
use super::record::{DAMAGED, Edit, is_newer};
use super::shift::{Place, Shift, Stage};
use super::worker::Worker;
use super::{Record, Tasks, now};
use crate::call::{Kind, Target};
use crate::store::{self, TaskRow};
use crate::system::random_number;

const LOOK_EVERY: Duration = Duration::from_millis(250);
const LEAST_WATCH_GAP: Duration = Duration::from_secs(1);
/// A worker that is alive renews within this long of the store's taking writes again, or of its machine's waking.
const LAST_CHANCE: Duration = Duration::from_millis(500);
const PAGE: std::ops::RangeInclusive<usize> = 8..=256;
/// A task whose tool this process lacks is left to the others for this many leases.
const LEASES_FOR_OTHERS: u32 = 4;

struct Recovery {
    tasks: Arc<Tasks>,
    shift: Arc<Shift>,
    began: Instant,
    last_outage: Option<Instant>,
    /// A write that the store took: its time by the store's clock, and by ours.
    proof: Option<(i64, Instant)>,
    /// A lease that ran out before this time, by the store's clock, has had its last chance.
    dead_before: i64,
}

/// What became of one overdue task.
enum Taking {
    /// The sender is dropped when the row has been written.
    Begun(oneshot::Receiver<()>),
    Skipped,
    NoPlace,
}

pub(super) async fn attend(tasks: Arc<Tasks>, shift: Arc<Shift>) {
    let beat = tasks.options.lease / 3;
    let beating = async {
        loop {
            let last = Moment::now();
            while let Some(left) = beat.checked_sub(last.elapsed()) {
                tokio::time::sleep(left.min(LOOK_EVERY)).await;
            }
            shift.beat.send_replace(());
        }
    };
    let (began, last_outage, proof) = (Instant::now(), None, None);
    let recovery =
        Recovery { tasks: tasks.clone(), shift: shift.clone(), began, last_outage, proof, dead_before: 0 };
    let is_over = async {
        tokio::select! {
            () = recovery.run() => {}
            () = tasks.watchers.poll(&tasks.store, beat.max(LEAST_WATCH_GAP)) => {}
            () = shift.until(Stage::Closing) => {}
        }
        shift.until_idle().await;
    };
    tokio::select! { () = beating => {}, () = is_over => {} }
}

impl Recovery {
    async fn run(mut self) {
        loop {
            if self.take_up_all().await.is_err() {
                (self.last_outage, self.proof) = (Some(Instant::now()), None);
            }
            _ = tokio::time::timeout(LOOK_EVERY, self.shift.has_work.notified()).await;
        }
    }

    async fn take_up_all(&mut self) -> store::Result<()> {
        if let Some((written, _)) = self.proof.take_if(|(_, when)| when.elapsed() >= LAST_CHANCE) {
            self.dead_before = written;
        }
        let mut skipped = 0;
        loop {
            let size = self.shift.free_places().clamp(*PAGE.start(), *PAGE.end());
            let rows = self.tasks.store.overdue_tasks(skipped, size).await?;
            let (is_last_page, mut is_full, mut begun) = (rows.len() < size, false, Vec::new());
            for row in rows {
                let taking = if self.is_free(&row).await? { self.take_up(row) } else { Taking::Skipped };
                match taking {
                    Taking::Begun(written) => begun.push(written),
                    Taking::Skipped => skipped += 1,
                    Taking::NoPlace => is_full = true,
                }
            }
            // Or the next page would hold the same tasks.
            join_all(begun).await;
            if is_last_page || is_full || self.tasks.store.is_failing() {
                self.shift.set_behind(is_full);
                return Ok(());
            }
        }
    }

    /// Whether the task has no worker. While the store takes no writes every lease runs out, so one that has is
    /// believed only once its worker has had the chance to renew it.
    async fn is_free(&mut self, row: &TaskRow) -> store::Result<bool> {
        let was_let_go = row.due <= row.updated;
        let is_calm = self.last_outage.is_none_or(|outage| outage.elapsed() >= self.tasks.options.lease);
        if was_let_go || !is_calm || self.shift.holds(row.id, row.fence) {
            return Ok(was_let_go);
        }
        if row.due > self.dead_before && self.proof.is_none() {
            self.proof = Some((self.tasks.store.prove_writable().await?, Instant::now()));
        }
        Ok(row.due <= self.dead_before)
    }

    fn take_up(&self, row: TaskRow) -> Taking {
        if is_newer(&row) {
            return Taking::Skipped;
        }
        let (tasks, overdue) = (self.tasks.clone(), Duration::from_millis(row.now.abs_diff(row.due)));
        let (done, written) = oneshot::channel::<()>();
        let Ok(mut record) = Record::read(row.clone()) else {
            let mut task = Task { ttl_ms: tasks.options.ttl.as_millis() as u64, ..Task::default() };
            let error = task.fail(DAMAGED, now());
            tokio::spawn(give_up(tasks, Record { task, row }, Edit::ending_in(&error), done));
            return Taking::Begun(written);
        };
        let definition = tasks.catalog.get(Kind::Tool, &record.task.tool);
        let target = definition.map(|tool| tool.target.clone()).filter(|target| target.task.is_some());
        let is_left_to_others = overdue.min(self.began.elapsed()) < tasks.options.lease * LEASES_FOR_OTHERS;
        let error = match (record.task.take_up(tasks.options.restarts, now()), target) {
            (Err(error), _) => error,
            (Ok(()), Some(target)) => {
                let Some(place) = self.shift.take_place() else { return Taking::NoPlace };
                tokio::spawn(claim(tasks, place, record, target, done));
                return Taking::Begun(written);
            }
            (Ok(()), None) if is_left_to_others || tasks.catalog.is_incomplete.load(SeqCst) => {
                return Taking::Skipped;
            }
            (Ok(()), None) => record.task.fail("No server has the task's tool any more", now()),
        };
        tokio::spawn(give_up(tasks, record, Edit::ending_in(&error), done));
        Taking::Begun(written)
    }
}

async fn give_up(tasks: Arc<Tasks>, mut record: Record, ending: Edit, _done: oneshot::Sender<()>) {
    _ = tasks.save(&mut record, &ending.if_overdue()).await;
}

async fn claim(
    tasks: Arc<Tasks>,
    place: Place,
    mut record: Record,
    target: Arc<Target>,
    done: oneshot::Sender<()>,
) {
    let (id, fence, asked) = (record.row.id, random_number(), Moment::now());
    let saved = tasks.save(&mut record, &Edit::holding(fence).if_overdue()).await;
    drop(done);
    match saved {
        Ok(true) => {}
        Ok(false) => return,
        // It may have landed all the same, and a task that cannot be restarted would then fail without having run.
        Err(_) => match persist(&place.shift, || tasks.find(id, 0)).await.flatten() {
            Some(found) if found.row.fence == fence => record = found,
            _ => return,
        },
    }
    Worker::new(tasks, place, record, None, asked).resume(target).await;
}
