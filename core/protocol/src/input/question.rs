//! A question for the client, what the client needs in order to answer it, and its form in each revision.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};

use super::form;
use crate::json::{self, Object, Raw, Type};
use crate::revision::Revision;
use crate::seal;
use crate::shape::{Misfit, Shape};
use crate::shapes;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Form,
    Url,
    Sampling,
    Roots,
}

impl Topic {
    const ALL: [Self; 4] = [Self::Form, Self::Url, Self::Sampling, Self::Roots];

    pub fn name(self) -> &'static str {
        ["form", "url", "sampling", "roots"][self as usize]
    }

    pub fn parse(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|topic| topic.name() == name)
    }

    pub fn method(self) -> &'static str {
        match self {
            Self::Form | Self::Url => "elicitation/create",
            Self::Sampling => "sampling/createMessage",
            Self::Roots => "roots/list",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Question {
    pub topic: Topic,
    /// The subjects who may answer in place of the caller.
    pub approvers: Option<BTreeSet<String>>,
    /// Checked, and without `mode`, so that two spellings of one question are equal.
    params: String,
    #[serde(skip)]
    digest: OnceLock<String>,
}

impl Question {
    /// Reads a host's `{method, params}`, which may also have `approvers`.
    pub fn read(request: Raw<'_>) -> Result<Self, Misfit> {
        let params = request.given("params").unwrap_or(Raw::EMPTY_OBJECT);
        let (topic, fields) =
            match (request.get_str("method").as_deref(), params.get_str("mode").as_deref()) {
                (Some("elicitation/create"), Some("url")) => (Topic::Url, shapes::URL_QUESTION),
                (Some("elicitation/create"), _) => (Topic::Form, shapes::FORM_QUESTION),
                (Some("sampling/createMessage"), _) => (Topic::Sampling, shapes::SAMPLING_QUESTION),
                (Some("roots/list"), _) => (Topic::Roots, &[][..]),
                _ => {
                    return Err(Misfit::new("elicitation/create, sampling/createMessage or roots/list")
                        .within("method"));
                }
            };
        let mut checked = String::new();
        Shape::Record(fields).copy(&mut checked, params, Revision::NEWEST).map_err(|m| m.within("params"))?;
        let checked = Raw::scanned(&checked);
        if topic == Topic::Url && !checked.get_str("url").is_some_and(|url| is_absolute_url(&url)) {
            return Err(Misfit::new("an absolute URL").within("params/url"));
        }
        if let Some(messages) = checked.get("messages").filter(|_| topic == Topic::Sampling) {
            check_tool_results(messages).map_err(|misfit| misfit.within("params/messages"))?;
        }
        let schema = checked.get("requestedSchema").filter(|_| topic == Topic::Form).map(form::flat_schema);
        let schema = schema.transpose().map_err(|misfit| misfit.within("params/requestedSchema"))?;
        let params = Object::build(|params| {
            params.extend(checked, &["mode", "requestedSchema", "elicitationId"]);
            schema.iter().for_each(|schema| params.json("requestedSchema", schema));
        });
        let approvers = request.given("approvers").map(approvers).transpose()?;
        Ok(Self { topic, params, approvers, digest: OnceLock::new() })
    }

    /// What a form's answer must fit.
    pub fn schema(&self) -> Option<Raw<'_>> {
        self.params().get("requestedSchema")
    }

    /// The same in every language for the same question, whatever the order of its keys or the spelling of its numbers.
    pub fn digest(&self) -> String {
        self.digest.get_or_init(|| self.compute_digest()).clone()
    }

    fn compute_digest(&self) -> String {
        let params = json::respell_integers(self.params());
        let approvers: String =
            self.approvers.iter().flatten().map(|name| format!(",{}", json::quoted(name))).collect();
        seal::digest(Raw::scanned(&format!(r#"["{}",{params}{approvers}]"#, self.topic.name())))
    }

    /// The capability that the client lacks for this question, as its name and its value in `requiredCapabilities`.
    pub fn missing_capability(
        &self,
        declared: Raw<'_>,
        revision: Revision,
    ) -> Option<(&'static str, &'static str)> {
        let has = |path| declared.pointer(path).is_some_and(|capability| capability.is(Type::Object));
        let (is_met, name, needed) = match self.topic {
            // An `elicitation` that names no mode declares forms.
            Topic::Form if has("/elicitation/url") => {
                (has("/elicitation/form"), "elicitation", r#"{"form":{}}"#)
            }
            Topic::Form => (has("/elicitation"), "elicitation", "{}"),
            Topic::Url => (has("/elicitation/url"), "elicitation", r#"{"url":{}}"#),
            Topic::Sampling if self.uses_tools() => (has("/sampling/tools"), "sampling", r#"{"tools":{}}"#),
            Topic::Sampling => (has("/sampling"), "sampling", "{}"),
            Topic::Roots => (has("/roots"), "roots", "{}"),
        };
        (!is_met || revision < self.first_revision()).then_some((name, needed))
    }

    /// `elicitation_id` is for the one revision that labels URL questions.
    pub fn write_params(
        &self,
        out: &mut Object<'_>,
        revision: Revision,
        elicitation_id: impl FnOnce() -> String,
    ) {
        if matches!(self.topic, Topic::Form | Topic::Url) && revision >= Revision::V2025_11_25 {
            out.string("mode", self.topic.name());
        }
        if self.topic == Topic::Url && !revision.is_modern() {
            out.string("elicitationId", &elicitation_id());
        }
        out.extend(self.params(), &[]);
    }

    /// Appends the question as an entry of a modern `inputRequests`.
    pub fn write_request(&self, out: &mut String) {
        let mut request = Object::begin(out);
        request.string("method", self.topic.method());
        request.json("params", &Object::build(|out| self.write_params(out, Revision::NEWEST, String::new)));
        request.end();
    }

    fn params(&self) -> Raw<'_> {
        Raw::scanned(&self.params)
    }

    fn uses_tools(&self) -> bool {
        self.params().get("tools").or(self.params().get("toolChoice")).is_some()
    }

    /// The oldest revision that can carry this question.
    fn first_revision(&self) -> Revision {
        let has_type = |value: Raw<'_>, kind| value.get_str("type").as_deref() == Some(kind);
        let fields =
            || self.schema().and_then(|schema| schema.get("properties")).into_iter().flat_map(Raw::entries);
        let contents = || {
            self.params().get("messages").into_iter().flat_map(Raw::items).filter_map(|m| m.get("content"))
        };
        match self.topic {
            Topic::Url => Revision::V2025_11_25,
            Topic::Form if fields().any(|(_, field)| has_type(field, "array")) => Revision::V2025_11_25,
            Topic::Form => Revision::V2025_06_18,
            Topic::Sampling if self.uses_tools() || contents().any(|c| c.is(Type::Array)) => {
                Revision::V2025_11_25
            }
            Topic::Sampling if contents().any(|c| has_type(c, "tool_use") || has_type(c, "tool_result")) => {
                Revision::V2025_11_25
            }
            Topic::Sampling if contents().any(|content| has_type(content, "audio")) => Revision::V2025_03_26,
            Topic::Sampling | Topic::Roots => Revision::V2024_11_05,
        }
    }
}

fn is_absolute_url(url: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '+' | '-' | '.'))
    };
    url.split_once(':').is_some_and(|(scheme, _)| is_scheme(scheme))
        && !url.contains(|c: char| c == ' ' || c.is_control())
}

/// The tool uses of one message are answered by the next, which is the user's and holds nothing else.
fn check_tool_results(messages: Raw<'_>) -> Result<(), Misfit> {
    let misfit =
        || Misfit::new("a user message with one result for each tool use before it, and nothing else");
    let mut owed: Vec<String> = Vec::new();
    for (index, message) in messages.items().enumerate() {
        let content = message.get("content").unwrap_or(Raw::EMPTY_OBJECT);
        let blocks: Vec<_> = if content.is(Type::Array) { content.items().collect() } else { vec![content] };
        let ids = |kind: &str, key: &str| {
            let wanted = blocks.iter().filter(|block| block.get_str("type").as_deref() == Some(kind));
            let mut ids: Vec<_> =
                wanted.map(|block| block.get_str(key).unwrap_or_default().into_owned()).collect();
            ids.sort_unstable();
            ids
        };
        let results = ids("tool_result", "toolUseId");
        let is_reply = results.len() == blocks.len() && message.get_str("role").as_deref() == Some("user");
        if results != owed || !(results.is_empty() || is_reply) {
            return Err(misfit().within(index));
        }
        owed = ids("tool_use", "id");
    }
    if owed.is_empty() { Ok(()) } else { Err(misfit().within(messages.items().count())) }
}

/// An empty list is refused, and not read as none, or a lookup that finds nobody would let the caller approve.
fn approvers(list: Raw<'_>) -> Result<BTreeSet<String>, Misfit> {
    let subjects: Option<BTreeSet<_>> =
        list.items().map(|subject| subject.as_str().map(String::from)).collect();
    subjects
        .filter(|all| !all.is_empty())
        .ok_or_else(|| Misfit::new("a list of one or more subjects").within("approvers"))
}
