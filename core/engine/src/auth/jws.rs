//! Signed JSON in the compact form, and the public keys that check it.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use jsonwebtoken::crypto::{self, CryptoProvider};
use jsonwebtoken::jwk::{Jwk, ThumbprintHash};
use jsonwebtoken::{Algorithm, DecodingKey};
use serde_json::{Map, Value};
use trunnion_protocol::json;

/// In bytes. A larger key would make a forged token cheap to send and dear to refuse.
const RSA_MODULUS: std::ops::RangeInclusive<usize> = 256..=1024;
const MAX_DEPTH: usize = 32;
const MAX_KEYS: usize = 256;
/// How many keys are tried for a token that names none.
const MAX_TRIES: usize = 8;

/// Nothing in it is to be believed before [`is_signed_by`](Self::is_signed_by) has said so.
pub(super) struct Signed<'t> {
    pub header: Map<String, Value>,
    pub claims: Map<String, Value>,
    signed_part: &'t str,
    signature: &'t str,
}

pub(super) struct Key {
    pub id: Option<String>,
    /// The names of the algorithms that it is for.
    algorithms: Vec<&'static str>,
    jwk: Jwk,
    key: DecodingKey,
}

impl<'t> Signed<'t> {
    pub fn parse(token: &'t str) -> Option<Self> {
        let (signed_part, signature) = token.rsplit_once('.')?;
        let (header, claims) = signed_part.split_once('.')?;
        Some(Self { header: object(header)?, claims: object(claims)?, signed_part, signature })
    }

    pub fn header_text(&self, name: &str) -> Option<&str> {
        self.header.get(name)?.as_str()
    }

    pub fn has_type(&self, wanted: &str) -> bool {
        let given = self.header_text("typ").map(str::to_ascii_lowercase);
        given.is_some_and(|given| given.strip_prefix("application/").unwrap_or(&given) == wanted)
    }

    /// The key decides which algorithms count. The header only chooses among those.
    pub fn suits(&self, key: &Key) -> bool {
        self.header_text("alg").is_some_and(|name| key.algorithms.contains(&name))
    }

    pub fn names(&self, key: &Key) -> bool {
        self.header_text("kid").is_some_and(|named| key.id.as_deref() == Some(named))
    }

    pub fn is_signed_by_any(&self, keys: &[Key]) -> bool {
        let unnamed = keys.iter().filter(|key| self.header_text("kid").is_none() || key.id.is_none());
        let candidates =
            keys.iter().filter(|key| self.names(key)).chain(unnamed).filter(|key| self.suits(key));
        candidates.take(MAX_TRIES).any(|key| self.is_signed_by(key))
    }

    pub fn is_signed_by(&self, key: &Key) -> bool {
        let name = self.header_text("alg").filter(|_| self.suits(key));
        let algorithm =
            name.and_then(|name| if name == "Ed25519" { Some(Algorithm::EdDSA) } else { name.parse().ok() });
        // No extension is understood, so none can be critical.
        algorithm.filter(|_| !self.header.contains_key("crit")).is_some_and(|algorithm| {
            crypto::verify(self.signature, self.signed_part.as_bytes(), &key.key, algorithm).unwrap_or(false)
        })
    }
}

impl Key {
    /// The keys of a JWK set that count.
    pub fn read_set(set: &Map<String, Value>) -> Option<Vec<Self>> {
        Some(set.get("keys")?.as_array()?.iter().filter_map(Self::read).take(MAX_KEYS).collect())
    }

    /// `None` for anything but a public key for signatures, of a kind and a strength that count.
    pub fn read(jwk: &Value) -> Option<Self> {
        if CryptoProvider::try_get_default().is_none() {
            // The program has enabled a second provider, so the library will not choose.
            _ = crypto::rust_crypto::DEFAULT_PROVIDER.install_default();
        }
        let text = |name| jwk.get(name).and_then(Value::as_str);
        let size = |name| BASE64_URL_SAFE_NO_PAD.decode(text(name)?).ok().map(|bytes| bytes.len());
        let suited: &[&str] = match (text("kty")?, text("crv")) {
            ("RSA", _) if RSA_MODULUS.contains(&size("n")?) => {
                &["RS256", "RS384", "RS512", "PS256", "PS384", "PS512"]
            }
            ("EC", Some("P-256")) => &["ES256"],
            ("EC", Some("P-384")) => &["ES384"],
            ("OKP", Some("Ed25519")) if size("x")? == 32 => &["EdDSA", "Ed25519"],
            _ => return None,
        };
        let verifies =
            jwk.get("key_ops").and_then(Value::as_array).is_none_or(|uses| uses.contains(&"verify".into()));
        if text("use").is_some_and(|purpose| purpose != "sig") || !verifies || jwk.get("d").is_some() {
            return None;
        }
        let is_its_own = |name: &&str| {
            text("alg").is_none_or(|own| own == *name || (own.starts_with("Ed") && name.starts_with("Ed")))
        };
        // Only what makes up the key, since the library refuses labels that it does not know.
        let parts = ["kty", "crv", "n", "e", "x", "y"]
            .into_iter()
            .filter_map(|name| Some((name.into(), jwk.get(name)?.clone())));
        let jwk: Jwk = serde_json::from_value(Value::Object(parts.collect())).ok()?;
        let (id, algorithms) =
            (text("kid").map(String::from), suited.iter().copied().filter(is_its_own).collect());
        Some(Self { id, algorithms, key: DecodingKey::from_jwk(&jwk).ok()?, jwk })
    }

    /// By RFC 7638.
    pub fn thumbprint(&self) -> Option<String> {
        self.jwk.thumbprint(ThumbprintHash::SHA256).ok()
    }
}

/// A member that is there twice is refused, since the issuer may have meant the other.
fn object(part: &str) -> Option<Map<String, Value>> {
    let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok()?;
    serde_json::from_str(json::scan(&text, MAX_DEPTH).ok()?.text()).ok()
}
