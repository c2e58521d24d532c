//! Single HTTP requests around a round, which are not timed.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::exchange::{LEGACY_REVISION, Task, client_info, excerpt, http_head, session_headers};
use crate::framing::{Framing, Http};
use crate::load::PATIENCE;
use crate::order;

/// Initializes a legacy session, and returns its id.
pub fn open_session(port: u16) -> Result<String> {
    let params = json!({"protocolVersion": LEGACY_REVISION, "capabilities": {}, "clientInfo": client_info()});
    let initialize = json!({"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params});
    let reply = send("POST", port, "", &initialize.to_string())?;
    let revision = &reply.message()?["result"]["protocolVersion"];
    ensure!(revision == LEGACY_REVISION, "the server chose revision {revision}");
    let session = reply.session.context("the server gave no session id")?;

    let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    let status = send("POST", port, &session_headers(&session), &initialized.to_string())?.status;
    ensure!(status == 202, "HTTP status {status} for notifications/initialized");
    Ok(session)
}

pub fn close_session(port: u16, session: &str) -> Result<()> {
    let status = send("DELETE", port, &session_headers(session), "")?.status;
    ensure!((200..300).contains(&status), "HTTP status {status} for the end of the session");
    Ok(())
}

/// Fails unless `invoice` lists an output schema, and refuses an order with one fault deep inside.
pub fn require_schemas(port: u16) -> Result<()> {
    let list = Task::List { tools: 0 };
    let listed = send("POST", port, &list.headers(), &list.body())?.message()?;
    let mut tools = listed["result"]["tools"].as_array().into_iter().flatten();
    let has_schema = tools.any(|tool| tool["name"] == "invoice" && tool["outputSchema"].is_object());
    ensure!(has_schema, "`invoice` lists no output schema");

    let mut call: Value = serde_json::from_str(&Task::Invoice.body())?;
    call["params"]["arguments"] = order::spoiled_arguments();
    let answer = send("POST", port, &Task::Invoice.headers(), &call.to_string())?.message()?;
    ensure!(answer["result"]["isError"] == true, "`invoice` did not refuse a bad order: {answer}");
    Ok(())
}

struct Reply {
    status: u16,
    session: Option<String>,
    bytes: Vec<u8>,
}

impl Reply {
    /// The last message of the body.
    fn message(&self) -> Result<Value> {
        let mut last = None;
        Http::default().consume(&self.bytes, &mut |message| {
            last = Some(serde_json::from_slice(message)?);
            Ok(())
        })?;
        last.with_context(|| format!("no message in {}", excerpt(&self.bytes)))
    }
}

fn send(method: &str, port: u16, headers: &str, body: &str) -> Result<Reply> {
    let mut socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let head = http_head(method, port, &format!("{headers}Connection: close\r\n"));
    socket.write_all(format!("{head}{}\r\n\r\n{body}", body.len()).as_bytes())?;
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes)?;

    let mut headers = [httparse::EMPTY_HEADER; 24];
    let mut response = httparse::Response::new(&mut headers);
    ensure!(response.parse(&bytes)?.is_complete(), "the server closed the connection");
    let session = response.headers.iter().find(|header| header.name.eq_ignore_ascii_case("mcp-session-id"));
    let session = session.map(|header| String::from_utf8(header.value.to_vec())).transpose()?;
    Ok(Reply { status: response.code.unwrap_or_default(), session, bytes })
}
