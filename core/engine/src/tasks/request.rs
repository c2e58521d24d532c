//! The call that a task stands for, as it is stored. It has the principal, but no headers.

use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use trunnion_protocol::input::Journal;
use trunnion_protocol::json::{Object, Raw};
use trunnion_protocol::revision::Revision;
use trunnion_protocol::task::Progress;

use crate::call::{self, Handshake, Job, Keeper, Origin, Peer, Request, Round, Sink, Target, Tasking};
use crate::principal::Principal;
use crate::trace::TraceContext;

/// Its members' names are a stored format, as are those of the types in it.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredRequest {
    /// This, `arguments` and `meta` are JSON text.
    id: Box<str>,
    #[serde(with = "by_name")]
    revision: Revision,
    arguments: Box<str>,
    meta: Box<str>,
    /// A legacy client's handshake. What a modern one says of itself is in `meta`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    client: Option<StoredClient>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    principal: Option<StoredPrincipal>,
    /// What the host's principal hook said, which needs the headers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    holder: Option<Holder>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    traceparent: Option<Box<str>>,
}

/// Both are JSON text.
#[derive(Serialize, Deserialize)]
struct StoredClient {
    client_info: Box<str>,
    capabilities: Box<str>,
}

/// Unlike a [`Principal`], it lets pass the members that a later release adds.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct StoredPrincipal {
    subject: Option<String>,
    tenant: Option<String>,
    issuer: Option<String>,
    client_id: Option<String>,
    scopes: Vec<String>,
    claims: Map<String, Value>,
    expires_at: Option<u64>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Holder {
    /// In base64url, since the hook's text may hold a lone surrogate.
    Known(Option<String>),
    Unknown,
}

mod by_name {
    use serde::{Deserialize as _, Deserializer, Serializer, de::Error as _};
    use trunnion_protocol::revision::Revision;

    pub fn serialize<S: Serializer>(revision: &Revision, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(revision.name())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(given: D) -> Result<Revision, D::Error> {
        Revision::parse(&String::deserialize(given)?).ok_or_else(|| D::Error::custom("unknown revision"))
    }
}

/// The legacy client that made a task, which hears of it for as long as the first entry lasts.
#[derive(Clone)]
pub(super) struct Audience {
    pub peer: Arc<Peer>,
    pub progress_token: Option<Box<str>>,
}

impl StoredRequest {
    pub fn of(job: &Job) -> Self {
        let request = &job.request;
        let handshake = request.peer.as_ref().and_then(|peer| peer.handshake.get());
        Self {
            id: request.id.clone(),
            revision: request.revision,
            arguments: request.arguments.clone(),
            meta: request.meta.clone(),
            client: handshake.map(|said| StoredClient {
                client_info: said.client_info.clone(),
                capabilities: said.capabilities.clone(),
            }),
            principal: request.principal.as_deref().map(StoredPrincipal::of),
            traceparent: TraceContext::read(
                Raw::scanned(&request.meta),
                request.headers.as_deref(),
                request.traceparent.as_deref(),
            )
            .map(|context| context.traceparent.into()),
            holder: job.holder.get().map(|said| match said {
                Ok(text) => Holder::Known(text.as_ref().map(|text| BASE64_URL_SAFE_NO_PAD.encode(text))),
                Err(_) => Holder::Unknown,
            }),
        }
    }

    /// The job that `keeper` runs.
    pub fn revive(
        self,
        keeper: Arc<dyn Keeper>,
        sink: Arc<dyn Sink>,
        audience: Option<&Audience>,
        target: Arc<Target>,
        origin: &Arc<Origin>,
    ) -> Arc<Job> {
        let revision = self.revision;
        // Not the client's own peer, whose end would cancel the task.
        let peer = self.client.map(|StoredClient { client_info, capabilities }| {
            let peer = Peer::new(sink.clone());
            _ = peer.handshake.set(Handshake { revision, client_info, capabilities });
            audience.iter().for_each(|audience| *peer.log_level.lock() = *audience.peer.log_level.lock());
            peer
        });
        let request = Request {
            id: self.id,
            revision,
            arguments: self.arguments,
            sent_arguments: None,
            uri: None,
            meta: self.meta,
            progress_token: audience.and_then(|audience| audience.progress_token.clone()),
            retry: None,
            log_level: None,
            headers: None,
            extensions: None,
            peer,
            principal: self.principal.map(|stored| Arc::new(stored.revive())),
            task: Some(Tasking::Inside(keeper)),
            budget: origin.scheduler.task_requests.clone(),
            traceparent: self.traceparent,
        };
        let job = Job::new(request, target, origin, sink);
        if let Some(holder) = self.holder {
            _ = job.holder.set(holder.revive().ok_or("the principal hook failed"));
        }
        job
    }
}

impl StoredPrincipal {
    fn of(principal: &Principal) -> Self {
        let Principal { subject, tenant, issuer, client_id, scopes, claims, expires_at, mark: _ } =
            principal.clone();
        Self { subject, tenant, issuer, client_id, scopes, claims, expires_at }
    }

    fn revive(self) -> Principal {
        let Self { subject, tenant, issuer, client_id, scopes, claims, expires_at } = self;
        Principal { subject, tenant, issuer, client_id, scopes, claims, expires_at, ..Principal::default() }
    }
}

impl Holder {
    fn revive(self) -> Option<Option<Vec<u8>>> {
        let Self::Known(text) = self else { return None };
        text.map(|text| BASE64_URL_SAFE_NO_PAD.decode(text)).transpose().ok()
    }
}

/// What the first entry inside a task starts from.
pub(super) fn progress_of(round: Round) -> Progress {
    let journal = Journal { responses: round.responses, ..round.journal };
    let journal = if journal == Journal::default() { String::new() } else { journal.to_json() };
    Progress { journal, state: round.state, answers: Vec::new() }
}

/// `None` if it is not as the engine wrote it.
pub(super) fn round_of(progress: &Progress) -> Option<Round> {
    let journal = match progress.journal.as_str() {
        "" => Journal::default(),
        text => Journal::read(trunnion_protocol::json::scan(text, usize::MAX).ok()?)?,
    };
    let answers =
        Object::build(|all| progress.answers.iter().for_each(|(key, one)| all.any_key(key).push_str(one)));
    call::accept(
        journal,
        progress.state.clone(),
        (!progress.answers.is_empty()).then(|| Raw::scanned(&answers)),
    )
    .ok()
}
