//! Writing messages. Each is one line of JSON.

use std::convert::Infallible;

use crate::error::RpcError;
use crate::json::{Object, Raw, line_safe};
use crate::params::SERVER_INFO;
use crate::revision::Revision;

/// Room for the envelope and a small result, so that most messages are allocated once.
const USUAL_BYTES: usize = 448;

/// A response, and the status that carries it when it is an HTTP response's whole body.
#[derive(Debug)]
pub struct Reply {
    pub text: String,
    pub http_status: u16,
}

/// What is needed to answer one request.
#[derive(Clone, Copy)]
pub struct Responder<'a> {
    /// JSON text.
    pub id: &'a str,
    pub revision: Revision,
    /// JSON text, which modern results repeat.
    pub server_info: &'a str,
}

/// How long, and by whom, a result may be kept.
#[derive(Debug, Clone, Copy)]
pub struct CacheHint {
    pub ttl_ms: u64,
    pub public: bool,
}

impl CacheHint {
    pub fn write(self, result: &mut Object<'_>, revision: Revision) {
        if revision.is_modern() {
            result.scalar("ttlMs", self.ttl_ms);
            result.string("cacheScope", if self.public { "public" } else { "private" });
        }
    }
}

impl Responder<'_> {
    /// A result whose members `fill` writes.
    pub fn result(self, fill: impl FnOnce(&mut Object<'_>)) -> Reply {
        self.result_of_type("complete", fill)
    }

    /// A modern result that asks the client for input.
    pub fn input_required(self, fill: impl FnOnce(&mut Object<'_>)) -> Reply {
        self.result_of_type("input_required", fill)
    }

    /// A modern result that hands the client a task.
    pub fn task(self, fill: impl FnOnce(&mut Object<'_>)) -> Reply {
        self.result_of_type("task", fill)
    }

    fn result_of_type(self, result_type: &str, fill: impl FnOnce(&mut Object<'_>)) -> Reply {
        let Ok(reply) = self.typed_result(result_type, None, |result| {
            fill(result);
            Ok::<(), Infallible>(())
        });
        reply
    }

    /// A result with the members of `meta` in its `_meta`. `fill` writes neither that nor `resultType`.
    pub fn try_result<E>(
        self,
        meta: Option<Raw<'_>>,
        fill: impl FnOnce(&mut Object<'_>) -> Result<(), E>,
    ) -> Result<Reply, E> {
        self.typed_result("complete", meta, fill)
    }

    fn typed_result<E>(
        self,
        result_type: &str,
        meta: Option<Raw<'_>>,
        fill: impl FnOnce(&mut Object<'_>) -> Result<(), E>,
    ) -> Result<Reply, E> {
        let mut text = String::with_capacity(USUAL_BYTES);
        let mut message = begin(&mut text);
        message.json("id", self.id);
        let mut result = Object::begin(message.key("result"));
        fill(&mut result)?;
        if self.revision.is_modern() {
            result.string("resultType", result_type);
            let mut merged = Object::begin(result.key("_meta"));
            merged.json(SERVER_INFO, self.server_info);
            merged.extend(meta.unwrap_or(Raw::EMPTY_OBJECT), &[SERVER_INFO]);
            merged.end();
        } else if let Some(meta) = meta {
            result.json("_meta", meta.text());
        }
        result.end();
        message.end();
        Ok(Reply { text: line_safe(text), http_status: 200 })
    }

    pub fn error(self, fault: &RpcError) -> Reply {
        error(Some(self.id), fault, Some(self.revision))
    }
}

/// An error response. `revision` is the connection's, if it has one yet.
pub fn error(id: Option<&str>, error: &RpcError, revision: Option<Revision>) -> Reply {
    let mut text = String::new();
    let mut message = begin(&mut text);
    if let Some(id) = id.or(revision.is_some_and(Revision::has_null_ids).then_some("null")) {
        message.json("id", id);
    }
    message.json("error", &error.to_json());
    message.end();
    Reply { text: line_safe(text), http_status: error.http_status }
}

pub fn notification(method: &str, fill: impl FnOnce(&mut Object<'_>)) -> String {
    call(None, method, fill)
}

pub fn request(id: u64, method: &str, fill: impl FnOnce(&mut Object<'_>)) -> String {
    call(Some(id), method, fill)
}

fn call(id: Option<u64>, method: &str, fill: impl FnOnce(&mut Object<'_>)) -> String {
    let mut text = String::with_capacity(USUAL_BYTES);
    let mut message = begin(&mut text);
    if let Some(id) = id {
        message.scalar("id", id);
    }
    message.string("method", method);
    let mut params = Object::begin(message.key("params"));
    fill(&mut params);
    params.end();
    message.end();
    line_safe(text)
}

fn begin(text: &mut String) -> Object<'_> {
    let mut message = Object::begin(text);
    message.json("jsonrpc", r#""2.0""#);
    message
}

/// A content block of type `image` or `audio`, as JSON text.
pub fn media_block(kind: &str, data: &[u8], mime_type: &str) -> String {
    use base64::prelude::{BASE64_STANDARD, Engine as _};
    Object::build(|block| {
        block.string("type", kind);
        block.string("data", &BASE64_STANDARD.encode(data));
        block.string("mimeType", mime_type);
    })
}
