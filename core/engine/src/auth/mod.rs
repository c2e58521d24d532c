//! Who is calling, and what they may do.

mod access;
mod cache;
mod caller;
mod challenge;
mod claims;
mod dpop;
mod introspection;
mod issuer;
mod jws;
mod jwt;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use parking_lot::RwLock;
use tokio::sync::Semaphore;
use trunnion_protocol::error::RpcError;

pub(crate) use self::access::{Access, Verdict};
use self::cache::Cache;
pub(crate) use self::caller::Caller;
pub(crate) use self::challenge::{METADATA_PATH, Resource};
pub(crate) use self::dpop::Proof;
use self::introspection::Introspector;
use self::jwt::JwtVerifier;
use crate::call::{Origin, Request, Target, run_hook};
use crate::config::{self, Config, secret};
use crate::error::SetupError;
use crate::limit::{Account, Accounts};
use crate::log::Complaint;
use crate::principal::Principal;
use crate::state::Vault;
use crate::store::Mark;
use crate::system::unix_time;

const MAX_TOKEN_BYTES: usize = 32 << 10;
/// Tokens that are being asked about at once. Any more are refused until some have their answer.
const MAX_ENQUIRIES: usize = 1024;

pub(crate) struct Authenticator {
    options: config::Auth,
    is_configured: bool,
    pub resource: Resource,
    /// By digest, so that comparing takes no longer for a better guess.
    fixed: HashMap<Mark, Arc<Grant>>,
    jwt: Option<JwtVerifier>,
    introspector: Option<Introspector>,
    pub verifier: RwLock<Option<Arc<Target>>>,
    cache: Cache,
    enquiries: Semaphore,
    accounts: Arc<Accounts>,
    complaint: Complaint,
}

/// What a good token stands for.
pub(crate) struct Grant {
    pub principal: Arc<Principal>,
    pub account: Arc<Account>,
}

/// A token, and what came with it.
pub(crate) struct Credentials<'a> {
    pub token: &'a str,
    /// For a token that was sent with the scheme `DPoP`.
    pub proof: Option<Proof<'a>>,
    /// The SHA-256 thumbprint of the client's certificate, in base64url.
    pub certificate: Option<&'a str>,
    pub headers: Option<&'a Arc<HeaderMap>>,
}

/// Each reason is the engine's own text, fit for a quoted string in a header.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Denial {
    Missing,
    Malformed(&'static str),
    BadToken(&'static str),
    /// The token is bound to a key, or must be.
    NeedsProof(&'static str),
    BadProof(&'static str),
    /// The token could not be checked, which says nothing against it.
    Unavailable,
}

/// Why a source of tokens gave no principal.
enum Rejection {
    Bad(&'static str),
    /// With the cause, for the log.
    Unavailable(String),
}

impl Authenticator {
    pub fn new(config: &Config, accounts: Arc<Accounts>) -> Result<Self, SetupError> {
        let options = config.auth.clone().unwrap_or_default();
        let mut fixed = HashMap::new();
        for (index, known) in options.tokens.iter().enumerate() {
            let bad = |fault: &str| SetupError::config(format!("auth.tokens[{index}].token {fault}"));
            let token = secret::read_token(&known.token).map_err(|fault| bad(&fault))?;
            let (subject, tenant, scopes) =
                (Some(known.subject.clone()), known.tenant.clone(), known.scopes.clone());
            let grant = Grant::new(Principal { subject, tenant, scopes, ..Principal::default() }, &accounts);
            if fixed.insert(Mark::of(&[token.as_bytes()]), grant).is_some() {
                return Err(bad("repeats an earlier one"));
            }
        }
        let jwt = options.jwt.as_ref().map(|jwt| JwtVerifier::new(jwt, &options)).transpose();
        let introspector =
            options.introspection.as_ref().map(|own| Introspector::new(own, &options)).transpose();
        // With envelopes the section may be there for its scopes alone.
        let has_source = !fixed.is_empty() || options.jwt.is_some() || options.introspection.is_some();
        Ok(Self {
            is_configured: config.auth.is_some() && (has_source || config.envelope.is_none()),
            resource: Resource::new(config, &options),
            fixed,
            jwt: jwt.map_err(SetupError::config)?,
            introspector: introspector.map_err(SetupError::config)?,
            verifier: RwLock::new(None),
            cache: Cache::default(),
            enquiries: Semaphore::new(MAX_ENQUIRIES),
            accounts,
            complaint: Complaint::default(),
            options,
        })
    }

    /// Whether every request needs credentials.
    pub fn is_on(&self) -> bool {
        self.is_configured || self.verifier.read().is_some()
    }

    /// Before serving, when the host has had its chance to set a verifier.
    pub fn check_usable(&self) -> Result<(), SetupError> {
        let has_source = !self.fixed.is_empty() || self.jwt.is_some() || self.introspector.is_some();
        if self.is_configured && !has_source && self.verifier.read().is_none() {
            return Err(SetupError::config(
                "auth needs tokens, jwt, introspection or a verifier, or nobody could call",
            ));
        }
        Ok(())
    }

    /// Whether the issuer's keys have ever been read. It tries if they have not.
    pub async fn is_ready(&self) -> bool {
        match &self.jwt {
            Some(jwt) => jwt.has_keys().await,
            None => true,
        }
    }

    pub async fn authenticate(
        &self,
        given: Credentials<'_>,
        origin: &Arc<Origin>,
    ) -> Result<Arc<Grant>, Denial> {
        if given.token.is_empty() || given.token.len() > MAX_TOKEN_BYTES {
            return Err(Denial::BadToken(claims::INVALID));
        }
        let mark = Mark::of(&[given.token.as_bytes()]);
        let edition = self.jwt.as_ref().map_or(0, JwtVerifier::edition);
        let grant = match self.fixed.get(&mark).cloned().or_else(|| self.cache.get(&mark, edition)) {
            Some(grant) => grant,
            None => Box::pin(self.verify(&given, mark, edition, origin)).await?,
        };
        if grant.principal.has_expired() {
            return Err(Denial::BadToken(claims::EXPIRED));
        }
        if grant.principal.claims.contains_key("cnf") || given.proof.is_some() || self.options.require_bound {
            Box::pin(check_binding(&grant.principal, &given, &origin.scheduler.vault)).await?;
        }
        Ok(grant)
    }

    /// Asks each source in turn. One that is away leaves the question open, whatever the others say.
    async fn verify(
        &self,
        given: &Credentials<'_>,
        mark: Mark,
        edition: u64,
        origin: &Arc<Origin>,
    ) -> Result<Arc<Grant>, Denial> {
        let verifier = self.verifier.read().clone();
        let asking = async {
            if let Some((jwt, signed)) =
                self.jwt.as_ref().and_then(|jwt| Some((jwt, jwt.recognize(given.token)?)))
            {
                return Ok((jwt.verify(&signed).await?, jwt.believed_for()));
            }
            let _turn = self
                .enquiries
                .try_acquire()
                .map_err(|_| Rejection::Unavailable("too many tokens at once".into()))?;
            let introspected = match &self.introspector {
                Some(introspector) => {
                    introspector.verify(given.token).await.map(|found| (found, introspector.believed_for))
                }
                None => Err(Rejection::Bad(claims::INVALID)),
            };
            match (introspected, verifier) {
                (Err(first), Some(hook)) => {
                    match ask_host(hook, given, self.resource.url.as_deref(), origin).await {
                        Err(Rejection::Bad(_)) => Err(first),
                        verdict => verdict.map(|found| (found, Duration::ZERO)),
                    }
                }
                (verdict, _) => verdict,
            }
        };
        match asking.await {
            Ok((principal, believed_for)) => {
                let grant = Grant::new(principal, &self.accounts);
                self.cache.put(mark, edition, &grant, given.token.len(), believed_for);
                Ok(grant)
            }
            Err(Rejection::Bad(reason)) => Err(Denial::BadToken(reason)),
            Err(Rejection::Unavailable(cause)) => {
                self.complaint.make(|| format!("tokens cannot be checked: {cause}"));
                Err(Denial::Unavailable)
            }
        }
    }
}

impl Grant {
    pub fn new(principal: Principal, accounts: &Accounts) -> Arc<Self> {
        Arc::new(Self { account: accounts.of(principal.mark()), principal: Arc::new(principal) })
    }
}

async fn ask_host(
    hook: Arc<Target>,
    given: &Credentials<'_>,
    resource: Option<&str>,
    origin: &Arc<Origin>,
) -> Result<Principal, Rejection> {
    let failed = |how: &str| Rejection::Unavailable(format!("the host's verifier {how}"));
    let request = Request::for_hook(origin, given.headers.cloned(), None);
    let said = run_hook(hook, request, origin, given.token)
        .await
        .map_err(|_| failed("failed or ran out of time"))?;
    let said = said.ok_or(Rejection::Bad(claims::INVALID))?;
    let mut said: serde_json::Map<_, _> = serde_json::from_slice(&said).unwrap_or_default();
    let place = |url: &str| claims::canonical(url).trim_end_matches('/').to_owned();
    if let Some((named, own)) = said.remove("resource").filter(|named| !named.is_null()).zip(resource)
        && named.as_str().map(place) != Some(place(own))
    {
        return Err(Rejection::Bad(claims::MISDIRECTED));
    }
    let principal = serde_json::from_value::<Principal>(said.into())
        .ok()
        .and_then(|found| found.verified(given.token).ok());
    principal.ok_or_else(|| {
        failed("gave no principal with a subject or a client id, or one with an unknown or malformed member")
    })
}

/// A token that names a key or a certificate is good only with the proof of each, and in no other case with a proof.
async fn check_binding(principal: &Principal, given: &Credentials<'_>, vault: &Vault) -> Result<(), Denial> {
    let bound =
        principal.claims.get("cnf").and_then(|bound| bound.as_object()).filter(|bound| !bound.is_empty());
    let bound = bound.ok_or(Denial::NeedsProof("The token is not bound to a key or a certificate"))?;
    if bound.keys().any(|method| method != "jkt" && method != "x5t#S256") {
        return Err(Denial::BadToken("The token is bound in a way that this server cannot check"));
    }
    if bound
        .get("x5t#S256")
        .is_some_and(|thumbprint| given.certificate.is_none_or(|shown| thumbprint != shown))
    {
        return Err(Denial::BadToken("The token is bound to another certificate"));
    }
    match (bound.get("jkt"), &given.proof) {
        (None, None) => Ok(()),
        (None, Some(_)) => Err(Denial::NeedsProof("The token is not bound to a key")),
        (Some(_), None) => Err(Denial::NeedsProof("The token is bound to a key, and needs a DPoP proof")),
        (Some(thumbprint), Some(proof)) => {
            proof.check(given.token, thumbprint, unix_time().as_secs_f64(), vault).await
        }
    }
}

impl From<&Denial> for RpcError {
    fn from(denial: &Denial) -> Self {
        match denial {
            Denial::Missing => Self::unauthenticated("This server needs an access token"),
            Denial::Malformed(reason) => Self::unauthenticated(*reason).with_status(400),
            Denial::BadToken(reason) | Denial::NeedsProof(reason) | Denial::BadProof(reason) => {
                Self::unauthenticated(*reason)
            }
            Denial::Unavailable => Self::unavailable("The token cannot be checked now; try again shortly"),
        }
    }
}
