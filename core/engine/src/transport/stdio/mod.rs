//! The stdio transport: one message a line, on the process's standard input and output.

mod burst;
mod enveloped;
pub(crate) mod lines;
mod outbox;
mod replies;
mod token;

use std::io::{self, Read as _};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tokio::io::{AsyncRead, AsyncReadExt as _, AsyncWriteExt as _};
use tokio::runtime::Handle;
use trunnion_protocol::error::RpcError;
use trunnion_protocol::message::Refusal;

use self::burst::Burst;
use self::enveloped::Enveloped;
use self::lines::{Line, Lines};
use self::outbox::Outbox;
use self::token::Bearer;
use crate::call::Sink;
use crate::error::SetupError;
use crate::log;
use crate::server::{Connection, Delivery, Ending, Engine, Run};
use crate::system::{self, Input, WriteWatch};

const READ_BYTES: usize = 64 << 10;
/// How often a paused reader, or a transport that waits for its last lines to be read, looks again.
const POLL: Duration = Duration::from_millis(5);

static TAKEN: AtomicBool = AtomicBool::new(false);

type Reader = Box<dyn AsyncRead + Send + Unpin>;

pub(crate) struct Stdio {
    run: Run,
    reader: Reader,
    /// Puts the descriptor's mode back when it is dropped.
    input: Input,
    outbox: Arc<Outbox>,
    write_watch: Option<WriteWatch>,
}

impl Stdio {
    pub fn open(engine: &Arc<Engine>, runtime: &Handle) -> Result<Self, SetupError> {
        engine.envelopes.iter().try_for_each(|own| own.check_fits_stdio()).map_err(SetupError::config)?;
        let open = || {
            if TAKEN.swap(true, Ordering::SeqCst) {
                return Err(io::Error::other("a server in this process has taken them already"));
            }
            let system::StandardStreams { input, output } = system::take_standard_streams()?;
            let reader = match input.reader()? {
                Some(reader) => Box::new(reader),
                None => read_on_a_thread(&input, runtime)?,
            };
            Ok((reader, input, output.write_watch()?, Arc::new(Outbox::new(output))))
        };
        let (reader, input, write_watch, outbox) =
            open().map_err(|fault| SetupError::io("serve on standard input and output", fault))?;
        // Only now, because it can start tasks whose handlers print.
        Ok(Self { run: Run::begin(engine, runtime, true)?, reader, input, outbox, write_watch })
    }

    pub async fn serve(mut self, stop: impl Future<Output = ()>) {
        let (run, outbox) = (&self.run, &self.outbox);
        let connection = Connection::new(run.engine.clone(), outbox.clone());
        let mut enveloped = Enveloped::new(run, outbox);
        let mut writing = tokio::spawn(write(run.engine.clone(), outbox.clone(), self.write_watch.take()));
        let (writer, mut reading) = (
            writing.abort_handle(),
            pin!(read(&mut self.reader, &self.input, &connection, enveloped.as_mut(), run, outbox)),
        );
        let orderly = async {
            tokio::select! {
                () = &mut reading => run.drain(Ending::EndOfInput).await,
                () = stop => tokio::select! {
                    () = run.drain(Ending::Stopped) => {}
                    // Cancellations still get through, and the end of input shortens the wait.
                    () = async { reading.await; run.drain(Ending::EndOfInput).await } => {}
                },
            }
            wait_until_read(outbox, run.engine.config.limits.drain).await;
        };
        tokio::select! {
            () = orderly => {}
            _ = &mut writing => {
                outbox.close();
                run.drain(Ending::ClientGone).await;
            }
        }
        writer.abort();
        outbox.close();
    }
}

/// Serves lines until the input ends.
async fn read(
    reader: &mut Reader,
    input: &Input,
    connection: &Connection,
    mut enveloped: Option<&mut Enveloped<'_>>,
    run: &Run,
    outbox: &Arc<Outbox>,
) {
    let limits = &run.engine.config.limits;
    let max_bytes = limits.message_bytes;
    let mut bearer = Bearer::from_environment();
    let order = enveloped.as_ref().map(|enveloped| enveloped.order.clone());
    let is_held_up = || outbox.is_congested() || order.as_ref().is_some_and(|order| order.is_backed_up());
    let mut deliver = async |line: Line<'_>, burst: &Arc<Burst>| {
        let verdict = if run.engine.auth.is_on() { Box::pin(bearer.check(run)).await } else { Ok(()) };
        if let Some(enveloped) = &mut enveloped {
            return enveloped.receive(line, burst.join(), &bearer.caller, verdict).await;
        }
        let delivery = Delivery::new(&run.origin, burst.join(), None, &bearer.caller);
        match line {
            Line::Whole(bytes) => match verdict {
                Ok(()) => connection.receive(bytes, delivery),
                Err(denial) => connection.deny(bytes, denial, delivery),
            },
            Line::TooLong(seen) => {
                let refusal =
                    Refusal { id: seen.id().map(str::to_owned), error: RpcError::too_large(max_bytes) };
                connection.refuse(&refusal, &delivery);
            }
        }
    };
    let (mut lines, mut buffer) = (Lines::new(max_bytes), vec![0; READ_BYTES]);
    while let Ok(count @ 1..) = reader.read(&mut buffer).await {
        let (mut unread, burst) = (&buffer[..count], Burst::begin(outbox));
        while let Some(line) = lines.next(&mut unread) {
            let bytes = if let Line::Whole(bytes) = line { bytes.len() } else { 0 };
            let mut standstill = Standstill::new();
            while is_held_up() || run.engine.scheduler.is_backed_up(bytes) {
                outbox.notice_hang_up();
                // The end of the input is behind this line, and may never be reached.
                let patience = if outbox.is_congested() { limits.drain } else { limits.eof_grace };
                if input.is_hung_up() && standstill.has_lasted(patience, outbox) {
                    log::warning(
                        "the input has ended while the server had no room for its last lines, which are dropped",
                    );
                    return;
                }
                tokio::time::sleep(POLL).await;
            }
            deliver(line, &burst).await;
        }
        burst.finish(None);
        if count == READ_BYTES {
            tokio::task::yield_now().await;
        }
    }
    if let Some(line) = lines.held() {
        let burst = Burst::begin(outbox);
        deliver(line, &burst).await;
        burst.finish(None);
    }
}

/// Writes what the sending threads leave, until the client closes its end.
async fn write(engine: Arc<Engine>, outbox: Arc<Outbox>, watch: Option<WriteWatch>) {
    let flush = || {
        let flushed = outbox.flush();
        // Calls may have been held back while the client was behind.
        engine.scheduler.start_waiting();
        flushed
    };
    let writing = async {
        loop {
            outbox.work.notified().await;
            let flushed = match &watch {
                Some(watch) => watch.write_with(flush).await,
                None => flush(),
            };
            match flushed {
                // A terminal that someone else made non-blocking.
                Err(fault) if fault.kind() == io::ErrorKind::WouldBlock => {
                    tokio::time::sleep(POLL).await;
                    outbox.work.notify_one();
                }
                Err(_) => return,
                Ok(()) => {}
            }
        }
    };
    let closed = async {
        match &watch {
            Some(watch) => watch.closed().await,
            None => std::future::pending().await,
        }
    };
    tokio::select! { () = writing => {}, () = closed => {}, () = outbox.end_lingering() => {} }
}

/// Waits for the client to take the last lines, for as long as it keeps reading.
async fn wait_until_read(outbox: &Outbox, patience: Duration) {
    outbox.work.notify_one();
    let mut standstill = Standstill::new();
    while outbox.unsent_bytes() > 0 && !standstill.has_lasted(patience, outbox) {
        tokio::time::sleep(POLL).await;
    }
}

/// Since when the same amount has been unsent.
struct Standstill(Option<(usize, Instant)>);

impl Standstill {
    fn new() -> Self {
        Self(None)
    }

    fn has_lasted(&mut self, patience: Duration, outbox: &Outbox) -> bool {
        let unsent = outbox.unsent_bytes();
        let since = self.0.filter(|&(earlier, _)| earlier == unsent).map(|(_, since)| since);
        self.0 = Some((unsent, since.unwrap_or_else(Instant::now)));
        since.is_some_and(|since| since.elapsed() >= patience)
    }
}

/// For streams whose reads block. The thread is not joined, since such a read cannot be cancelled.
fn read_on_a_thread(input: &Input, runtime: &Handle) -> io::Result<Reader> {
    let (mut file, runtime) = (input.blocking_reader()?, runtime.clone());
    let (reader, mut writer) = tokio::io::duplex(READ_BYTES);
    std::thread::Builder::new().name("trunnion-stdin".into()).spawn(move || {
        let mut buffer = vec![0; READ_BYTES];
        loop {
            match file.read(&mut buffer) {
                Ok(count @ 1..) if runtime.block_on(writer.write_all(&buffer[..count])).is_ok() => {}
                Err(fault) if fault.kind() == io::ErrorKind::Interrupted => {}
                _ => return,
            }
        }
    })?;
    Ok(Box::new(reader))
}
