//! Where a server is, with its secrets read.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use http::Uri;
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};

use super::oauth::Tokens;
use crate::config::{Envelope, Upstream, secret};
use crate::envelope::Correspondent;
use crate::net::Fetcher;
use crate::system::INHERITED_VARIABLES;
use crate::url::web_url;

type ReadValue = fn(&str) -> Result<Vec<u8>, String>;

pub(crate) struct Endpoint {
    pub place: Place,
    pub envelope: Option<Envelope>,
    pub connect_timeout: Duration,
    /// One message from the server.
    pub message_bytes: usize,
}

pub(crate) enum Place {
    Command(Program),
    Url(Arc<Site>),
}

pub(crate) struct Program {
    pub command: Vec<String>,
    pub env: Vec<(OsString, OsString)>,
    pub cwd: Option<PathBuf>,
    /// With this, its standard error goes to our log, each line under this name. Otherwise it shares ours.
    pub label: Option<String>,
}

pub(crate) struct Site {
    pub url: Uri,
    pub headers: HeaderMap,
    /// All the links share its connections, and the tokens.
    pub(super) fetcher: Fetcher,
    pub(super) tokens: Option<Arc<Tokens>>,
}

impl Endpoint {
    /// Takes options that have passed their check. An error begins with the option's name, and holds no secret.
    pub fn new(options: &Upstream, message_bytes: usize) -> Result<Self, String> {
        Self::reading(options, message_bytes, secret::read)
    }

    /// For a program's options, whose `env` and `headers` may come from anywhere and must not name files.
    pub(super) fn literal(options: &Upstream, message_bytes: usize) -> Result<Self, String> {
        Self::reading(options, message_bytes, |value| Ok(value.into()))
    }

    fn reading(options: &Upstream, message_bytes: usize, read: ReadValue) -> Result<Self, String> {
        let place = match options.url.as_deref().and_then(web_url) {
            Some(url) => {
                let tokens =
                    options.oauth.as_ref().map(|oauth| Tokens::new(oauth, &url).map(Arc::new)).transpose()?;
                Place::Url(Arc::new(Site {
                    url,
                    headers: headers(options, read)?,
                    fetcher: Fetcher::default(),
                    tokens,
                }))
            }
            None => Place::Command(Program {
                command: options.command.clone(),
                env: environment(options, read)?,
                cwd: options.cwd.clone(),
                label: (!options.name.is_empty()).then(|| options.name.clone()),
            }),
        };
        // An envelope escapes its content, which can double it.
        let message_bytes = message_bytes.saturating_mul(if options.envelope.is_some() { 2 } else { 1 });
        let (envelope, connect_timeout) = (options.envelope.clone(), options.connect_timeout);
        let endpoint = Self { place, envelope, connect_timeout, message_bytes };
        endpoint.signer().map(|_| endpoint)
    }

    pub fn is_command(&self) -> bool {
        matches!(self.place, Place::Command(_))
    }

    pub(super) fn signer(&self) -> Result<Option<Correspondent>, String> {
        self.envelope.as_ref().map(|options| Correspondent::new(options, self.is_command())).transpose()
    }
}

fn headers(options: &Upstream, read: ReadValue) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    let mut add = |key: &str, name: HeaderName, value: Result<Vec<u8>, String>| {
        let value = value.map_err(|fault| format!("{key} {fault}"))?;
        let mut value = HeaderValue::from_bytes(value.trim_ascii())
            .map_err(|_| format!("{key} must not hold a line break or a control character"))?;
        value.set_sensitive(true);
        headers.insert(name, value);
        Ok::<(), String>(())
    };
    for (name, value) in &options.headers {
        let header =
            name.try_into().map_err(|_| format!("headers has {name:?}, which is no header's name"))?;
        add(&format!("headers.{name}"), header, read(value))?;
    }
    if let Some(token) = &options.token {
        add("token", AUTHORIZATION, secret::read_token(token).map(|token| format!("Bearer {token}").into()))?;
    }
    Ok(headers)
}

fn environment(options: &Upstream, read: ReadValue) -> Result<Vec<(OsString, OsString)>, String> {
    let inherited =
        INHERITED_VARIABLES.iter().filter_map(|name| Some(Ok((name.into(), std::env::var_os(name)?))));
    let own = options.env.iter().map(|(name, value)| {
        let value = read(value).and_then(|bytes| String::from_utf8(bytes).or(Err("is not UTF-8".into())));
        Ok((name.into(), value.map_err(|fault| format!("env.{name} {fault}"))?.into()))
    });
    inherited.chain(own).collect()
}
