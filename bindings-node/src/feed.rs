//! How the audit trail and the log reach JavaScript: the engine's thread waits for each parcel's delivery.
//!
//! So a backlog stays in the engine, which bounds it. A feed is apart from the server's events, whose wake
//! can depend on a runtime that is itself waiting for the last parcel.

use std::cell::Cell;
use std::io::Write as _;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use napi::Result;
use napi::bindgen_prelude::{Function, Unknown};
use napi_derive::napi;
use trunnion::host::{self, Level, Queue, json};

use crate::engine::Engine;
use crate::events::Waker;
use crate::waiting::off_the_loop;

struct Parcel {
    text: String,
    /// Dropping it also lets the engine's thread go on.
    receipt: mpsc::Sender<()>,
}

#[napi]
pub struct Feed {
    parcels: Arc<Queue<Parcel>>,
    /// Of the parcel that JavaScript has in hand.
    receipt: Cell<Option<mpsc::Sender<()>>>,
}

#[napi]
impl Feed {
    /// `wake` is called when there is a parcel, and not again until `take` has given nothing.
    #[napi(constructor, catch_unwind)]
    pub fn new(wake: Function<'_, (), Unknown<'static>>) -> Result<Self> {
        let waker = Waker::new(&wake)?;
        Ok(Self { parcels: Queue::new(move || waker.wake()), receipt: Cell::new(None) })
    }

    /// Lets go of the last parcel, and gives the next as JSON. With `wait`, only a closed feed gives none.
    #[napi(catch_unwind)]
    pub fn take(&self, wait: bool) -> Option<String> {
        self.receipt.set(None);
        let Parcel { text, receipt } = self.parcels.pop((!wait).then_some(Duration::ZERO))?;
        self.receipt.set(Some(receipt));
        Some(text)
    }

    /// The parcel in hand has been delivered.
    #[napi(catch_unwind)]
    pub fn confirm(&self) {
        _ = self.receipt.take().map(|receipt| receipt.send(()));
    }

    /// Takes the process's log, as `[level, message]`. An entry that is not confirmed goes to standard error.
    #[napi(catch_unwind)]
    pub fn carry_log(&self) {
        let parcels = self.parcels.clone();
        host::set_logger(Some(Arc::new(move |level: Level, message: &str| {
            let level = level.name();
            if !hand_over(&parcels, format!(r#"["{level}",{}]"#, json::quoted(message))) {
                _ = std::io::stderr().write_all(format!("trunnion: {level}: {message}\n").as_bytes());
            }
        })));
    }

    /// Closes the feed when the log has no more, or after the engine's brief wait for that.
    #[napi(catch_unwind)]
    pub fn close_after_log(&self) -> Result<()> {
        let parcels = self.parcels.clone();
        off_the_loop(move || {
            host::flush_log();
            parcels.close();
        })
    }
}

impl Drop for Feed {
    fn drop(&mut self) {
        self.parcels.close();
        self.parcels.drain();
    }
}

#[napi]
impl Engine {
    /// Each parcel is an array of events.
    #[napi(catch_unwind)]
    pub fn set_audit_sink(&self, feed: &Feed) {
        let parcels = feed.parcels.clone();
        let sink = move |events: &[String]| _ = hand_over(&parcels, format!("[{}]", events.join(",")));
        self.host.set_audit_sink(Box::new(sink));
    }
}

#[napi(catch_unwind)]
pub fn log_error(message: String) {
    host::log_error(&message);
}

/// Sends the log to standard error again.
#[napi(catch_unwind)]
pub fn reset_logger() {
    host::set_logger(None);
}

/// Waits until JavaScript has done with `text`, or is gone. Tells whether it confirmed the delivery.
fn hand_over(parcels: &Queue<Parcel>, text: String) -> bool {
    let (receipt, confirmed) = mpsc::channel();
    let is_open = parcels.push(Parcel { text, receipt }).is_ok();
    is_open && confirmed.recv().is_ok()
}
