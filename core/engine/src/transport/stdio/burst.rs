//! The lines of one read, whose answers are written together.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use trunnion_protocol::outgoing::Reply;

use super::outbox::Outbox;
use crate::call::Sink;

pub(super) struct Burst {
    pub outbox: Arc<Outbox>,
    unfinished: AtomicUsize,
}

impl Burst {
    /// The reader finishes it too, when it has handed over all of the lines.
    pub fn begin(outbox: &Arc<Outbox>) -> Arc<Self> {
        Arc::new(Self { outbox: outbox.clone(), unfinished: AtomicUsize::new(1) })
    }

    /// For one more line, which must be finished.
    pub fn join(self: &Arc<Self>) -> Arc<Self> {
        self.unfinished.fetch_add(1, SeqCst);
        self.clone()
    }

    pub fn finish_with(&self, line: Option<&str>) {
        self.outbox.answer(line, || self.unfinished.fetch_sub(1, SeqCst) > 1);
    }
}

impl Sink for Burst {
    fn notify(&self, message: String) -> bool {
        self.outbox.notify(message)
    }

    fn announce(&self, message: String) -> bool {
        self.outbox.announce(message)
    }

    fn finish(&self, reply: Option<Reply>) {
        self.finish_with(reply.as_ref().map(|reply| reply.text.as_str()));
    }

    fn is_behind(&self) -> bool {
        self.outbox.is_behind()
    }

    fn is_congested(&self) -> bool {
        self.outbox.is_congested()
    }
}
