//! Putting this side's messages into envelopes.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use parking_lot::Mutex;
use trunnion_protocol::envelope::{Encoding, Envelope, Intent, SigningKey, Text, VERSION};

use super::{keys, now_ms};
use crate::config::{self, EnvelopeFormat};
use crate::system::random_bytes;

const ID_BYTES: usize = 16;
/// Random bytes are fetched this many at a time, since a system call costs more than a signature.
const STOCK_BYTES: usize = 4096;

pub(super) struct Signer {
    pub id: Text<'static>,
    pub key: SigningKey,
    pub encoding: Encoding,
    ttl_ms: u64,
    /// Empty until the first message, so that processes which fork before they serve share none.
    unused_random: Mutex<Vec<[u8; ID_BYTES]>>,
}

impl Signer {
    pub fn new(options: &config::Envelope) -> Result<Self, String> {
        Ok(Self {
            id: Text::new(&options.id),
            key: keys::signing(&options.key)?,
            encoding: match options.format {
                EnvelopeFormat::Json => Encoding::Json,
                EnvelopeFormat::Compact => Encoding::Compact,
                EnvelopeFormat::Binary => Encoding::Binary,
            },
            ttl_ms: options.ttl.as_millis() as u64,
            unused_random: Mutex::default(),
        })
    }

    pub fn check_fits_stdio(&self) -> Result<(), String> {
        let fault = "envelope.format must be json or compact on stdio, where a message is a line";
        if self.encoding == Encoding::Binary { Err(fault.into()) } else { Ok(()) }
    }

    /// A new envelope, stamped now and not yet signed.
    pub fn enclose<'a>(
        &'a self,
        intent: Intent,
        content: &str,
        recipient: Option<&'a Text<'_>>,
        correlation_id: Option<&'a Text<'_>>,
    ) -> Envelope<'a> {
        Envelope {
            version: VERSION,
            message_id: Text::base64(&self.random_id()),
            nonce: Text::base64(&self.random_id()),
            timestamp_ms: now_ms(),
            ttl_ms: self.ttl_ms,
            sender: self.id.borrow(),
            recipient: recipient.map(Text::borrow),
            intent,
            content: Text::new(content),
            capability: None,
            correlation_id: correlation_id.map(Text::borrow),
        }
    }

    pub fn new_id(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(self.random_id())
    }

    fn random_id(&self) -> [u8; ID_BYTES] {
        let mut unused = self.unused_random.lock();
        if unused.is_empty() {
            unused.extend(random_bytes::<STOCK_BYTES>().as_chunks().0);
        }
        unused.pop().expect("it has just been filled")
    }
}
