//! The work that goes on beside requests while anything is served: tasks, the relay, and sweeping the store.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinHandle;
use trunnion_protocol::task::TaskId;

use super::Engine;
use crate::error::SetupError;
use crate::later::block_on;
use crate::relay::{Change, Source};
use crate::subscriptions::Hearers;
use crate::tasks::Shift;

/// How long news waits for a session to be brought up to date.
const SESSION_PATIENCE: Duration = Duration::from_secs(1);
const SWEEP_EVERY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Duty {
    /// The transports that are open, each with its runtime until it begins to stop.
    runs: BTreeMap<u64, Option<Handle>>,
    shift: Option<Arc<Shift>>,
    /// Dropping the sender stops the relay and the sweep.
    upkeep: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Engine {
    pub(super) fn is_serving(&self) -> bool {
        !self.duty.lock().runs.is_empty()
    }

    /// Gives the transport's number.
    pub(super) fn enlist(&self, runtime: &Handle) -> Result<u64, SetupError> {
        self.auth.check_usable()?;
        let (run, mut duty) = (self.scheduler.next_serial(), self.duty.lock());
        duty.runs.insert(run, Some(runtime.clone()));
        let started = self.start_what_is_due(&mut duty, self.catalog.offers_tasks());
        started.inspect_err(|_| _ = duty.runs.remove(&run)).map(|()| run)
    }

    /// For a tool that can be a task, which may be the first.
    pub fn prepare_for_tasks(&self) -> Result<(), SetupError> {
        self.start_what_is_due(&mut self.duty.lock(), true)
    }

    /// The transport begins to stop. If it is the last, gives the tasks' shift, which is then its to end.
    pub(super) fn stand_down(&self, run: u64) -> Option<Arc<Shift>> {
        let mut duty = self.duty.lock();
        duty.runs.get_mut(&run)?.take()?;
        match duty.runs.values().rev().flatten().next().cloned() {
            Some(runtime) => duty.shift.iter().for_each(|shift| shift.run_handlers_on(runtime.clone())),
            None => return duty.shift.take(),
        }
        None
    }

    /// The transport has closed, and what was recorded of it is written. The last waits until the others have been told of this process's changes.
    pub(super) fn discharge(&self, run: u64) {
        let mut duty = self.duty.lock();
        duty.runs.remove(&run);
        if duty.runs.is_empty()
            && let Some((stop, stopped)) = duty.upkeep.take()
        {
            drop(stop);
            _ = block_on(stopped);
        }
        drop(duty);
        self.observers.flush();
    }

    fn start_what_is_due(&self, duty: &mut Duty, has_tasks: bool) -> Result<(), SetupError> {
        let Some(handlers) = duty.runs.values().rev().flatten().next().cloned() else { return Ok(()) };
        if !has_tasks && !self.store.is_shared() {
            return Ok(());
        }
        if duty.upkeep.is_none() {
            self.store.check()?;
        }
        let runtime = self.store.runtime().map_err(|fault| SetupError::io("open the store", fault))?;
        duty.upkeep.get_or_insert_with(|| {
            let (stop, stopped) = oneshot::channel();
            (stop, runtime.spawn(self.upkeep(stopped)))
        });
        if has_tasks && duty.shift.is_none() {
            duty.shift = Some(self.tasks.begin_shift(&runtime, handlers));
        }
        Ok(())
    }

    fn upkeep(&self, stop: oneshot::Receiver<()>) -> impl Future<Output = ()> + Send + use<> {
        let (store, tasks) = (self.store.clone(), self.tasks.clone());
        let (subscriptions, sessions) = (self.subscriptions.clone(), self.changed_sessions.clone());
        let receive = move |change, source| {
            let to = if source == Source::Own { Hearers::Sessions } else { Hearers::All };
            let (until_done, mut done) = mpsc::channel(1);
            match change {
                Change::List(list) => subscriptions.list_changed(list, to),
                Change::Resource(uri) => subscriptions.resource_updated(&uri, to),
                Change::Task(id) => TaskId::parse(&id).into_iter().for_each(|id| tasks.look_at(id)),
                Change::Session(digest) => _ = sessions.send((digest, None, until_done)),
                Change::Stray { session, message } => _ = sessions.send((session, Some(message), until_done)),
                Change::Missed => subscriptions.news_missed(),
            }
            async move { _ = tokio::time::timeout(SESSION_PATIENCE, done.recv()).await }
        };
        let relaying = self.relay.clone().run(receive, async { _ = stop.await });
        async move {
            let sweeping = async {
                loop {
                    tokio::time::sleep(SWEEP_EVERY).await;
                    _ = store.sweep().await;
                }
            };
            tokio::select! { () = relaying => {}, () = sweeping => {} }
        }
    }
}
