//! A client's requests in flight, and the questions that they have raised.

use std::collections::HashMap;

use trunnion_protocol::error::{INTERNAL_ERROR, RpcError};
use trunnion_protocol::json::{Object, Raw};
use trunnion_protocol::outgoing;

use super::Answer;

/// A server that still asks after this many rounds is taken to be in a loop.
const MAX_ROUNDS: usize = 1024;

pub(super) type OnAnswer = Box<dyn FnOnce(Answer) + Send>;

#[derive(Default)]
pub(super) struct Exchanges {
    last_id: u64,
    /// By the id that the caller knows, which is that of the first try.
    open: HashMap<u64, Exchange>,
    /// From the id of the try that is on the wire, or of a question, to the caller's.
    owners: HashMap<u64, u64>,
}

struct Exchange {
    method: String,
    params: String,
    on_answer: OnAnswer,
    on_wire: Option<u64>,
    rounds: usize,
    state: Option<String>,
    /// The key of each unanswered question, by its id.
    unanswered: HashMap<u64, String>,
    answers: Vec<(String, String)>,
}

/// What has to be done once the lock is let go.
pub(super) enum Next {
    Nothing,
    Finish(OnAnswer, Answer),
    /// Requests for the host to answer.
    Ask(Vec<String>),
    Send {
        id: u64,
        method: String,
        params: String,
    },
}

impl Exchanges {
    pub fn begin(&mut self, method: &str, params: Raw<'_>, on_answer: OnAnswer) -> u64 {
        let id = self.next_id();
        let (method, params) = (method.to_owned(), params.text().to_owned());
        let (state, unanswered, answers) = Default::default();
        self.open.insert(
            id,
            Exchange { method, params, on_answer, on_wire: Some(id), rounds: 0, state, unanswered, answers },
        );
        self.owners.insert(id, id);
        id
    }

    /// Takes the response to a try. If `drives_rounds`, one that needs input does not end the exchange.
    pub fn respond(&mut self, id: u64, answer: Answer, drives_rounds: bool) -> Next {
        let Some(owner) = self.owners.remove(&id) else { return Next::Nothing };
        let needs_input = |result: &&String| {
            Raw::scanned(result).get_str("resultType").as_deref() == Some("input_required")
        };
        let Some(result) = answer.as_ref().ok().filter(|result| drives_rounds && needs_input(result)) else {
            return self.end(owner, answer).1;
        };
        let result = Raw::scanned(result);
        let questions: Vec<_> = result.get("inputRequests").into_iter().flat_map(Raw::members).collect();
        let questions: Vec<_> =
            questions.into_iter().map(|(key, request)| (self.next_id(), key, request)).collect();
        let Some(exchange) = self.open.get_mut(&owner) else { return Next::Nothing };
        exchange.rounds += 1;
        if exchange.rounds > MAX_ROUNDS {
            return self.end(owner, Err(RpcError::new(INTERNAL_ERROR, "The server never stops asking"))).1;
        }
        (exchange.on_wire, exchange.state) =
            (None, result.get("requestState").map(|state| state.text().to_owned()));
        exchange.unanswered = questions.iter().map(|(id, key, _)| (*id, key.to_string())).collect();
        self.owners.extend(questions.iter().map(|(id, ..)| (*id, owner)));
        if questions.is_empty() {
            return self.retry(owner);
        }
        let as_request = |(id, _, request): &(u64, _, Raw<'_>)| {
            let params = request.get("params").unwrap_or(Raw::EMPTY_OBJECT);
            outgoing::request(*id, &request.get_str("method").unwrap_or_default(), |out| {
                out.extend(params, &[])
            })
        };
        Next::Ask(questions.iter().map(as_request).collect())
    }

    /// Takes the host's answer to a question of a modern round.
    pub fn answer(&mut self, question: u64, answer: Answer) -> Next {
        let Some((owner, exchange)) =
            self.owners.get(&question).and_then(|owner| Some((*owner, self.open.get_mut(owner)?)))
        else {
            return Next::Nothing;
        };
        let Some(key) = exchange.unanswered.remove(&question) else { return Next::Nothing };
        self.owners.remove(&question);
        match answer {
            Ok(result) => exchange.answers.push((key, result)),
            Err(error) => return self.end(owner, Err(error)).1,
        }
        if exchange.unanswered.is_empty() { self.retry(owner) } else { Next::Nothing }
    }

    /// Ends an exchange. Also gives the id of its try that is on the wire.
    pub fn end(&mut self, id: u64, answer: Answer) -> (Option<u64>, Next) {
        let Some(exchange) = self.open.remove(&id) else { return (None, Next::Nothing) };
        exchange.unanswered.keys().chain(&exchange.on_wire).for_each(|id| _ = self.owners.remove(id));
        (exchange.on_wire, Next::Finish(exchange.on_answer, answer))
    }

    pub fn awaits(&self, id: u64) -> bool {
        self.owners.contains_key(&id)
    }

    pub fn end_all(&mut self) -> Vec<OnAnswer> {
        self.owners.clear();
        self.open.drain().map(|(_, exchange)| exchange.on_answer).collect()
    }

    fn retry(&mut self, owner: u64) -> Next {
        let id = self.next_id();
        let Some(exchange) = self.open.get_mut(&owner) else { return Next::Nothing };
        let answers = std::mem::take(&mut exchange.answers);
        let params = Object::build(|params| {
            params.extend(Raw::scanned(&exchange.params), &["inputResponses", "requestState"]);
            if !answers.is_empty() {
                let write = |all: &mut Object<'_>| {
                    answers.iter().for_each(|(key, one)| all.any_key(key).push_str(one))
                };
                params.json("inputResponses", &Object::build(write));
            }
            exchange.state.iter().for_each(|state| params.json("requestState", state));
        });
        exchange.on_wire = Some(id);
        self.owners.insert(id, owner);
        Next::Send { id, method: exchange.method.clone(), params }
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}
