//! How many of the front's places one upstream's calls may hold, so that one which hangs leaves room for the others.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::config::Config;
use crate::store::Mark;

/// How long a stream's call waits for a place. It holds one at the front meanwhile, which is what must not last.
const PATIENCE: Duration = Duration::from_secs(1);

/// An upstream may take a place while it holds fewer than are free. One alone so gets half, and two a third each.
pub(super) struct Places {
    calls: usize,
    calls_per_principal: usize,
    /// Each upstream's `calls`, which replaces that rule for the whole.
    fixed: Vec<Option<usize>>,
    /// By upstream, for each principal with a call and, under `None`, for the whole.
    held: Mutex<HashMap<Option<Mark>, Vec<usize>>>,
    freed: Notify,
    /// By upstream and owner. Only the first in a queue looks when a place is freed, or each would wake them all.
    queues: Mutex<Queues>,
}

type Queue = tokio::sync::Mutex<()>;
type Queues = HashMap<(usize, Option<Mark>), Weak<Queue>>;

pub(super) struct Place<'p> {
    places: &'p Places,
    upstream: usize,
    owner: Option<Mark>,
}

impl Places {
    /// `None` if nothing is to be shared out.
    pub fn new(config: &Config) -> Option<Self> {
        let fixed: Vec<_> = config.upstream.iter().map(|upstream| upstream.calls).collect();
        let (calls, calls_per_principal) = (config.limits.calls, config.limits.calls_per_principal);
        (fixed != [None]).then(|| Self {
            calls,
            calls_per_principal,
            fixed,
            held: Mutex::default(),
            freed: Notify::new(),
            queues: Mutex::default(),
        })
    }

    /// A burst on one stream `waits`, since it is to be slowed and not refused.
    pub async fn take(&self, upstream: usize, owner: Option<Mark>, waits: bool) -> Option<Place<'_>> {
        let place = self.try_take(upstream, owner);
        if place.is_some() || !waits {
            return place;
        }
        let queue = self.queue(upstream, owner);
        let waiting = async {
            let _first = queue.lock().await;
            loop {
                let freed = self.freed.notified();
                match self.try_take(upstream, owner) {
                    Some(place) => return place,
                    None => freed.await,
                }
            }
        };
        tokio::time::timeout(PATIENCE, waiting).await.ok()
    }

    fn queue(&self, upstream: usize, owner: Option<Mark>) -> Arc<Queue> {
        let mut queues = self.queues.lock();
        queues.get(&(upstream, owner)).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::default();
            queues.retain(|_, other| other.strong_count() > 0);
            queues.insert((upstream, owner), Arc::downgrade(&queue));
            queue
        })
    }

    fn try_take(&self, upstream: usize, owner: Option<Mark>) -> Option<Place<'_>> {
        let mut held = self.held.lock();
        let has_room = |key: Option<Mark>| {
            let (own, all) = held.get(&key).map_or((0, 0), |counts| (counts[upstream], counts.iter().sum()));
            match (key, self.fixed[upstream]) {
                (None, Some(fixed)) => own < fixed,
                (None, None) => own + all < self.calls,
                (Some(_), _) => self.fixed.len() == 1 || own + all < self.calls_per_principal,
            }
        };
        keys(owner).all(has_room).then(|| {
            keys(owner)
                .for_each(|key| held.entry(key).or_insert_with(|| vec![0; self.fixed.len()])[upstream] += 1);
            Place { places: self, upstream, owner }
        })
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let mut held = self.places.held.lock();
        for key in keys(self.owner) {
            let Some(counts) = held.get_mut(&key) else { continue };
            counts[self.upstream] -= 1;
            if counts.iter().all(|&count| count == 0) {
                held.remove(&key);
            }
        }
        self.places.freed.notify_waiters();
    }
}

fn keys(owner: Option<Mark>) -> impl Iterator<Item = Option<Mark>> {
    std::iter::once(None).chain(owner.map(Some))
}
