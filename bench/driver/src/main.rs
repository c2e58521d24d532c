//! Loads one MCP server for one round, checks every answer, and prints the round's figures as JSON.

mod check;
mod envelope;
mod exchange;
mod framing;
mod link;
mod load;
mod order;
mod setup;

use std::ffi::OsString;
use std::fs::File;
use std::num::NonZero;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use mio::{Poll, Token};
use serde_json::json;

use crate::envelope::Signer;
use crate::exchange::Task;
use crate::link::Link;
use crate::load::{Extent, Load};

const USAGE: &str = "usage: bench-driver [--seconds S] [--calls N] [--in-flight N] [--hs256 SECRET]
           [--text BYTES | --list TOOLS | --start TOOL --arguments JSON | --get ROWS]
           [--workload (nested | plain | progress | question | legacy)]      (with --http only)
           (--http PORT [--bearer TOKEN] | --server-stdin PIPE --server-stdout PIPE | -- COMMAND...)";

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("bench-driver: {error:#}");
    ExitCode::FAILURE
}

fn run() -> Result<()> {
    let mut words = std::env::args_os().skip(1);
    let mut args = pico_args::Arguments::from_vec(words.by_ref().take_while(|word| word != "--").collect());
    let command: Vec<OsString> = words.collect();
    let extent = Extent {
        calls: args.opt_value_from_str("--calls")?.unwrap_or(1),
        time: Duration::try_from_secs_f64(args.opt_value_from_str("--seconds")?.unwrap_or(0.0))?,
    };
    let in_flight: usize = args.opt_value_from_str("--in-flight")?.unwrap_or(1);
    let port: Option<u16> = args.opt_value_from_str("--http")?;
    let task = prepare_task(&mut args, port)?;
    let token: Option<String> = args.opt_value_from_str("--bearer")?;
    let secret: Option<String> = args.opt_value_from_str("--hs256")?;
    let signer = secret.map(|secret| Signer::new(&secret, &task)).transpose()?;
    let stdin: Option<PathBuf> = args.opt_value_from_str("--server-stdin")?;
    let stdout: Option<PathBuf> = args.opt_value_from_str("--server-stdout")?;
    ensure!(args.finish().is_empty() && extent.calls > 0 && in_flight > 0, USAGE);

    let mut poll = Poll::new()?;
    let (request, mut links, in_flight_per_link) = match (port, stdin.zip(stdout), &command[..]) {
        (Some(port), None, []) => {
            let links = (0..in_flight).map(|index| Link::http(port, poll.registry(), Token(index)));
            (task.http_request(port, token.as_deref(), signer.as_ref()), links.collect::<Result<_>>()?, 1)
        }
        (None, Some((stdin, stdout)), []) => {
            let (stdin, stdout) = (File::options().write(true).open(stdin)?, File::open(stdout)?);
            let link = Link::stdio(stdin.into(), stdout.into(), poll.registry(), Token(0))?;
            (task.stdio_request(signer.as_ref()), vec![link], in_flight)
        }
        (None, None, [program, arguments @ ..]) if signer.is_none() => {
            return report(|| time_starts(Command::new(program).args(arguments), &task, extent));
        }
        _ => bail!(USAGE),
    };
    report(|| {
        Load { task: &task, request: &request, in_flight_per_link, extent }.run(&mut poll, &mut links)
    })?;
    match (&task, port) {
        (Task::LegacyEcho { session, .. }, Some(port)) => setup::close_session(port, session),
        _ => Ok(()),
    }
}

fn prepare_task(args: &mut pico_args::Arguments, port: Option<u16>) -> Result<Task> {
    let text_bytes = args.opt_value_from_str("--text")?.unwrap_or(32);
    if let Some(workload) = args.opt_value_from_str::<_, String>("--workload")? {
        return match (workload.as_str(), port) {
            ("nested", Some(port)) => setup::require_schemas(port).map(|()| Task::Invoice),
            ("plain", Some(_)) => Ok(Task::Plain),
            ("progress", Some(_)) => Ok(Task::Count),
            ("question", Some(_)) => Ok(Task::Greet),
            ("legacy", Some(port)) => Ok(Task::legacy_echo(text_bytes, setup::open_session(port)?)),
            _ => bail!(USAGE),
        };
    }
    let (list, start) = (args.opt_value_from_str("--list")?, args.opt_value_from_str("--start")?);
    Ok(match (list, start, args.opt_value_from_str::<_, NonZero<u64>>("--get")?) {
        (Some(tools), ..) => Task::List { tools },
        (_, Some(tool), _) => Task::Start { tool, arguments: args.value_from_str("--arguments")? },
        (.., Some(rows)) => Task::Get { rows: rows.get() },
        _ => Task::echo(text_bytes),
    })
}

/// Starts a stdio server again and again, and times each start up to its first answer.
fn time_starts(command: &mut Command, task: &Task, extent: Extent) -> Result<Vec<Duration>> {
    let once = Extent { calls: 1, time: Duration::ZERO };
    let first_call = Load { task, request: &task.stdio_request(None), in_flight_per_link: 1, extent: once };
    let deadline = Instant::now() + extent.time;
    let mut times = Vec::new();
    while (times.len() as u64) < extent.calls || Instant::now() < deadline {
        let mut poll = Poll::new()?;
        let began = Instant::now();
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let (stdin, stdout) = server.stdin.take().zip(server.stdout.take()).context("no pipes")?;
        let mut links = [Link::stdio(stdin.into(), stdout.into(), poll.registry(), Token(0))?];
        let answered = first_call.run(&mut poll, &mut links);
        times.push(began.elapsed());
        server.kill()?;
        server.wait()?;
        answered?;
    }
    Ok(times)
}

fn report(round: impl FnOnce() -> Result<Vec<Duration>>) -> Result<()> {
    let began = Instant::now();
    let mut times = round()?;
    let seconds = began.elapsed().as_secs_f64();
    times.sort_unstable();
    let percentile = |percent: usize| times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64();
    let figures =
        json!({"calls": times.len(), "seconds": seconds, "p50": percentile(50), "p99": percentile(99)});
    println!("{figures}");
    Ok(())
}
