//! The engine: the one path that every request takes, whatever its transport.

mod batch;
mod clearance;
mod connection;
mod delivery;
mod describe;
mod dispatch;
mod duty;
mod errand;
mod health;
mod modern;
mod run;
mod tasks;

use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use tokio::sync::{broadcast, mpsc, watch};
use trunnion_protocol::method::List;
use trunnion_protocol::revision::Revision;
use trunnion_protocol::task::LogEntry;

pub(crate) use connection::{Connection, Unheard};
pub(crate) use delivery::Delivery;

use crate::auth::Caller;
pub(crate) use run::{Ending, Run};

use self::duty::Duty;
use crate::auth::{Access, Authenticator};

use crate::call::{Codec, Handler, Kind, Pending, Scheduler, hook_target};
use crate::catalog::{Catalog, Definition};
use crate::config::{self, Config};
use crate::envelope::Reception;
use crate::error::SetupError;
use crate::limit::{Accounts, Rate};
use crate::observe::Observers;
use crate::relay::{Change, Relay};
use crate::state::{NEEDS_STORE, Vault};
use crate::store::Store;
use crate::subscriptions::{Hearers, Subscriptions};
use crate::tasks::Tasks;

/// Beyond this many unheard changes of sessions, a transport learns of some only at its next sweep.
const MAX_CHANGED_SESSIONS: usize = 64;

pub(crate) struct Engine {
    pub config: Config,
    pub scheduler: Arc<Scheduler>,
    pub subscriptions: Subscriptions,
    /// Those of `protocol.versions`, newest first.
    pub revisions: Vec<Revision>,
    pub auth: Authenticator,
    pub envelopes: Option<Reception>,
    pub accounts: Arc<Accounts>,
    pub observers: Arc<Observers>,
    access: Arc<Access>,
    rate: Option<Arc<Rate>>,
    this: Weak<Self>,
    pub store: Arc<Store>,
    pub relay: Arc<Relay>,
    /// The digests of the sessions that other replicas have changed, or have had a stray message in. Later news waits
    /// until the sender is dropped.
    pub changed_sessions: broadcast::Sender<(String, Option<String>, mpsc::Sender<()>)>,
    pub catalog: Arc<Catalog>,
    pub tasks: Arc<Tasks>,
    /// What is sent if the options have none.
    pub instructions: OnceLock<String>,

    /// Every change stops the transports that are running.
    stop: watch::Sender<()>,
    duty: Mutex<Duty>,
}

/// A request that goes on after it has been received, if it does.
pub(crate) type Ongoing = Option<Arc<dyn Pending>>;

impl Engine {
    pub fn new(config: Config) -> Result<Arc<Self>, SetupError> {
        Self::with(config::resolve(config)?)
    }

    /// For options that have been checked, and that no file is to override.
    pub fn with(config: Config) -> Result<Arc<Self>, SetupError> {
        let server_info = describe::server_info(&config, Revision::NEWEST)
            .map_err(|m| SetupError::config(m.to_string()))?;
        let is_served =
            |revision: &Revision| config.protocol.versions.iter().any(|name| name == revision.name());
        let revisions = Revision::NEWEST_FIRST.into_iter().filter(is_served).collect();
        let (store, catalog) = (Store::new(&config)?, Arc::<Catalog>::default());
        let scheduler = Scheduler::new(
            config.limits.clone(),
            server_info,
            Vault::new(&config, &store)?,
            store.is_shared(),
        );
        let relay = Relay::new(store.clone());
        let (access, accounts) =
            (Access::new(&config), Accounts::new(config.limits.clone(), scheduler.inbound.clone()));
        let (auth, observers) = (Authenticator::new(&config, accounts.clone())?, Observers::new(&config)?);
        let envelopes = config.envelope.as_ref().map(|options| Reception::new(options, &accounts, &store));
        let envelopes = envelopes.transpose().map_err(SetupError::config)?;
        Ok(Arc::new_cyclic(|this| Self {
            this: this.clone(),
            rate: Rate::new(config.limits.calls_per_minute, &store),
            tasks: Tasks::new(
                config.tasks.clone(),
                store.clone(),
                scheduler.clone(),
                catalog.clone(),
                relay.clone(),
            ),
            subscriptions: Subscriptions::new(access.clone(), catalog.clone()),
            auth,
            envelopes,
            accounts,
            observers,
            access,
            revisions,
            changed_sessions: broadcast::Sender::new(MAX_CHANGED_SESSIONS),

            stop: watch::Sender::new(()),
            duty: Mutex::default(),
            instructions: OnceLock::new(),
            scheduler,
            store,
            relay,
            catalog,
            config,
        }))
    }

    pub fn add(
        &self,
        kind: Kind,
        definition: &str,
        handler: Handler,
        visible: Option<Handler>,
        replace: bool,
    ) -> Result<(), SetupError> {
        let definition = Definition::read(kind, definition, handler, visible, &self.config)?;
        self.check_changeable(kind)?;
        if definition.target.task.is_some() {
            self.prepare_for_tasks()?;
        }
        self.catalog.add(definition, replace)?;
        self.list_changed(kind);
        Ok(())
    }

    pub fn remove(&self, kind: Kind, key: &str) -> Result<bool, SetupError> {
        self.check_changeable(kind)?;
        let removed = self.catalog.remove(kind, key);
        if removed {
            self.list_changed(kind);
        }
        Ok(removed)
    }

    pub fn list_changed(&self, kind: Kind) {
        if let Some(list) = list_of(kind) {
            self.subscriptions.list_changed(list, self.share(|| Change::List(list)));
        }
    }

    pub fn resource_updated(&self, uri: &str) {
        self.subscriptions.resource_updated(uri, self.share(|| Change::Resource(uri.into())));
    }

    /// The error is a message for a client.
    pub async fn task_log(&self, id: &str) -> Result<Option<Vec<LogEntry>>, String> {
        if !self.catalog.offers_tasks() && !self.store.is_shared() {
            return Ok(None);
        }
        self.tasks.log(id).await.map_err(|fault| fault.advice())
    }

    pub fn set_state_codec(&self, seal: Handler, unseal: Handler) -> Result<(), SetupError> {
        if self.config.state.single_use && !self.store.is_shared() {
            return Err(SetupError::config(format!(
                "with a codec of the host's, state.single_use {NEEDS_STORE}"
            )));
        }
        let [seal, unseal] = [("seal", seal), ("unseal", unseal)]
            .map(|(name, hook)| hook_target(name, hook, self.config.limits.request_timeout));
        let _replaced = self.scheduler.hooks.codec.write().replace(Codec { seal, unseal });
        Ok(())
    }

    pub fn set_state_principal(&self, hook: Handler) {
        let _replaced = self.scheduler.hooks.principal.write().replace(hook_target(
            "principal",
            hook,
            self.config.limits.request_timeout,
        ));
    }

    pub fn set_token_verifier(&self, hook: Handler) {
        let timeout = self.config.auth.clone().unwrap_or_default().timeout;
        let _replaced = self.auth.verifier.write().replace(hook_target("verifier", hook, timeout));
    }

    pub fn stop(&self) {
        self.stop.send_replace(());
    }

    /// Ends at the first `stop` after this call.
    pub fn stopped(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut stop = self.stop.subscribe();
        async move { _ = stop.changed().await }
    }

    pub fn serves_modern(&self) -> bool {
        self.revisions.iter().any(|revision| revision.is_modern())
    }

    /// Gives those who are still to be told.
    fn share(&self, change: impl FnOnce() -> Change) -> Hearers {
        if !self.store.is_shared() {
            return Hearers::All;
        }
        self.relay.broadcast(change());
        Hearers::AllButSessions
    }

    fn check_changeable(&self, kind: Kind) -> Result<(), SetupError> {
        if !self.config.protocol.list_changed && list_of(kind).is_some() && self.is_serving() {
            let rule = "protocol.list_changed is false, so the catalog cannot change while serving";
            return Err(SetupError::definition(rule));
        }
        Ok(())
    }
}

fn list_of(kind: Kind) -> Option<List> {
    match kind {
        Kind::Tool => Some(List::Tools),
        Kind::Prompt => Some(List::Prompts),
        Kind::Resource => Some(List::Resources),
        Kind::Completion | Kind::Method => None,
    }
}
