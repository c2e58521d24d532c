//! A legacy session's record in a shared store, by which any replica can serve it.
//!
//! Each replica keeps a copy, and compares it with the record before and after every request. While the store is
//! away the copy serves alone, and its changes are merged when the store is back.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trunnion_protocol::level::Level;
use trunnion_protocol::revision::Revision;

use super::sessions::Session;
use crate::auth::Caller;
use crate::call::{Handshake, Origin};
use crate::relay::Change;
use crate::server::Engine;
use crate::store::{self, Fault};

/// A record is prolonged once in this part of `limits.session_idle`, and so lives two such parts longer than that.
pub(super) const IDLE_PARTS: u32 = 8;

#[derive(Serialize, Deserialize)]
struct Record {
    revision: String,
    /// JSON text.
    client_info: Box<str>,
    /// JSON text.
    capabilities: Box<str>,
    facts: Facts,
}

/// What can change in a session.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Facts {
    is_initialized: bool,
    log_level: String,
    uris: BTreeSet<String>,
    /// The copy that delivers news.
    listener: i64,
}

/// The record as a copy last saw it.
#[derive(Default)]
pub(super) struct Seen {
    /// 0 until the record has been written.
    version: i64,
    facts: Facts,
}

#[derive(PartialEq)]
pub(super) enum Standing {
    Live,
    Ended,
}

impl Facts {
    fn of(session: &Session) -> Self {
        let peer = &session.connection.peer;
        Self {
            is_initialized: peer.is_initialized(),
            log_level: peer.log_level.lock().name().into(),
            uris: session.connection.change_filter(|filter| filter.uris().clone()).unwrap_or_default(),
            listener: session.listener(),
        }
    }

    /// Makes here the changes that lead from `old` to `new`.
    fn follow(&mut self, old: &Self, new: &Self) {
        self.is_initialized |= new.is_initialized;
        if new.log_level != old.log_level {
            self.log_level.clone_from(&new.log_level);
        }
        if new.listener != old.listener {
            self.listener = new.listener;
        }
        self.uris.retain(|uri| new.uris.contains(uri) || !old.uris.contains(uri));
        self.uris.extend(new.uris.difference(&old.uris).cloned());
    }

    /// The same for a session, which requests may be changing meanwhile.
    fn apply(session: &Session, old: &Self, new: &Self) {
        if new.is_initialized && !old.is_initialized {
            session.connection.set_initialized();
        }
        if let Some(level) = Level::parse(&new.log_level).filter(|_| new.log_level != old.log_level) {
            *session.connection.peer.log_level.lock() = level;
        }
        if new.listener != old.listener {
            session.set_listener(new.listener);
        }
        session.connection.change_filter(|filter| {
            old.uris.difference(&new.uris).for_each(|uri| filter.remove_uri(uri));
            new.uris.difference(&old.uris).for_each(|uri| _ = filter.add_uri(uri));
        });
    }
}

/// Fills a new copy from the record. Tells whether there is one.
pub(super) async fn restore(
    engine: &Engine,
    session: &Session,
    origin: &Arc<Origin>,
    caller: &Caller,
) -> store::Result<bool> {
    let Some(row) = engine.store.find_session(&session.digest, 0).await? else { return Ok(false) };
    let Record { revision, client_info, capabilities, facts } =
        read(row.state.as_deref().unwrap_or_default())?;
    let Some(revision) = Revision::parse(&revision) else { return Ok(false) };
    session.connection.establish(Handshake { revision, client_info, capabilities }, origin, caller);
    Facts::apply(session, &Facts::of(session), &facts);
    *session.seen.lock().await = Seen { version: row.version, facts };
    Ok(true)
}

pub(super) async fn has_unsaved_changes(session: &Session) -> bool {
    let seen = session.seen.lock().await;
    session.connection.legacy_revision().is_some() && (seen.version == 0 || Facts::of(session) != seen.facts)
}

/// Makes the copy and the record agree. One that `is_in_use` is kept from expiring.
pub(super) async fn reconcile(
    engine: &Engine,
    session: &Session,
    is_in_use: bool,
) -> store::Result<Standing> {
    let (store, idle, mut seen) =
        (&engine.store, engine.config.limits.session_idle, session.seen.lock().await);
    let life = idle + 2 * (idle / IDLE_PARTS);
    if seen.version == 0 {
        let facts = Facts::of(session);
        store.create_session(&session.digest, write(session, &facts), life).await?;
        *seen = Seen { version: 1, facts };
        return Ok(Standing::Live);
    }
    loop {
        let Some(row) = store.find_session(&session.digest, seen.version).await? else {
            return Ok(Standing::Ended);
        };
        let theirs = row
            .state
            .map_or_else(|| Ok(seen.facts.clone()), |state| read(&state).map(|record| record.facts))?;
        let (ours, mut merged, mut version) = (Facts::of(session), theirs.clone(), row.version);
        merged.follow(&seen.facts, &ours);
        if merged != theirs {
            if !store.save_session(&session.digest, version, write(session, &merged)).await? {
                continue;
            }
            version += 1;
            engine.relay.publish_now(Change::Session(session.digest.clone())).await;
        }
        Facts::apply(session, &ours, &merged);
        (seen.version, seen.facts) = (version, merged);
        if is_in_use && row.life_left < life - idle / IDLE_PARTS {
            store.prolong_session(&session.digest, life).await?;
        }
        return Ok(Standing::Live);
    }
}

fn read(state: &str) -> store::Result<Record> {
    serde_json::from_str(state).map_err(|_| Fault::damaged())
}

fn write(session: &Session, facts: &Facts) -> String {
    let record = session.connection.peer.handshake.get().cloned().map(|said| Record {
        revision: said.revision.name().into(),
        client_info: said.client_info,
        capabilities: said.capabilities,
        facts: facts.clone(),
    });
    serde_json::to_string(&record).unwrap_or_default()
}
