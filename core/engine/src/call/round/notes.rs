//! What one entry into a handler asks and does.

use std::collections::HashMap;
use std::fmt;

use trunnion_protocol::input::{Awaited, Question};
use trunnion_protocol::json::{self, Raw, Type};

use super::{Asking, Round};
use crate::call::Outcome;
use crate::schema::Schema;

/// Leaves room for the journal's own nesting, and the claims' around it.
const MAX_VALUE_DEPTH: usize = json::MAX_DEPTH - 8;

/// Why a question or a step did not give a value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Interrupt {
    /// The client has to be asked. The handler should end now; whatever it ends in, the round is sent instead.
    Suspended,
    /// The handler misused this. Nothing was recorded.
    Invalid(String),
}

impl fmt::Display for Interrupt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Suspended => "the handler is suspended until the client has answered",
            Self::Invalid(reason) => reason,
        })
    }
}

#[derive(Default)]
pub(in crate::call) struct Notes {
    pub round: Round,
    /// The questions that have no answer. One of these suspends the entry.
    open: Vec<(String, Question)>,
    /// The digest of the question that each key has been used for in this entry.
    asked: HashMap<String, String>,
    /// How often each question has been asked without a key.
    repeats: HashMap<String, usize>,
}

pub(in crate::call) enum Ending {
    /// The handler's outcome stands.
    AsGiven,
    Asks(Asking),
    /// A round built by hand is malformed.
    Invalid(String),
}

impl Notes {
    pub fn new(round: Round) -> Self {
        Self { round, ..Self::default() }
    }

    pub fn is_suspended(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn ask(&mut self, key: Option<&str>, question: &str) -> Result<String, Interrupt> {
        let question = scan("the question", question).and_then(read_question).map_err(Interrupt::Invalid)?;
        let digest = question.digest();
        // Named after the question and not its position, so that a skipped step does not shift later keys.
        let key = key.map_or_else(
            || {
                let count = self.repeats.entry(digest.clone()).or_default();
                *count += 1;
                format!("{}-{}-{count}", question.topic.name(), &digest[..8])
            },
            str::to_owned,
        );
        let is_first = match self.asked.get(&key) {
            Some(earlier) if *earlier != digest => {
                return Err(Interrupt::Invalid(format!(
                    "the key {key:?} is used for two different questions"
                )));
            }
            earlier => earlier.is_none(),
        };
        let answer = self.round.journal.answer(&key, &digest).map(str::to_owned);
        if answer.is_none() && is_first {
            check_schema(&question).map_err(Interrupt::Invalid)?;
            self.open.push((key.clone(), question));
        }
        self.asked.insert(key, digest);
        answer.ok_or(Interrupt::Suspended)
    }

    pub fn step_result(&self, key: &str) -> Result<Option<String>, Interrupt> {
        match self.round.journal.steps.get(key) {
            // Work after a swallowed suspension would rest on an answer that was never given.
            None if self.is_suspended() => Err(Interrupt::Suspended),
            result => Ok(result.cloned()),
        }
    }

    pub fn record_step(&mut self, key: &str, result: &str) -> Result<(), Interrupt> {
        let result = scan("the step's result", result).map_err(Interrupt::Invalid)?;
        self.round.journal.steps.entry(key.to_owned()).or_insert_with(|| result.text().to_owned());
        Ok(())
    }

    pub fn end(&mut self, outcome: Option<Outcome<'_>>) -> Ending {
        let (questions, state) = match outcome {
            _ if self.is_suspended() => {
                for (key, question) in &self.open {
                    self.round.journal.answers.remove(key);
                    self.round.journal.awaited.insert(key.clone(), Awaited::of(question));
                }
                self.round.journal.responses = self.round.responses.clone();
                (std::mem::take(&mut self.open), self.round.state.clone())
            }
            Some(Outcome::InputRequired { requests, state }) => match by_hand(requests, state) {
                Ok(round) => round,
                Err(fault) => return Ending::Invalid(fault),
            },
            _ => return Ending::AsGiven,
        };
        Ending::Asks(Asking { questions, state, journal: std::mem::take(&mut self.round.journal) })
    }
}

type ByHand = (Vec<(String, Question)>, Option<String>);

fn by_hand(requests: Option<&str>, state: Option<&str>) -> Result<ByHand, String> {
    let given = |what, text: Option<&'_ str>, kind| match text.map(|text| scan(what, text)).transpose()? {
        Some(value) if value.is(kind) => Ok(Some(value.text().to_owned())),
        Some(value) if !value.is(Type::Null) => Err(format!("{what} must be a JSON {kind:?}").to_lowercase()),
        _ => Ok(None),
    };
    let requests = given("the input requests", requests, Type::Object)?.unwrap_or("{}".into());
    let questions =
        Raw::scanned(&requests).members().map(|(key, request)| Ok((key.into(), read_question(request)?)));
    match (questions.collect::<Result<Vec<_>, String>>()?, given("the request state", state, Type::String)?) {
        (questions, None) if questions.is_empty() => {
            Err("a round needs input requests or a request state".into())
        }
        round => Ok(round),
    }
}

fn scan<'t>(what: &str, text: &'t str) -> Result<Raw<'t>, String> {
    json::scan(text, MAX_VALUE_DEPTH).map_err(|fault| format!("{what} has {fault}"))
}

fn read_question(request: Raw<'_>) -> Result<Question, String> {
    Question::read(request).map_err(|misfit| format!("in the question, {misfit}"))
}

fn check_schema(question: &Question) -> Result<(), String> {
    question
        .schema()
        .map(Schema::new)
        .transpose()
        .map(drop)
        .map_err(|fault| format!("the question's schema {fault}"))
}
