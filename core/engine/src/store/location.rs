//! Where the store is: what `store.url` says, or the default file.

use std::io::{self, Read as _};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use etcetera::BaseStrategy as _;

use super::{Database, Fault, Mark, Result};
use crate::config::{Config, secret};

pub(super) enum Location {
    Default,
    Memory {
        max_bytes: usize,
    },
    File(PathBuf),
    /// The URL, which may hold a password.
    Postgres(String),
    /// A file or PostgreSQL, to be neither created nor migrated.
    Existing(Box<Self>),
}

impl Location {
    pub fn read(config: &Config) -> Result<Self, String> {
        let Some(url) = &config.store.url else { return Ok(Self::Default) };
        let url = String::from_utf8(secret::read(url)?).map_err(|_| "is not UTF-8")?;
        match url.trim().split_once(':') {
            Some(("memory", "") | ("sqlite", ":memory:")) => {
                Ok(Self::Memory { max_bytes: config.store.memory_bytes })
            }
            Some(("sqlite", path)) => std::path::absolute(path.strip_prefix("//").unwrap_or(path))
                .map(Self::File)
                .map_err(|fault| format!("needs the path of a file: {fault}")),
            Some(("postgres" | "postgresql", rest)) if rest.starts_with("//") => {
                Ok(Self::Postgres(url.trim().into()))
            }
            _ => Err("must be memory:, sqlite:PATH or postgres://USER:PASSWORD@HOST/DATABASE".into()),
        }
    }

    /// An error follows `store.url`.
    pub fn existing(self) -> Result<Self, String> {
        match &self {
            Self::Default => {
                Err("is not set; a server's default file is in its user's state directory".into())
            }
            Self::Memory { .. } => Err("is memory:, which only the server's own process can see".into()),
            Self::File(path) if !path.is_file() => Err(format!("names {}, which is no file", path.display())),
            _ => Ok(Self::Existing(self.into())),
        }
    }

    pub fn check(&self, timeout: Duration) -> Result<(), String> {
        match self {
            Self::File(path) => check_file(path).map_err(|fault| format!("{}: {fault}", path.display())),
            Self::Postgres(_) => match self.open(&[], None, timeout) {
                Err(Fault::Refused(cause)) => Err(cause),
                _ => Ok(()),
            },
            _ => Ok(()),
        }
    }

    /// Connects to nothing yet.
    pub fn open(
        &self,
        server: &[u8],
        script: Option<&PathBuf>,
        timeout: Duration,
    ) -> Result<Arc<dyn Database>> {
        match self {
            Self::Default => Self::File(default_file(server, script)?).open(server, script, timeout),
            Self::Existing(place) => match &**place {
                #[cfg(feature = "sqlite")]
                Self::File(path) => Ok(Arc::new(super::sqlite::Sqlite::existing(path, timeout)?)),
                #[cfg(feature = "postgres")]
                Self::Postgres(url) => {
                    Ok(Arc::new(super::postgres::Postgres::new(url, timeout)?.without_migrating()))
                }
                _ => Err(Fault::Refused("its cargo feature is off".into())),
            },
            #[cfg(feature = "sqlite")]
            Self::Memory { max_bytes } => Ok(Arc::new(super::sqlite::Sqlite::in_memory(*max_bytes)?)),
            #[cfg(feature = "sqlite")]
            Self::File(path) => Ok(Arc::new(super::sqlite::Sqlite::in_file(path, timeout)?)),
            #[cfg(feature = "postgres")]
            Self::Postgres(url) => Ok(Arc::new(super::postgres::Postgres::new(url, timeout)?)),
            #[cfg(not(feature = "sqlite"))]
            Self::Memory { .. } | Self::File(_) => {
                Err(Fault::Refused("the cargo feature `sqlite` is off".into()))
            }
            #[cfg(not(feature = "postgres"))]
            Self::Postgres(_) => Err(Fault::Refused("the cargo feature `postgres` is off".into())),
        }
    }
}

/// SQLite is not asked, since it makes files beside one that it opens.
fn check_file(path: &Path) -> io::Result<()> {
    const HEADER: &[u8] = b"SQLite format 3\0";
    let mut start = Vec::new();
    match std::fs::File::options().read(true).write(true).open(path) {
        Ok(file) => _ = file.take(HEADER.len() as u64).read_to_end(&mut start)?,
        Err(fault) if fault.kind() == io::ErrorKind::NotFound => {}
        Err(fault) => return Err(fault),
    }
    if !start.is_empty() && start != HEADER {
        return Err(io::Error::other("it is not a database"));
    }
    let folder = path.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(path);
    crate::system::check_writable(folder)
}

/// One for each server name, program and working directory, so that no program is handed another's tasks.
fn default_file(server: &[u8], script: Option<&PathBuf>) -> Result<PathBuf> {
    let unplaced = |fault: &dyn std::fmt::Display| {
        Fault::Refused(format!("there is no place for the default file ({fault}); name one in store.url"))
    };
    let folders = etcetera::choose_base_strategy().map_err(|fault| unplaced(&fault))?;
    let program = script.cloned().map_or_else(std::env::current_exe, Ok).map_err(|fault| unplaced(&fault))?;
    let here = std::env::current_dir().map_err(|fault| unplaced(&fault))?;
    let mark =
        Mark::of(&[server, program.as_os_str().as_encoded_bytes(), here.as_os_str().as_encoded_bytes()]);
    let readable =
        server.iter().take(40).map(|&byte| if byte.is_ascii_alphanumeric() { byte.into() } else { '-' });
    let name = format!("{}-{}.sqlite", readable.collect::<String>(), &mark.to_string()[..16]);
    Ok(folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("trunnion").join(name))
}
