//! The claims of a handle: a value that a tool hands out for use in later calls.

use super::{Fault, Holder, Lifetime, MALFORMED, Salt, read_claims, require, write_claims};
use crate::json::Raw;

#[derive(Debug, PartialEq)]
pub struct HandleClaims<'a> {
    pub value: Raw<'a>,
    pub once: bool,
    pub issued: f64,
    pub expires: f64,
}

impl<'a> HandleClaims<'a> {
    pub fn write(
        value: Raw<'_>,
        scope: &str,
        once: bool,
        holder: Holder<'_>,
        life: Lifetime,
        salt: fn() -> Salt,
    ) -> String {
        write_claims(holder, life, salt, |claims| {
            claims.string("scope", scope);
            claims.scalar("once", once);
            claims.json("value", value.text());
        })
    }

    pub fn read(plaintext: &'a str, scope: &str, holder: Holder<'_>, now: f64) -> Result<Self, Fault> {
        let (mut sealed_scope, mut once, mut value) = (None, None, None);
        let (issued, expires) = read_claims(plaintext, holder, now, |name, claim| match name {
            "scope" => sealed_scope = claim.as_str(),
            "once" => once = claim.as_bool(),
            "value" => value = Some(claim),
            _ => {}
        })?;
        require(sealed_scope.as_deref() == Some(scope), "another scope")?;
        Ok(Self { value: value.ok_or(MALFORMED)?, once: once.ok_or(MALFORMED)?, issued, expires })
    }
}
