//! `trunnion call`.

mod form;
mod questions;
mod screen;
mod words;

use std::collections::BTreeMap;
use std::io::{IsTerminal as _, stderr};
use std::sync::Arc;

use serde_json::json;
use tokio::sync::watch;
use trunnion::host::json::{Object, Raw};
use trunnion::host::{Client, METHOD_NOT_FOUND, RpcError};

use self::questions::{Answerer, Answers};
use self::screen::Screen;
use self::words::Word;
use crate::failure::{Failure, Result, Status, nearest_of, usage};
use crate::output::{self, member};
use crate::place::is_url;
use crate::remote::{self, Report, Target};
use crate::shape::Shape;

pub const EXAMPLES: &str = "\
Examples:
  trunnion call add a=1 b=2 http://127.0.0.1:8000/mcp
  trunnion call search tag=red tag=blue page.size=5 -- python server.py
  trunnion call delete item=old --answer ok=true --config gateway.toml --upstream files

With a URL or a command, the token is TRUNNION_TOKEN unless a flag gives credentials.";

const LEVELS: [&str; 8] = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

#[derive(clap::Args)]
pub struct Arguments {
    /// The tool's name
    tool: String,
    /// Arguments, which take the types of the tool's schema, and the server's URL. Repeat a key for a list, write
    /// a.b=1 for a member of an object, and key:=JSON for a value that is sent as it is
    #[arg(value_name = "KEY=VALUE|URL")]
    words: Vec<String>,
    /// A program that serves on stdio, and its arguments
    #[arg(last = true)]
    command: Vec<String>,
    /// Print the whole result, or {"error": …}, as one line of JSON
    #[arg(long)]
    json: bool,
    /// Show the server's log from this level up [default at a terminal: info]
    #[arg(long, value_name = "LEVEL", value_parser = LEVELS)]
    log_level: Option<String>,
    #[command(flatten)]
    answers: Answers,
    #[command(flatten)]
    target: Target,
}

/// The requests that wait for an answer, by id. The engine bounds their number.
type OpenQuestions = watch::Sender<BTreeMap<i64, String>>;

pub fn run(Arguments { tool, words, command, json, log_level, answers, target }: Arguments) -> Result {
    let (urls, words): (Vec<_>, Vec<_>) = words.iter().map(String::as_str).partition(|word| is_url(word));
    if is_url(&tool) || urls.len() > 1 {
        return Err(usage("expected a tool's name, its arguments, and then one URL"));
    }
    let mut options = target.options(urls.first().copied(), &command)?;
    let words = words.into_iter().map(Word::parse).collect::<Result<Vec<_>, _>>().map_err(usage)?;
    let (mut answerer, log_level) =
        (Answerer::new(&answers)?, log_level.or_else(|| stderr().is_terminal().then(|| "info".into())));
    let (screen, open) = (Arc::new(Screen::new(log_level.is_some())), OpenQuestions::default());
    options["logLevel"] = json!(log_level);
    let shown = screen.clone();
    remote::show_log(move |line| shown.tell(line));
    let (shown, asked) = (screen.clone(), open.clone());
    let work = async |client: &Client| {
        let calling = async {
            let params = parameters(client, &tool, &words).await?;
            client.call("tools/call", &params).await.map_err(Failure::from)
        };
        let result = tokio::select! {
            biased;
            result = calling => result,
            failure = answer_all(client, &open, &mut answerer, &screen) => Err(failure),
        };
        screen.clear();
        Ok(report(Raw::scanned(&result?), json))
    };
    let ended = remote::converse(&options, json, move |text| hear(Raw::scanned(text), &shown, &asked), work);
    screen.clear();
    if ended.is_ok() {
        answerer.warn_of_unused();
    }
    ended
}

async fn parameters(client: &Client, name: &str, words: &[Word<'_>]) -> Result<String> {
    // A policy may allow calls and no lists.
    let tools = remote::list(client, "tools/list", "tools").await?;
    let schema = match tools.as_deref().map(Raw::scanned) {
        None => None,
        Some(tools) => {
            let names = || tools.items().map(|tool| member(tool, "name"));
            let unknown = || usage(format!("the server has no tool {name:?}{}", nearest_of(name, names())));
            tools.items().find(|tool| member(*tool, "name") == name).ok_or_else(unknown)?.get("inputSchema")
        }
    };
    let arguments =
        words::object(&schema.map_or_else(Shape::anything, Shape::of), words, "").map_err(usage)?;
    Ok(Object::build(|params| {
        params.string("name", name);
        params.json("arguments", &arguments);
        if stderr().is_terminal() {
            params.json("_meta", r#"{"progressToken":"call"}"#);
        }
    }))
}

fn hear(message: Raw<'_>, screen: &Screen, open: &OpenQuestions) {
    let (method, params) = (member(message, "method"), message.get("params").unwrap_or(Raw::EMPTY_OBJECT));
    match (message.get("id").and_then(Raw::as_i64), params.get("requestId").and_then(Raw::as_i64)) {
        (Some(id), _) => open.send_modify(|open| _ = open.insert(id, message.text().into())),
        (_, Some(id)) if method == "notifications/cancelled" => open.send_modify(|open| _ = open.remove(&id)),
        _ => screen.notify(&method, params),
    }
}

/// Answers the questions one by one, and ends only with one that cannot be answered.
async fn answer_all(
    client: &Client,
    open: &OpenQuestions,
    answerer: &mut Answerer<'_>,
    screen: &Screen,
) -> Failure {
    let asker = remote::server_info(client).map_or("The server".into(), |info| member(info, "name"));
    let mut changes = open.subscribe();
    loop {
        let first = changes
            .wait_for(|open| !open.is_empty())
            .await
            .ok()
            .and_then(|open| open.first_key_value().map(|(id, request)| (*id, request.clone())));
        let Some((id, request)) = first else { continue };
        let (request, _paused) = (Raw::scanned(&request), screen.pause());
        if member(request, "method") == "elicitation/create" {
            tokio::select! {
                answer = answerer.answer(&asker, request.get("params").unwrap_or(Raw::EMPTY_OBJECT)) => match answer {
                    Ok(answer) => client.answer(id.cast_unsigned(), Ok(&answer)),
                    Err(failure) => return failure,
                },
                _ = async { changes.wait_for(|open| !open.contains_key(&id)).await.is_ok() } => {
                    output::tell("\nThe server has withdrawn the question.");
                }
            }
        } else {
            let refusal = format!("This client does not answer {}", member(request, "method"));
            client.answer(id.cast_unsigned(), Err(RpcError::new(METHOD_NOT_FOUND, refusal)));
        }
        open.send_modify(|open| _ = open.remove(&id));
    }
}

fn report(result: Raw<'_>, as_json: bool) -> Report {
    let blocks = result.get("content").into_iter().flat_map(Raw::items).map(block_text);
    let line = |text: String| if text.ends_with('\n') { text } else { text + "\n" };
    let text = match (as_json, blocks.map(line).collect::<String>(), result.given("structuredContent")) {
        (true, ..) => output::json_line(result.text()),
        (false, text, Some(structured)) if text.is_empty() => output::json_line(structured.text()),
        (false, text, _) => text,
    };
    let has_failed = result.get("isError").and_then(Raw::as_bool) == Some(true);
    let excuse = if text.trim().is_empty() { "the tool reported an error" } else { "" };
    Report { text, end: if has_failed { Err(Status::Failed.saying(excuse)) } else { Ok(()) } }
}

/// A block that is not text gets a line that says what it is.
fn block_text(block: Raw<'_>) -> String {
    let inner = block.get("resource").unwrap_or(block);
    inner.given("text").map(output::plain).unwrap_or_else(|| {
        let facts = [member(block, "type"), member(inner, "uri"), member(inner, "mimeType")];
        format!("[{}]", facts.into_iter().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(" "))
    })
}
