//! The request that a run repeats.

use std::borrow::Cow;

use memchr::memmem;
use serde_json::{Value, json};

use crate::envelope::Signer;
use crate::order;

/// Ids count up from here and keep their width, so a request is a template with digits patched in.
pub const FIRST_ID: u64 = 1_000_000_000;
const FIRST_TASK: u64 = 2_000_000_000;
/// A retry is a new request, so its id is this much above that of the call that was asked the question.
pub const RETRY: u64 = 4_000_000_000;
pub const ID_WIDTH: usize = 10;
pub const REPORTS: u32 = 100;
pub const LEGACY_REVISION: &str = "2025-11-25";
const REVISION: &str = "2026-07-28";
/// Long texts have the quotes and line ends of a real document, which JSON must escape.
const PROSE: &str = " A cannon rests on two pins, one each side, and each pin is called a \"trunnion\".\n";

pub enum Task {
    /// Call `echo` with the request's id followed by this text, so no two answers are alike.
    Echo { suffix: String },
    /// The same, in this legacy session.
    LegacyEcho { suffix: String, session: String },
    /// Call `invoice` with a nested order, and expect its totals as structured content.
    Invoice,
    /// Call `plain` with the request's id, and expect it back.
    Plain,
    /// Call `count` likewise, and expect `REPORTS` progress reports before the answer.
    Count,
    /// Call `greet`, answer its question with the retry's id, and expect both ids back.
    Greet,
    /// List the tools, and expect this many.
    List { tools: usize },
    /// Call this tool with these arguments, and expect a task.
    Start { tool: String, arguments: String },
    /// Get one of this many completed tasks, whose ids count up from `FIRST_TASK`.
    Get { rows: u64 },
}

impl Task {
    pub fn echo(text_bytes: usize) -> Self {
        Self::Echo { suffix: suffix(text_bytes) }
    }

    pub fn legacy_echo(text_bytes: usize, session: String) -> Self {
        Self::LegacyEcho { suffix: suffix(text_bytes), session }
    }

    pub fn stdio_request<'a>(&self, signer: Option<&'a Signer>) -> Template<'a> {
        let body = signer.map_or_else(|| self.body(), Signer::blank);
        Template::new("", &(body + "\n"), self.rows(), signer)
    }

    pub fn http_request<'a>(
        &self,
        port: u16,
        token: Option<&str>,
        signer: Option<&'a Signer>,
    ) -> Template<'a> {
        let credentials = token.map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
        let body = signer.map_or_else(|| self.body(), Signer::blank);
        let head = http_head("POST", port, &(self.headers() + &credentials));
        Template::new(&format!("{head}{}\r\n\r\n", body.len()), &body, self.rows(), signer)
    }

    /// The protocol's own HTTP headers.
    pub fn headers(&self) -> String {
        let name = match self {
            Self::LegacyEcho { session, .. } => return session_headers(session),
            Self::Get { .. } => Some(format!("{FIRST_TASK:032}")),
            _ => self.call().map(|(tool, _)| tool.into()),
        };
        let name = name.map(|name| format!("Mcp-Name: {name}\r\n")).unwrap_or_default();
        format!("MCP-Protocol-Version: {REVISION}\r\nMcp-Method: {}\r\n{name}", self.method())
    }

    fn method(&self) -> &'static str {
        match self {
            Self::List { .. } => "tools/list",
            Self::Get { .. } => "tasks/get",
            _ => "tools/call",
        }
    }

    /// The tool, and its arguments as JSON.
    fn call(&self) -> Option<(&str, String)> {
        let text = |suffix: &str| json!({"text": format!("{FIRST_ID}{suffix}")}).to_string();
        match self {
            Self::Echo { suffix } | Self::LegacyEcho { suffix, .. } => Some(("echo", text(suffix))),
            Self::Invoice => Some(("invoice", order::arguments().to_string())),
            Self::Plain => Some(("plain", text(""))),
            Self::Count => Some(("count", text(""))),
            Self::Greet => Some(("greet", text(""))),
            Self::Start { tool, arguments } => Some((tool, arguments.clone())),
            Self::List { .. } | Self::Get { .. } => None,
        }
    }

    fn rows(&self) -> u64 {
        if let Self::Get { rows } = self { *rows } else { 1 }
    }

    fn meta(&self) -> Option<Value> {
        let capabilities = match self {
            Self::LegacyEcho { .. } => return None,
            Self::Greet => json!({"elicitation": {"form": {}}}),
            Self::Start { .. } | Self::Get { .. } => {
                json!({"elicitation": {}, "extensions": {"io.modelcontextprotocol/tasks": {}}})
            }
            _ => json!({}),
        };
        let mut meta = json!({
            "io.modelcontextprotocol/protocolVersion": REVISION,
            "io.modelcontextprotocol/clientInfo": client_info(),
            "io.modelcontextprotocol/clientCapabilities": capabilities,
        });
        if let Self::Count = self {
            meta["progressToken"] = FIRST_ID.into();
        }
        Some(meta)
    }

    pub fn body(&self) -> String {
        let subject = match self {
            Self::Get { .. } => Some(format!(r#""taskId":"{FIRST_TASK:032}""#)),
            _ => self.call().map(|(tool, given)| format!(r#""name":{},"arguments":{given}"#, json!(tool))),
        };
        let meta = self.meta().map(|meta| format!(r#""_meta":{meta}"#));
        let (method, params) = (self.method(), subject.into_iter().chain(meta).collect::<Vec<_>>().join(","));
        format!(r#"{{"jsonrpc":"2.0","id":{FIRST_ID},"method":"{method}","params":{{{params}}}}}"#)
    }
}

fn suffix(text_bytes: usize) -> String {
    PROSE.chars().cycle().take(text_bytes.saturating_sub(ID_WIDTH)).collect()
}

pub fn client_info() -> Value {
    json!({"name": "bench-driver", "version": "1.0.0"})
}

pub fn session_headers(session: &str) -> String {
    format!("MCP-Protocol-Version: {LEGACY_REVISION}\r\nMcp-Session-Id: {session}\r\n")
}

/// A request's head, up to the digits of its length.
pub fn http_head(method: &str, port: u16, headers: &str) -> String {
    format!(
        "{method} /mcp HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Type: application/json\r\n\
         Accept: application/json, text/event-stream\r\n{headers}Content-Length: "
    )
}

/// Spreads the requests over all the rows.
pub fn task_for(id: u64, rows: u64) -> u64 {
    FIRST_TASK + id * 104_729 % rows
}

/// The start of what a server sent, for an error message.
pub fn excerpt(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(&bytes[..bytes.len().min(400)])
}

/// Fills `digits` with a number, in decimal.
pub fn write_digits(mut number: u64, digits: &mut [u8]) {
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}

pub struct Template<'a> {
    bytes: Vec<u8>,
    body_offset: usize,
    id_offsets: Vec<usize>,
    task_offsets: Vec<usize>,
    rows: u64,
    pub signer: Option<&'a Signer>,
}

impl<'a> Template<'a> {
    fn new(head: &str, body: &str, rows: u64, signer: Option<&'a Signer>) -> Self {
        let bytes = [head, body].concat().into_bytes();
        let [id_offsets, task_offsets] =
            [FIRST_ID, FIRST_TASK].map(|first| memmem::find_iter(&bytes, &first.to_string()).collect());
        Self { bytes, body_offset: head.len(), id_offsets, task_offsets, rows, signer }
    }

    pub fn append(&self, id: u64, output: &mut Vec<u8>) {
        let start = output.len();
        output.extend_from_slice(&self.bytes);
        let ids = self.id_offsets.iter().map(|offset| (offset, id));
        for (offset, number) in
            ids.chain(self.task_offsets.iter().map(|offset| (offset, task_for(id, self.rows))))
        {
            write_digits(number, &mut output[start + offset..][..ID_WIDTH]);
        }
        if let Some(signer) = self.signer {
            signer.sign(&mut output[start + self.body_offset..]);
        }
    }

    /// Appends call `id` again as an HTTP request, with the state and the answer to the question `key`.
    pub fn append_retry(&self, id: u64, key: &str, state: &str, output: &mut Vec<u8>) {
        let mut call = Vec::new();
        self.append(id, &mut call);
        let retry = id + RETRY;
        write_digits(retry, &mut call[self.id_offsets[0]..][..ID_WIDTH]);
        let (head, body) = call.split_at(self.body_offset);
        let length_offset = memchr::memrchr(b' ', head).expect("a head ends with its length") + 1;

        let (key, state) = (json!(key), json!(state));
        let answer = format!(r#"{{"action":"accept","content":{{"name":"{retry}"}}}}"#);
        let open = &body[..body.len() - "}}".len()];
        let end = format!(r#","inputResponses":{{{key}:{answer}}},"requestState":{state}}}}}"#);
        let length = format!("{}\r\n\r\n", open.len() + end.len());
        for part in [&head[..length_offset], length.as_bytes(), open, end.as_bytes()] {
            output.extend_from_slice(part);
        }
    }
}
