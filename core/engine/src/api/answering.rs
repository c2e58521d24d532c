//! Running a client's answers to questions.

use std::collections::HashMap;
use std::future::ready;
use std::sync::{Arc, Weak};

use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use trunnion_protocol::error::INTERNAL_ERROR;

use super::handler::catching_panics;
use super::{Error, Result};
use crate::client::Session;

pub(super) type Answerer = Arc<dyn Fn(String, Value) -> BoxFuture<'static, Result<Value>> + Send + Sync>;

/// What the session says of the question with this number.
pub(super) enum Word {
    Asked(u64, Value),
    Withdrawn(u64),
}

pub(super) fn refuser() -> Answerer {
    Arc::new(|_, _| {
        Box::pin(ready(Err(Error::rpc(INTERNAL_ERROR, "The client has no answer to this question"))))
    })
}

/// Ends with the session, and drops the answers that are still being worked on.
pub(super) async fn attend(
    mut words: mpsc::UnboundedReceiver<Word>,
    answerer: Answerer,
    session: Weak<Session>,
) {
    // No larger than the questions that are open.
    let (mut running, mut by_number) = (JoinSet::new(), HashMap::new());
    loop {
        tokio::select! {
            word = words.recv() => match word {
                Some(Word::Asked(number, question)) => {
                    let work = answer(number, question, answerer.clone(), session.clone());
                    by_number.insert(number, running.spawn(work));
                }
                Some(Word::Withdrawn(number)) => by_number.remove(&number).iter().for_each(|work| work.abort()),
                None => return,
            },
            Some(ended) = running.join_next() => ended.iter().for_each(|number| _ = by_number.remove(number)),
        }
    }
}

async fn answer(number: u64, mut question: Value, answerer: Answerer, session: Weak<Session>) -> u64 {
    let (method, params) =
        (question["method"].as_str().unwrap_or_default().to_owned(), question["params"].take());
    let result = catching_panics(async { answerer(method, params).await }).await;
    match (session.upgrade(), result) {
        (Some(session), Ok(result)) => session.answer(number, Ok(&result.to_string())),
        (Some(session), Err(error)) => session.answer(number, Err(error.into_refusal())),
        (None, _) => {}
    }
    number
}
