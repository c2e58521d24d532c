//! The secrets and the memory behind sealed request state and handles.

mod handles;
mod marks;
mod secrets;

use std::time::{SystemTime, UNIX_EPOCH};

pub use handles::HandleOptions;
use parking_lot::Mutex;
use trunnion_protocol::seal::{Holder, Keys, Lifetime, Purpose};

pub(crate) use self::marks::Mark;
use self::marks::Marks;
use crate::config::Config;
use crate::error::SetupError;
use crate::system::random_bytes;

pub(crate) const NEEDS_STORE: &str = "must be remembered for as long as the secrets live, and the memory store forgets \
    at each restart: name a store in store.url, or leave state.secrets empty";

pub(crate) struct Vault {
    pub state_keys: Keys,
    handle_keys: Keys,
    audience: Option<String>,
    pub ttl: f64,
    pub single_use: bool,
    /// Tokens outlive the process, so its memory cannot vouch for them.
    has_secrets: bool,
    marks: Mutex<Marks>,
}

impl Vault {
    pub fn new(config: &Config) -> Result<Self, SetupError> {
        let state = &config.state;
        let bad_secret = |fault| SetupError::config(format!("state.secrets{fault}"));
        let read = |(index, secret): (usize, &String)| {
            secrets::read(secret).map_err(|f| bad_secret(format!("[{index}] {f}")))
        };
        let mut secrets = state.secrets.iter().enumerate().map(read).collect::<Result<Vec<_>, _>>()?;
        let has_secrets = !secrets.is_empty();
        if !has_secrets {
            secrets.push(random_bytes::<32>().into());
        }
        let own_name = Some(&config.name).filter(|name| **name != Config::default().name);
        let audience = state.audience.as_ref().or(own_name).cloned();
        if has_secrets && audience.is_none() {
            let cure = "name the server or set state.audience, so that servers which share them refuse each other's state";
            return Err(SetupError::config(format!("state.secrets needs an audience: {cure}")));
        }
        if has_secrets && state.single_use {
            return Err(SetupError::config(format!("state.single_use {NEEDS_STORE}")));
        }
        Ok(Self {
            state_keys: Keys::derive(&secrets, Purpose::RequestState).map_err(bad_secret)?,
            handle_keys: Keys::derive(&secrets, Purpose::Handle).map_err(bad_secret)?,
            audience,
            ttl: state.ttl.as_secs_f64(),
            single_use: state.single_use,
            has_secrets,
            marks: Mutex::new(Marks::new(config.limits.marks)),
        })
    }

    pub fn holder<'a>(&'a self, principal: Option<&'a [u8]>) -> Holder<'a> {
        Holder { audience: self.audience.as_deref(), principal }
    }

    pub fn lifetime(&self) -> Lifetime {
        Lifetime { now: now(), ttl: self.ttl }
    }

    /// Records that `token` has been used, until it `expires`. Tells whether this is its first use.
    pub fn spend(&self, token: &str, expires: f64) -> Result<bool, marks::Full> {
        self.marks.lock().add(Mark::of(&[b"token", token.as_bytes()]), expires, now())
    }

    /// Undoes `spend` for a request that was refused after all.
    pub fn refund(&self, token: &str) {
        self.marks.lock().remove(&Mark::of(&[b"token", token.as_bytes()]));
    }
}

/// Unix time in seconds.
pub(crate) fn now() -> f64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64()
}
