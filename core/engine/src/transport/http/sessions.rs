//! The sessions of legacy HTTP clients, and the streams that each can resume.

use std::collections::{BTreeMap, HashMap};
use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use futures_util::future::join_all;
use parking_lot::Mutex;
use trunnion_protocol::error::RpcError;
use trunnion_protocol::revision::Revision;

use super::negotiate::Accepts;
use super::records::{self, IDLE_PARTS, Seen, Standing};
use super::stream::{Resumption, Stream};
use crate::auth::Caller;
use crate::budget::{Budget, Charge};
use crate::call::{Origin, Sink as _};
use crate::limit::Account;
use crate::relay::Change;
use crate::server::{Connection, Engine};
use crate::store::{self, Mark};
use crate::system::{random_bytes, random_number};

/// An ended stream can be resumed for this long, unless room runs short.
const RESUMABLE_FOR: Duration = Duration::from_secs(300);
const MAX_DELIVERED_STREAMS: usize = 256;
/// How many sessions are compared with their records at a time.
const RECONCILED_AT_ONCE: usize = 256;
const ID_BYTES: usize = 24;
/// A handshake of up to this size is bounded by `limits.sessions` alone.
const USUAL_HANDSHAKE_BYTES: usize = 4 << 10;
const RECONCILE_EVERY: Duration = Duration::from_secs(10);
const SWEEP_EVERY: Duration = Duration::from_secs(5);
/// A flood of `initialize` at the limit causes a sweep no more often than this, and for a tenth of the time at most.
const LEAST_SWEEP_GAP: Duration = Duration::from_millis(20);
/// After counting the store's sessions, a replica may begin this part of those that there was room for uncounted.
const UNCOUNTED_PARTS: usize = 32;
const RECOUNT_AFTER: Duration = Duration::from_secs(1);

pub(super) struct Sessions {
    engine: Arc<Engine>,
    origin: Arc<Origin>,
    /// By their digests.
    open: Mutex<HashMap<String, Arc<Session>>>,
    /// When the next sweep for room may be.
    next_sweep: Mutex<Instant>,
    /// How many more may begin without a count, and until when.
    uncounted: Mutex<(usize, Instant)>,
    /// What all streams may keep for resuming: as much again as `limits.buffered_bytes`.
    replay: Arc<Budget>,
    /// As much again, for handshakes of an unusual size.
    handshakes: Arc<Budget>,
}

pub(super) struct Session {
    pub id: String,
    /// Of the id and the owner. The store and the other replicas know only this.
    pub digest: String,
    pub connection: Connection,
    /// The stream that a plain GET reads, for news of changes.
    pub news: Arc<Stream>,
    pub seen: tokio::sync::Mutex<Seen>,
    /// Tells this replica's copy of the session, and its streams, from the others'.
    copy: i64,
    state: Mutex<State>,
}

struct State {
    uses: usize,
    last_used: Instant,
    /// The copy that delivers news.
    listener: i64,
    /// Its place among its owner's sessions, and the account that counts them.
    turn: Option<(Arc<Account>, Charge)>,
    large_handshake: Option<Charge>,
    streams_made: u64,
    resumable: BTreeMap<u64, Arc<Stream>>,
}

/// Keeps a session from expiring.
pub(super) struct SessionUse(Arc<Session>);

impl Sessions {
    pub fn new(engine: Arc<Engine>, origin: Arc<Origin>) -> Self {
        let [replay, handshakes] = [(); 2].map(|()| Budget::new(engine.config.limits.buffered_bytes));
        let (next_sweep, uncounted) = (Mutex::new(Instant::now()), Mutex::new((0, Instant::now())));
        Self { engine, origin, open: Mutex::default(), next_sweep, uncounted, replay, handshakes }
    }

    /// A new session, which is still to be initialized by a handshake of at most this size.
    pub fn begin(&self, caller: &Caller, handshake_bytes: usize) -> Result<SessionUse, RpcError> {
        let session = self.copy_of(BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<ID_BYTES>()), caller);
        self.make_room_for_handshake(&session, handshake_bytes)?;
        self.keep(&session, caller).map(|()| session)
    }

    fn make_room_for_handshake(&self, session: &Session, bytes: usize) -> Result<(), RpcError> {
        if bytes > USUAL_HANDSHAKE_BYTES
            && !session.state.lock().large_handshake.insert(self.handshakes.charge(0)).grow(bytes)
        {
            return Err(RpcError::at_capacity("limits.buffered_bytes"));
        }
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.open.lock().len()
    }

    /// Nobody finds it, and it takes no place, until it is kept.
    pub fn copy_of(&self, id: String, caller: &Caller) -> SessionUse {
        let copy = if self.engine.store.is_shared() { random_number() } else { 0 };
        let (number, budget) = (copy.cast_unsigned(), self.replay.clone());
        let news = Stream::new(Accepts::BOTH, Some(Resumption { number, polls: false, budget }));
        let resumable = BTreeMap::from([(number, news.clone())]);
        let state = State {
            uses: 0,
            last_used: Instant::now(),
            listener: copy,
            turn: None,
            large_handshake: None,
            streams_made: number,
            resumable,
        };
        let mut connection = match self.engine.envelopes {
            // A GET holds no envelope, so nobody can read the news.
            Some(_) => Connection::enveloped(self.engine.clone(), None),
            None => Connection::new(self.engine.clone(), news.clone()),
        };
        let digest = digest(&id, caller);
        connection.shared_as = self.engine.store.is_shared().then(|| digest.clone());
        SessionUse::of(Arc::new(Session {
            digest,
            id,
            connection,
            news,
            seen: Default::default(),
            copy,
            state: Mutex::new(state),
        }))
    }

    pub fn keep(&self, session: &SessionUse, caller: &Caller) -> Result<(), RpcError> {
        let limit = self.engine.config.limits.sessions;
        let account = caller.grant.as_ref().map(|grant| &grant.account);
        let is_full = self.count() >= limit || account.is_some_and(|account| account.sessions.is_spent());
        if is_full && Instant::now() >= *self.next_sweep.lock() {
            self.sweep();
        }
        let mut open = self.open.lock();
        if open.len() >= limit {
            return Err(RpcError::at_capacity("limits.sessions"));
        }
        if let Some(account) = account {
            let turn = account
                .sessions
                .take_one()
                .ok_or_else(|| RpcError::at_capacity("limits.sessions_per_principal"))?;
            session.state.lock().turn = Some((account.clone(), turn));
        }
        // Two requests may have restored a session at once.
        open.entry(session.digest.clone()).or_insert_with(|| session.0.clone());
        Ok(())
    }

    /// To anyone but its owner, a session does not exist.
    pub fn find(&self, id: &str, caller: &Caller) -> Option<SessionUse> {
        let session = self.open.lock().get(&digest(id, caller)).cloned()?;
        if session.has_expired(self.engine.config.limits.session_idle) {
            self.end(&session);
            return None;
        }
        session.connection.set_caller(caller);
        Some(SessionUse::of(session))
    }

    /// Before a request, brings this replica's copy of a shared session up to date, or makes one.
    pub async fn load(&self, id: &str, caller: &Caller) -> Result<(), RpcError> {
        if !self.engine.store.is_shared() || id.len() != ID_BYTES / 3 * 4 {
            return Ok(());
        }
        if self.find(id, caller).is_none() {
            let copy = self.copy_of(id.to_owned(), caller);
            if records::restore(&self.engine, &copy, &self.origin, caller).await? {
                let said = copy.connection.peer.handshake.get();
                self.make_room_for_handshake(
                    &copy,
                    said.map_or(0, |said| said.capabilities.len() + said.client_info.len()),
                )?;
                self.keep(&copy, caller)?;
            }
        }
        if let Some(session) = self.find(id, caller) {
            self.reconcile(&session, true).await;
        }
        Ok(())
    }

    /// After a request, records what it changed.
    pub async fn save(&self, session: &Session) {
        if self.engine.store.is_shared() && records::has_unsaved_changes(session).await {
            self.reconcile(session, true).await;
        }
    }

    /// Whether the replicas together are known to have `limits.sessions`. A count reads every session, so far from
    /// the limit one serves for many.
    pub async fn is_full_everywhere(&self) -> bool {
        let store = &self.engine.store;
        if store.is_failing() || self.take_uncounted() {
            return false;
        }
        let Ok(count) = store.count_sessions().await else { return false };
        let room = self.engine.config.limits.sessions.saturating_sub(count);
        *self.uncounted.lock() = (room / UNCOUNTED_PARTS, Instant::now() + RECOUNT_AFTER);
        room == 0
    }

    fn take_uncounted(&self) -> bool {
        let (left, until) = &mut *self.uncounted.lock();
        let is_taken = *left > 0 && Instant::now() < *until;
        *left -= usize::from(is_taken);
        is_taken
    }

    /// Ends a session on every replica.
    pub async fn delete(&self, session: &Session) -> store::Result<()> {
        if self.engine.store.is_shared() {
            self.engine.store.delete_session(&session.digest).await?;
            self.engine.relay.publish_now(Change::Session(session.digest.clone())).await;
        }
        self.end(session);
        Ok(())
    }

    async fn reconcile(&self, session: &Session, is_in_use: bool) {
        let is_possible = !self.engine.store.is_failing() && session.connection.legacy_revision().is_some();
        if is_possible && records::reconcile(&self.engine, session, is_in_use).await == Ok(Standing::Ended) {
            self.end(session);
        }
    }

    /// Ends this replica's copy.
    pub fn end(&self, session: &Session) {
        session.state.lock().turn = None;
        self.open.lock().remove(&session.digest);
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
        let is_shared = self.engine.store.is_shared();
        let part = (self.engine.config.limits.session_idle / IDLE_PARTS).max(LEAST_SWEEP_GAP);
        let sweeping = async {
            loop {
                tokio::time::sleep(SWEEP_EVERY).await;
                self.sweep();
            }
        };
        let prolonging = async {
            loop {
                tokio::time::sleep(part.min(RECONCILE_EVERY)).await;
                for some in self.all().chunks(RECONCILED_AT_ONCE) {
                    join_all(some.iter().map(|session| self.look_after(session))).await;
                }
            }
        };
        let mut changes = self.engine.changed_sessions.subscribe();
        let following = async {
            loop {
                let Ok((digest, stray, _until_done)) = changes.recv().await else { continue };
                let changed = self.open.lock().get(&digest).cloned();
                match (changed, stray) {
                    (Some(session), Some(stray)) => session.connection.receive_stray(&stray),
                    (Some(session), None) => self.reconcile(&session, false).await,
                    (None, _) => {}
                }
            }
        };
        tokio::select! { () = sweeping => {}, () = prolonging, if is_shared => {}, () = following, if is_shared => {} }
    }

    /// Keeps the record of a session in long use alive, and saves what could not be saved before.
    async fn look_after(&self, session: &Session) {
        let is_in_use = session.is_in_use();
        if is_in_use || records::has_unsaved_changes(session).await {
            self.reconcile(session, is_in_use).await;
        }
    }

    fn sweep(&self) {
        let began = Instant::now();
        *self.next_sweep.lock() = began + LEAST_SWEEP_GAP;
        for session in self.all() {
            if session.has_expired(self.engine.config.limits.session_idle) {
                self.end(&session);
            } else {
                session.state.lock().forget_streams(self.replay.is_spent());
            }
        }
        *self.next_sweep.lock() = began + LEAST_SWEEP_GAP.max(10 * began.elapsed());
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

    pub fn listener(&self) -> i64 {
        self.state.lock().listener
    }

    pub fn set_listener(&self, copy: i64) {
        self.state.lock().listener = copy;
        self.news.mute(copy != self.copy);
    }

    /// Has this replica deliver the news, and no other.
    pub fn listen_here(&self) {
        self.set_listener(self.copy);
    }

    fn is_in_use(&self) -> bool {
        !self.connection.peer.is_idle() || self.state.lock().uses > 0
    }

    fn has_expired(&self, idle: Duration) -> bool {
        let is_in_use = self.is_in_use();
        let mut state = self.state.lock();
        if is_in_use {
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

fn digest(id: &str, caller: &Caller) -> String {
    let owner = caller.principal().map(|principal| principal.mark());
    BASE64_URL_SAFE_NO_PAD.encode(Mark::of(&[id.as_bytes(), owner.as_ref().map_or(&[], Mark::as_ref)]))
}
