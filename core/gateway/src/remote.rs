//! The connection that `call` and `list` make, from its flags to its end.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use serde_json::{Value, json};
use tokio::sync::oneshot;
use trunnion::host::json::Raw;
use trunnion::host::{self, Client, StopSignals};

use crate::failure::{Result, Status, nearest_of, usage};
use crate::files::Files;
use crate::output;
use crate::place::{self, HEADING, Place};

const TOKEN_VARIABLE: &str = "TRUNNION_TOKEN";

#[derive(clap::Args)]
pub struct Target {
    #[command(flatten)]
    place: Place,
    /// Sign and verify messages by the [envelope] section of this file
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    envelope: Option<PathBuf>,
    /// Reach the upstream of this name in --config or TRUNNION_CONFIG, in place of a URL or a command
    #[arg(long, value_name = "NAME", help_heading = HEADING)]
    upstream: Option<String>,
    /// A configuration or mcpServers file. If it has one upstream, --upstream can be left out
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    config: Vec<PathBuf>,
    /// Give up on the handshake, or on a request with all its questions, after this long
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = HEADING)]
    timeout: Option<f64>,
}

/// What a command has to print, and how it then ends.
pub struct Report {
    pub text: String,
    pub end: Result,
}

impl Target {
    /// The client's options.
    pub fn options(self, url: Option<&str>, command: &[String]) -> Result<Value> {
        let names_entry = self.upstream.is_some() || !self.config.is_empty();
        let (mut upstream, place) = match (place::named(url, command)?, names_entry) {
            (Some(upstream), false) => {
                let is_set = std::env::var_os(TOKEN_VARIABLE).is_some_and(|token| !token.is_empty());
                (upstream, self.place.or_token(is_set.then(|| format!("env:{TOKEN_VARIABLE}"))))
            }
            (None, true) => (entry(&self.config, self.upstream.as_deref())?, self.place),
            (Some(_), true) => {
                return Err(usage("--upstream and --config take the place of a URL or a command"));
            }
            (None, false) => {
                return Err(usage("name the server: an http(s) URL, a command after --, or --upstream NAME"));
            }
        };
        place.apply(&mut upstream)?;
        if let Some(path) = self.envelope {
            let missing = || usage(format!("{} has no [envelope] section", path.display()));
            let config = Files::read(std::slice::from_ref(&path), &|_| false)?.load()?;
            upstream["envelope"] = json!(config.envelope.ok_or_else(missing)?);
        }
        // A client takes these as they are, and an upstream as secrets.
        for key in ["headers", "env"] {
            for (name, value) in upstream[key].as_object_mut().into_iter().flatten() {
                let text = host::read_secret(value.as_str().unwrap_or_default());
                *value = text.map_err(|fault| usage(format!("{key}.{name} {fault}")))?.into();
            }
        }
        let mut options = json!({
            "clientInfo": {"name": "trunnion", "version": env!("CARGO_PKG_VERSION")},
            "protocolVersion": upstream["protocol_version"],
            "connectTimeout": self.timeout.or(upstream["connect_timeout"].as_f64()),
            "timeout": self.timeout,
            "allPages": true,
            // For `list` too, since some servers show a tool only to a client that can use it.
            "capabilities": {"elicitation": {"form": {}, "url": {}}},
            "tasks": "wait",
            // With a name, a process's standard error comes through the log, and cannot steer the terminal.
            "name": upstream["name"].as_str().unwrap_or("server"),
        });
        for key in ["url", "headers", "token", "oauth", "command", "env", "cwd", "envelope"] {
            options[key] = upstream[key].take();
        }
        Ok(options)
    }
}

fn entry(paths: &[PathBuf], name: Option<&str>) -> Result<Value> {
    let files = Files::with_operators(paths, &|entry| name.is_none_or(|name| name == entry))?;
    files.warn();
    let upstreams = files.load()?.upstream;
    let names = || upstreams.iter().map(|upstream| &upstream.name).chain(&files.passed_over);
    match (name, &upstreams[..]) {
        (None, [only]) => Ok(json!(only)),
        (None, []) => Err(usage("the configuration has no upstream")),
        (None, _) => Err(usage(format!("choose with --upstream among {:?}", names().collect::<Vec<_>>()))),
        (Some(name), all) => all.iter().find(|one| one.name == name).map(|one| json!(one)).ok_or_else(|| {
            usage(format!("the configuration has no upstream {name:?}{}", nearest_of(name, names())))
        }),
    }
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&time: &f64| time.is_finite() && time > 0.0).ok_or("expected a number above 0")
}

/// Connects, does `work`, prints its report and closes. A signal cancels the work, and another cuts the end short.
pub fn converse(
    options: &Value,
    as_json: bool,
    on_message: impl Fn(&str) + Send + Sync + 'static,
    work: impl AsyncFnOnce(&Client) -> Result<Report>,
) -> Result {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let ended = runtime.block_on(async {
        let mut signals = StopSignals::install()?;
        let mut interrupted = async || {
            signals.next().await;
            Status::Interrupted.saying("interrupted")
        };
        let ((connected, mut connecting), began) = (oneshot::channel(), Instant::now());
        let dialling = Client::dial(&options.to_string(), on_message, |client| _ = connected.send(client))?;
        let client = tokio::select! {
            client = &mut connecting => client.expect("the engine always calls back").map_err(|fault| {
                let is_late = options["timeout"].as_f64().is_some_and(|limit| began.elapsed().as_secs_f64() >= limit);
                if is_late { Status::TimedOut.saying(format!("timed out: {fault}")) } else { fault.into() }
            })?,
            failure = interrupted() => {
                // The engine ends a process that it has started before it calls back.
                drop(dialling);
                tokio::select! { _ = connecting => {}, _ = interrupted() => {} }
                return Err(failure);
            }
        };
        let report =
            tokio::select! { report = work(&client) => report, failure = interrupted() => Err(failure) };
        let Report { text, end } = report.unwrap_or_else(|failure| {
            let error = failure.error.as_ref().filter(|_| as_json);
            let text = error.map(|error| output::json_line(&format!(r#"{{"error":{}}}"#, error.to_json())));
            Report { text: text.unwrap_or_default(), end: Err(failure) }
        });
        let closing = tokio::task::spawn_blocking(move || drop(client));
        let printing = tokio::task::spawn_blocking(move || output::print(&text));
        tokio::select! {
            (_, printed) = async { (closing.await, printing.await) } => printed.unwrap_or(Ok(())).and(end),
            failure = interrupted() => Err(failure),
        }
    });
    runtime.shutdown_background();
    ended
}

/// Shows the engine's log, which has what a server's process writes to standard error.
pub fn show_log(show: impl Fn(&str) + Send + Sync + 'static) {
    host::set_logger(Some(Arc::new(move |level, message| match level {
        host::Level::Info => show(message),
        level => show(&format!("trunnion: {}: {message}", level.name())),
    })));
}

/// The entries under `key` of all of a list's pages, as a JSON array, or `None` if the server has no such list.
pub async fn list(client: &Client, method: &str, key: &str) -> Result<Option<String>> {
    match client.call(method, "{}").await {
        Ok(result) => Ok(Raw::scanned(&result).given(key).map(|entries| entries.text().into())),
        Err(error) if error.code == host::METHOD_NOT_FOUND => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// What the server calls itself, in either era.
pub fn server_info(client: &Client) -> Option<Raw<'_>> {
    let said = Raw::scanned(client.introduction());
    said.given("serverInfo").or_else(|| said.pointer("/_meta/io.modelcontextprotocol~1serverInfo"))
}
