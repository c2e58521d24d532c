//! Who is calling.

use std::sync::OnceLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use trunnion_protocol::task::Identity;

use crate::store::Mark;
use crate::system::unix_time;

/// Longer than any process, and short enough to add to a clock.
const LONGEST_LIFE: Duration = Duration::from_secs(1 << 30);

/// An authenticated caller. What it makes belongs to its issuer, tenant and subject, whichever client it uses.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Principal {
    /// The user; by default the claim `sub`. A program that acts for itself may have only a `client_id`.
    pub subject: Option<String>,
    /// The organization that the caller is in.
    pub tenant: Option<String>,
    /// Who vouches for the caller; by default the claim `iss`.
    pub issuer: Option<String>,
    /// The program that is calling.
    pub client_id: Option<String>,
    /// What the caller has been granted.
    pub scopes: Vec<String>,
    /// Whatever else is known of the caller.
    pub claims: Map<String, Value>,
    /// When its token expires, in Unix seconds.
    pub expires_at: Option<u64>,
    #[serde(skip)]
    pub(crate) mark: Memo,
}

/// The principal's [`owner_mark`], once it has been needed. A copy has none, since its fields can be changed.
#[derive(Debug, Default)]
pub(crate) struct Memo(OnceLock<Mark>);

impl Clone for Memo {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Memo {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Eq for Memo {}

impl Principal {
    /// A principal with this subject and nothing else.
    pub fn new(subject: &str) -> Self {
        Self { subject: Some(subject.into()), ..Self::default() }
    }

    pub(crate) fn from_json(text: &str) -> Result<Self, String> {
        serde_json::from_str::<Self>(text).map_err(|fault| fault.to_string())?.checked()
    }

    /// A verifier's verdict on `token`. The token is left out, since a task's principal is written to the store.
    pub(crate) fn verified(self, token: &str) -> Result<Self, String> {
        let mut principal = self.checked()?;
        principal.claims.retain(|_, value| value != token);
        Ok(principal)
    }

    /// Falls back on the claims `sub` and `iss`. Without that, all the users of one client could be one owner.
    pub(crate) fn checked(mut self) -> Result<Self, String> {
        for (member, claim) in [(&mut self.subject, "sub"), (&mut self.issuer, "iss")] {
            if member.is_none() {
                *member = name_in(&self.claims, claim)?;
            }
        }
        match self.subject.as_ref().or(self.client_id.as_ref()) {
            Some(name) if !name.is_empty() => Ok(self),
            _ => Err("it needs a subject or a clientId".into()),
        }
    }

    pub(crate) fn mark(&self) -> Mark {
        *self.mark.0.get_or_init(|| owner_mark(Some(&self.identity())))
    }

    /// `None` if it never expires.
    pub(crate) fn life_left(&self) -> Option<Duration> {
        self.expires_at.map(|time| Duration::from_secs(time).saturating_sub(unix_time()).min(LONGEST_LIFE))
    }

    pub(crate) fn has_expired(&self) -> bool {
        self.life_left().is_some_and(|left| left.is_zero())
    }

    pub(crate) fn identity(&self) -> Identity {
        let client = self.client_id.clone().filter(|_| self.subject.is_none());
        Identity {
            issuer: self.issuer.clone(),
            tenant: self.tenant.clone(),
            subject: self.subject.clone(),
            client,
        }
    }

    /// What request state is bound to. The official SDKs write the same.
    pub(crate) fn state_holder(&self) -> String {
        match &self.tenant {
            Some(tenant) => json!([self.client_id, self.issuer, self.subject, tenant]),
            None => json!([self.client_id, self.issuer, self.subject]),
        }
        .to_string()
    }
}

/// The name that a claim gives, as text or as an integer. An empty one is none.
pub(crate) fn name_in(claims: &Map<String, Value>, claim: &str) -> Result<Option<String>, String> {
    match claims.get(claim) {
        None | Some(Value::Null) => Ok(None),
        Some(Value::String(text)) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
        Some(Value::Number(number)) if !number.is_f64() => Ok(Some(number.to_string())),
        Some(_) => Err(format!("its claim {claim} must be text or an integer")),
    }
}

/// The name under which an identity's things are kept. Anonymous callers share one.
pub(crate) fn owner_mark(identity: Option<&Identity>) -> Mark {
    let parts = identity.map(|owner| [&owner.issuer, &owner.tenant, &owner.subject, &owner.client]);
    Mark::of(&[json!(parts).to_string().as_bytes()])
}
