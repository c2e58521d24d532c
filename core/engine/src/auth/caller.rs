//! The sender of one message.

use std::net::IpAddr;
use std::sync::Arc;

use http::Extensions;

use super::Grant;
use crate::budget::Budget;
use crate::call::Origin;
use crate::principal::Principal;

/// Who sent a message, as far as that is known.
#[derive(Clone)]
pub(crate) struct Caller {
    pub transport: &'static str,
    pub address: Option<IpAddr>,
    pub grant: Option<Arc<Grant>>,
    /// What a mount's application has attached to the request.
    pub extensions: Option<Arc<Extensions>>,
}

impl Caller {
    pub fn new(transport: &'static str, address: Option<IpAddr>) -> Self {
        Self { transport, address, grant: None, extensions: None }
    }

    pub fn principal(&self) -> Option<&Arc<Principal>> {
        self.grant.as_ref().map(|grant| &grant.principal)
    }

    /// What the caller's messages count against.
    pub fn inbound<'c>(&'c self, origin: &'c Origin) -> &'c Arc<Budget> {
        self.grant.as_ref().map_or(&origin.scheduler.inbound, |grant| &grant.account.inbound)
    }
}
