//! `trunnion tasks`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use trunnion::host::json::{Object, Raw};
use trunnion::host::{self, MAX_PAGE, Operator, Page, TASK_STATUSES};

use crate::failure::{Failure, Result, Status};
use crate::files::Files;
use crate::output::{self, member};

pub const EXAMPLES: &str = "\
Examples:
  trunnion tasks list --store sqlite:tasks.db --status input_required
  trunnion tasks show ID --store env:DATABASE_URL
  trunnion tasks cancel ID --config server.toml";

#[derive(clap::Args)]
pub struct Arguments {
    #[command(subcommand)]
    action: Action,
    /// sqlite:PATH or postgres://…, also as env:NAME or file:PATH [default: the configuration's store.url]
    #[arg(long, global = true, value_name = "URL")]
    store: Option<String>,
    /// A configuration file. TRUNNION_CONFIG is laid over it
    #[arg(long, global = true, value_name = "FILE")]
    config: Vec<PathBuf>,
    /// Only the tasks of the server with this name
    #[arg(long, global = true, value_name = "NAME")]
    server: Option<String>,
    /// Print one line of JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List tasks, newest first
    #[command(after_help = EXAMPLES)]
    List {
        /// Only the tasks with this status
        #[arg(long, value_parser = TASK_STATUSES)]
        status: Option<String>,
        /// The most tasks on this page
        #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u16).range(1..=MAX_PAGE as i64))]
        limit: u16,
        /// Go on where an earlier page ended
        #[arg(long)]
        cursor: Option<i64>,
    },
    /// Show a task, with its questions, its outcome and its log
    #[command(after_help = EXAMPLES)]
    Show {
        /// The task's id
        #[arg(allow_hyphen_values = true)]
        id: String,
    },
    /// Cancel a task, on whichever process runs it
    #[command(after_help = EXAMPLES)]
    Cancel {
        /// The task's id
        #[arg(allow_hyphen_values = true)]
        id: String,
        /// End it even if its tool is not cancellable. The tool runs on, and its result is dropped
        #[arg(long)]
        force: bool,
    },
}

pub fn run(Arguments { action, store, config, server, json }: Arguments) -> Result {
    let mut config = Files::with_operators(&config, &|_| false)?.load()?;
    config.store.url = store.or(config.store.url);
    if config.store.url.is_none() {
        return Err(Status::Usage.saying("name the store, with --store or in a configuration's store.url"));
    }
    // The store logs only the faults that it also returns.
    host::set_logger(Some(Arc::new(|_, _| {})));
    let operator = Operator::new(config, server);
    match action {
        Action::List { status, limit, cursor } => {
            list(&operator.list(status.as_deref(), cursor, limit.into())?, json)
        }
        Action::Show { id } => {
            let task = operator.show(&id)?.ok_or_else(|| unknown(&id))?;
            output::print(&if json { output::json_line(&task) } else { details(Raw::scanned(&task)) })
        }
        Action::Cancel { id, force } => {
            let (task, did) = operator.cancel(&id, force)?.ok_or_else(|| unknown(&id))?;
            if json {
                output::print(&output::json_line(&task))?;
            }
            match member(Raw::scanned(&task), "status").as_str() {
                "cancelled" if json => Ok(()),
                "cancelled" => output::print(if did { "cancelled\n" } else { "already cancelled\n" }),
                "working" => {
                    Err(Status::Failed.saying("its tool is not cancellable; --force ends the task anyway"))
                }
                status => Err(Status::Failed.saying(format!("the task has already ended as {status}"))),
            }
        }
    }
}

fn unknown(id: &str) -> Failure {
    Status::Failed.saying(format!("there is no task {id:?}, or it has expired"))
}

fn list(Page { tasks, next }: &Page, as_json: bool) -> Result {
    if as_json {
        return output::print(&output::json_line(&Object::build(|page| {
            page.array("tasks", tasks);
            next.iter().for_each(|next| page.string("nextCursor", &next.to_string()));
        })));
    }
    let row = |task: &String| {
        let task = Raw::scanned(task);
        let cells = ["taskId", "status", "server", "tool", "createdAt"].map(|key| member(task, key));
        cells.into_iter().chain([owner(task)]).collect()
    };
    let heading = ["ID", "STATUS", "SERVER", "TOOL", "CREATED", "OWNER"].map(String::from).to_vec();
    output::print(&output::table(
        "",
        &[heading].into_iter().chain(tasks.iter().map(row)).collect::<Vec<_>>(),
    ))?;
    next.iter().for_each(|next| output::tell(&format!("There are more: pass --cursor {next}")));
    Ok(())
}

fn details(task: Raw<'_>) -> String {
    let labelled = |(label, key): (&str, &str)| vec![label.to_owned(), member(task, key)];
    let head = [
        ("id", "taskId"),
        ("status", "status"),
        ("message", "statusMessage"),
        ("server", "server"),
        ("tool", "tool"),
    ];
    let tail =
        [("created", "createdAt"), ("updated", "lastUpdatedAt"), ("result", "result"), ("error", "error")];
    let questions = task.get("inputRequests").into_iter().flat_map(Raw::members).map(|(key, request)| {
        let said =
            request.pointer("/params/message").map_or_else(|| member(request, "method"), output::plain);
        vec!["question".into(), format!("{key}: {said}")]
    });
    let facts =
        head.into_iter().map(labelled).chain([vec!["owner".into(), owner(task)]]).chain(tail.map(labelled));
    let facts: Vec<_> = facts.chain(questions).filter(|row| !row[1].is_empty()).collect();
    let event = |event: Raw<'_>| {
        let at = event.get("at").and_then(Raw::as_i64).unwrap_or(0).unsigned_abs();
        let said = ["key", "by", "reason"].into_iter().filter_map(|key| event.given(key).map(output::plain));
        let time = humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(at));
        vec![time.to_string(), member(event, "type"), said.collect::<Vec<_>>().join(", ")]
    };
    let log: Vec<_> = task.get("log").into_iter().flat_map(Raw::items).map(event).collect();
    format!("{}log\n{}", output::table("", &facts), output::table("  ", &log))
}

fn owner(task: Raw<'_>) -> String {
    let Some(owner) = task.given("owner") else { return "-".into() };
    let names =
        ["tenant", "subject", "client"].into_iter().filter_map(|key| owner.given(key).map(output::plain));
    names.collect::<Vec<_>>().join("/")
}
