//! Taking in a client's answers, before the handler is entered again.

use trunnion_protocol::error::{RpcError, excerpt};
use trunnion_protocol::input::{self, Awaited, Journal};
use trunnion_protocol::json::{Object, Raw};

use super::Round;
use crate::schema::Schema;
use crate::text::join;

/// The round that starts from `journal` and `state`, once it has `responses`, which is an object.
///
/// Answers to the journal's awaited questions are checked in full and join it, and other keys are ignored. If it
/// awaits none, the round was built by hand, and the handler gets whatever has the shape of an answer.
pub(crate) fn accept(
    mut journal: Journal,
    state: Option<String>,
    responses: Option<Raw<'_>>,
) -> Result<Round, RpcError> {
    let awaited = std::mem::take(&mut journal.awaited);
    let mut by_hand = Vec::new();
    for (key, answer) in responses.unwrap_or(Raw::EMPTY_OBJECT).members() {
        if let Some(question) = awaited.get(&*key) {
            let answer = check_answer(&key, question, answer)?;
            journal.answers.insert(key.into_owned(), (question.digest.clone(), answer));
        } else if awaited.is_empty()
            && let Some(answer) = input::check_unasked(answer).map_err(|misfit| malformed(&key, misfit))?
        {
            by_hand.push((key, answer));
        }
    }
    let write =
        |all: &mut Object<'_>| by_hand.iter().for_each(|(key, answer)| all.any_key(key).push_str(answer));
    let responses = responses.filter(|_| awaited.is_empty()).map(|_| Object::build(write));
    let responses = journal.responses.take().or(responses);
    Ok(Round { journal, state, responses, is_retry: true, place: None })
}

/// The answer as the handler will see it. The client knows its question by `key`.
pub(crate) fn check_answer(key: &str, question: &Awaited, answer: Raw<'_>) -> Result<String, RpcError> {
    let answer = input::check_answer(question.topic, answer).map_err(|misfit| malformed(key, misfit))?;
    if let Some((schema, content)) = question.schema.as_deref().zip(Raw::scanned(&answer).get("content")) {
        let schema = Schema::recent(Raw::scanned(schema)).map_err(|fault| malformed(key, fault))?;
        schema.check(content).map_err(|problems| malformed(key, join(problems, "; ")))?;
    }
    Ok(answer)
}

fn malformed(key: &str, fault: impl std::fmt::Display) -> RpcError {
    RpcError::invalid_params(format!("Invalid answer to {}: {fault}", excerpt(key)))
}
