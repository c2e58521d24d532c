//! AES-256-GCM under a ring of keys derived from secrets.

use aes_gcm::{AeadInOut as _, Aes256Gcm, KeyInit as _};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use hkdf::Hkdf;
use sha2::{Digest as _, Sha256};

use super::Fault;

const MIN_SECRET_BYTES: usize = 32;
const TAG_BYTES: usize = 16;

pub type Nonce = [u8; 12];
type KeyId = [u8; 4];

/// Each kind of token has keys of its own, so that one can never pass for another.
#[derive(Clone, Copy)]
pub enum Purpose {
    RequestState,
    Handle,
}

/// The first key seals, and all of them open.
pub struct Keys {
    prefix: &'static str,
    ring: Vec<(KeyId, Aes256Gcm)>,
}

impl Keys {
    pub fn derive(secrets: &[Vec<u8>], purpose: Purpose) -> Result<Self, String> {
        let (prefix, label) = match purpose {
            Purpose::RequestState => ("v1.", "mcp/request-state/v1"),
            Purpose::Handle => ("h1.", "trunnion/handle/v1"),
        };
        let mut ring: Vec<(KeyId, Aes256Gcm)> = Vec::new();
        for (index, secret) in secrets.iter().enumerate() {
            if secret.len() < MIN_SECRET_BYTES {
                return Err(format!("[{index}] must have at least {MIN_SECRET_BYTES} bytes"));
            }
            let mut key = [0; 32];
            let expanded =
                Hkdf::<Sha256>::new(None, secret).expand(format!("{label}/aes-256-gcm").as_bytes(), &mut key);
            expanded.expect("HKDF-SHA256 can give 32 bytes");
            let hash = Sha256::new().chain_update(label).chain_update("/kid:").chain_update(key).finalize();
            let id = [hash[0], hash[1], hash[2], hash[3]];
            if ring.iter().any(|(earlier, _)| *earlier == id) {
                return Err(format!("[{index}] repeats an earlier secret"));
            }
            ring.push((id, Aes256Gcm::new(&key.into())));
        }
        if ring.is_empty() { Err(" must not be empty".into()) } else { Ok(Self { prefix, ring }) }
    }

    /// `nonce` must be fresh and random.
    pub fn seal(&self, plaintext: &str, nonce: &Nonce) -> String {
        let (id, cipher) = &self.ring[0];
        let mut bytes = Vec::with_capacity(id.len() + nonce.len() + plaintext.len() + TAG_BYTES);
        [id, &nonce[..], plaintext.as_bytes()].iter().for_each(|part| bytes.extend_from_slice(part));
        let body = &mut bytes[id.len() + nonce.len()..];
        let tag = cipher.encrypt_inout_detached(nonce.into(), &self.associated_data(id), body.into());
        bytes.extend_from_slice(&tag.expect("no message comes near GCM's limit of 64 GiB"));
        [self.prefix, &BASE64_URL_SAFE_NO_PAD.encode(bytes)].concat()
    }

    pub fn open(&self, token: &str) -> Result<String, Fault> {
        const MALFORMED: Fault = "malformed token";
        // This decoder refuses padding and stray bits, so each token has one spelling.
        let encoded = token.strip_prefix(self.prefix).ok_or(MALFORMED)?;
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(encoded).map_err(|_| MALFORMED)?;
        let (id, rest): (&KeyId, _) = bytes.split_first_chunk().ok_or(MALFORMED)?;
        let (nonce, rest): (&Nonce, _) = rest.split_first_chunk().ok_or(MALFORMED)?;
        let (body, tag) = rest.split_last_chunk::<TAG_BYTES>().ok_or(MALFORMED)?;
        let (_, cipher) = self.ring.iter().find(|(known, _)| known == id).ok_or("unknown key")?;
        let mut body = body.to_vec();
        let opened = cipher.decrypt_inout_detached(
            nonce.into(),
            &self.associated_data(id),
            body.as_mut_slice().into(),
            tag.into(),
        );
        opened.map_err(|_| "altered")?;
        String::from_utf8(body).map_err(|_| super::MALFORMED)
    }

    fn associated_data(&self, id: &KeyId) -> Vec<u8> {
        [self.prefix.as_bytes(), id].concat()
    }
}
