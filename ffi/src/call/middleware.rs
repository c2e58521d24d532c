//! The hooks that stand before every handler.

use std::sync::{Arc, OnceLock};

use super::{Binding, Call};
use crate::boundary::status::TRUNNION_INVALID_ARGUMENT;

/// A list that only grows, so that a call reads it without a lock.
#[derive(Default)]
pub struct Middleware(OnceLock<Box<(Binding, Middleware)>>);

impl Middleware {
    pub fn add(&self, hook: Binding) {
        let (mut end, mut link) = (self, Box::new((hook, Self::default())));
        while let Err(unplaced) = end.0.set(link) {
            (end, link) = (&end.0.wait().1, unplaced);
        }
    }

    /// Runs the hooks in order, and tells whether the call should go on to its handler.
    pub(super) fn admits(&self, call: &Arc<Call>) -> bool {
        std::iter::successors(self.0.get(), |link| link.1.0.get()).all(|link| {
            call.state.lock().is_in_middleware = true;
            link.0.run(call);
            // It may have been a refusal that failed, as one does whose text was cut inside a character.
            if call.state.lock().has_failed_to_answer {
                call.fail_with(TRUNNION_INVALID_ARGUMENT);
            }
            if call.inner.cancel_reason().is_some() {
                _ = call.inner.complete(super::NOTHING);
            }
            let mut state = call.state.lock();
            let goes_on = !state.was_suspended && !call.inner.is_complete();
            if goes_on {
                (state.is_in_middleware, state.faults, state.blocks) = (false, Vec::new(), String::new());
            }
            goes_on
        })
    }
}
