//! Signed envelopes, `7h3/0.1`: a signer, an addressee and a short life for one message.

mod binary;
mod key;
mod replay;
pub mod stream;
mod text;
mod textual;

pub use self::binary::MAX_BINARY_BYTES;
pub use self::key::{Algorithm, SigningKey, VerifyingKey, ed25519_pair};
pub use self::replay::{REPLAYED, Replays, TOO_MANY};
pub use self::text::Text;
use crate::json::Object;

pub const VERSION: Text<'_> = Text::literal(r#""7h3/0.1""#);
/// The largest integer that every JSON reader holds exactly.
const MAX_INTEGER: u64 = (1 << 53) - 1;

/// Why an envelope is refused. It is for the log, and holds nothing that the sender wrote.
pub type Fault = &'static str;

pub const EXPIRED: Fault = "it has expired";
const MALFORMED: Fault = "it is not a well-formed envelope";

/// All that a signature covers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Envelope<'a> {
    pub version: Text<'a>,
    pub message_id: Text<'a>,
    pub nonce: Text<'a>,
    pub timestamp_ms: u64,
    pub ttl_ms: u64,
    pub sender: Text<'a>,
    pub recipient: Option<Text<'a>>,
    pub intent: Intent,
    pub content: Text<'a>,
    pub capability: Option<Text<'a>>,
    pub correlation_id: Option<Text<'a>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Signature<'a> {
    pub algorithm: Algorithm,
    pub key_id: Text<'a>,
    pub value: Text<'a>,
}

/// An envelope as it arrived. Nothing in it has been checked but its form.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Received<'a> {
    pub envelope: Envelope<'a>,
    pub signature: Option<Signature<'a>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Task,
    Result,
    Error,
    Ping,
    Pong,
    Caps,
    Encrypted,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Json,
    Compact,
    Binary,
}

/// What a receiver allows of the times in an envelope.
#[derive(Debug, Clone, Copy)]
pub struct Window {
    pub skew_ms: u64,
    pub max_ttl_ms: u64,
}

impl Intent {
    pub const ALL: [Self; 7] =
        [Self::Task, Self::Result, Self::Error, Self::Ping, Self::Pong, Self::Caps, Self::Encrypted];

    pub fn name(self) -> &'static str {
        ["TASK", "RESULT", "ERROR", "PING", "PONG", "CAPS", "ENCRYPTED"][self as usize]
    }

    fn parse(name: &str) -> Result<Self, Fault> {
        Self::ALL.into_iter().find(|intent| intent.name() == name).ok_or(MALFORMED)
    }
}

impl Encoding {
    pub fn content_type(self) -> &'static str {
        if self == Self::Binary { "application/octet-stream" } else { "application/json" }
    }
}

impl Envelope<'_> {
    /// The text that is signed, whatever the encoding.
    pub fn canonical(&self) -> String {
        let mut out = String::with_capacity(self.content.json().len() + textual::ROOM_FOR_FIELDS);
        let mut whole = Object::begin(&mut out);
        let mut body = Object::begin(whole.key("body"));
        self.capability.iter().for_each(|text| body.json("capability", text.json()));
        body.json("content", self.content.json());
        self.correlation_id.iter().for_each(|text| body.json("correlationId", text.json()));
        body.string("intent", self.intent.name());
        body.end();
        let mut header = Object::begin(whole.key("header"));
        header.json("messageId", self.message_id.json());
        header.json("nonce", self.nonce.json());
        self.recipient.iter().for_each(|text| header.json("recipient", text.json()));
        header.json("sender", self.sender.json());
        header.scalar("timestampMs", self.timestamp_ms);
        header.scalar("ttlMs", self.ttl_ms);
        header.json("version", self.version.json());
        header.end();
        whole.end();
        out
    }

    /// The last millisecond of its life.
    pub fn expires_ms(&self) -> u64 {
        self.timestamp_ms.saturating_add(self.ttl_ms)
    }

    /// Signs it, as one line of JSON.
    pub fn to_line(&self, key: &SigningKey, is_compact: bool) -> String {
        let canonical = self.canonical();
        let signature = key.sign(&canonical);
        if is_compact { textual::compact(self, &signature) } else { textual::json(canonical, &signature) }
    }

    /// Signs and encodes it. The caller keeps a binary one within [`MAX_BINARY_BYTES`].
    pub fn to_bytes(&self, key: &SigningKey, encoding: Encoding) -> Vec<u8> {
        if encoding != Encoding::Binary {
            return self.to_line(key, encoding == Encoding::Compact).into_bytes();
        }
        // Binary would lose these, and the signature with them.
        fn carried<'t>(field: &'t Option<Text<'_>>) -> Option<Text<'t>> {
            field.as_ref().filter(|text| text.get().is_some_and(|text| !text.is_empty())).map(Text::borrow)
        }
        let fit = Envelope {
            version: self.version.borrow(),
            message_id: self.message_id.borrow(),
            nonce: self.nonce.borrow(),
            sender: self.sender.borrow(),
            content: self.content.borrow(),
            recipient: carried(&self.recipient),
            capability: carried(&self.capability),
            correlation_id: carried(&self.correlation_id),
            ..*self
        };
        binary::write(&fit, &key.sign(&fit.canonical()))
    }
}

impl<'a> Received<'a> {
    /// Reads any of the encodings, or only those that are text.
    pub fn decode(bytes: &'a [u8], allows_binary: bool) -> Result<Self, Fault> {
        match bytes.strip_prefix(binary::MAGIC) {
            Some(rest) if allows_binary && bytes.len() <= MAX_BINARY_BYTES => binary::read(rest),
            _ => textual::read(bytes),
        }
    }

    /// The rules on its fields, its times and its signature. `find` gives a key by its sender and its id, together
    /// with whatever the caller keeps about it.
    pub fn verify<'k, T>(
        &self,
        now_ms: u64,
        window: Window,
        find: impl FnOnce(&Text<'_>, &Text<'_>) -> Option<(&'k VerifyingKey, T)>,
    ) -> Result<T, Fault> {
        let envelope = &self.envelope;
        let require = |holds: bool, fault: Fault| if holds { Ok(()) } else { Err(fault) };
        require(envelope.timestamp_ms <= now_ms + window.skew_ms, "it is stamped in the future")?;
        require(envelope.version == VERSION, "it has another version")?;
        let names = [&envelope.message_id, &envelope.sender, &envelope.nonce];
        require(!names.into_iter().any(Text::is_blank), "its id, sender or nonce is blank")?;
        require(envelope.ttl_ms > 0, "it has no lifetime")?;
        require(envelope.ttl_ms <= window.max_ttl_ms, "its lifetime is over max_ttl")?;
        require(envelope.expires_ms() >= now_ms, EXPIRED)?;
        let signature = self.signature.as_ref().ok_or("it is not signed")?;
        let (key, found) = find(&envelope.sender, &signature.key_id).ok_or("its sender or key is unknown")?;
        require(signature.algorithm == key.algorithm(), "its algorithm is not its key's")?;
        require(key.verifies(&envelope.canonical(), &signature.value), "its signature is wrong")?;
        Ok(found)
    }
}
