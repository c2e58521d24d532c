//! Legacy rounds: the questions go to the client as requests, and the call waits for their responses.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use tokio::sync::mpsc;
use trunnion_protocol::error::{INTERNAL_ERROR, RpcError, excerpt};
use trunnion_protocol::json::{Object, Raw};
use trunnion_protocol::outgoing::{self, Reply};

use super::{Asking, Round, answers};
use crate::call::{Job, Peer, answer};
use crate::system::random_bytes;

/// The requests that have been sent. Dropping it takes back those that have no response.
struct Sent<'j> {
    peer: &'j Peer,
    job: &'j Job,
    ids: Vec<u64>,
}

pub(super) async fn collect(job: &Job, asking: Asking, kept_bytes: usize) -> Result<Round, Reply> {
    let (scheduler, revision) = (&job.origin.scheduler, job.request.revision);
    let fail = |message: &str| answer::visible(job, INTERNAL_ERROR, message);
    let peer =
        job.request.peer.as_deref().ok_or_else(|| fail("There is no session in which to ask the client"))?;
    // One session must not take the room of all. A stream's burst is bounded by how far it is read ahead.
    let is_greedy = !job.origin.multiplexed && peer.expected_responses() >= scheduler.limits.calls;
    let mut charge = scheduler.asking.charge(0);
    if is_greedy || scheduler.is_crowded_aside() || !charge.grow(job.request.bytes() + kept_bytes) {
        return Err(job.responder().error(&RpcError::at_capacity("limit on calls that wait for answers")));
    }
    // The client gets as long as a modern one's state would last.
    job.await_client(Duration::from_secs_f64(scheduler.vault.ttl), charge);
    peer.initialized().await;
    let mut sent = Sent { peer, job, ids: Vec::new() };
    // It holds one response to each question at most.
    let (sender, mut responses) = mpsc::unbounded_channel();
    for (_, question) in &asking.questions {
        let id = scheduler.next_serial();
        let label = || BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<16>());
        let request =
            outgoing::request(id, question.topic.method(), |out| question.write_params(out, revision, label));
        if request.len() > scheduler.limits.message_bytes {
            return Err(answer::over_limit(job, "asked a question larger than limits.message_bytes"));
        }
        peer.expect_response(id, sender.clone());
        sent.ids.push(id);
        if !job.send(request) {
            return Err(fail(
                "This needs to ask the client, which takes no event stream or is not reading it",
            ));
        }
    }
    let mut given = Vec::new();
    while given.len() < sent.ids.len() {
        let (id, response) = responses.recv().await.ok_or_else(|| fail("The client did not answer"))?;
        let (key, _) = &asking.questions[sent.ids.partition_point(|&earlier| earlier < id)];
        let response = Raw::scanned(&response);
        let Some(result) = response.get("result") else {
            let reason = response.get("error").and_then(|error| error.get_str("message")).unwrap_or_default();
            return Err(fail(&format!("The client could not answer: {}", excerpt(&reason))));
        };
        given.push((key, result.text().to_owned()));
    }
    let all = Object::build(|all| given.iter().for_each(|(key, result)| all.any_key(key).push_str(result)));
    let responses = (!given.is_empty()).then(|| Raw::scanned(&all));
    answers::accept(asking.journal, asking.state, responses)
        .map_err(|malformed| job.responder().error(&malformed))
}

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        for &id in self.ids.iter().filter(|&&id| self.peer.forget_response(id)) {
            let withdrawal =
                outgoing::notification("notifications/cancelled", |params| params.scalar("requestId", id));
            // Once the call has ended, its own stream takes nothing more.
            if !self.job.send(withdrawal.clone()) {
                self.peer.tell(withdrawal);
            }
        }
    }
}
