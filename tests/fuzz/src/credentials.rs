//! Access tokens, key sets and DPoP proofs. The input's lines are a header, claims and a key set. No input forges
//! a signature, so the first two are also signed with a good key.

#[path = "../../../core/engine/src/auth/claims.rs"]
#[allow(dead_code)]
mod claims;
#[path = "../../../core/engine/src/auth/dpop.rs"]
mod dpop;
#[path = "../../../core/engine/src/auth/jws.rs"]
mod jws;

use std::sync::LazyLock;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine as _};
use ed25519_dalek::{Signer as _, SigningKey};
use serde_json::{Map, Value, json};
use sha2::{Digest as _, Sha256};

use self::claims::Expected;
use self::dpop::Proof;
use self::jws::{Key, Signed};
use crate::principal::Principal;
use crate::state::Vault;
use crate::system::unix_time;

const ISSUER: &str = "https://issuer.test";
const RESOURCE: &str = "https://mcp.test/mcp";
const BOUND_TOKEN: &str = "token";

static SECRET: LazyLock<SigningKey> = LazyLock::new(|| SigningKey::from_bytes(&[7; 32]));
static PUBLIC: LazyLock<String> = LazyLock::new(|| BASE64.encode(SECRET.verifying_key()));
static KEYS: LazyLock<[Key; 1]> = LazyLock::new(|| {
    [Key::read(&json!({"kty": "OKP", "crv": "Ed25519", "x": *PUBLIC, "kid": "good"})).unwrap()]
});
/// Well formed, and by the good key, but of another text.
static STOLEN: LazyLock<String> = LazyLock::new(|| signature("another text"));

#[allow(dead_code)]
enum Rejection {
    Bad(&'static str),
}

#[derive(Debug, PartialEq)]
enum Denial {
    NeedsProof(&'static str),
    BadProof(&'static str),
    Unavailable,
}

pub fn credentials(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    assert!(Signed::parse(text).is_none_or(|token| !token.is_signed_by_any(&*KEYS)));

    let text = text.replace("$KEY", &PUBLIC);
    let mut lines = text.splitn(3, '\n');
    let [header, claims, set] = std::array::from_fn(|_| lines.next().unwrap_or_default());
    let unsigned = format!("{}.{}", BASE64.encode(header), BASE64.encode(claims));
    let forged = format!("{unsigned}.{}", *STOLEN);
    let Some(token) = Signed::parse(&forged) else { return };
    let [header, claims] = [header, claims].map(|part| serde_json::from_str::<Value>(part).unwrap());
    assert_eq!((header.as_object(), claims.as_object()), (Some(&token.header), Some(&token.claims)));

    if let Ok(set) = serde_json::from_str(set) {
        check_key_set(&set, &token);
    }
    let expected = Expected::new(ISSUER, [&Some(RESOURCE.into()), &None], &Some("org".into()));
    if let Ok(principal) = expected.bearer(&token, &["EdDSA", "Ed25519", "ES256"].map(String::from)) {
        check_access_token(&header, &claims, &principal);
        let is_good = is_for_the_good_key(&header) && header["kid"].as_str().is_none_or(|id| id == "good");
        assert!(!token.is_signed_by_any(&*KEYS));
        assert_eq!(Signed::parse(&signed(&unsigned)).unwrap().is_signed_by_any(&*KEYS), is_good);
    }
    check_proof(&header, &claims, &unsigned, &forged);
}

fn check_key_set(set: &Map<String, Value>, forged: &Signed<'_>) {
    let Some(keys) = Key::read_set(set) else { return };
    assert!(!forged.is_signed_by_any(&keys));
    for jwk in set["keys"].as_array().unwrap() {
        let Some(key) = Key::read(jwk) else { continue };
        assert!(jwk.get("d").is_none() && jwk["use"].as_str().is_none_or(|purpose| purpose == "sig"));
        let (members, algorithms): (&[_], &[_]) = match jwk["kty"].as_str().unwrap() {
            "RSA" => (&["e", "kty", "n"], &["RS", "PS"]),
            "EC" => (&["crv", "kty", "x", "y"], &["ES"]),
            "OKP" => (&["crv", "kty", "x"], &["Ed"]),
            other => panic!("a key of the type {other} counts"),
        };
        let is_of_its_kind = |name: &str| algorithms.iter().any(|kind| name.starts_with(kind));
        assert!(!forged.suits(&key) || forged.header_text("alg").is_some_and(is_of_its_kind));
        // Anything else is not base64, and may be escaped or not.
        let is_plain =
            |name: &&str| jwk[name].as_str().unwrap().bytes().all(|byte| byte.is_ascii_alphanumeric());
        if members.iter().filter(|name| **name != "crv").all(is_plain) {
            assert_eq!(key.thumbprint(), Some(thumbprint(jwk, members)));
        }
    }
}

fn check_access_token(header: &Value, claims: &Value, principal: &Principal) {
    let kinds = ["jwt", "at+jwt", "application/jwt", "application/at+jwt"];
    assert!(header.get("typ").is_none_or(|kind| kinds.contains(&&*kind.as_str().unwrap().to_lowercase())));
    assert!(claims["iss"].is_null() || claims["iss"] == ISSUER);
    let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
    assert!(audiences.iter().filter_map(Value::as_str).any(is_the_resource), "{audiences:?}");

    let now = unix_time().as_secs_f64();
    assert!(principal.has_expired() || claims["exp"].as_f64().unwrap() > now);
    assert!(claims["nbf"].is_null() || claims["nbf"].as_f64().unwrap() <= now + 30.0);
    let named = |name: &str| match &claims[name] {
        Value::Null => None,
        other => {
            Some(other.as_str().map_or_else(|| other.to_string(), String::from)).filter(|it| !it.is_empty())
        }
    };
    assert_eq!((&principal.subject, &principal.tenant), (&named("sub"), &named("org")));
    assert!(principal.subject.is_some() || principal.client_id.is_some());
    assert!(principal.scopes.iter().all(|scope| !scope.is_empty() && !scope.contains(' ')));
    // A task keeps its principal as text.
    let stored = Principal::from_json(&serde_json::to_string(principal).unwrap()).unwrap();
    assert_eq!((stored.identity(), &stored.scopes), (principal.identity(), &principal.scopes));
}

fn check_proof(header: &Value, claims: &Value, unsigned: &str, forged: &str) {
    let good = json!({"crv": "Ed25519", "kty": "OKP", "x": *PUBLIC});
    let (bound_to, vault) = (thumbprint(&good, &["crv", "kty", "x"]).into(), Vault::default());
    let now = unix_time().as_secs_f64();
    let check = |text: &str| {
        let proof = Proof { text, method: "POST", urls: vec![RESOURCE.into()] };
        pollster::block_on(proof.check(BOUND_TOKEN, &bound_to, now, &vault))
    };
    let refusal = check(forged).unwrap_err();
    assert!(vault.0.borrow().is_empty());
    // Signing is slow, and pointless for a proof that was refused before its signature was looked at.
    if !matches!(refusal, Denial::BadProof(reason) if reason.contains("signature")) {
        return;
    }
    let proof = signed(unsigned);
    let has_id = claims["jti"].as_str().is_some_and(|id| !id.is_empty());
    if check(&proof).is_err() {
        return assert!(!has_id || !is_for_the_good_key(header) || header["jwk"].get("alg").is_some());
    }
    assert!(has_id && is_for_the_good_key(header) && header["jwk"]["x"] == good["x"]);
    assert!(header["typ"].as_str().unwrap().to_lowercase().ends_with("dpop+jwt"));
    let place = claims["htu"].as_str().unwrap().split(['?', '#']).next().unwrap();
    assert!(claims["htm"] == "POST" && is_the_resource(place.trim_end_matches('/')), "{place}");
    assert_eq!(claims["ath"], BASE64.encode(Sha256::digest(BOUND_TOKEN)));
    let made = claims["iat"].as_f64().unwrap();
    assert!((now - 60.0..now + 60.0).contains(&made));
    assert!(vault.0.borrow().values().all(|&forgotten| forgotten >= made + 60.0));
    assert_eq!(check(&proof), Err(Denial::BadProof("The proof has been used before")));
}

fn is_for_the_good_key(header: &Value) -> bool {
    (header["alg"] == "EdDSA" || header["alg"] == "Ed25519") && header.get("crit").is_none()
}

/// In any of the spellings that RFC 3986 allows for its scheme, host and port.
fn is_the_resource(url: &str) -> bool {
    let site = url.strip_suffix("/mcp").unwrap_or_default().to_ascii_lowercase();
    site.strip_prefix("https://mcp.test").is_some_and(|port| match port.strip_prefix(':') {
        Some(digits) => digits.is_empty() || digits.trim_start_matches('0') == "443",
        None => port.is_empty(),
    })
}

fn thumbprint(jwk: &Value, members: &[&str]) -> String {
    let required: Value = members.iter().map(|&name| (name, jwk[name].clone())).collect();
    BASE64.encode(Sha256::digest(required.to_string()))
}

fn signed(text: &str) -> String {
    format!("{text}.{}", signature(text))
}

fn signature(text: &str) -> String {
    BASE64.encode(SECRET.sign(text.as_bytes()).to_bytes())
}
