//! The servers that a client or the gateway reaches.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use trunnion_protocol::revision::Revision;

use super::check::{URL, require};
use super::{Envelope, is_scope, seconds};
use crate::url::web_url;

/// One server behind the gateway. It has either a `command` or a `url`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Upstream {
    /// What errors and the log call it.
    pub name: String,
    /// Put before the names of all that it lists. By default its name and `_`, or nothing if it is the only one.
    pub prefix: Option<String>,
    /// A program that serves on stdio, and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// The program's environment, besides `PATH`, `HOME` and the like. A value may be `env:NAME` or `file:PATH`.
    pub env: BTreeMap<String, String>,
    /// The program's working directory.
    pub cwd: Option<PathBuf>,
    /// A Streamable HTTP endpoint.
    pub url: Option<String>,
    /// Sent with every request. A value may be `env:NAME` or `file:PATH`.
    pub headers: BTreeMap<String, String>,
    /// A bearer token, as a secret.
    pub token: Option<String>,
    /// Gets tokens by the OAuth client-credentials flow.
    pub oauth: Option<OAuth>,
    /// Signs what is sent, and checks what comes back. The one peer is the recipient.
    pub envelope: Option<Envelope>,
    /// The revision to speak. By default the server is asked.
    pub protocol_version: Option<String>,
    /// The time for starting the program, and for the handshake.
    #[serde(with = "seconds")]
    pub connect_timeout: Duration,
    /// The questions that it may put to callers: `elicitation`, `sampling` and `roots`.
    pub questions: Vec<String>,
    /// A caller needs all of them to see or use anything of it.
    pub scopes: Vec<String>,
    /// Whether each principal gets a process or session of its own. By default, only if the server is a legacy one.
    pub isolate: Option<bool>,
    /// How many of those there may be.
    pub instances: usize,
    /// How long one of those outlives its last use.
    #[serde(with = "seconds")]
    pub idle: Duration,
    /// Its calls at once. By default, one of several may hold as many of `limits.calls` as are free.
    pub calls: Option<usize>,
}

/// A program's own credentials at an authorization server. It has either a `client_secret` or a `private_key`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct OAuth {
    /// The client's name there.
    pub client_id: String,
    /// Its secret.
    pub client_secret: Option<String>,
    /// A PEM key, as a secret, that signs an assertion (`private_key_jwt`).
    pub private_key: Option<String>,
    /// The assertion's algorithm. By default the usual one for the key.
    pub algorithm: Option<String>,
    /// The only authorization server that gets the credentials. By default, the one that the MCP server names.
    pub issuer: Option<String>,
    /// By default, those that the MCP server asks for.
    pub scopes: Vec<String>,
}

pub(crate) const QUESTIONS: [&str; 3] = ["elicitation", "sampling", "roots"];

impl Upstream {
    pub(crate) fn may_ask(&self, topic: &str) -> bool {
        self.questions.iter().any(|allowed| allowed == topic)
    }

    /// Clients accept few characters in a tool's name, so any other in the upstream's name becomes `_`.
    pub(crate) fn prefix_among(&self, upstreams: usize) -> String {
        let usual = || self.name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_") + "_";
        self.prefix.clone().or_else(|| (upstreams > 1).then(usual)).unwrap_or_default()
    }

    pub(super) fn with_every_key() -> Self {
        Self { oauth: Some(OAuth::default()), envelope: Some(Envelope::with_every_key()), ..Self::default() }
    }

    /// The first bad value, as its key after `section` and what is wrong.
    pub(super) fn check(&self, section: &str) -> Result<(), String> {
        let require = |holds, key: &str, expected: &str| require(holds, &format!("{section}{key}"), expected);
        let is_command = !self.command.is_empty();
        require(is_command != self.url.is_some(), "command", "given, or else url, but not both")?;
        require(self.url.iter().all(|url| web_url(url).is_some()), "url", URL)?;
        let is_passable = |text: &String| !text.contains('\0');
        let has_program = self.command.first().is_none_or(|program| !program.is_empty());
        require(
            has_program && self.command.iter().all(is_passable),
            "command",
            "a program and its arguments",
        )?;
        let is_variable = |name: &String| !name.is_empty() && !name.contains(['=', '\0']);
        require(self.env.keys().all(is_variable), "env", "keyed by names of variables")?;
        let for_urls = [
            ("headers", !self.headers.is_empty()),
            ("token", self.token.is_some()),
            ("oauth", self.oauth.is_some()),
        ];
        for (key, is_set) in for_urls {
            require(!is_set || !is_command, key, "left out with a command")?;
        }
        for (key, is_set) in [("env", !self.env.is_empty()), ("cwd", self.cwd.is_some())] {
            require(!is_set || is_command, key, "left out with a url")?;
        }
        require(self.token.is_none() || self.oauth.is_none(), "token", "left out with oauth")?;
        if let Some(oauth) = &self.oauth {
            require(!oauth.client_id.is_empty(), "oauth.client_id", "the client's name at the issuer")?;
            let has_one = oauth.client_secret.is_some() != oauth.private_key.is_some();
            require(has_one, "oauth", "a table with either client_secret or private_key")?;
            require(oauth.issuer.iter().all(|url| web_url(url).is_some()), "oauth.issuer", URL)?;
        }
        let scopes = "scopes, which have no space, quote or backslash";
        require(self.scopes.iter().all(|scope| is_scope(scope)), "scopes", scopes)?;
        require(
            self.oauth.iter().flat_map(|oauth| &oauth.scopes).all(|scope| is_scope(scope)),
            "oauth.scopes",
            scopes,
        )?;
        let revisions = format!("one of {}", Revision::NEWEST_FIRST.map(Revision::name).join(", "));
        require(
            self.protocol_version.iter().all(|name| Revision::parse(name).is_some()),
            "protocol_version",
            &revisions,
        )?;
        let is_topic = |topic: &String| QUESTIONS.contains(&&**topic);
        require(
            self.questions.iter().all(is_topic),
            "questions",
            &format!("some of {}", QUESTIONS.join(", ")),
        )?;
        require(!self.connect_timeout.is_zero(), "connect_timeout", "more than 0")?;
        require(self.instances > 0, "instances", "at least 1")?;
        require(self.calls != Some(0), "calls", "at least 1")?;
        self.envelope.iter().try_for_each(|envelope| envelope.check(&format!("{section}envelope")))
    }
}

pub(super) fn check_all(upstreams: &[Upstream]) -> Result<(), String> {
    let mut names = HashSet::new();
    for (index, upstream) in upstreams.iter().enumerate() {
        let key = format!("upstream[{index}].name");
        require(!upstream.name.trim().is_empty(), &key, "given, and not empty")?;
        require(names.insert(&upstream.name), &key, &format!("unique, but {:?} is taken", upstream.name))?;
        upstream.check(&format!("upstream[{index}]."))?;
    }
    Ok(())
}

impl Default for Upstream {
    fn default() -> Self {
        Self {
            name: String::new(),
            prefix: None,
            command: Vec::new(),
            env: BTreeMap::new(),
            cwd: None,
            url: None,
            headers: BTreeMap::new(),
            token: None,
            oauth: None,
            envelope: None,
            protocol_version: None,
            connect_timeout: Duration::from_secs(60),
            questions: QUESTIONS.map(String::from).into(),
            scopes: Vec::new(),
            isolate: None,
            instances: 64,
            idle: Duration::from_secs(600),
            calls: None,
        }
    }
}

/// A secret may be in the command or the URL too.
impl fmt::Debug for Upstream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Upstream").field("name", &self.name).finish_non_exhaustive()
    }
}

impl fmt::Debug for OAuth {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OAuth").field("client_id", &self.client_id).finish_non_exhaustive()
    }
}
