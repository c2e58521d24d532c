//! Rounds: a handler asks, is unwound, and is entered again with the answers.
//!
//! One driver serves both eras. A modern client gets the questions in a result and sends the request again with
//! sealed state. A legacy client gets them as requests, while its call waits here.

mod answers;
mod legacy;
mod notes;
mod sealed;

use std::sync::Arc;
use std::task::{Context, Waker};

use trunnion_protocol::error::{INTERNAL_ERROR, RpcError};
use trunnion_protocol::input::{Journal, Question, Topic};
use trunnion_protocol::json::Object;
use trunnion_protocol::outgoing::Reply;

pub use self::notes::Interrupt;
pub(super) use self::notes::{Ending, Notes};
use super::{Job, answer};

/// What an entry into a handler starts from. Every text is JSON.
#[derive(Default)]
pub(super) struct Round {
    pub journal: Journal,
    /// The state of a round built by hand.
    pub state: Option<String>,
    /// The answers to a round built by hand.
    pub responses: Option<String>,
    /// Whether anything from an earlier round went into this one.
    pub is_retry: bool,
}

/// A round on its way to the client.
pub(super) struct Asking {
    pub questions: Vec<(String, Question)>,
    pub journal: Journal,
    /// A JSON string.
    pub state: Option<String>,
}

/// The `requestState` and `inputResponses` of a request, as they were sent.
#[derive(Clone)]
pub(crate) struct Retry {
    pub state: Option<Box<str>>,
    pub responses: Option<Box<str>>,
}

/// Finds out who is calling and what came before, and then lets the job in or sends `refusal`.
pub(super) fn begin(job: Arc<Job>, refusal: Option<Reply>) {
    drive(job.clone(), async move {
        sealed::identify(&job).await;
        let (round, spent) = sealed::reopen(&job, refusal).await?;
        job.enter(round, false).map_err(|full| {
            spent.iter().for_each(|token| job.origin.scheduler.vault.refund(token));
            job.responder().error(&full)
        })
    });
}

/// Carries the questions of an entry that has ended to the client.
pub(super) fn ask(job: Arc<Job>, mut asking: Asking) {
    drive(job.clone(), async move {
        check_capabilities(&job, &asking)?;
        let limits = &job.origin.scheduler.limits;
        asking.journal.rounds += 1;
        if asking.journal.rounds > limits.rounds {
            return Err(answer::over_limit(
                &job,
                &format!("asked more than limits.rounds ({}) times", limits.rounds),
            ));
        }
        asking.journal.has_state = asking.state.is_some();
        let journal = (!asking.journal.is_empty()).then(|| asking.journal.to_json());
        let kept_bytes = journal.iter().chain(&asking.state).map(String::len).sum();
        if kept_bytes > limits.journal_bytes {
            let excess =
                format!("kept more between rounds than limits.journal_bytes ({})", limits.journal_bytes);
            return Err(answer::over_limit(&job, &excess));
        }
        if job.request.revision.is_modern() {
            return Err(sealed::input_required(&job, &asking, journal.as_deref()).await);
        }
        let round = legacy::collect(&job, asking, kept_bytes).await?;
        job.enter(round, true).map_err(|full| job.responder().error(&full))
    });
}

/// Runs what lies between two entries. It either enters the handler, or ends in the response.
///
/// Without hooks or a legacy client there is nothing to wait for, and it is over before this returns.
fn drive(job: Arc<Job>, work: impl Future<Output = Result<(), Reply>> + Send + 'static) {
    let runtime = job.origin.runtime.clone();
    let mut whole = Box::pin(async move {
        tokio::select! {
            biased;
            _ = job.cancelled() => {}
            ended = work => match ended {
                Ok(()) => return,
                Err(reply) => _ = job.settle(Some(reply)),
            },
        }
        job.origin.scheduler.unqueue(&job);
    });
    if whole.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
        runtime.spawn(whole);
    }
}

fn check_capabilities(job: &Job, asking: &Asking) -> Result<(), Reply> {
    let (declared, revision) = (job.request.client_capabilities(), job.request.revision);
    let lacks =
        asking.questions.iter().filter_map(|(_, question)| question.missing_capability(declared, revision));
    let mut lacks: Vec<_> = lacks.collect();
    // Of two needs for one capability the more exact sorts first, and covers the other.
    lacks.sort_unstable();
    lacks.dedup_by_key(|(name, _)| *name);
    if lacks.is_empty() {
        return Ok(());
    }
    // Declaring URLs alone would take back the forms that an empty `elicitation` stands for.
    if asking.questions.iter().any(|(_, question)| question.topic == Topic::Form) {
        let elicitation = lacks.iter_mut().filter(|(name, _)| *name == "elicitation");
        let has_url = asking.questions.iter().any(|(_, question)| question.topic == Topic::Url);
        elicitation.filter(|_| has_url).for_each(|(_, value)| *value = r#"{"form":{},"url":{}}"#);
    }
    let needed = Object::build(|needed| lacks.iter().for_each(|(name, value)| needed.json(name, value)));
    Err(if revision.is_modern() {
        job.responder().error(&RpcError::missing_capabilities(&needed))
    } else {
        let message = format!(
            "This needs to ask a question that the client, on revision {revision}, cannot answer: {needed}"
        );
        answer::visible(job, INTERNAL_ERROR, &message)
    })
}
