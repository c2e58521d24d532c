//! The engine: the one path that every request takes, whatever its transport.

mod batch;
mod connection;
mod describe;
mod dispatch;
mod modern;
mod run;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use http::HeaderMap;
use tokio::sync::watch;
use trunnion_protocol::cursor::Cursors;
use trunnion_protocol::method::List;
use trunnion_protocol::revision::Revision;

pub(crate) use connection::Connection;
pub(crate) use run::{Ending, Run};

use crate::call::{Codec, Handler, Kind, Origin, Pending, Scheduler, Sink, hook_target};
use crate::catalog::{Catalog, Definition};
use crate::config::{self, Config};
use crate::error::SetupError;
use crate::state::{NEEDS_STORE, Vault};
use crate::subscriptions::Subscriptions;
use crate::system::random_bytes;

pub(crate) struct Engine {
    pub config: Config,
    pub scheduler: Arc<Scheduler>,
    pub subscriptions: Subscriptions,
    /// Those of `protocol.versions`, newest first.
    pub revisions: Vec<Revision>,
    catalog: Catalog,
    cursors: Cursors,
    created: Instant,
    /// Every change stops the transports that are running.
    stop: watch::Sender<()>,
    runs: AtomicUsize,
}

/// How one incoming message arrived, and where its answer goes.
#[derive(Clone)]
pub(crate) struct Delivery<'a> {
    pub origin: &'a Arc<Origin>,
    pub sink: Arc<dyn Sink>,
    pub headers: Option<Arc<HeaderMap>>,
}

/// A request that goes on after it has been received, if it does.
pub(crate) type Ongoing = Option<Arc<dyn Pending>>;

impl Engine {
    pub fn new(config: Config) -> Result<Arc<Self>, SetupError> {
        let config = config::resolve(config)?;
        let server_info = describe::server_info(&config, Revision::NEWEST)
            .map_err(|m| SetupError::config(m.to_string()))?;
        let is_served =
            |revision: &Revision| config.protocol.versions.iter().any(|name| name == revision.name());
        Ok(Arc::new(Self {
            scheduler: Scheduler::new(config.limits.clone(), server_info, Vault::new(&config)?),
            subscriptions: Subscriptions::default(),
            revisions: Revision::NEWEST_FIRST.into_iter().filter(is_served).collect(),
            catalog: Catalog::default(),
            cursors: Cursors::new(random_bytes()),
            created: Instant::now(),
            stop: watch::Sender::new(()),
            runs: AtomicUsize::new(0),
            config,
        }))
    }

    pub fn add(
        &self,
        kind: Kind,
        definition: &str,
        handler: Handler,
        replace: bool,
    ) -> Result<(), SetupError> {
        let definition = Definition::read(kind, definition, handler, &self.config)?;
        self.check_changeable(kind)?;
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
            self.subscriptions.list_changed(list);
        }
    }

    pub fn set_state_codec(&self, seal: Handler, unseal: Handler) -> Result<(), SetupError> {
        if self.config.state.single_use {
            return Err(SetupError::config(format!(
                "with a codec of the host's, state.single_use {NEEDS_STORE}"
            )));
        }
        let [seal, unseal] =
            [("seal", seal), ("unseal", unseal)].map(|(name, hook)| hook_target(name, hook, &self.config));
        let _replaced = self.scheduler.hooks.codec.write().replace(Codec { seal, unseal });
        Ok(())
    }

    pub fn set_state_principal(&self, hook: Handler) {
        let _replaced =
            self.scheduler.hooks.principal.write().replace(hook_target("principal", hook, &self.config));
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

    fn check_changeable(&self, kind: Kind) -> Result<(), SetupError> {
        if !self.config.protocol.list_changed
            && list_of(kind).is_some()
            && self.runs.load(Ordering::SeqCst) > 0
        {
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
