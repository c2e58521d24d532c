//! Signed access tokens, and the issuer's keys as they rotate.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use http::Uri;
use parking_lot::Mutex;
use serde_json::{Map, Value};

use super::Rejection;
use super::claims::Expected;
use super::issuer::Issuer;
use super::jws::{Key, Signed};
use crate::config::{self, secret};
use crate::log::Complaint;
use crate::principal::Principal;

/// The least time between two readings of the keys that tokens can cause.
const LEAST_GAP: Duration = Duration::from_secs(1);
/// While the issuer is away its last keys go on serving, but not for ever, since one may have been withdrawn.
const STALE_FOR: Duration = Duration::from_secs(24 * 3600);

pub(super) struct JwtVerifier {
    expected: Expected,
    algorithms: Vec<String>,
    keys: Arc<KeySet>,
}

enum Source {
    Discovered,
    Url(Uri),
    File(PathBuf),
}

struct KeySet {
    issuer: Issuer,
    source: Source,
    refresh: Duration,
    known: Mutex<Known>,
    /// Changes with the keys, so that tokens that a withdrawn key signed are checked again.
    edition: AtomicU64,
    /// Held while the keys are read, so that all who wait share one request.
    reading: tokio::sync::Mutex<()>,
    complaint: Complaint,
}

#[derive(Default)]
struct Known {
    document: Map<String, Value>,
    keys: Arc<Vec<Key>>,
    read: Option<Instant>,
    /// When the last try began and ended, and why if it failed.
    tried: Option<(Instant, Instant)>,
    fault: Option<String>,
    /// When tokens last had the keys read again, or will next.
    doubted: Option<Instant>,
}

impl JwtVerifier {
    pub fn new(jwt: &config::Jwt, options: &config::Auth) -> Result<Self, String> {
        let issuer = Issuer::new(&jwt.issuer, options);
        let source = match jwt.jwks.as_deref() {
            None => issuer
                .endpoint(&jwt.issuer)
                .map(|_| Source::Discovered)
                .map_err(|f| format!("auth.jwt.issuer {f}"))?,
            Some(url) if url.starts_with("http:") || url.starts_with("https:") => {
                Source::Url(issuer.endpoint(url).map_err(|fault| format!("auth.jwt.jwks {fault}"))?)
            }
            Some(path) => Source::File(path.strip_prefix("file:").unwrap_or(path).into()),
        };
        let (known, edition, reading, complaint) = Default::default();
        let keys =
            Arc::new(KeySet { issuer, source, refresh: jwt.refresh, known, edition, reading, complaint });
        if let Source::File(path) = &keys.source {
            read_file(path)
                .and_then(|document| keys.adopt(document))
                .map_err(|fault| format!("auth.jwt.jwks: {fault}"))?;
        }
        let expected = Expected::new(&jwt.issuer, [&options.resource, &jwt.audience], &jwt.tenant_claim);
        Ok(Self { expected, algorithms: jwt.algorithms.clone(), keys })
    }

    pub fn edition(&self) -> u64 {
        self.keys.edition.load(Ordering::Relaxed)
    }

    /// Short enough that a token in steady use still has the keys refreshed.
    pub fn believed_for(&self) -> Duration {
        self.keys.refresh / 4
    }

    pub async fn has_keys(&self) -> bool {
        self.keys.current().await.is_ok()
    }

    /// The token, if it claims to be this issuer's.
    pub fn recognize<'t>(&self, token: &'t str) -> Option<Signed<'t>> {
        Signed::parse(token)
            .filter(|signed| signed.claims.get("iss").is_some_and(|issuer| *issuer == *self.expected.issuer))
    }

    pub async fn verify(&self, token: &Signed<'_>) -> Result<Principal, Rejection> {
        // Before the signature, so that a token that is bad anyway costs the issuer nothing.
        let (principal, began) = (self.expected.bearer(token, &self.algorithms)?, Instant::now());
        let is_signed = |keys: Arc<Vec<Key>>| token.is_signed_by_any(&keys);
        let keys = self.keys.current().await.map_err(Rejection::Unavailable)?;
        let is_known = keys.iter().any(|key| token.names(key));
        if is_signed(keys) {
            return Ok(principal);
        }
        match self.keys.doubt(began, !is_known).await.map(is_signed) {
            Ok(true) => Ok(principal),
            Err(cause) if !is_known => Err(Rejection::Unavailable(cause)),
            _ => Err(Rejection::Bad("The token's signature is not the issuer's")),
        }
    }
}

impl KeySet {
    /// Keys that are just due serve at once, while new ones are read in the background. So do any while the issuer is away.
    async fn current(self: &Arc<Self>) -> Result<Arc<Vec<Key>>, String> {
        let (age, keys, has_failed, is_resting) = {
            let known = self.known.lock();
            (
                known.read.map(|read| read.elapsed()),
                known.keys.clone(),
                known.fault.is_some(),
                known.has_just_failed(),
            )
        };
        let Some(age) = age.filter(|age| *age < self.refresh + STALE_FOR) else {
            return self.clone().read(Instant::now(), true).await;
        };
        let since = Instant::now();
        if age >= 2 * self.refresh && !has_failed {
            return Ok(self.clone().read(since, true).await.unwrap_or(keys));
        }
        if age >= self.refresh && !is_resting && self.reading.try_lock().is_ok() {
            tokio::spawn(self.clone().read(since, true));
        }
        Ok(keys)
    }

    /// The keys as a reading that began after `since` has them. If tokens have caused one just now, it either
    /// `waits` for the next, which all such tokens share, or takes that one's.
    async fn doubt(self: &Arc<Self>, since: Instant, waits: bool) -> Result<Arc<Vec<Key>>, String> {
        let turn = {
            let (mut known, now) = (self.known.lock(), Instant::now());
            match known.doubted {
                _ if known.has_just_failed() => return known.verdict(),
                Some(last) if now < last + LEAST_GAP && !waits => return known.verdict(),
                Some(last) if last >= since => last,
                last => *known.doubted.insert(last.map_or(now, |last| now.max(last + LEAST_GAP))),
            }
        };
        tokio::time::sleep_until(turn.into()).await;
        self.clone().read(turn, false).await
    }

    /// Reads the keys, unless a reading has begun `since`; or, if any will do, has ended since.
    async fn read(self: Arc<Self>, since: Instant, any_will_do: bool) -> Result<Arc<Vec<Key>>, String> {
        // A task of its own, or a client that hangs up would have the next one begin again.
        let reading = tokio::spawn(async move {
            let _turn = self.reading.lock().await;
            let (began, is_due) = {
                let known = self.known.lock();
                let last = known.tried.map(|(began, ended)| if any_will_do { ended } else { began });
                (Instant::now(), !known.has_just_failed() && last.is_none_or(|last| last < since))
            };
            if is_due {
                let fault =
                    self.issuer.in_time(self.fetch()).await.and_then(|document| self.adopt(document)).err();
                fault.iter().for_each(|fault| {
                    self.complaint.make(|| format!("the issuer's keys cannot be read: {fault}"))
                });
                let mut known = self.known.lock();
                (known.tried, known.fault) = (Some((began, Instant::now())), fault);
            }
            self.known.lock().verdict()
        });
        reading.await.map_err(|fault| fault.to_string())?
    }

    async fn fetch(&self) -> Result<Map<String, Value>, String> {
        match &self.source {
            Source::Discovered => self.issuer.get(self.issuer.discover("jwks_uri").await?).await,
            Source::Url(url) => self.issuer.get(url.clone()).await,
            Source::File(path) => read_file(path),
        }
    }

    fn adopt(&self, document: Map<String, Value>) -> Result<(), String> {
        let keys = Key::read_set(&document).ok_or("it is no JWK set, which has a list of keys")?;
        let mut known = self.known.lock();
        if keys.is_empty() && known.read.is_none() {
            return Err("it has no public key for RSA of 2048 bits or more, P-256, P-384 or Ed25519".into());
        }
        known.read = Some(Instant::now());
        if known.document != document {
            (known.document, known.keys) = (document, Arc::new(keys));
            self.edition.fetch_add(1, Ordering::Relaxed);
        }
        Ok(())
    }
}

impl Known {
    fn has_just_failed(&self) -> bool {
        self.fault.is_some() && self.tried.is_some_and(|(_, ended)| ended.elapsed() < LEAST_GAP)
    }

    fn verdict(&self) -> Result<Arc<Vec<Key>>, String> {
        self.fault.clone().map_or_else(|| Ok(self.keys.clone()), Err)
    }
}

fn read_file(path: &std::path::Path) -> Result<Map<String, Value>, String> {
    let text = secret::read_text(path).map_err(|fault| format!("{}: {fault}", path.display()))?;
    serde_json::from_str(&text)
        .map_err(|fault| format!("{} is no JSON object (line {})", path.display(), fault.line()))
}
