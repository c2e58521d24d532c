//! The sessions of legacy HTTP clients, and the streams that each can resume.

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use parking_lot::Mutex;
use trunnion_protocol::error::RpcError;
use trunnion_protocol::revision::Revision;

use super::negotiate::Accepts;
use super::stream::{Resumption, Stream};
use crate::budget::Budget;
use crate::call::Sink as _;
use crate::server::{Connection, Engine};
use crate::system::random_bytes;

/// An ended stream can be resumed for this long, unless room runs short.
const RESUMABLE_FOR: Duration = Duration::from_secs(300);
const MAX_DELIVERED_STREAMS: usize = 256;
const SWEEP_EVERY: Duration = Duration::from_secs(5);
/// A flood of `initialize` at the limit causes a sweep no more often than this.
const LEAST_SWEEP_GAP: Duration = Duration::from_millis(20);

pub(super) struct Sessions {
    engine: Arc<Engine>,
    open: Mutex<HashMap<String, Arc<Session>>>,
    last_sweep: Mutex<Instant>,
    /// What all streams may keep for resuming: as much again as `limits.buffered_bytes`.
    replay: Arc<Budget>,
}

pub(super) struct Session {
    pub id: String,
    pub connection: Connection,
    /// The stream that a plain GET reads, for news of changes.
    pub news: Arc<Stream>,
    state: Mutex<State>,
}

struct State {
    uses: usize,
    last_used: Instant,
    streams_made: u64,
    resumable: BTreeMap<u64, Arc<Stream>>,
}

/// Keeps a session from expiring.
pub(super) struct SessionUse(Arc<Session>);

impl Sessions {
    pub fn new(engine: Arc<Engine>) -> Self {
        let replay = Budget::new(engine.config.limits.buffered_bytes);
        Self { engine, open: Mutex::default(), last_sweep: Mutex::new(Instant::now()), replay }
    }

    /// A session that nobody can find until it is [kept](Self::keep).
    pub fn draft(&self) -> SessionUse {
        let news = Stream::new(
            Accepts::BOTH,
            Some(Resumption { number: 0, polls: false, budget: self.replay.clone() }),
        );
        let resumable = BTreeMap::from([(0, news.clone())]);
        SessionUse::of(Arc::new(Session {
            id: BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<24>()),
            connection: Connection::new(self.engine.clone(), news.clone()),
            news,
            state: Mutex::new(State { uses: 0, last_used: Instant::now(), streams_made: 0, resumable }),
        }))
    }

    pub fn keep(&self, session: &SessionUse) -> Result<(), RpcError> {
        let limit = self.engine.config.limits.sessions;
        if self.open.lock().len() >= limit && self.last_sweep.lock().elapsed() >= LEAST_SWEEP_GAP {
            self.sweep();
        }
        let mut open = self.open.lock();
        if open.len() >= limit {
            return Err(RpcError::at_capacity("limits.sessions"));
        }
        open.insert(session.id.clone(), session.0.clone());
        Ok(())
    }

    pub fn find(&self, id: &str) -> Option<SessionUse> {
        let session = self.open.lock().get(id).cloned()?;
        if session.has_expired(self.engine.config.limits.session_idle) {
            self.end(&session);
            return None;
        }
        Some(SessionUse::of(session))
    }

    pub fn end(&self, session: &Session) {
        self.open.lock().remove(&session.id);
        session.connection.close();
        session.news.finish(None);
    }

    /// A stream for the answer to one POST.
    pub fn stream(&self, session: &Session, accepts: Accepts) -> Arc<Stream> {
        let polls = session.connection.legacy_revision().is_some_and(Revision::has_stream_polling);
        let mut state = session.state.lock();
        state.streams_made += 1;
        Stream::new(
            accepts,
            Some(Resumption { number: state.streams_made, polls, budget: self.replay.clone() }),
        )
    }

    /// Ends the streams of news, so that their connections can close.
    pub fn end_news(&self) {
        self.all().iter().for_each(|session| session.news.finish(None));
    }

    pub async fn sweep_for_ever(&self) {
        loop {
            tokio::time::sleep(SWEEP_EVERY).await;
            self.sweep();
        }
    }

    fn sweep(&self) {
        *self.last_sweep.lock() = Instant::now();
        for session in self.all() {
            if session.has_expired(self.engine.config.limits.session_idle) {
                self.end(&session);
            } else {
                session.state.lock().forget_streams(self.replay.is_spent());
            }
        }
    }

    fn all(&self) -> Vec<Arc<Session>> {
        self.open.lock().values().cloned().collect()
    }
}

impl Session {
    /// Makes a stream resumable. That is of use only once the client has one of its events' ids.
    pub fn remember(&self, stream: &Arc<Stream>) {
        if let Some(resumption) = &stream.resumption {
            let mut state = self.state.lock();
            if state.resumable.len().is_multiple_of(MAX_DELIVERED_STREAMS) || resumption.budget.is_spent() {
                state.forget_streams(resumption.budget.is_spent());
            }
            state.resumable.insert(resumption.number, stream.clone());
        }
    }

    pub fn recall(&self, number: u64) -> Option<Arc<Stream>> {
        self.state.lock().resumable.get(&number).cloned()
    }

    fn has_expired(&self, idle: Duration) -> bool {
        let has_calls = !self.connection.peer.is_idle();
        let mut state = self.state.lock();
        if state.uses > 0 || has_calls {
            state.last_used = Instant::now();
        }
        state.last_used.elapsed() >= idle
    }
}

impl State {
    /// Drops ended streams that are too old, and delivered ones that are too many; all of them if room is short.
    fn forget_streams(&mut self, is_short_of_room: bool) {
        let mut delivered = self.resumable.values().filter(|stream| stream.is_exhausted()).count();
        self.resumable.retain(|_, stream| {
            let is_surplus = delivered > MAX_DELIVERED_STREAMS && stream.is_exhausted();
            delivered -= usize::from(is_surplus);
            stream
                .ended()
                .is_none_or(|when| !is_surplus && !is_short_of_room && when.elapsed() < RESUMABLE_FOR)
        });
    }
}

impl SessionUse {
    fn of(session: Arc<Session>) -> Self {
        session.state.lock().uses += 1;
        Self(session)
    }
}

impl Deref for SessionUse {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.0
    }
}

impl Drop for SessionUse {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.uses -= 1;
        state.last_used = Instant::now();
    }
}
