//! A tool's result: content, structured content, and the output schema's hold on them.

use trunnion_protocol::json::{Object, Raw, Type};
use trunnion_protocol::outgoing::{Reply, Responder};
use trunnion_protocol::revision::Revision;
use trunnion_protocol::shape::{self, Misfit};
use trunnion_protocol::shapes;

use super::Target;
use super::answer::{ENGINE_MEMBERS, Rejected, Text, Value, checked_meta};
use crate::schema::Wrapping;
use crate::text::join;

/// A result before it is shaped for a revision.
#[derive(Default)]
struct Parts<'a> {
    text: Option<Text<'a>>,
    blocks: Option<Raw<'a>>,
    /// Not wrapped.
    structured: Option<Raw<'a>>,
    /// Whether a value that is no object is wrapped for modern clients too, when there is no schema to say.
    wrap_for_all: bool,
    is_error: bool,
    meta: Option<Raw<'a>>,
    /// The handler's own result object, for its other members.
    whole: Option<Raw<'a>>,
}

pub(super) fn success(
    responder: Responder<'_>,
    target: &Target,
    value: Value<'_>,
) -> Result<Reply, Rejected> {
    let has_schema = target.output.is_some();
    let mut quoted = String::new();
    let mut parts = Parts { wrap_for_all: true, ..Parts::default() };
    match value {
        Value::Nothing => parts.structured = has_schema.then(|| Raw::scanned("null")),
        Value::Text(text) => {
            parts.text = Some(text);
            if has_schema {
                text.write(&mut quoted);
                parts.structured = Some(Raw::scanned(&quoted));
            }
        }
        Value::Json(json) => (parts.text, parts.structured) = (Some(Text::Plain(json.text())), Some(json)),
        Value::Content(blocks) => parts.blocks = Some(blocks),
        Value::Whole(whole) => parts = from_whole(target, whole)?,
        Value::Bytes(_) => {
            return Err(Misfit::new("text, JSON or content; give bytes as an image or audio").into());
        }
    }
    write(responder, target, &parts)
}

pub(super) fn error(
    responder: Responder<'_>,
    target: &Target,
    message: &str,
    structured: Option<Raw<'_>>,
) -> Reply {
    let parts = Parts { text: Some(Text::Plain(message)), structured, is_error: true, ..Parts::default() };
    write(responder, target, &parts)
        .unwrap_or_else(|_| unreachable!("an error with only text is never rejected"))
}

fn from_whole<'a>(target: &Target, whole: Raw<'a>) -> Result<Parts<'a>, Misfit> {
    shape::expect_type(whole, Type::Object)?;
    let is_given = |value: &Raw<'_>| !value.is(Type::Null);
    let [blocks, structured, is_error, meta] =
        whole.pick(["content", "structuredContent", "isError", "_meta"]);
    let is_error = is_error.filter(is_given).map_or(Some(false), Raw::as_bool);
    let is_error = is_error.ok_or_else(|| Misfit::new("a boolean").within("isError"))?;
    let is_allowed = |null: &Raw<'_>| {
        !is_error && target.output.as_ref().is_some_and(|output| output.schema.check(*null).is_ok())
    };
    let mut structured = structured.filter(|value| is_given(value) || is_allowed(value));
    // A whole result is written against the schema as it is listed.
    if target.output.as_ref().is_some_and(|output| output.wrapping == Wrapping::Always) {
        structured = structured.map(|value| value.get("result").unwrap_or(value));
    }
    let blocks = blocks.filter(is_given);
    let text = structured.filter(|_| blocks.is_none()).map(|value| Text::Plain(value.text()));
    Ok(Parts { text, blocks, structured, wrap_for_all: false, is_error, meta, whole: Some(whole) })
}

fn write(responder: Responder<'_>, target: &Target, parts: &Parts<'_>) -> Result<Reply, Rejected> {
    let revision = responder.revision;
    let fits = match (&target.output, parts.structured) {
        (None, _) => Ok(()),
        (Some(_), None) => Err("it has no structured content".to_owned()),
        (Some(output), Some(value)) => output.schema.check(value).map_err(|problems| join(problems, "; ")),
    };
    if let (Err(problems), false) = (&fits, parts.is_error) {
        let detail = format!("its result does not fit its output schema: {problems}");
        return Err(Rejected { detail, public: Some("The tool's result does not fit its output schema") });
    }
    // An error's structured content that is against the schema would make clients throw, so it goes as text.
    let as_text = parts.structured.filter(|_| fits.is_err()).or_else(|| {
        let has_content =
            parts.text.is_some() || parts.blocks.is_some_and(|blocks| blocks.items().next().is_some());
        parts.structured.filter(|_| !has_content && !revision.has_structured_content())
    });
    responder.try_result(checked_meta(parts.meta)?, |result| {
        write_content(result.key("content"), parts, as_text, revision).map_err(|m| m.within("content"))?;
        if let Some(value) = parts.structured.filter(|_| fits.is_ok() && revision.has_structured_content()) {
            let wraps = match &target.output {
                Some(output) => output.wraps(revision),
                None => !value.is(Type::Object) && (parts.wrap_for_all || !revision.is_modern()),
            };
            let out = result.key("structuredContent");
            if wraps {
                let mut wrapper = Object::begin(out);
                wrapper.json("result", value.text());
                wrapper.end();
            } else {
                out.push_str(value.text());
            }
        }
        result.scalar("isError", parts.is_error);
        if let Some(whole) = parts.whole {
            result
                .extend(whole, &[&ENGINE_MEMBERS[..], &["content", "structuredContent", "isError"]].concat());
        }
        Ok(())
    })
}

fn write_content(
    out: &mut String,
    parts: &Parts<'_>,
    json: Option<Raw<'_>>,
    revision: Revision,
) -> Result<(), Misfit> {
    match parts.blocks {
        Some(blocks) => shapes::CONTENT.copy(out, blocks, revision)?,
        None => out.push_str("[]"),
    }
    for text in parts.text.into_iter().chain(json.map(|value| Text::Plain(value.text()))) {
        out.pop();
        out.push_str(if out.ends_with('[') { "" } else { "," });
        text.write_block(out);
        out.push(']');
    }
    Ok(())
}
