//! Signed replies on stdio: one for each line and in their order, or at once for a peer that pairs them by correlation.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};

use parking_lot::Mutex;
use trunnion_protocol::envelope::Intent;
use trunnion_protocol::outgoing::Reply;

use super::burst::Burst;
use super::outbox::Outbox;
use crate::call::Sink;
use crate::envelope::{Frames, NO_RESPONSE, ReturnAddress};

/// With this much waiting behind an unanswered line, no input is read and no later line's call starts.
const MAX_HELD_BYTES: usize = 32 << 20;
/// What a place in the order counts as, besides its texts.
const PLACE_BYTES: usize = 256;

pub(super) struct Order {
    outbox: Arc<Outbox>,
    places: Mutex<VecDeque<Place>>,
    /// The number of the first place. It changes only under the lock.
    first: AtomicU64,
    held_bytes: AtomicUsize,
}

struct Place {
    burst: Arc<Burst>,
    address: ReturnAddress,
    intent: Intent,
    content: Option<String>,
}

struct InOrder {
    order: Arc<Order>,
    place: u64,
}

/// One envelope if a response is all that there is, and otherwise a signed stream.
pub(super) struct Correlated {
    burst: Arc<Burst>,
    address: ReturnAddress,
    /// A cancelled request gets nothing. All else that has no response is told so.
    is_request: bool,
    /// Held while sending, so that frames leave in their order.
    progress: Mutex<Progress>,
}

enum Progress {
    Silent,
    Streaming(Frames),
    Ended,
}

impl Order {
    pub fn new(outbox: Arc<Outbox>) -> Arc<Self> {
        let (places, first, held_bytes) = Default::default();
        Arc::new(Self { outbox, places, first, held_bytes })
    }

    pub fn is_backed_up(&self) -> bool {
        self.held_bytes.load(SeqCst) >= MAX_HELD_BYTES
    }

    /// The sink of the next line.
    pub fn take_place(
        self: &Arc<Self>,
        burst: Arc<Burst>,
        address: ReturnAddress,
        intent: Intent,
    ) -> Arc<dyn Sink> {
        let mut places = self.places.lock();
        let place = self.first.load(SeqCst) + places.len() as u64;
        self.held_bytes.fetch_add(PLACE_BYTES + address.bytes(), SeqCst);
        places.push_back(Place { burst, address, intent, content: None });
        Arc::new(InOrder { order: self.clone(), place })
    }

    fn fill(&self, place: u64, content: String) {
        let mut places = self.places.lock();
        self.held_bytes.fetch_add(content.len(), SeqCst);
        places[(place - self.first.load(SeqCst)) as usize].content = Some(content);
        let was_backed_up = self.is_backed_up();
        while let Some(Place { burst, address, intent, content: Some(content) }) =
            places.pop_front_if(|place| place.content.is_some())
        {
            self.first.fetch_add(1, SeqCst);
            self.held_bytes.fetch_sub(PLACE_BYTES + address.bytes() + content.len(), SeqCst);
            burst.finish_with(Some(&address.line(intent, &content)));
        }
        // The writing task starts the calls that were held back.
        if was_backed_up {
            self.outbox.work.notify_one();
        }
    }
}

impl Sink for InOrder {
    fn notify(&self, _: String) -> bool {
        false
    }

    fn finish(&self, reply: Option<Reply>) {
        self.order.fill(self.place, reply.map_or_else(|| NO_RESPONSE.into(), |reply| reply.text));
    }

    fn can_stream(&self) -> bool {
        false
    }

    fn is_congested(&self) -> bool {
        let Order { outbox, first, .. } = &*self.order;
        outbox.is_congested() || (self.order.is_backed_up() && self.place != first.load(SeqCst))
    }
}

impl Correlated {
    pub fn new(burst: Arc<Burst>, address: ReturnAddress, is_request: bool) -> Arc<Self> {
        Arc::new(Self { burst, address, is_request, progress: Mutex::new(Progress::Silent) })
    }
}

impl Sink for Correlated {
    fn notify(&self, message: String) -> bool {
        // Dropped before it has a number, since the stream must have no gap.
        if self.is_congested() {
            return false;
        }
        let mut progress = self.progress.lock();
        if let Progress::Silent = *progress {
            *progress = Progress::Streaming(self.address.stream(false));
        }
        let Progress::Streaming(frames) = &mut *progress else { return false };
        self.burst.outbox.put(&frames.message(&message));
        true
    }

    fn finish(&self, reply: Option<Reply>) {
        let mut progress = self.progress.lock();
        let last = match (std::mem::replace(&mut *progress, Progress::Ended), reply) {
            (Progress::Streaming(mut frames), reply) => {
                reply.iter().for_each(|reply| self.burst.outbox.put(&frames.message(&reply.text)));
                Some(frames.end())
            }
            (_, Some(reply)) => Some(self.address.line(Intent::Result, &reply.text)),
            (_, None) => (!self.is_request).then(|| self.address.line(Intent::Result, NO_RESPONSE)),
        };
        self.burst.finish_with(last.as_deref());
    }

    fn is_congested(&self) -> bool {
        self.burst.outbox.is_congested()
    }
}

/// A session's news has no response, and its stream ends with the session.
impl Drop for Correlated {
    fn drop(&mut self) {
        if let Progress::Streaming(frames) = std::mem::replace(self.progress.get_mut(), Progress::Ended) {
            self.burst.outbox.put(&frames.end());
        }
    }
}
