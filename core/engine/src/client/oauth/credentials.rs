//! A client's proof of who it is, and the request for a token that carries it.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use bytes::Bytes;
use http::Request;
use http::header::{AUTHORIZATION, CONTENT_TYPE};
use http_body_util::Full;
use jsonwebtoken::crypto::{self, CryptoProvider};
use jsonwebtoken::{Algorithm, EncodingKey};
use rsa::pkcs1::{DecodeRsaPrivateKey as _, EncodeRsaPrivateKey as _};
use rsa::pkcs8::{DecodePrivateKey as _, EncodePrivateKey};
use rustls_pki_types::PrivateKeyDer;
use rustls_pki_types::pem::PemObject as _;
use serde_json::{Value, json};

use super::discovery::Authority;
use super::{Fault, Scopes};
use crate::config::{OAuth, secret};
use crate::net::oauth::{basic_login, form_encoded};
use crate::system::{random_bytes, unix_time};
use crate::text::join;

const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
const ASSERTION_SECONDS: u64 = 120;
const UNUSABLE_KEY: &str = "oauth.private_key must be an unencrypted PEM key: RSA, P-256, P-384 or Ed25519";

pub(super) struct Credentials {
    client_id: String,
    proof: Proof,
}

enum Proof {
    Secret(Vec<u8>),
    /// With the names of the algorithms that it may sign by, the usual one first.
    Key(EncodingKey, Vec<&'static str>),
}

impl Credentials {
    pub fn new(options: &OAuth) -> Result<Self, String> {
        let read = |key: &str, given: &Option<String>| {
            secret::read(given.as_deref().unwrap_or_default()).map_err(|fault| format!("oauth.{key} {fault}"))
        };
        let proof = if options.private_key.is_some() {
            let (key, suited) =
                private_key(&read("private_key", &options.private_key)?).ok_or(UNUSABLE_KEY)?;
            let is_chosen = |name: &&str| options.algorithm.as_ref().is_none_or(|chosen| chosen == name);
            let chosen: Vec<_> = suited.iter().copied().filter(is_chosen).collect();
            let unsuited = || format!("oauth.algorithm must be one of {} for this key", suited.join(", "));
            sign(&key, chosen.first().ok_or_else(unsuited)?, &Value::Null).ok_or(UNUSABLE_KEY)?;
            Proof::Key(key, chosen)
        } else {
            Proof::Secret(read("client_secret", &options.client_secret)?)
        };
        Ok(Self { client_id: options.client_id.clone(), proof })
    }

    pub fn request(&self, authority: &Authority, scopes: &Scopes) -> Result<Request<Full<Bytes>>, Fault> {
        let Authority { issuer, methods, algorithms, .. } = authority;
        let takes = |method: &str| methods.is_empty() || methods.iter().any(|own| own == method);
        let refusal = |what: &str| Fault::Refusal(format!("{issuer} {what}"));
        let (id, scope, assertion) =
            (self.client_id.as_bytes(), join(scopes, " "), self.assertion(issuer, algorithms));
        let mut request = Request::post(&authority.token_endpoint)
            .header(CONTENT_TYPE, "application/x-www-form-urlencoded");
        let mut form =
            vec![("grant_type", &b"client_credentials"[..]), ("resource", authority.resource.as_bytes())];
        form.extend((!scope.is_empty()).then_some(("scope", scope.as_bytes())));
        match (&self.proof, &assertion) {
            (Proof::Secret(secret), _) if takes("client_secret_basic") => {
                request = request.header(AUTHORIZATION, basic_login(&self.client_id, secret));
            }
            (Proof::Secret(secret), _) if takes("client_secret_post") => {
                form.extend([("client_id", id), ("client_secret", secret)]);
            }
            (Proof::Secret(_), _) => return Err(refusal("takes no client_secret")),
            (_, Some(assertion)) if takes("private_key_jwt") => form.extend([
                ("client_id", id),
                ("client_assertion_type", ASSERTION_TYPE.as_bytes()),
                ("client_assertion", assertion.as_bytes()),
            ]),
            _ => return Err(refusal("takes no private_key_jwt")),
        }
        let body = join(form.iter().map(|(name, value)| format!("{name}={}", form_encoded(value))), "&");
        request.body(body.into()).map_err(|_| refusal("has an unusable token_endpoint"))
    }

    /// By RFC 7523. Its audience is the issuer, whose name has been checked, and not an endpoint that metadata claims.
    fn assertion(&self, issuer: &str, offered: &[String]) -> Option<String> {
        let Proof::Key(key, own) = &self.proof else { return None };
        let algorithm = own.iter().find(|name| offered.iter().any(|one| one == *name)).or(own.first())?;
        let (id, now) = (&self.client_id, unix_time().as_secs());
        let unique = BASE64_URL_SAFE_NO_PAD.encode(random_bytes::<16>());
        let expiry = now + ASSERTION_SECONDS;
        sign(
            key,
            algorithm,
            &json!({"iss": id, "sub": id, "aud": issuer, "jti": unique, "iat": now, "exp": expiry}),
        )
    }
}

fn sign(key: &EncodingKey, name: &str, claims: &Value) -> Option<String> {
    if CryptoProvider::try_get_default().is_none() {
        _ = crypto::rust_crypto::DEFAULT_PROVIDER.install_default();
    }
    let algorithm = if name == "Ed25519" { Algorithm::EdDSA } else { name.parse().ok()? };
    let header = json!({"alg": name, "typ": "JWT"});
    let signed = [&header, claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    crypto::sign(signed.as_bytes(), key, algorithm).ok().map(|signature| format!("{signed}.{signature}"))
}

/// A key in PKCS #8, PKCS #1 or SEC 1, in the one form that the signer takes for its kind, and its algorithms.
fn private_key(pem: &[u8]) -> Option<(EncodingKey, &'static [&'static str])> {
    fn elliptic(key: &impl EncodePrivateKey) -> Option<EncodingKey> {
        Some(EncodingKey::from_ec_der(key.to_pkcs8_der().ok()?.as_bytes()))
    }
    let key = PrivateKeyDer::from_pem_slice(pem).ok()?;
    let der = key.secret_der();
    if let Some(key) =
        rsa::PrivateKey::from_pkcs8_der(der).ok().or_else(|| rsa::PrivateKey::from_pkcs1_der(der).ok())
    {
        let key = EncodingKey::from_rsa_der(key.to_pkcs1_der().ok()?.as_bytes());
        Some((key, &["RS256", "PS256", "RS384", "PS384", "RS512", "PS512"]))
    } else if let Ok(key) = p256::SecretKey::from_der(der) {
        Some((elliptic(&key)?, &["ES256"]))
    } else if let Ok(key) = p384::SecretKey::from_der(der) {
        Some((elliptic(&key)?, &["ES384"]))
    } else {
        Some((EncodingKey::from_ed_der(der), &["EdDSA", "Ed25519"]))
    }
}
