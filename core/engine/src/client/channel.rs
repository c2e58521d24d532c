//! One connection to a server: requests and their answers, whatever the link.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{Notify, Semaphore, oneshot, watch};
use tokio::time::timeout;
use trunnion_protocol::error::{INTERNAL_ERROR, RpcError};
use trunnion_protocol::json::{Object, Raw, Type};
use trunnion_protocol::outgoing::{self, Responder};
use trunnion_protocol::params::SUBSCRIPTION_ID;
use trunnion_protocol::revision::Revision;

use super::Answer;
use super::link::{Carriage, Headers, Inlet, Link, Outgoing, broken, not_taken, unusable};
use super::mirrors::Mirrors;
use super::profile::Profile;
use crate::envelope::Correspondent;
use crate::log::Complaint;

/// Notifications, responses and unheeded requests on their way at once. Any more are dropped.
const MAX_ERRANDS: u32 = 4096;
const ERRAND_PATIENCE: Duration = Duration::from_secs(30);
/// How long an end waits for errands, and the rest of an answered stream is read so that its connection is kept.
const LINGER: Duration = Duration::from_secs(1);

/// Takes the server's notifications and requests, each with the request on whose stream it came, on any thread.
pub(crate) type Hearer = Box<dyn Fn(&Arc<Channel>, Raw<'_>, Option<u64>) + Send + Sync>;

/// What all the channels of one client share.
pub(crate) struct Party {
    pub profile: Profile,
    /// What the log calls the server.
    pub label: String,
    pub hear: Hearer,
    pub runtime: Handle,
    pub ids: AtomicU64,
}

pub(crate) struct Channel {
    pub(super) party: Arc<Party>,
    pub(super) signer: Option<Correspondent>,
    pub(super) mirrors: Mirrors,
    /// The result of `initialize` or `server/discover`.
    pub(super) introduction: OnceLock<String>,
    /// Woken each time that a legacy server cannot be reached for its stream of news, which does not end the channel.
    pub(super) unreached: Notify,
    link: OnceLock<Box<dyn Link>>,
    state: Mutex<State>,
    /// Why it has ended.
    ended: watch::Sender<Option<RpcError>>,
    errands: Arc<Semaphore>,
    complaint: Complaint,
}

#[derive(Default)]
struct State {
    revision: Option<Revision>,
    waiting: HashMap<u64, oneshot::Sender<Answer>>,
    /// The client's own subscriptions, each with whoever still waits for its acknowledgement.
    listens: HashMap<u64, Option<oneshot::Sender<()>>>,
}

/// Cancels a request that is let go of before its answer.
struct Unanswered<'c>(&'c Arc<Channel>, u64);

impl Party {
    pub fn next_id(&self) -> u64 {
        self.ids.fetch_add(1, Ordering::Relaxed) + 1
    }
}

impl Channel {
    pub(super) fn new(
        party: Arc<Party>,
        signer: Option<Correspondent>,
        open: impl FnOnce(Inlet) -> Result<Box<dyn Link>, RpcError>,
    ) -> Result<Arc<Self>, RpcError> {
        let (mirrors, introduction, unreached, link, state, ended, complaint) = Default::default();
        let errands = Arc::new(Semaphore::new(MAX_ERRANDS as usize));
        let channel = Arc::new(Self {
            party,
            signer,
            mirrors,
            introduction,
            unreached,
            link,
            state,
            ended,
            errands,
            complaint,
        });
        let sealed_as = channel.signer.as_ref().map(Correspondent::content_type);
        _ = channel.link.set(open(Inlet { channel: Arc::downgrade(&channel), sealed_as })?);
        Ok(channel)
    }

    pub fn revision(&self) -> Revision {
        self.state.lock().revision.unwrap_or(Revision::V2025_11_25)
    }

    pub fn introduction(&self) -> Raw<'_> {
        self.introduction.get().map_or(Raw::EMPTY_OBJECT, |result| Raw::scanned(result))
    }

    /// Whether the server has declared the capability at this JSON Pointer.
    pub fn offers(&self, capability: &str) -> bool {
        let declared = self.introduction().get("capabilities").and_then(|all| all.pointer(capability));
        declared.is_some_and(|value| value.is(Type::Object) || value.as_bool() == Some(true))
    }

    /// Sends one request, and waits for its answer. Dropping the future cancels it.
    pub async fn exchange(self: &Arc<Self>, id: u64, method: &str, params: Raw<'_>) -> Answer {
        let (sender, mut answer) = oneshot::channel();
        let revision = {
            let mut state = self.state.lock();
            self.fault().map_or(Ok(()), |fault| Err(not_taken(fault)))?;
            state.waiting.insert(id, sender);
            state.revision.filter(|revision| revision.is_modern())
        };
        let _unless_answered = Unanswered(self, id);
        let text =
            outgoing::request(id, method, |out| self.party.profile.write_params(out, params, revision));
        let mirrors = revision.filter(|_| self.has_headers()).map(|_| self.mirrors.of(method, params));
        let carried = match self.send(text, Some(id), mirrors.unwrap_or_default()) {
            Ok(None) => None,
            Ok(Some(mut carriage)) => tokio::select! {
                biased;
                carried = &mut carriage => Some(carried),
                answered = &mut answer => {
                    if answered.is_ok() {
                        self.party.runtime.spawn(async { timeout(LINGER, carriage).await });
                    }
                    return answered.unwrap_or_else(|_| Err(cancelled()));
                }
            },
            Err(fault) => Some(Err(fault)),
        };
        if let Some(carried) = carried.filter(|_| answer.is_empty()) {
            self.fail(id, carried.err().unwrap_or_else(|| broken("ended its response without an answer")));
        }
        answer.await.unwrap_or_else(|_| Err(cancelled()))
    }

    /// A request of the client's own.
    pub async fn ask(self: &Arc<Self>, method: &str, params: &str) -> Answer {
        self.exchange(self.party.next_id(), method, Raw::scanned(params)).await
    }

    /// Sends a request whose answer nobody needs.
    pub fn ask_aside(self: &Arc<Self>, method: &'static str, params: String) {
        let channel = self.clone();
        self.run_errand(Box::pin(async move { channel.ask(method, &params).await.map(drop) }));
    }

    /// Answers the server's request with this id, which is JSON text.
    pub fn respond(&self, id: &str, answer: Result<Raw<'_>, RpcError>) {
        let responder = Responder { id, revision: Revision::V2025_11_25, server_info: "" };
        let reply = answer.map_or_else(
            |error| responder.error(&error),
            |result| responder.result(|out| out.extend(result, &[])),
        );
        self.tell(reply.text);
    }

    /// Cancels a request, unless it has been answered.
    pub fn cancel(&self, id: u64) {
        let (waiting, revision) = {
            let mut state = self.state.lock();
            state.listens.remove(&id);
            (state.waiting.remove(&id), state.revision)
        };
        self.signer.iter().for_each(|signer| signer.forget(id));
        // In modern HTTP the hang-up says it, and a handshake is never cancelled.
        let is_said = revision.is_some_and(Revision::is_modern) && self.link().is_http();
        if waiting.is_some() && !is_said && self.introduction.get().is_some() {
            self.tell(outgoing::notification("notifications/cancelled", |params| {
                params.scalar("requestId", id)
            }));
        }
    }

    /// Ends when the `subscriptions/listen` with this id has been acknowledged.
    pub(super) fn acknowledgement(&self, id: u64) -> oneshot::Receiver<()> {
        let (sender, receiver) = oneshot::channel();
        self.state.lock().listens.insert(id, Some(sender));
        receiver
    }

    pub fn fault(&self) -> Option<RpcError> {
        self.ended.borrow().clone()
    }

    pub async fn until_ended(&self) -> RpcError {
        _ = self.ended.subscribe().wait_for(Option::is_some).await;
        self.fault().unwrap_or_else(RpcError::internal)
    }

    /// Lets errands finish, and waits for the server to let go.
    pub async fn close(&self) {
        _ = timeout(LINGER, self.errands.acquire_many(MAX_ERRANDS)).await;
        self.abandon(super::line::closed()).await;
    }

    /// Ends at once. The future waits for the server to let go.
    pub fn abandon(&self, fault: RpcError) -> impl Future<Output = ()> + use<> {
        self.break_off(fault);
        self.link().close()
    }

    pub(super) fn retire(&self, fault: RpcError) {
        self.ended.send_if_modified(|ended| ended.is_none() && ended.replace(fault).is_none());
    }

    pub(super) fn break_off(&self, fault: RpcError) {
        let mut state = self.state.lock();
        self.retire(fault.clone());
        state.waiting.drain().for_each(|(_, sender)| _ = sender.send(Err(fault.clone())));
    }

    pub(super) fn receive(self: &Arc<Self>, message: Raw<'_>, on: Option<u64>) {
        let (mut version, mut id, mut method, mut answer) = (None, None, None, None);
        for (key, value) in message.members().filter(|(_, value)| !value.is(Type::Null)) {
            match &*key {
                "jsonrpc" => version = value.as_str(),
                "id" => id = Some(value),
                "method" => method = value.as_str(),
                "result" if value.is(Type::Object) => answer = Some(Ok(value)),
                "result" => answer = Some(Err(unusable("gave a result that is no object"))),
                "error" => answer = Some(Err(RpcError::read(value))),
                _ => {}
            }
        }
        if method.is_none() && id.is_some() && answer.is_none() {
            answer = Some(Err(unusable("gave neither a result nor an error")));
        }
        match (method.as_deref(), id, answer) {
            _ if version.as_deref() != Some("2.0") => self.complain("sent JSON that is no message"),
            (Some(_), Some(_), _) if self.introduction.get().is_some() && self.revision().is_modern() => {
                self.complain("sent a request, which its revision does not allow");
            }
            (Some("ping"), Some(id), _) => self.respond(id.text(), Ok(Raw::EMPTY_OBJECT)),
            (Some(method), ..) => {
                if self.hear_of_own_listen(method, message).is_none() {
                    (self.party.hear)(self, message, on);
                }
            }
            (None, id, Some(answer)) => match (id.and_then(number), on) {
                (Some(id), Some(on)) if id != on => {
                    self.complain("answered another request than it was sent")
                }
                (None, Some(id)) if answer.is_err() => self.settle(id, answer),
                (Some(id), _) => self.settle(id, answer),
                (None, _) => self.complain("sent a response to no request"),
            },
            (None, _, None) => self.complain("sent JSON that is no message"),
        }
    }

    /// Takes a notification if it begins or ends one of the client's own subscriptions.
    fn hear_of_own_listen(&self, method: &str, message: Raw<'_>) -> Option<()> {
        match method {
            "notifications/subscriptions/acknowledged" => {
                let id = number(message.pointer("/params/_meta")?.get(SUBSCRIPTION_ID)?)?;
                _ = self.state.lock().listens.get_mut(&id)?.take()?.send(());
            }
            "notifications/cancelled" => {
                let id = number(message.pointer("/params/requestId")?)?;
                self.state.lock().listens.remove(&id)?;
                self.settle(id, Ok(Raw::EMPTY_OBJECT));
            }
            _ => return None,
        }
        Some(())
    }

    pub(super) fn fail(&self, id: u64, fault: RpcError) {
        self.settle(id, Err(fault));
    }

    pub(super) fn awaits(&self, id: u64) -> bool {
        self.state.lock().waiting.contains_key(&id)
    }

    pub fn complain(&self, cause: &str) {
        self.complaint.make(|| format!("{} {cause}", self.party.label));
    }

    pub(super) fn speak(&self, revision: Option<Revision>) {
        self.state.lock().revision = revision;
        self.link().speak(revision);
    }

    pub fn is_http(&self) -> bool {
        self.link().is_http()
    }

    pub(super) fn has_headers(&self) -> bool {
        self.link().is_http() && self.signer.is_none()
    }

    pub(super) fn link(&self) -> &dyn Link {
        &**self.link.wait()
    }

    pub(super) fn send(
        &self,
        text: String,
        request: Option<u64>,
        mirrors: Headers,
    ) -> Result<Option<Carriage>, RpcError> {
        let bytes = match &self.signer {
            Some(signer) => signer.seal(&text, request)?,
            None => text.into_bytes(),
        };
        self.link().send(Outgoing { bytes, request, mirrors })
    }

    fn settle(&self, id: u64, answer: Result<Raw<'_>, RpcError>) {
        let waiting = self.state.lock().waiting.remove(&id);
        waiting
            .into_iter()
            .for_each(|sender| _ = sender.send(answer.clone().map(|result| result.text().into())));
    }

    fn tell(&self, text: String) {
        if let Ok(Some(carriage)) = self.send(text, None, Vec::new()) {
            self.run_errand(carriage);
        }
    }

    fn run_errand(&self, errand: Carriage) {
        if let Ok(turn) = self.errands.clone().try_acquire_owned() {
            self.party.runtime.spawn(async move { drop((timeout(ERRAND_PATIENCE, errand).await, turn)) });
        }
    }
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.0.cancel(self.1);
    }
}

fn number(id: Raw<'_>) -> Option<u64> {
    id.as_i64().map(i64::cast_unsigned)
}

pub(super) fn cancelled() -> RpcError {
    RpcError::new(INTERNAL_ERROR, "The request was cancelled")
}

/// `params` with one more member.
pub(crate) fn with_member(params: Raw<'_>, key: &'static str, json: &str) -> String {
    Object::build(|all| {
        all.extend(params, &[key]);
        all.json(key, json);
    })
}
