//! One server behind the gateway, and the processes or sessions through which it is reached.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use trunnion_protocol::error::{
    AT_CAPACITY, HEADER_MISMATCH, INTERNAL_ERROR, MISSING_CAPABILITY, RpcError, UNAUTHENTICATED,
    UNSUPPORTED_VERSION,
};
use trunnion_protocol::json::{Raw, Type};
use trunnion_protocol::method::List;
use trunnion_protocol::revision::Revision;

use super::catalog::Mirror;
use super::instance::Instance;
use super::places::{Place, Places};
use crate::call::Call;
use crate::client::{Endpoint, Event, cause_of, status_of};
use crate::config;
use crate::log::{self, Complaint};
use crate::principal::Principal;
use crate::server::Engine;
use crate::store::Mark;

const TEND_EVERY: Duration = Duration::from_millis(500);
const QUICK_PASS: Duration = Duration::from_micros(100);
pub(super) const LISTS: [List; 4] = [List::Tools, List::Prompts, List::Resources, List::Templates];

pub(super) struct Upstream {
    pub engine: Arc<Engine>,
    pub index: usize,
    pub prefix: String,
    pub endpoint: Arc<Endpoint>,
    /// It gives the catalog, and serves all callers who have none of their own.
    pub primary: Arc<Instance>,
    pub mirror: OnceLock<Weak<Mirror>>,
    /// The lists that must be read again, each with whether clients are to be told even if it is the same.
    pub stale: Mutex<BTreeMap<List, bool>>,
    pub has_stale: Notify,
    pub reconnected: Notify,
    /// The revision that it last spoke.
    revision: Mutex<Option<Revision>>,
    own: Mutex<HashMap<Mark, Arc<Instance>>>,
    places: Option<Arc<Places>>,
    /// Whether it has been listed, or why not, once either is known.
    word: watch::Sender<Option<Result<(), RpcError>>>,
    /// The edition of the front's subscriptions that the instances have been given.
    subscribed: AtomicU64,
    is_down: AtomicBool,
    complaint: Complaint,
}

impl Upstream {
    pub fn start(
        engine: &Arc<Engine>,
        index: usize,
        endpoint: Arc<Endpoint>,
        places: Option<Arc<Places>>,
    ) -> Arc<Self> {
        let all = &engine.config.upstream;
        let options = &all[index];
        let revision = options.protocol_version.as_deref().and_then(Revision::parse);
        let upstream = Arc::new_cyclic(|this| Self {
            primary: Instance::new(this.clone(), options, endpoint.clone(), revision, None),
            engine: engine.clone(),
            prefix: options.prefix_among(all.len()),
            places,
            index,
            endpoint,
            mirror: OnceLock::new(),
            stale: Mutex::default(),
            has_stale: Notify::new(),
            reconnected: Notify::new(),
            revision: Mutex::new(revision),
            own: Mutex::default(),
            word: watch::Sender::new(None),
            subscribed: AtomicU64::new(0),
            is_down: AtomicBool::new(false),
            complaint: Complaint::default(),
        });
        upstream.primary.keep_open(BTreeSet::new());
        upstream
    }

    pub fn options(&self) -> &config::Upstream {
        &self.engine.config.upstream[self.index]
    }

    pub async fn first_word(&self) -> Result<(), RpcError> {
        let word = self.word.subscribe().wait_for(Option::is_some).await.map(|word| word.clone());
        word.ok().flatten().unwrap_or(Ok(()))
    }

    /// Notes how the upstream is doing, and logs a change.
    pub fn report(&self, word: Result<(), RpcError>) {
        let was_down = self.is_down.swap(word.is_err(), Ordering::SeqCst);
        match &word {
            Ok(()) if was_down => self.warn("is back"),
            Ok(()) => {}
            Err(fault) if was_down => self.complaint.make(|| self.describe(fault)),
            Err(fault) => log::warning(&self.describe(fault)),
        }
        self.word.send_replace(Some(word));
    }

    pub fn warn(&self, trouble: &str) {
        log::warning(&format!("upstream {:?} {trouble}", self.options().name));
    }

    /// What becomes of the primary instance's line.
    pub fn observe(&self, event: Event<'_>) {
        match event {
            Event::Hearing(channel) => {
                *self.revision.lock() = Some(channel.revision());
                self.mark_stale(LISTS, false);
                self.reconnected.notify_one();
            }
            Event::Down(fault) => self.report(Err(fault.clone())),
        }
    }

    pub fn mark_stale(&self, lists: impl IntoIterator<Item = List>, must_tell: bool) {
        let mut stale = self.stale.lock();
        for list in lists {
            *stale.entry(list).or_default() |= must_tell;
            self.has_stale.notify_one();
        }
    }

    /// The error as a caller gets it. One that is about the gateway's own standing there must not pass for theirs.
    pub fn blame(&self, error: RpcError) -> RpcError {
        let name = &self.options().name;
        let is_about_us = matches!(status_of(&error), 401 | 403)
            || matches!(error.code, HEADER_MISMATCH | UNSUPPORTED_VERSION | UNAUTHENTICATED);
        let message = match cause_of(&error) {
            Some(cause) => format!("The upstream {name:?} {cause}"),
            None if is_about_us => {
                self.complaint.make(|| self.describe(&error));
                format!("The upstream {name:?} refused the gateway; the gateway's log has the cause")
            }
            None if error.code == MISSING_CAPABILITY && !names_capabilities(&error) => {
                format!("The upstream {name:?} needs a capability, and does not say which")
            }
            None => return error,
        };
        RpcError::new(INTERNAL_ERROR, message)
    }

    /// A task holds no place at the front, and so needs none here.
    pub async fn place(&self, call: &Call) -> Result<Option<Place<'_>>, RpcError> {
        let Some(places) = self.places.as_ref().filter(|_| call.task_id().is_none()) else { return Ok(None) };
        let taking = places.take(self.index, call.principal().map(Principal::mark), call.is_on_one_stream());
        Box::pin(taking).await.map(Some).ok_or_else(|| self.at_capacity("calls"))
    }

    /// The caller's instance, once it hears of the resources that have been subscribed to so far.
    pub async fn instance(self: &Arc<Self>, caller: Option<&Principal>) -> Result<Arc<Instance>, RpcError> {
        self.pass_on_subscriptions();
        let instance = self.instance_of(self.owner(caller))?;
        if let Some(subscribing) = instance.subscribing() {
            _ = Box::pin(subscribing).await;
        }
        Ok(instance)
    }

    /// Whose instance serves this caller, unless it is the primary one.
    pub fn owner(&self, caller: Option<&Principal>) -> Option<Mark> {
        caller.filter(|_| self.isolates()).map(Principal::mark)
    }

    /// Follows the front's subscriptions, and ends the instances that have been idle.
    pub async fn tend(self: Arc<Self>) {
        let mut changes = self.engine.subscriptions.edition.subscribe();
        loop {
            _ = tokio::time::timeout(TEND_EVERY, changes.changed()).await;
            let began = Instant::now();
            self.pass_on_subscriptions();
            // A pass reads every subscription. Among many, changes gather for the next, or each would cost a pass.
            if began.elapsed() >= QUICK_PASS {
                tokio::time::sleep(TEND_EVERY.min(10 * began.elapsed())).await;
            }
            let is_idle = |instance: &Arc<Instance>| {
                Instance::idle_for(instance).is_some_and(|time| time >= self.options().idle)
            };
            if self.own.lock().extract_if(|_, instance| is_idle(instance)).count() > 0 {
                // A subscriber may have found no room for an instance.
                self.engine.subscriptions.touch();
            }
        }
    }

    pub async fn close(&self) {
        let own = std::mem::take(&mut *self.own.lock());
        join_all(own.values().chain([&self.primary]).map(|instance| instance.close())).await;
    }

    pub fn at_capacity(&self, option: &str) -> RpcError {
        let name = &self.options().name;
        RpcError::new(
            AT_CAPACITY,
            format!("The upstream {name:?} is at its limit of {option}; try again shortly"),
        )
    }

    /// A legacy server keeps state for its one client, and its questions and logs may name no request.
    fn isolates(&self) -> bool {
        // Among envelopes a sender has one session, which a second would replace.
        let has_one_session = self.endpoint.envelope.is_some() && !self.endpoint.is_command();
        self.options()
            .isolate
            .unwrap_or_else(|| !has_one_session && !self.revision.lock().is_some_and(Revision::is_modern))
    }

    fn instance_of(self: &Arc<Self>, owner: Option<Mark>) -> Result<Arc<Instance>, RpcError> {
        let Some(owner) = owner else { return Ok(self.primary.clone()) };
        let mut own = self.own.lock();
        if !own.contains_key(&owner) && own.len() >= self.options().instances {
            return Err(self.at_capacity("instances"));
        }
        let new = || {
            Instance::new(
                Arc::downgrade(self),
                self.options(),
                self.endpoint.clone(),
                *self.revision.lock(),
                Some(owner),
            )
        };
        Ok(own.entry(owner).or_insert_with(new).used())
    }

    fn pass_on_subscriptions(self: &Arc<Self>) {
        let edition = *self.engine.subscriptions.edition.borrow();
        if self.subscribed.load(Ordering::SeqCst) == edition {
            return;
        }
        let Some(mirror) = self.mirror.get().and_then(Weak::upgrade) else { return };
        let mut wanted: HashMap<_, BTreeSet<_>> =
            self.own.lock().keys().map(|&owner| (Some(owner), BTreeSet::new())).collect();
        wanted.insert(None, BTreeSet::new());
        for (caller, uri) in self.engine.subscriptions.readable_uris() {
            if mirror.source_of(&uri) == Some(self.index) {
                wanted.entry(self.owner(caller.as_deref())).or_default().insert(uri);
            }
        }
        for (owner, uris) in wanted {
            let instance = if uris.is_empty()
                && let Some(owner) = owner
            {
                self.own.lock().get(&owner).cloned()
            } else {
                self.instance_of(owner).inspect_err(|full| self.complaint.make(|| full.message.clone())).ok()
            };
            instance.into_iter().for_each(|instance| instance.subscribe(uris.clone()));
        }
        self.subscribed.store(edition, Ordering::SeqCst);
    }

    fn describe(&self, fault: &RpcError) -> String {
        let said =
            || format!("answered {}: {:?}", fault.code, trunnion_protocol::error::excerpt(&fault.message));
        format!("upstream {:?} {}", self.options().name, cause_of(fault).map_or_else(said, str::to_owned))
    }
}

fn names_capabilities(error: &RpcError) -> bool {
    let needed = error.data.as_deref().and_then(|data| Raw::scanned(data).get("requiredCapabilities"));
    needed.is_some_and(|needed| needed.is(Type::Object))
}
