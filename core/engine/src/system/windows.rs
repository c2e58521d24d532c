//! Windows. This is the engine's only `unsafe` code, for the calls that no safe library offers.

use std::ffi::{OsStr, OsString, c_int};
use std::fs::{DirBuilder, File, OpenOptions};
use std::io::{self, IoSlice, IsTerminal as _, Read};
use std::os::windows::io::{AsHandle as _, AsRawHandle as _, IntoRawHandle as _, OwnedHandle};
use std::path::{Path, PathBuf};
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tokio::net::TcpListener;
use tokio::process::{Child, Command};
use tokio::signal::windows::{CtrlBreak, CtrlC, ctrl_break, ctrl_c};
use win32job::{ExtendedLimitInfo, Job};
use windows_sys::Win32::Foundation::{
    HANDLE, HANDLE_FLAG_INHERIT, HANDLE_FLAG_PROTECT_FROM_CLOSE, SetHandleInformation,
};
use windows_sys::Win32::System::Console::{
    CTRL_BREAK_EVENT, CTRL_C_EVENT, STD_HANDLE, STD_INPUT_HANDLE, STD_OUTPUT_HANDLE, SetConsoleCtrlHandler,
    SetStdHandle,
};
use windows_sys::Win32::System::Pipes::PeekNamedPipe;
use windows_sys::Win32::System::Threading::{CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW};
use windows_sys::core::BOOL;

use super::StandardStreams;
use super::scribe::{Scribe, Watch};

/// Here the option would let a listener take a port that is in use.
pub(crate) const REUSES_ADDRESSES: bool = false;

/// The variables that a server's process gets from ours. The others may hold secrets.
pub(crate) const INHERITED_VARIABLES: &[&str] = &[
    "APPDATA",
    "COMSPEC",
    "HOME",
    "HOMEDRIVE",
    "HOMEPATH",
    "LOCALAPPDATA",
    "PATH",
    "PATHEXT",
    "PROCESSOR_ARCHITECTURE",
    "PROGRAMDATA",
    "PROGRAMFILES",
    "SYSTEMDRIVE",
    "SYSTEMROOT",
    "TEMP",
    "TMP",
    "TZ",
    "USERNAME",
    "USERPROFILE",
    "WINDIR",
];

/// The C runtime's number for Ctrl+Break.
const SIGBREAK: c_int = 21;

fn succeeded(outcome: BOOL) -> io::Result<()> {
    if outcome == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Takes private copies of standard input and output, then points the one at the null device and the other at standard
/// error, so that a stray print or a child process can neither corrupt nor consume the protocol. The copies are
/// handles, so no line ending is translated.
pub(crate) fn take_standard_streams() -> io::Result<StandardStreams> {
    let input = File::from(io::stdin().as_handle().try_clone_to_owned()?);
    let output = File::from(io::stdout().as_handle().try_clone_to_owned()?);
    let null = || File::options().read(true).write(true).open(r"\\.\NUL").map(OwnedHandle::from);
    // A program with no standard error has a null handle for it, which can be cloned.
    let errors =
        io::stderr().as_handle().try_clone_to_owned().ok().filter(|it| !it.as_raw_handle().is_null());
    redirect(0, STD_INPUT_HANDLE, io::stdin().as_raw_handle(), null()?)?;
    redirect(1, STD_OUTPUT_HANDLE, io::stdout().as_raw_handle(), errors.map_or_else(null, Ok)?)?;
    Ok(StandardStreams {
        input: Input { file: Arc::new(input), has_ended: Arc::default() },
        output: Output(Scribe::new(output)?),
    })
}

/// Changes both tables of standard streams: the C runtime's, for `printf` and Python, and Win32's, for Rust and children.
fn redirect(descriptor: c_int, slot: STD_HANDLE, old: HANDLE, new: OwnedHandle) -> io::Result<()> {
    // SAFETY: none of these takes a pointer. The C runtime becomes the one owner of `new`, and `old` stays valid.
    unsafe {
        // `dup2` would close it under a host with a C runtime of its own, such as Node. It ignores a failure to.
        let flags = HANDLE_FLAG_INHERIT | HANDLE_FLAG_PROTECT_FROM_CLOSE;
        SetHandleInformation(old, flags, HANDLE_FLAG_PROTECT_FROM_CLOSE);
        let opened = libc::open_osfhandle(new.into_raw_handle() as libc::intptr_t, libc::O_BINARY);
        if opened < 0 || (opened != descriptor && libc::dup2(opened, descriptor) < 0) {
            return Err(io::Error::other(format!("the C runtime cannot redirect descriptor {descriptor}")));
        }
        if opened != descriptor {
            libc::close(opened);
        }
        succeeded(SetStdHandle(slot, libc::get_osfhandle(descriptor) as HANDLE))
    }
}

#[derive(Clone)]
pub(crate) struct Input {
    file: Arc<File>,
    has_ended: Arc<AtomicBool>,
}

impl Input {
    /// As far as the reader has seen. Asking the pipe would wait for the read that is under way.
    pub fn is_hung_up(&self) -> bool {
        self.has_ended.load(Relaxed)
    }

    /// There is none that never blocks, since the client chose how the pipe was opened.
    pub fn reader(&self) -> io::Result<Option<tokio::io::Empty>> {
        Ok(None)
    }

    pub fn blocking_reader(&self) -> io::Result<impl Read + Send + use<>> {
        Ok(self.clone())
    }
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.file.read(buffer);
        self.has_ended.store(!matches!(read, Ok(1..)), Relaxed);
        read
    }
}

pub(crate) struct Output(Scribe);

impl Output {
    pub fn is_hung_up(&self) -> bool {
        self.0.has_failed()
    }

    /// After `WouldBlock`, the next write must begin with the same bytes.
    pub fn write(&self, parts: &[IoSlice<'_>]) -> io::Result<usize> {
        self.0.write(parts)
    }

    pub fn write_watch(&self) -> io::Result<Option<WriteWatch>> {
        Ok(Some(WriteWatch(self.0.watch())))
    }
}

pub(crate) struct WriteWatch(Watch);

impl WriteWatch {
    /// Calls `write` whenever there is room, until it stops failing with `WouldBlock`.
    pub async fn write_with(&self, write: impl FnMut() -> io::Result<()>) -> io::Result<()> {
        self.0.write_with(write).await
    }

    /// Never ends: only a write shows that the reader has gone.
    pub async fn closed(&self) {
        std::future::pending().await
    }
}

/// Whether standard input is a pipe that has ended, with nothing left to read. Nobody may be reading it.
pub(crate) fn input_is_spent() -> bool {
    let (input, mut unread) = (io::stdin().as_raw_handle(), 0);
    // SAFETY: each pointer is valid, or is optional and null.
    let peeked = unsafe { PeekNamedPipe(input, null_mut(), 0, null_mut(), &raw mut unread, null_mut()) };
    succeeded(peeked).is_err_and(|fault| fault.kind() == io::ErrorKind::BrokenPipe)
}

/// The requests to stop: Ctrl+C and Ctrl+Break.
pub struct StopSignals(CtrlC, CtrlBreak);

impl StopSignals {
    /// Takes them over until it is dropped. It needs a Tokio runtime.
    pub fn install() -> io::Result<Self> {
        Ok(Self(ctrl_c()?, ctrl_break()?))
    }

    /// Waits for one.
    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}

/// Hears a request to stop, as the number of its signal, on a thread of its own.
pub trait ConsoleListener {
    /// Tells whether it is dealt with. If not, the earlier listeners hear it, and the last of them ends the process.
    fn hear(signal: c_int) -> bool;
}

/// Puts a listener before all that the process has, until it is dropped. It needs no runtime.
pub struct ConsoleWatch(extern "system" fn(u32) -> BOOL);

impl ConsoleWatch {
    /// Begins to listen.
    pub fn new<L: ConsoleListener>() -> io::Result<Self> {
        extern "system" fn on_event<L: ConsoleListener>(event: u32) -> BOOL {
            BOOL::from(match event {
                CTRL_C_EVENT => L::hear(libc::SIGINT),
                CTRL_BREAK_EVENT => L::hear(SIGBREAK),
                _ => false,
            })
        }
        let handler: extern "system" fn(u32) -> BOOL = on_event::<L>;
        // SAFETY: the handler is safe to call from any thread.
        succeeded(unsafe { SetConsoleCtrlHandler(Some(handler), 1) }).map(|()| Self(handler))
    }
}

impl Drop for ConsoleWatch {
    fn drop(&mut self) {
        // SAFETY: the address is only compared.
        unsafe { SetConsoleCtrlHandler(Some(self.0), 0) };
    }
}

/// Options for a new file that is as private as its folder. A user's own folders are closed to other users.
pub fn private_file() -> OpenOptions {
    File::options()
}

pub(super) fn private_folder() -> DirBuilder {
    DirBuilder::new()
}

/// Refuses nothing, since only making a file would tell.
pub(crate) fn check_writable(_: &Path) -> io::Result<()> {
    Ok(())
}

/// The volume and the number of a file or folder, which are the same by whatever path it is reached.
pub fn file_identity(path: &Path) -> io::Result<(u64, u64)> {
    let about = winapi_util::file::information(winapi_util::Handle::from_path_any(path)?)?;
    Ok((about.volume_serial_number(), about.file_index()))
}

/// Holds nothing, since a process has no limit on sockets to run into.
pub(crate) struct Spare;

pub(crate) fn spare(_: &TcpListener) -> io::Result<Spare> {
    Ok(Spare)
}

/// The file that a child started in `folder` would run, if `search` were its `PATH`.
pub fn find_program(name: &str, search: Option<&OsStr>, folder: &Path) -> Option<PathBuf> {
    which::which_in(name, search, std::path::absolute(folder).ok()?).ok()
}

/// The command for a program that will have these variables and this folder.
///
/// `Command` tries only `.exe`, and `npx` is `npx.cmd`. Given such a file, it quotes the arguments for `cmd.exe`.
pub(crate) fn command(name: &str, env: &[(OsString, OsString)], folder: Option<&Path>) -> Command {
    let search = env.iter().rfind(|(key, _)| key.eq_ignore_ascii_case("PATH")).map(|(_, value)| &**value);
    Command::new(find_program(name, search, folder.unwrap_or(Path::new("."))).unwrap_or_else(|| name.into()))
}

/// A child with all that it starts, as launchers such as `npx` do. Dropping it kills those that are left.
pub(crate) struct ProcessGroup {
    _job: Job,
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Self)> {
        let job = Job::create_with_limit_info(ExtendedLimitInfo::new().limit_kill_on_job_close())?;
        // Either keeps our Ctrl+C from it. Without the second, a parent with no console would open a window for it.
        let flags = if io::stderr().is_terminal() { CREATE_NEW_PROCESS_GROUP } else { CREATE_NO_WINDOW };
        let mut child = command.creation_flags(flags).kill_on_drop(true).spawn()?;
        match child.raw_handle().map(|process| job.assign_process(process as isize)) {
            // One that has exited already cannot join.
            Some(Err(fault)) if child.try_wait()?.is_none() => Err(fault.into()),
            _ => Ok((child, Self { _job: job })),
        }
    }

    /// Does nothing: the end of its input is the only way to ask.
    pub fn terminate(&self) {}
}
