//! What a handler has been answered and has done, so that entering it again repeats neither.

use std::collections::BTreeMap;

use super::{Question, Topic};
use crate::json::{Object, Raw, Type, quoted};

const VERSION: i64 = 1;

/// Every value is JSON text.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Journal {
    /// How many rounds have been sent.
    pub rounds: usize,
    /// By key: the digest of the question, and its answer.
    pub answers: BTreeMap<String, (String, String)>,
    pub steps: BTreeMap<String, String>,
    /// The questions of the last round. Only these can be answered.
    pub awaited: BTreeMap<String, Awaited>,
    /// Whether the handler has a state of its own, which may be the empty string.
    pub has_state: bool,
    /// The answers to a round built by hand, while the handler asks a further question.
    pub responses: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Awaited {
    pub digest: String,
    pub topic: Topic,
    pub schema: Option<String>,
}

impl Awaited {
    pub fn of(question: &Question) -> Self {
        let schema = question.schema().map(|schema| schema.text().to_owned());
        Self { digest: question.digest(), topic: question.topic, schema }
    }
}

impl Journal {
    pub fn is_empty(&self) -> bool {
        self.answers.is_empty() && self.steps.is_empty() && self.awaited.is_empty()
    }

    /// The answer under `key`, if it was given to the question with this digest.
    pub fn answer(&self, key: &str, digest: &str) -> Option<&str> {
        self.answers.get(key).filter(|(asked, _)| asked == digest).map(|(_, answer)| answer.as_str())
    }

    pub fn to_json(&self) -> String {
        Object::build(|journal| {
            journal.scalar("v", VERSION);
            journal.scalar("rounds", self.rounds);
            journal.scalar("hasState", self.has_state);
            self.responses.iter().for_each(|responses| journal.json("responses", responses));
            let answer = |(digest, answer): &(String, String)| format!("[{},{answer}]", quoted(digest));
            journal.json("answers", &write_map(&self.answers, answer));
            journal.json("steps", &write_map(&self.steps, String::clone));
            let awaited = |Awaited { digest, topic, schema }: &Awaited| {
                format!(r#"[{},"{}",{}]"#, quoted(digest), topic.name(), schema.as_deref().unwrap_or("null"))
            };
            journal.json("awaited", &write_map(&self.awaited, awaited));
        })
    }

    /// `None` for a malformed journal, or one of another version.
    pub fn read(journal: Raw<'_>) -> Option<Self> {
        journal.get("v")?.as_i64().filter(|&version| version == VERSION)?;
        let text = |value: Option<Raw<'_>>| Some(value?.as_str()?.into_owned());
        Some(Self {
            rounds: journal.get("rounds")?.as_i64()?.try_into().ok()?,
            has_state: journal.get("hasState")?.as_bool()?,
            responses: journal.given("responses").map(|responses| responses.text().to_owned()),
            answers: read_map(journal.get("answers")?, |entry| {
                let mut parts = entry.items();
                Some((text(parts.next())?, parts.next()?.text().to_owned()))
            })?,
            steps: read_map(journal.get("steps")?, |result| Some(result.text().to_owned()))?,
            awaited: read_map(journal.get("awaited")?, |entry| {
                let mut parts = entry.items();
                let (digest, topic) = (text(parts.next())?, Topic::parse(&text(parts.next())?)?);
                let schema = Some(parts.next()?).filter(|schema| schema.is(Type::Object));
                Some(Awaited { digest, topic, schema: schema.map(|schema| schema.text().to_owned()) })
            })?,
        })
    }
}

fn write_map<V>(map: &BTreeMap<String, V>, write: impl Fn(&V) -> String) -> String {
    Object::build(|object| map.iter().for_each(|(key, value)| object.any_key(key).push_str(&write(value))))
}

fn read_map<V>(object: Raw<'_>, read: impl Fn(Raw<'_>) -> Option<V>) -> Option<BTreeMap<String, V>> {
    let entries = object.members().map(|(key, value)| Some((key.into_owned(), read(value)?)));
    object.is(Type::Object).then(|| entries.collect())?
}
