//! What one entry into a handler asks and does.

use std::collections::HashMap;
use std::fmt;

use trunnion_protocol::input::{Awaited, Question};
use trunnion_protocol::json::{self, Raw, Type};

use super::{Asking, Next, Round};
use crate::call::{Job, Outcome};
use crate::schema::Schema;

/// Leaves room for the journal's own nesting, and the claims' around it.
const MAX_VALUE_DEPTH: usize = json::MAX_DEPTH - 8;

/// Why a question or a step did not give a value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Interrupt {
    /// The handler should end now, and whatever it ends in is ignored: the client has to be asked, the call becomes
    /// a task, or the task is no longer this worker's.
    Suspended,
    /// The handler misused this. Nothing was recorded.
    Invalid(String),
}

impl fmt::Display for Interrupt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Suspended => "the handler is suspended, and must return now",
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
    /// The handler has asked to go on as a task, which also suspends the entry.
    pub wants_task: bool,
    /// The entry's task is no longer this worker's, which does so too.
    pub is_fenced_off: bool,
    /// The size of the journal, once a task's step has needed it.
    kept_bytes: Option<usize>,
}

pub(in crate::call) enum Ending {
    /// The handler's outcome stands.
    AsGiven,
    Suspended(Next),
    /// Nobody is left to hear of it.
    Unheard,
    /// A round built by hand is malformed.
    Invalid(String),
}

impl Notes {
    pub fn new(round: Round) -> Self {
        Self { round, ..Self::default() }
    }

    pub fn is_suspended(&self) -> bool {
        self.wants_task || self.is_fenced_off || !self.open.is_empty()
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

    /// Gives the result that stands. Outside a task, `max_bytes` is left to the end of the entry.
    pub fn record_step(
        &mut self,
        key: &str,
        result: &str,
        max_bytes: Option<usize>,
    ) -> Result<&str, Interrupt> {
        let result = scan("the step's result", result).map_err(Interrupt::Invalid)?.text();
        let journal = &mut self.round.journal;
        if let Some(limit) = max_bytes.filter(|_| !journal.steps.contains_key(key)) {
            let kept = self.kept_bytes.get_or_insert_with(|| journal.to_json().len());
            let grown = *kept + json::quoted(key).len() + result.len() + ":,".len();
            if grown > limit {
                let excess = format!("the task's steps are larger than limits.journal_bytes ({limit})");
                return Err(Interrupt::Invalid(excess));
            }
            *kept = grown;
        }
        Ok(journal.steps.entry(key.to_owned()).or_insert_with(|| result.to_owned()))
    }

    pub fn end(&mut self, outcome: Option<Outcome<'_>>, job: &Job) -> Ending {
        self.round.place = None;
        let is_suspended = self.is_suspended();
        let (questions, state) = match outcome {
            _ if self.is_fenced_off => return Ending::Unheard,
            _ if is_suspended => (self.open.clone(), self.round.state.clone()),
            Some(Outcome::InputRequired { requests, state }) => match by_hand(requests, state) {
                Ok(round) => round,
                Err(fault) => return Ending::Invalid(fault),
            },
            _ => return Ending::AsGiven,
        };
        let names_approvers = questions.iter().any(|(_, question)| question.approvers.is_some());
        if names_approvers && job.target.task.is_none() {
            return Ending::Invalid("only a tool that can be a task can name approvers".into());
        }
        let mut journal = std::mem::take(&mut self.round.journal);
        if job.request.keeper().is_none() && (self.wants_task || names_approvers) {
            let (state, responses) = (self.round.state.clone(), self.round.responses.clone());
            return Ending::Suspended(Next::Task(Round { journal, state, responses, ..Round::default() }));
        }
        if is_suspended {
            for (key, question) in &questions {
                journal.answers.remove(key);
                journal.awaited.insert(key.clone(), Awaited::of(question));
            }
            journal.responses = self.round.responses.clone();
        }
        Ending::Suspended(Next::Ask(Asking { questions, state, journal }))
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
        // Such a handler also sees answers that come without state, so the caller could approve for itself.
        (questions, _) if questions.iter().any(|(_, question)| question.approvers.is_some()) => {
            Err("a round built by hand cannot name approvers; use elicit or ask".into())
        }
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
        .map(Schema::recent)
        .transpose()
        .map(drop)
        .map_err(|fault| format!("the question's schema {fault}"))
}
