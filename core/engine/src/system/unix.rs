//! Linux and macOS.

use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, IoSlice, IsTerminal as _, Read, Write as _};
use std::os::fd::{AsFd as _, OwnedFd};
use std::os::unix::fs::{DirBuilderExt as _, FileTypeExt as _, MetadataExt as _, OpenOptionsExt as _};
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};
use rustix::process::{self, Pid, kill_process_group};
use tokio::io::{AsyncRead, Interest};
use tokio::net::TcpListener;
use tokio::net::unix::pipe;
use tokio::process::{Child, Command};
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::StandardStreams;

/// Lets a listener take a port whose last connections are still closing.
pub(crate) const REUSES_ADDRESSES: bool = true;

/// The variables that a server's process gets from ours. The others may hold secrets.
pub(crate) const INHERITED_VARIABLES: &[&str] = &[
    "HOME",
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "LOGNAME",
    "PATH",
    "SHELL",
    "TERM",
    "TMPDIR",
    "TZ",
    "USER",
    "XDG_STATE_HOME",
];

/// Takes private copies of descriptors 0 and 1, then points 0 at the null device and 1 at standard error, so that
/// a stray print or a child process can neither corrupt nor consume the protocol.
pub(crate) fn take_standard_streams() -> io::Result<StandardStreams> {
    let input = rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stdin(), 3)?;
    let output = rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stdout(), 3)?;
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(rustix::stdio::stderr()).or_else(|_| rustix::stdio::dup2_stdout(&null))?;
    Ok(StandardStreams { input: Input(Stream::new(input)?), output: Output(Stream::new(output)?) })
}

struct Stream {
    file: File,
    /// The flags to put back, for a pipe or socket that has been made non-blocking. Terminals and files stay
    /// blocking, because a shell shares the one and the mode means nothing for the other.
    original_flags: Option<OFlags>,
}

impl Stream {
    fn new(descriptor: OwnedFd) -> io::Result<Self> {
        let file = File::from(descriptor);
        let kind = file.metadata()?.file_type();
        let original_flags = (kind.is_fifo() || kind.is_socket()).then(|| fcntl_getfl(&file)).transpose()?;
        if let Some(flags) = original_flags {
            fcntl_setfl(&file, flags | OFlags::NONBLOCK)?;
        }
        Ok(Self { file, original_flags })
    }

    /// macOS reports a hang-up only in a direction that is asked for.
    fn is_hung_up(&self, direction: PollFlags) -> bool {
        let mut watched = [PollFd::new(&self.file, direction)];
        poll(&mut watched, Some(&Timespec::default())).is_ok()
            && watched[0].revents().intersects(PollFlags::HUP | PollFlags::ERR)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(flags) = self.original_flags {
            _ = fcntl_setfl(&self.file, flags);
        }
    }
}

pub(crate) struct Input(Stream);

impl Input {
    pub fn is_hung_up(&self) -> bool {
        self.0.is_hung_up(PollFlags::IN)
    }

    /// The stream as a reader that never blocks, if it can be one.
    pub fn reader(&self) -> io::Result<Option<impl AsyncRead + Send + Unpin + use<>>> {
        self.0
            .original_flags
            .map(|_| pipe::Receiver::from_file_unchecked(self.0.file.try_clone()?))
            .transpose()
    }

    /// For a stream that has no [`reader`](Self::reader).
    pub fn blocking_reader(&self) -> io::Result<impl Read + Send + use<>> {
        self.0.file.try_clone()
    }
}

pub(crate) struct Output(Stream);

impl Output {
    pub fn is_hung_up(&self) -> bool {
        self.0.is_hung_up(PollFlags::OUT)
    }

    /// After `WouldBlock`, the next write must begin with the same bytes.
    pub fn write(&self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        (&self.0.file).write_vectored(parts)
    }

    /// A watch on the stream's room for writing, if writes to it never block.
    pub fn write_watch(&self) -> io::Result<Option<WriteWatch>> {
        let watch = |_| pipe::Sender::from_file_unchecked(self.0.file.try_clone()?).map(WriteWatch);
        self.0.original_flags.map(watch).transpose()
    }
}

pub(crate) struct WriteWatch(pipe::Sender);

impl WriteWatch {
    /// Calls `write` whenever there is room, until it stops failing with `WouldBlock`.
    pub async fn write_with(&self, mut write: impl FnMut() -> io::Result<()>) -> io::Result<()> {
        loop {
            self.0.writable().await?;
            match self.0.try_io(&mut write) {
                Err(fault) if fault.kind() == io::ErrorKind::WouldBlock => {}
                done => return done,
            }
        }
    }

    /// Ends when the reader closes its end, where the system tells of that before a write fails.
    pub async fn closed(&self) {
        if cfg!(target_os = "linux") {
            _ = self.0.ready(Interest::ERROR).await;
        } else if self.closed_for_writing().await.is_err() {
            std::future::pending().await
        }
    }

    /// kqueue reports it as room to write. A copy is watched, since passing over room here would hide it from writers.
    async fn closed_for_writing(&self) -> io::Result<()> {
        let copy = pipe::Sender::from_owned_fd_unchecked(self.0.as_fd().try_clone_to_owned()?)?;
        while !copy.ready(Interest::WRITABLE).await?.is_write_closed() {
            _ = copy.try_io(|| Err::<(), _>(io::ErrorKind::WouldBlock.into()));
        }
        Ok(())
    }
}

/// Whether standard input has ended, with nothing left to read.
pub(crate) fn input_is_spent() -> bool {
    let input = rustix::stdio::stdin();
    let mut watched = [PollFd::new(&input, PollFlags::IN)];
    let is_ready = poll(&mut watched, Some(&Timespec::default())) == Ok(1);
    // macOS cannot poll every terminal.
    let is_unknown = watched[0].revents().contains(PollFlags::NVAL) && input.is_terminal();
    is_ready && !is_unknown && rustix::io::ioctl_fionread(input).unwrap_or(0) == 0
}

/// The requests to stop: SIGINT and SIGTERM.
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    /// Takes them over for good. It needs a Tokio runtime.
    pub fn install() -> io::Result<Self> {
        Ok(Self([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]))
    }

    /// Waits for one.
    pub async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }
}

/// Options by which a new file can be read only by its owner.
pub fn private_file() -> OpenOptions {
    let mut options = File::options();
    options.mode(0o600);
    options
}

pub(super) fn private_folder() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.mode(0o700);
    builder
}

pub(crate) fn check_writable(folder: &Path) -> io::Result<()> {
    Ok(rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)?)
}

/// The device and the number of a file or folder, which are the same by whatever path it is reached.
pub fn file_identity(path: &Path) -> io::Result<(u64, u64)> {
    path.metadata().map(|it| (it.dev(), it.ino()))
}

/// Takes up one of the descriptors that the process may have.
pub(crate) type Spare = OwnedFd;

pub(crate) fn spare(listener: &TcpListener) -> io::Result<Spare> {
    listener.as_fd().try_clone_to_owned()
}

/// The file that a child started in `folder` would run, if `search` were its `PATH`.
pub fn find_program(name: &str, search: Option<&OsStr>, folder: &Path) -> Option<PathBuf> {
    let search = if name.contains('/') { "".as_ref() } else { search.unwrap_or("/bin:/usr/bin".as_ref()) };
    let can_run = |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
    std::env::split_paths(search).map(|place| folder.join(place).join(name)).find(can_run)
}

/// The command for a program that will have these variables and this folder.
pub(crate) fn command(name: &str, _: &[(OsString, OsString)], _: Option<&Path>) -> Command {
    Command::new(name)
}

/// A child with all that it starts, as launchers such as `npx` do. Dropping it kills those that are left.
pub(crate) struct ProcessGroup(Option<Pid>);

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let child = command.process_group(0).spawn()?;
        let group = Self(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
        Ok((child, group))
    }

    pub fn terminate(&self) {
        self.0.into_iter().for_each(|group| _ = kill_process_group(group, process::Signal::TERM));
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.0.into_iter().for_each(|group| _ = kill_process_group(group, process::Signal::KILL));
    }
}
