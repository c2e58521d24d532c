//! From a handler's outcome to the response, for the client's revision.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use trunnion_protocol::error::{INTERNAL_ERROR, RpcError, TIMED_OUT};
use trunnion_protocol::json::{self, Object, Raw, ScanError, Type};
use trunnion_protocol::outgoing::{CacheHint, Reply, Responder};
use trunnion_protocol::shape::{self, Field, Misfit};
use trunnion_protocol::shapes;

use super::{CancelReason, Job, Kind, Outcome, Output, Target, tool_result};
use crate::schema::Problem;
use crate::text::join;

const MAX_COMPLETIONS: usize = 100;

/// Members of a result that the engine writes, whatever the handler gave.
pub(super) const ENGINE_MEMBERS: [&str; 4] = ["_meta", "resultType", "ttlMs", "cacheScope"];

/// Why an outcome cannot be sent.
pub(super) struct Rejected {
    /// For the server's log.
    pub detail: String,
    /// For the client, if it can be told more than that the server failed.
    pub public: Option<&'static str>,
}

impl From<Misfit> for Rejected {
    fn from(misfit: Misfit) -> Self {
        Self { detail: format!("in its result, {misfit}"), public: None }
    }
}

impl From<ScanError> for Rejected {
    fn from(fault: ScanError) -> Self {
        Self { detail: format!("its result is not usable JSON: {fault}"), public: None }
    }
}

/// An [`Output`] whose JSON has been checked.
#[derive(Clone, Copy)]
pub(super) enum Value<'a> {
    Nothing,
    Text(Text<'a>),
    Bytes(&'a [u8]),
    Json(Raw<'a>),
    Content(Raw<'a>),
    Whole(Raw<'a>),
}

#[derive(Clone, Copy)]
pub(super) enum Text<'a> {
    Plain(&'a str),
    Quoted(Raw<'a>),
}

impl Text<'_> {
    pub fn write(self, out: &mut String) {
        match self {
            Self::Plain(text) => json::quote(out, text),
            Self::Quoted(text) => out.push_str(text.text()),
        }
    }

    pub fn write_block(self, out: &mut String) {
        out.push_str(r#"{"type":"text","text":"#);
        self.write(out);
        out.push('}');
    }
}

/// `is_retry` says that earlier rounds went into the outcome.
pub(super) fn reply(job: &Job, outcome: Outcome<'_>, is_retry: bool) -> Result<Reply, Rejected> {
    let (responder, target) = (job.responder(), &*job.target);
    let reply = match outcome {
        Outcome::Complete(output) => success(job, checked(output)?, is_retry)?,
        Outcome::ToolError { message, structured } => {
            let structured = structured.map(scan).transpose()?;
            visible_error(responder, target, INTERNAL_ERROR, message, structured)
        }
        Outcome::RpcError { code, message, data } => {
            let data = data.map(scan).transpose()?.map(|data| data.text().to_owned());
            responder.error(&RpcError { data, ..RpcError::raised(code, message, responder.revision) })
        }
        Outcome::Refused(message) => responder.error(&RpcError::refused(message)),
        Outcome::InvalidArguments { path, message } => {
            invalid_arguments(responder, target, &[Problem { path: path.into(), message: message.into() }])
        }
        Outcome::ResourceNotFound => match &job.request.uri {
            Some(uri) => responder.error(&RpcError::resource_not_found(uri, responder.revision)),
            None => failure(job, Some("Resource not found")),
        },
        Outcome::Bug(_) | Outcome::InputRequired { .. } => return Ok(failure(job, None)),
    };
    let limit = job.origin.scheduler.limits.message_bytes;
    if reply.text.len() > limit {
        let detail =
            format!("its result has {} bytes, and limits.message_bytes is {limit}", reply.text.len());
        return Err(Rejected { detail, public: Some("The result is larger than limits.message_bytes") });
    }
    Ok(reply)
}

/// The answer when the server is at fault. It says no more than `public`.
pub(super) fn failure(job: &Job, public: Option<&str>) -> Reply {
    let generic = match job.target.kind {
        Kind::Tool => "The tool failed unexpectedly. The server's log has the cause.",
        _ => "Internal error",
    };
    visible_error(job.responder(), &job.target, INTERNAL_ERROR, public.unwrap_or(generic), None)
}

pub(super) fn visible(job: &Job, code: i64, message: &str) -> Reply {
    visible_error(job.responder(), &job.target, code, message, None)
}

/// The answer for a handler that went past a limit, which both the client and the log are told.
pub(super) fn over_limit(job: &Job, what_it_did: &str) -> Reply {
    let message = format!("The {} {:?} {what_it_did}", job.target.kind.name(), job.target.key);
    crate::log::error(&message);
    visible(job, INTERNAL_ERROR, &message)
}

pub(super) fn cancelled(job: &Job, reason: CancelReason) -> Reply {
    let (code, message) = match reason {
        CancelReason::Timeout if job.is_asking() => {
            (TIMED_OUT, "The call timed out waiting for the client to answer")
        }
        CancelReason::Timeout => (TIMED_OUT, "The call timed out"),
        CancelReason::Shutdown => {
            (INTERNAL_ERROR, "The call was cancelled because the server is shutting down")
        }
        CancelReason::Host | CancelReason::Client => (INTERNAL_ERROR, "The call was cancelled by the server"),
    };
    visible(job, code, message)
}

pub(crate) fn invalid_arguments(responder: Responder<'_>, target: &Target, problems: &[Problem]) -> Reply {
    let message =
        format!("Invalid arguments for {} {}: {}", target.kind.name(), target.key, join(problems, "; "));
    if target.kind != Kind::Tool {
        return responder.error(&RpcError::invalid_params(message));
    }
    // Clients hold structured content to the output schema even in an error.
    let structured = target.output.is_none().then(|| {
        Object::build(|structured| {
            structured.string("code", "invalidInput");
            structured.array("errors", problems.iter().map(Problem::to_json));
        })
    });
    tool_result::error(responder, target, &message, structured.as_deref().map(Raw::scanned))
}

/// An error in the form that the kind of call has for it: a result for a tool, so that the model sees it.
fn visible_error(
    responder: Responder<'_>,
    target: &Target,
    code: i64,
    message: &str,
    data: Option<Raw<'_>>,
) -> Reply {
    if target.kind == Kind::Tool {
        return tool_result::error(responder, target, message, data);
    }
    responder
        .error(&RpcError { data: data.map(|data| data.text().to_owned()), ..RpcError::new(code, message) })
}

fn scan(text: &str) -> Result<Raw<'_>, ScanError> {
    json::scan(text, json::MAX_DEPTH)
}

fn checked(output: Output<'_>) -> Result<Value<'_>, Rejected> {
    Ok(match output {
        Output::Nothing => Value::Nothing,
        Output::Text(text) => Value::Text(Text::Plain(text)),
        Output::Bytes(bytes) => Value::Bytes(bytes),
        Output::Json(text) => match scan(text)? {
            value if value.is(Type::Null) => Value::Nothing,
            value if value.is(Type::String) => Value::Text(Text::Quoted(value)),
            value => Value::Json(value),
        },
        Output::Content(text) => Value::Content(scan(text)?),
        Output::Whole(text) => Value::Whole(scan(text)?),
        Output::Relayed(result) => Value::Whole(result),
    })
}

fn success(job: &Job, value: Value<'_>, is_retry: bool) -> Result<Reply, Rejected> {
    let (whole, fields): (Cow<'_, str>, &[Field]) = match (job.target.kind, value) {
        (_, Value::Text(text)) if job.target.is_hook => {
            (Object::build(|all| text.write(all.key("output"))).into(), &[])
        }
        (_, Value::Json(_) | Value::Whole(_)) if job.target.is_hook => return Err(Misfit::new("text").into()),
        (Kind::Tool, _) => return tool_result::success(job.responder(), &job.target, value),
        (Kind::Completion, _) => (completion(value)?.into(), &[]),
        (Kind::Resource, Value::Whole(whole)) => (whole.text().into(), shapes::READ_RESULT),
        (Kind::Resource, _) => (contents(job, value)?.into(), &[]),
        (Kind::Prompt, Value::Whole(whole)) => (whole.text().into(), shapes::PROMPT_RESULT),
        (Kind::Prompt, _) => (messages(value)?.into(), shapes::PROMPT_RESULT),
        (Kind::Method, Value::Nothing) => ("{}".into(), &[]),
        (Kind::Method, Value::Json(whole) | Value::Whole(whole)) => (whole.text().into(), &[]),
        (Kind::Method, _) => return Err(Misfit::new("an object").into()),
    };
    let (whole, revision) = (Raw::scanned(&whole), job.request.revision);
    // A method of the host's own may give cache hints of its own.
    let engine_members = if job.target.kind == Kind::Method { &ENGINE_MEMBERS[..2] } else { &ENGINE_MEMBERS };
    job.responder().try_result(checked_meta(whole.get("_meta"))?, |result| {
        shape::copy_members(result, whole, fields, engine_members, revision)?;
        if job.target.kind == Kind::Resource {
            let CacheHint { ttl_ms, public } = job.target.cache;
            let public = public && !is_retry && job.request.principal.is_none();
            CacheHint { ttl_ms: if is_retry { 0 } else { ttl_ms }, public }.write(result, revision);
        }
        Ok(())
    })
}

pub(super) fn checked_meta(meta: Option<Raw<'_>>) -> Result<Option<Raw<'_>>, Misfit> {
    let meta = meta.filter(|meta| !meta.is(Type::Null));
    meta.map_or(Ok(()), |meta| shape::expect_type(meta, Type::Object)).map_err(|m| m.within("_meta"))?;
    Ok(meta)
}

fn contents(job: &Job, value: Value<'_>) -> Result<String, Misfit> {
    let encoded;
    let (member, body, usual_type) = match value {
        Value::Nothing => ("text", Text::Plain(""), "text/plain"),
        Value::Text(text) => ("text", text, "text/plain"),
        Value::Json(json) => ("text", Text::Plain(json.text()), "application/json"),
        Value::Bytes(bytes) => {
            encoded = BASE64_STANDARD.encode(bytes);
            ("blob", Text::Plain(&encoded), "application/octet-stream")
        }
        Value::Content(_) | Value::Whole(_) => return Err(Misfit::new("text, bytes or JSON")),
    };
    let item = Object::build(|item| {
        item.string("uri", job.request.uri.as_deref().unwrap_or_default());
        item.string("mimeType", job.target.mime_type.as_deref().unwrap_or(usual_type));
        body.write(item.key(member));
    });
    Ok(Object::build(|result| result.array("contents", [item])))
}

fn messages(value: Value<'_>) -> Result<String, Misfit> {
    let message = |role: &str, write_content: &dyn Fn(&mut String)| {
        Object::build(|message| {
            message.json("role", role);
            write_content(message.key("content"));
        })
    };
    let from_json = |item: Raw<'_>| {
        let (role, content) =
            item.get("role").zip(item.get("content")).unwrap_or((Raw::scanned("\"user\""), item));
        message(role.text(), &|out| match content.kind() {
            Type::String => Text::Quoted(content).write_block(out),
            _ => out.push_str(content.text()),
        })
    };
    let messages = match value {
        Value::Nothing => Vec::new(),
        Value::Text(text) => vec![message("\"user\"", &|out| text.write_block(out))],
        Value::Json(list) | Value::Content(list) if list.is(Type::Array) => {
            list.items().map(from_json).collect()
        }
        Value::Json(one) => vec![from_json(one)],
        _ => return Err(Misfit::new("text or messages")),
    };
    Ok(Object::build(|result| result.array("messages", messages)))
}

fn completion(value: Value<'_>) -> Result<String, Misfit> {
    let given = match value {
        Value::Nothing => r#"{"values":[]}"#.to_owned(),
        Value::Json(list) if list.is(Type::Array) => Object::build(|given| given.json("values", list.text())),
        Value::Json(object) | Value::Whole(object) => {
            object.get("completion").unwrap_or(object).text().to_owned()
        }
        _ => return Err(Misfit::new("a list of strings")),
    };
    let given = Raw::scanned(&given);
    shapes::COMPLETION.copy(&mut String::new(), given, trunnion_protocol::revision::Revision::NEWEST)?;
    let values: Vec<&str> = given.get("values").into_iter().flat_map(Raw::items).map(Raw::text).collect();
    let said_more = given.get("hasMore").and_then(Raw::as_bool).unwrap_or(false);
    // A handler that says there are more, but not how many, leaves the total unknown.
    let total = given.get("total").and_then(Raw::as_i64).or((!said_more).then_some(values.len() as i64));
    let sent = values.len().min(MAX_COMPLETIONS);
    let completion = Object::build(|completion| {
        completion.array("values", &values[..sent]);
        if let Some(total) = total {
            completion.scalar("total", total);
        }
        completion.scalar("hasMore", said_more || total.unwrap_or(0).max(values.len() as i64) > sent as i64);
    });
    Ok(Object::build(|result| result.json("completion", &completion)))
}
