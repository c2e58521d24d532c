//! The shape of a client's answers.

use super::Topic;
use crate::json::{Object, Raw, Type};
use crate::revision::Revision;
use crate::shape::{Misfit, Shape, expect_type};
use crate::shapes;

/// The answer as a handler sees it. Only an accepted form has `content`, and it always does.
pub fn check_answer(topic: Topic, answer: Raw<'_>) -> Result<String, Misfit> {
    let fields = match topic {
        Topic::Form | Topic::Url => shapes::ELICITATION_ANSWER,
        Topic::Sampling => shapes::SAMPLING_ANSWER,
        Topic::Roots => shapes::ROOTS_ANSWER,
    };
    let mut checked = String::new();
    Shape::Record(fields).copy(&mut checked, answer, Revision::NEWEST)?;
    if !matches!(topic, Topic::Form | Topic::Url) {
        return Ok(checked);
    }
    Ok(Object::build(|out| {
        out.extend(Raw::scanned(&checked), &["content"]);
        if topic == Topic::Form && answer.get_str("action").as_deref() == Some("accept") {
            out.json("content", answer.given("content").map_or("{}", Raw::text));
        }
    }))
}

/// Checks an answer to a question that the engine has no record of, as in a round built by hand. An object that
/// resembles no answer can only be under a key that the handler does not know, and gives `None`.
pub fn check_unasked(answer: Raw<'_>) -> Result<Option<String>, Misfit> {
    expect_type(answer, Type::Object)?;
    let has = |keys: &[&str]| keys.iter().any(|key| answer.get(key).is_some());
    let topic = match () {
        () if has(&["action"]) => Topic::Form,
        () if has(&["roots"]) => Topic::Roots,
        () if has(&["role", "model"]) => Topic::Sampling,
        () if has(&["content"]) => Topic::Form,
        () => return Ok(None),
    };
    check_answer(topic, answer).map(Some)
}
