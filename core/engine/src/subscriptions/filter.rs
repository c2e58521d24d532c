//! The lists and resources that one client has asked about.

use std::collections::BTreeSet;
use std::sync::Arc;

use trunnion_protocol::error::RpcError;
use trunnion_protocol::json::{Object, Raw, Type, quoted};
use trunnion_protocol::method::List;
use trunnion_protocol::params;
use trunnion_protocol::task::TaskId;

use crate::budget::Charge;
use crate::principal::Principal;

/// The URIs of one subscription, each counted with `URI_OVERHEAD`.
const MAX_URI_BYTES: usize = 1 << 20;
const URI_OVERHEAD: usize = 64;

const LIST_FLAGS: [(&str, List); 3] = [
    ("toolsListChanged", List::Tools),
    ("promptsListChanged", List::Prompts),
    ("resourcesListChanged", List::Resources),
];

/// What a client wants to hear of.
#[derive(Default)]
pub(crate) struct Filter {
    /// By the latest token that has been seen.
    pub caller: Option<Arc<Principal>>,
    pub(super) lists: Vec<List>,
    pub(super) uris: BTreeSet<String>,
    pub(super) uri_bytes: usize,
    /// What has joined or left `uris` since the registry was told.
    pub(super) changed_uris: Vec<String>,
    /// For the URIs that a legacy client has added.
    pub(super) added: Option<Charge>,
    /// Nothing is told before the acknowledgement, or before a legacy client has finished its handshake.
    pub(super) muted: bool,
}

impl Filter {
    /// The part of a `subscriptions/listen` filter that will be delivered.
    pub fn read(params: Raw<'_>, lists_change: bool) -> Result<Self, RpcError> {
        let wanted = params::required_object("params.notifications", params.get("notifications"))?;
        let mut filter = Self { muted: true, ..Self::default() };
        for (flag, list) in LIST_FLAGS {
            let is_wanted = wanted.given(flag).map_or(Some(false), Raw::as_bool);
            if is_wanted.ok_or_else(|| RpcError::invalid_params(format!("{flag} must be a boolean")))?
                && lists_change
            {
                filter.lists.push(list);
            }
        }
        let uris = wanted.given("resourceSubscriptions").unwrap_or(Raw::scanned("[]"));
        if !uris.is(Type::Array) {
            return Err(RpcError::invalid_params("resourceSubscriptions must be a list"));
        }
        for uri in uris.items() {
            filter.add_uri(&params::required_string("each of resourceSubscriptions", Some(uri))?)?;
        }
        Ok(filter)
    }

    pub fn for_legacy(lists_change: bool) -> Self {
        let lists = LIST_FLAGS.iter().filter(|_| lists_change).map(|(_, list)| *list).collect();
        Self { lists, muted: true, ..Self::default() }
    }

    pub fn unmute(&mut self) {
        self.muted = false;
    }

    pub fn uris(&self) -> &BTreeSet<String> {
        &self.uris
    }

    pub fn add_uri(&mut self, uri: &str) -> Result<(), RpcError> {
        if !self.uris.contains(uri) {
            if self.uri_bytes + uri.len() + URI_OVERHEAD > MAX_URI_BYTES {
                return Err(RpcError::invalid_params("Too many resources in one subscription"));
            }
            self.uri_bytes += uri.len() + URI_OVERHEAD;
            self.uris.insert(uri.to_owned());
            self.changed_uris.push(uri.to_owned());
        }
        Ok(())
    }

    pub fn remove_uri(&mut self, uri: &str) {
        if let Some(uri) = self.uris.take(uri) {
            self.uri_bytes -= uri.len() + URI_OVERHEAD;
            self.changed_uris.push(uri);
        }
    }

    pub(super) fn to_json(&self, tasks: Option<&[TaskId]>) -> String {
        Object::build(|filter| {
            for (flag, _) in LIST_FLAGS.iter().filter(|(_, list)| self.lists.contains(list)) {
                filter.scalar(flag, true);
            }
            if !self.uris.is_empty() {
                filter.array("resourceSubscriptions", self.uris.iter().map(|uri| quoted(uri)));
            }
            tasks
                .iter()
                .for_each(|ids| filter.array("taskIds", ids.iter().map(|id| quoted(&id.to_string()))));
        })
    }
}
