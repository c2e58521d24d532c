//! The options for signed envelopes.

use std::collections::HashMap;
use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{is_scope, seconds};

/// No envelope may live longer, whatever the options say.
const LONGEST_LIFE: Duration = Duration::from_secs(24 * 3600);
const MAX_ID_BYTES: usize = 256;

/// Signed envelopes (`7h3/0.1`). With this section, every message on stdio and HTTP is in one.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Envelope {
    /// This side's agent id.
    pub id: String,
    /// The encoding of what is sent.
    pub format: EnvelopeFormat,
    /// What this side signs with.
    pub key: EnvelopeKey,
    /// Whose envelopes count. Several entries with one `id` give that agent several keys.
    pub peers: Vec<EnvelopePeer>,
    /// The lifetime of what is sent.
    #[serde(with = "seconds")]
    pub ttl: Duration,
    /// The longest lifetime that is accepted; 24 hours at most.
    #[serde(with = "seconds")]
    pub max_ttl: Duration,
    /// How far a sender's clock may be ahead.
    #[serde(with = "seconds")]
    pub skew: Duration,
    /// One sender's unexpired envelopes, which are remembered to refuse replays. More are refused.
    pub per_sender: usize,
}

/// How an envelope is written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum EnvelopeFormat {
    /// JSON.
    Json,
    /// JSON with short names.
    Compact,
    /// Bytes, which stdio cannot carry.
    Binary,
}

/// What one side signs with. It has either a `secret` or an `ed25519` key.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EnvelopeKey {
    /// The name by which peers know the key.
    pub id: String,
    /// For HS256: a literal, `env:NAME` or `file:PATH`.
    pub secret: Option<String>,
    /// The private key, as unpadded base64url of PKCS#8: a literal, `env:NAME` or `file:PATH`.
    pub ed25519: Option<String>,
}

/// One key of another agent. It has either a `secret` or an `ed25519` key.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct EnvelopePeer {
    /// The only sender that the key vouches for, and the principal's subject.
    pub id: String,
    /// The name that its signatures give the key.
    pub key_id: String,
    /// For HS256: a literal, `env:NAME` or `file:PATH`.
    pub secret: Option<String>,
    /// The public key, as unpadded base64url of SPKI: a literal, `env:NAME` or `file:PATH`.
    pub ed25519: Option<String>,
    /// The organization that the agent is in.
    pub tenant: Option<String>,
    /// What an envelope under this key grants.
    pub scopes: Vec<String>,
    /// Whether the agent pairs replies on stdio by correlation id. Otherwise it gets one for each line, in order.
    pub correlates: bool,
}

impl Envelope {
    /// The first bad value, as its key under `section` and what is wrong. Keys are read only when they are used.
    pub(crate) fn check(&self, section: &str) -> Result<(), String> {
        let require = |holds: bool, key: &str, expected: &str| {
            if holds { Ok(()) } else { Err(format!("{section}.{key} must be {expected}")) }
        };
        let require_id = |id: &str, key: &str| {
            let holds = !id.trim().is_empty() && id.len() <= MAX_ID_BYTES;
            require(holds, key, &format!("a name that is not blank, of {MAX_ID_BYTES} bytes at most"))
        };
        let one_key = "a table with either secret or ed25519";
        require_id(&self.id, "id")?;
        require_id(&self.key.id, "key.id")?;
        require(self.key.secret.is_some() != self.key.ed25519.is_some(), "key", one_key)?;
        for (key, time) in [("ttl", self.ttl), ("max_ttl", self.max_ttl)] {
            require(time.as_millis() > 0 && time <= LONGEST_LIFE, key, "from 0.001 to 86400")?;
        }
        require(self.skew <= LONGEST_LIFE, "skew", "at most 86400")?;
        require(self.per_sender > 0, "per_sender", "at least 1")?;
        require(!self.peers.is_empty(), "peers", "a list of at least one agent")?;

        let mut agents: HashMap<&str, Vec<&EnvelopePeer>> = HashMap::new();
        for (index, peer) in self.peers.iter().enumerate() {
            let key = |name: &str| format!("peers[{index}]{name}");
            require_id(&peer.id, &key(".id"))?;
            require_id(&peer.key_id, &key(".key_id"))?;
            require(peer.secret.is_some() != peer.ed25519.is_some(), &key(""), one_key)?;
            let are_scopes = peer.scopes.iter().all(|scope| is_scope(scope));
            require(are_scopes, &key(".scopes"), "scopes, which have no space, quote or backslash")?;
            let earlier = agents.entry(&peer.id).or_default();
            let is_new = earlier.iter().all(|other| other.key_id != peer.key_id);
            require(is_new, &key(".key_id"), "a name that no other key of this agent has")?;
            // Or a change of key would part the agent from its tasks, or change how it is answered.
            if let Some(first) = earlier.first() {
                let same = "the same in every entry of this agent";
                require(first.tenant == peer.tenant, &key(".tenant"), same)?;
                require(first.correlates == peer.correlates, &key(".correlates"), same)?;
            }
            earlier.push(peer);
        }
        Ok(())
    }

    pub(super) fn with_every_key() -> Self {
        Self { peers: vec![EnvelopePeer::default()], ..Self::default() }
    }
}

impl Default for Envelope {
    fn default() -> Self {
        Self {
            id: String::new(),
            format: EnvelopeFormat::Json,
            key: EnvelopeKey::default(),
            peers: Vec::new(),
            ttl: Duration::from_secs(60),
            max_ttl: LONGEST_LIFE,
            skew: Duration::from_secs(30),
            per_sender: 3_000_000,
        }
    }
}

impl fmt::Debug for EnvelopeKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EnvelopeKey").field("id", &self.id).finish_non_exhaustive()
    }
}

impl fmt::Debug for EnvelopePeer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut peer = f.debug_struct("EnvelopePeer");
        peer.field("id", &self.id).field("key_id", &self.key_id).finish_non_exhaustive()
    }
}
