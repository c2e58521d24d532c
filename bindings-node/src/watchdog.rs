//! Logs a handler that holds the event loop, while it does so.
//!
//! A thread counts its own ticks and not the clock's, so a stopped process or a sleeping machine adds nothing. Where
//! the system tells how long the loop's thread has waited for a processor, that is left out too.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use trunnion::host::{self, Call, Kind};

use crate::events::{Event, Events};
use crate::waiting::off_the_loop;

const TICK: Duration = Duration::from_millis(100);
const TOO_LONG: Duration = Duration::from_secs(1);
/// The thread ends after this many ticks with no handler running, and the next call starts another.
const IDLE_TICKS: u32 = 10;
const MAX_NAMED: usize = 5;
/// Each report is made once, and this many in all.
const MAX_REPORTS: usize = 100;

#[derive(Default)]
pub struct Watchdog(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// Whether the loop has come for an event since the last tick.
    has_turned: bool,
    /// The entry that the loop took last, until it comes for the next event.
    starting: Option<u64>,
    running: HashMap<u64, (Kind, String)>,
    is_watched: bool,
    reported: HashSet<String>,
}

impl Watchdog {
    pub fn turned(&self) {
        let mut state = self.0.lock();
        (state.has_turned, state.starting) = (true, None);
    }

    /// Must be called on the event loop's thread.
    pub fn entered(&self, entry: u64, call: &Call, events: &Events) {
        let mut state = self.0.lock();
        state.starting = Some(entry);
        state.running.insert(entry, (call.kind(), call.name().into()));
        if !state.is_watched {
            let (shared, events) = (Arc::downgrade(&self.0), events.clone());
            let thread = std::fs::read_link("/proc/thread-self").unwrap_or_default();
            let statistics: PathBuf = [Path::new("/proc"), &thread, Path::new("schedstat")].iter().collect();
            state.is_watched = off_the_loop(move || watch(&shared, &events, &statistics)).is_ok();
        }
    }

    pub fn left(&self, entry: u64) {
        self.0.lock().running.remove(&entry);
    }
}

fn watch(shared: &Weak<Mutex<State>>, events: &Events, statistics: &Path) {
    let (mut idle, mut silent, mut waited_before) = (0, 0, Duration::ZERO);
    loop {
        std::thread::sleep(TICK);
        let Some(shared) = shared.upgrade() else { return };
        let mut state = shared.lock();
        let has_turned = std::mem::take(&mut state.has_turned);
        idle = if has_turned || !state.running.is_empty() { 0 } else { idle + 1 };
        if idle == IDLE_TICKS {
            state.is_watched = false;
            return;
        }
        if has_turned || state.running.is_empty() {
            silent = 0;
            continue;
        }
        drop(state);
        silent += 1;
        if silent == 1 {
            waited_before = time_in_run_queue(statistics);
            _ = events.push(Event::Ping);
        } else if TICK * silent > TOO_LONG + time_in_run_queue(statistics).saturating_sub(waited_before) {
            let report = shared.lock().new_report();
            if let Some(report) = report {
                host::log_error(&report);
            }
        }
    }
}

fn time_in_run_queue(statistics: &Path) -> Duration {
    let text = std::fs::read_to_string(statistics).unwrap_or_default();
    Duration::from_nanos(text.split(' ').nth(1).and_then(|field| field.parse().ok()).unwrap_or(0))
}

impl State {
    fn new_report(&mut self) -> Option<String> {
        let label = |(kind, name): &(Kind, String)| format!("{} {name:?}", kind.name());
        let cause = match self.starting.and_then(|entry| self.running.get(&entry)) {
            Some(handler) => format!("{} has held the event loop for over a second", label(handler)),
            // Nothing tells whose code runs after an `await`.
            None => {
                let suspects: BTreeSet<_> = self.running.values().map(label).collect();
                let others = if suspects.len() > MAX_NAMED { " and others" } else { "" };
                let named = suspects.into_iter().take(MAX_NAMED).reduce(|all, one| all + ", " + &one)?;
                format!(
                    "the event loop has been held for over a second by the application's own code, or by \
                     one of these after an await: {named}{others}"
                )
            }
        };
        (self.reported.len() < MAX_REPORTS && self.reported.insert(cause.clone())).then(|| {
            format!(
                "{cause}. All other calls wait. Await an asynchronous function in place of a blocking one \
                 such as execSync, and move long computations to a worker thread"
            )
        })
    }
}
