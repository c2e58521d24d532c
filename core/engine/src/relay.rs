//! Telling the server's other processes what has changed, through the store.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use trunnion_protocol::error::RpcError;
use trunnion_protocol::method::List;

use crate::store::{self, Store};
use crate::system::random_number;

/// Changes beyond this many waiting bytes are replaced by `Change::Missed`.
const MAX_TRAY_BYTES: usize = 4 << 20;
/// Clients decide what is forwarded, so it gets no more of the store than this in a second.
const FORWARDED_BYTES: u32 = 1 << 20;
const MAX_FORWARDED_BYTES: usize = MAX_TRAY_BYTES / 2;
/// Messages above this size have an allowance of their own, so that they cannot hold up the usual ones.
const USUAL_FORWARDED_BYTES: usize = 16 << 10;
const CHANGE_OVERHEAD: usize = 64;
/// Changes this close together share a row.
const GATHERING: Duration = Duration::from_millis(10);
const RETRY_AFTER: Duration = Duration::from_millis(500);

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Change {
    List(List),
    Resource(String),
    Task(String),
    /// By the digest of its id.
    Session(String),
    /// A legacy client's response or cancellation, which reached a replica that does not hold its request.
    Stray {
        session: String,
        message: String,
    },
    /// Some changes have been lost.
    Missed,
}

/// Whose change it is. This process's own come back once all that the others did before them has been received.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Source {
    Own,
    Other,
}

pub(crate) struct Relay {
    store: Arc<Store>,
    /// Tells this process's own rows from the others'. It is drawn late, because a server may fork before it starts.
    sender: LazyLock<i64>,
    unsent: Tray,
    own: Tray,
    /// For usual messages and for large ones, when all that has been forwarded will have been paid for.
    forwarded: Mutex<[Instant; 2]>,
}

/// Changes that wait their turn, with repeats merged.
#[derive(Default)]
struct Tray {
    /// With their size. `None` while the relay is not running.
    changes: Mutex<Option<(BTreeSet<Change>, usize)>>,
    filled: Notify,
}

#[derive(Serialize, Deserialize)]
struct Row<C> {
    sender: i64,
    changes: C,
}

impl Change {
    fn bytes(&self) -> usize {
        CHANGE_OVERHEAD
            + match self {
                Self::Resource(text) | Self::Stray { message: text, .. } => text.len(),
                _ => 0,
            }
    }
}

impl Tray {
    /// Tells whether there was room.
    fn offer(&self, change: Change) -> bool {
        let Some((changes, held)) = &mut *self.changes.lock() else { return true };
        let bytes = change.bytes();
        if change != Change::Missed && *held + bytes > MAX_TRAY_BYTES {
            return false;
        }
        if changes.insert(change) {
            *held += bytes;
        }
        self.filled.notify_one();
        true
    }

    fn put(&self, change: Change) {
        if !self.offer(change) {
            self.offer(Change::Missed);
        }
    }

    /// What is taken keeps its room until `settle`, so that it can come back.
    fn take(&self) -> BTreeSet<Change> {
        self.changes.lock().as_mut().map(|(changes, _)| std::mem::take(changes)).unwrap_or_default()
    }

    fn settle(&self, mut coming_back: BTreeSet<Change>) {
        let Some((changes, held)) = &mut *self.changes.lock() else { return };
        changes.append(&mut coming_back);
        *held = changes.iter().map(Change::bytes).sum();
        if !changes.is_empty() {
            self.filled.notify_one();
        }
    }
}

impl Relay {
    pub fn new(store: Arc<Store>) -> Arc<Self> {
        let (unsent, own) = Default::default();
        Arc::new(Self {
            store,
            sender: LazyLock::new(random_number),
            unsent,
            own,
            forwarded: Mutex::new([Instant::now(); 2]),
        })
    }

    pub fn publish(&self, change: Change) {
        self.unsent.put(change);
    }

    /// Passes a session's message to the replica that is waiting for it.
    pub fn forward(&self, session: &str, message: &str) -> Result<(), RpcError> {
        if message.len() > MAX_FORWARDED_BYTES {
            let cure = "This is too large to pass between replicas; route requests by Mcp-Session-Id";
            return Err(RpcError::invalid_request(cure).with_status(413));
        }
        let (now, second) = (Instant::now(), Duration::from_secs(1));
        let paid = &mut self.forwarded.lock()[usize::from(message.len() > USUAL_FORWARDED_BYTES)];
        if *paid > now + second {
            return Err(RpcError::at_capacity("limit on messages that pass between replicas"));
        }
        let stray = Change::Stray { session: session.into(), message: message.into() };
        *paid = now.max(*paid) + second * stray.bytes() as u32 / FORWARDED_BYTES;
        let is_taken = self.unsent.offer(stray);
        is_taken.then_some(()).ok_or_else(|| RpcError::unavailable("Too many messages wait for the store"))
    }

    /// Publishes a change that this process receives too, in its turn.
    pub fn broadcast(&self, change: Change) {
        self.own.put(change.clone());
        self.unsent.put(change);
    }

    /// Publishes a change ahead of all that is done anywhere after this has ended.
    pub async fn publish_now(&self, change: Change) {
        if self.append(&BTreeSet::from([change.clone()])).await.is_err() {
            self.publish(change);
        }
    }

    /// Passes changes both ways until `stop` ends. Changes are taken from now on.
    pub fn run<F: Future<Output = ()> + Send>(
        self: Arc<Self>,
        receive: impl Fn(Change, Source) -> F + Send + Sync,
        stop: impl Future<Output = ()> + Send,
    ) -> impl Future<Output = ()> + Send {
        let is_alone = self.store.is_in_memory();
        self.set_open(!is_alone);
        async move {
            tokio::select! { () = self.keep_sending(stop) => {}, () = self.keep_receiving(&receive), if !is_alone => {} }
            self.set_open(false);
        }
    }

    fn set_open(&self, is_open: bool) {
        [&self.unsent, &self.own]
            .iter()
            .for_each(|tray| *tray.changes.lock() = is_open.then(Default::default));
    }

    async fn keep_sending(&self, stop: impl Future<Output = ()>) {
        let mut stop = std::pin::pin!(stop);
        loop {
            tokio::select! { () = self.unsent.filled.notified() => {}, () = &mut stop => break }
            let pause = if self.send().await { GATHERING } else { RETRY_AFTER };
            tokio::select! { () = tokio::time::sleep(pause) => {}, () = &mut stop => break }
        }
        if !self.store.is_failing() {
            self.send().await;
        }
    }

    async fn keep_receiving<F: Future<Output = ()>>(&self, receive: &impl Fn(Change, Source) -> F) {
        let mut last = None;
        loop {
            let own = self.own.take();
            self.own.settle(BTreeSet::new());
            if own.is_empty() || !self.store.is_failing() {
                _ = self.catch_up(&mut last, receive).await;
            }
            for change in own {
                receive(change, Source::Own).await;
            }
            tokio::select! { () = self.store.pause_for_events() => {}, () = self.own.filled.notified() => {} }
        }
    }

    /// Tells whether nothing is left over.
    async fn send(&self) -> bool {
        let changes = self.unsent.take();
        let is_sent = changes.is_empty() || self.append(&changes).await.is_ok();
        self.unsent.settle(if is_sent { BTreeSet::new() } else { changes });
        is_sent
    }

    async fn append(&self, changes: &BTreeSet<Change>) -> store::Result<()> {
        self.store
            .append_event(serde_json::to_string(&Row { sender: *self.sender, changes }).unwrap_or_default())
            .await
    }

    async fn catch_up<F: Future<Output = ()>>(
        &self,
        last: &mut Option<i64>,
        receive: &impl Fn(Change, Source) -> F,
    ) -> store::Result<()> {
        let newest = self.store.last_event().await?;
        let last = last.get_or_insert(newest);
        // The database has been put back to an earlier state.
        if newest < *last {
            *last = newest;
            receive(Change::Missed, Source::Other).await;
        }
        while *last < newest {
            let rows = self.store.events_after(*last).await?;
            let Some((first, _)) = rows.first() else { break };
            if *first > *last + 1 {
                receive(Change::Missed, Source::Other).await;
            }
            for (number, row) in rows {
                *last = number;
                // A newer release may tell of changes that this one does not know.
                let row = serde_json::from_str::<Row<Vec<serde_json::Value>>>(&row).ok();
                let changes =
                    row.filter(|row| row.sender != *self.sender).into_iter().flat_map(|row| row.changes);
                let changes: Vec<Change> =
                    changes.filter_map(|change| serde_json::from_value(change).ok()).collect();
                for change in changes {
                    receive(change, Source::Other).await;
                }
            }
        }
        Ok(())
    }
}
