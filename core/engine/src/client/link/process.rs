//! A server that we start, and speak to on its standard input and output.

use std::pin::pin;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout};
use tokio::sync::{Notify, watch};
use tokio::time::{sleep, timeout};
use trunnion_protocol::error::RpcError;

use super::{Carriage, Inlet, Link, Outgoing, UNSTARTABLE, broken};
use crate::client::endpoint::Program;
use crate::log;
use crate::system::{self, ProcessGroup};
use crate::transport::stdio::lines::{Line, Lines};

/// With this much unread by the server, further messages are refused.
const MAX_UNSENT_BYTES: usize = 64 << 20;
const READ_BYTES: usize = 64 << 10;
/// After this many lines the reader lets others run, however fast the server writes.
const LINES_PER_TURN: usize = 64;
/// The time that a server gets to exit after the end of its input, and again after SIGTERM.
const EXIT_GRACE: Duration = Duration::from_secs(2);
/// How long the end of its output and its exit wait for each other.
const LAST_WORDS: Duration = Duration::from_millis(250);
const MAX_LOG_LINE_BYTES: usize = 16 << 10;
/// The pause for each line of its standard error, so that a flood slows the server and leaves room in our log.
const LOG_LINE_COST: Duration = Duration::from_micros(100);

pub(super) struct Process {
    input: Arc<Input>,
    /// Nothing is sent on it. It closes when the process is gone.
    alive: watch::Receiver<()>,
}

#[derive(Default)]
struct Input {
    unsent: Mutex<Vec<u8>>,
    work: Notify,
    ending: watch::Sender<bool>,
}

/// Leaves no zombie when the runtime ends before the process has.
struct Leader(Child);

impl Process {
    pub fn start(program: &Program, max_bytes: usize, inlet: Inlet) -> Result<Self, RpcError> {
        let (name, arguments) = program.command.split_first().ok_or_else(|| broken("has no command"))?;
        let mut command = system::command(name, &program.env, program.cwd.as_deref());
        command.args(arguments).env_clear().envs(program.env.iter().cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        // A copy, since Node has the descriptor itself closed on exec.
        command.stderr(if program.label.is_some() { Stdio::piped() } else { std::io::stderr().into() });
        program.cwd.iter().for_each(|folder| _ = command.current_dir(folder));
        let (mut child, group) = ProcessGroup::spawn(&mut command).map_err(|fault| {
            let place = program.cwd.as_ref().map(|folder| format!(" in {}", folder.display()));
            broken(format!("{UNSTARTABLE} as {name:?}{}: {fault}", place.unwrap_or_default()))
        })?;
        let (stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        if let Some((stderr, label)) = child.stderr.take().zip(program.label.clone()) {
            tokio::spawn(relay_log(stderr, label));
        }
        let (input, (until_gone, alive)) = (Arc::<Input>::default(), watch::channel(()));
        let (own, mut leader) = (input.clone(), Leader(child));
        tokio::spawn(async move {
            tokio::select! {
                () = supervise(&mut leader.0, &group, read(stdout, max_bytes, &inlet), &own, &inlet) => {}
                () = async { write(stdin, &own).await; std::future::pending().await } => {}
            }
            drop((group, leader, until_gone));
        });
        Ok(Self { input, alive })
    }
}

impl Link for Process {
    fn send(&self, message: Outgoing) -> Result<Option<Carriage>, RpcError> {
        let mut unsent = self.input.unsent.lock();
        if unsent.len() >= MAX_UNSENT_BYTES {
            return Err(broken("is not reading its input"));
        }
        unsent.extend_from_slice(&message.bytes);
        unsent.push(b'\n');
        self.input.work.notify_one();
        Ok(None)
    }

    fn close(&self) -> BoxFuture<'static, ()> {
        self.input.end();
        let mut alive = self.alive.clone();
        Box::pin(async move { _ = alive.changed().await })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.input.end();
    }
}

impl Drop for Leader {
    fn drop(&mut self) {
        _ = self.0.start_kill();
        let killed_at = std::time::Instant::now();
        while matches!(self.0.try_wait(), Ok(None)) && killed_at.elapsed() < EXIT_GRACE {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Input {
    fn end(&self) {
        self.ending.send_replace(true);
        self.work.notify_one();
    }
}

/// Reads until the server or the link ends, and then sees the process off.
async fn supervise(
    child: &mut Child,
    group: &ProcessGroup,
    reading: impl Future<Output = ()>,
    input: &Input,
    inlet: &Inlet,
) {
    let (mut reading, mut ending) = (pin!(futures_util::FutureExt::fuse(reading)), input.ending.subscribe());
    let status = tokio::select! {
        () = &mut reading => timeout(LAST_WORDS, child.wait()).await.ok(),
        // Its own children may hold the pipe open.
        status = child.wait() => Some((status, timeout(LAST_WORDS, &mut reading).await).0),
        () = async { _ = ending.wait_for(|&is_ending| is_ending).await } => None,
    };
    inlet.end(match status {
        Some(Ok(status)) => broken(format!("has exited ({status})")),
        _ => broken("has closed its output"),
    });
    input.end();
    let leaving = async {
        if timeout(EXIT_GRACE, child.wait()).await.is_err() {
            group.terminate();
            _ = timeout(EXIT_GRACE, child.wait()).await;
        }
        _ = child.kill().await;
    };
    // A server whose last lines are not read cannot exit.
    tokio::select! { () = leaving => {}, () = async { reading.await; std::future::pending().await } => {} }
}

async fn read(mut stdout: ChildStdout, max_bytes: usize, inlet: &Inlet) {
    let deliver = |line: Line<'_>| match line {
        Line::Whole(bytes) if bytes.trim_ascii().is_empty() => {}
        Line::Whole(bytes) => inlet.take(bytes, None),
        Line::TooLong(seen) => inlet.take_too_large(seen, max_bytes),
    };
    let (mut lines, mut buffer) = (Lines::new(max_bytes), vec![0; READ_BYTES]);
    while let Ok(count @ 1..) = stdout.read(&mut buffer).await {
        let (mut unread, mut delivered) = (&buffer[..count], 0);
        while let Some(line) = lines.next(&mut unread) {
            deliver(line);
            delivered += 1;
            if delivered % LINES_PER_TURN == 0 {
                tokio::task::yield_now().await;
            }
        }
        if count == READ_BYTES {
            tokio::task::yield_now().await;
        }
    }
    lines.held().into_iter().for_each(deliver);
}

/// Ends the server's input once the link has ended and all is written.
async fn write(mut stdin: ChildStdin, input: &Input) {
    loop {
        let bytes = std::mem::take(&mut *input.unsent.lock());
        if !bytes.is_empty() {
            if stdin.write_all(&bytes).await.is_err() {
                sleep(LAST_WORDS).await;
                return input.end();
            }
        } else if *input.ending.borrow() {
            return;
        } else {
            input.work.notified().await;
        }
    }
}

async fn relay_log(mut stderr: ChildStderr, label: String) {
    let relay = |line: Line<'_>| match line {
        Line::Whole(bytes) => log::relay(&label, &String::from_utf8_lossy(bytes.trim_ascii_end())),
        Line::TooLong(_) => log::relay(&label, "(a line too long to repeat)"),
    };
    let (mut lines, mut buffer) = (Lines::new(MAX_LOG_LINE_BYTES), vec![0; 4 << 10]);
    while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
        let (mut unread, mut pause) = (&buffer[..count], Duration::ZERO);
        while let Some(line) = lines.next(&mut unread) {
            relay(line);
            pause += LOG_LINE_COST;
        }
        sleep(pause).await;
    }
    lines.held().into_iter().for_each(relay);
}
