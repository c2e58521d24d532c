//! The call that a task stands for, as it is stored. It has the principal, but no headers.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trunnion_protocol::input::Journal;
use trunnion_protocol::json::{Object, Raw};
use trunnion_protocol::revision::Revision;
use trunnion_protocol::task::Progress;

use crate::call::{self, Handshake, Job, Keeper, Origin, Peer, Request, Round, Sink, Target, Tasking};
use crate::principal::Principal;
use crate::trace::TraceContext;

/// Every text but `revision` is JSON.
#[derive(Serialize, Deserialize)]
pub(super) struct StoredRequest {
    id: Box<str>,
    revision: String,
    arguments: Box<str>,
    meta: Box<str>,
    /// A legacy client's info and capabilities. A modern one's are in `meta`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    client: Option<(Box<str>, Box<str>)>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    principal: Option<Arc<Principal>>,
    /// What the host's principal hook said, which needs the headers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    holder: Option<Holder>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    traceparent: Option<Box<str>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Holder {
    Known(Option<Vec<u8>>),
    Unknown,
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
            revision: request.revision.name().into(),
            arguments: request.arguments.clone(),
            meta: request.meta.clone(),
            client: handshake.map(|said| (said.client_info.clone(), said.capabilities.clone())),
            principal: request.principal.clone(),
            traceparent: TraceContext::read(
                Raw::scanned(&request.meta),
                request.headers.as_deref(),
                request.traceparent.as_deref(),
            )
            .map(|context| context.traceparent.into()),
            holder: job.holder.get().map(|said| said.clone().map_or(Holder::Unknown, Holder::Known)),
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
        let revision = Revision::parse(&self.revision).unwrap_or(Revision::NEWEST);
        // Not the client's own peer, whose end would cancel the task.
        let peer = self.client.map(|(client_info, capabilities)| {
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
            principal: self.principal,
            task: Some(Tasking::Inside(keeper)),
            budget: origin.scheduler.task_requests.clone(),
            traceparent: self.traceparent,
        };
        let job = Job::new(request, target, origin, sink);
        match self.holder {
            Some(Holder::Known(holder)) => _ = job.holder.set(Ok(holder)),
            Some(Holder::Unknown) => _ = job.holder.set(Err("the principal hook failed")),
            None => {}
        }
        job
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
