//! What the server says of itself and its catalog.

use trunnion_protocol::error::RpcError;
use trunnion_protocol::json::{Object, Raw, quoted};
use trunnion_protocol::method::List;
use trunnion_protocol::outgoing::{CacheHint, Reply, Responder};
use trunnion_protocol::params;
use trunnion_protocol::revision::Revision;
use trunnion_protocol::shape::{Misfit, Shape};
use trunnion_protocol::{shapes, task};

use super::clearance::Stop;
use super::dispatch::Admitted;
use super::{Delivery, Engine};
use crate::auth::Verdict;
use crate::call::Kind;
use crate::catalog::Definition;
use crate::config::Config;
use crate::state::Vault;
use crate::system::unix_time;

/// A request's place in a list.
pub(super) struct Paging {
    cursor: Option<String>,
    /// Whom cursors are bound to.
    caller: String,
}

impl Paging {
    pub fn read(params: Raw<'_>, delivery: &Delivery<'_>) -> Result<Self, RpcError> {
        let cursor =
            params.given("cursor").map(|cursor| params::required_string("params.cursor", Some(cursor)));
        let caller = delivery.principal().map(|principal| principal.mark().to_string());
        Ok(Self { cursor: cursor.transpose()?.map(Into::into), caller: caller.unwrap_or_default() })
    }

    /// `None` for a cursor that was not issued for this caller and `list`, or has expired.
    pub fn position(&self, vault: &Vault, list: &str) -> Option<u64> {
        let redeem =
            |cursor| vault.cursors.redeem(&format!("{list} {}", self.caller), cursor, unix_time().as_secs());
        self.cursor.as_deref().map_or(Some(0), redeem)
    }

    pub fn cursor(&self, vault: &Vault, list: &str, position: u64) -> String {
        vault.cursors.issue(&format!("{list} {}", self.caller), position, unix_time().as_secs())
    }

    pub fn stale() -> RpcError {
        RpcError::invalid_params("The cursor is invalid or has expired; list again without one")
    }
}

pub(super) fn server_info(config: &Config, revision: Revision) -> Result<String, Misfit> {
    let info = serde_json::json!({
        "name": config.name,
        "version": config.version,
        "title": config.title,
        "description": config.description,
        "websiteUrl": config.website_url,
        "icons": config.icons,
    });
    let mut out = String::new();
    Shape::Record(shapes::IMPLEMENTATION).copy(&mut out, Raw::scanned(&info.to_string()), revision)?;
    Ok(out)
}

impl Engine {
    pub(super) fn discovery(&self, responder: Responder<'_>, delivery: &Delivery<'_>) -> Reply {
        responder.result(|result| {
            let modern = self.revisions.iter().filter(|revision| revision.is_modern());
            result.array("supportedVersions", modern.map(|revision| quoted(revision.name())));
            self.introduce(result, responder.revision, false);
            self.cache_hint(delivery).write(result, responder.revision);
        })
    }

    pub(super) fn initialization(&self, responder: Responder<'_>, lists_tasks: bool) -> Reply {
        responder.result(|result| {
            result.string("protocolVersion", responder.revision.name());
            // It was checked when the engine was made.
            result.json("serverInfo", &server_info(&self.config, responder.revision).unwrap_or_default());
            self.introduce(result, responder.revision, lists_tasks);
        })
    }

    fn cache_hint(&self, delivery: &Delivery<'_>) -> CacheHint {
        let hint = self.config.cache.hint();
        CacheHint { public: hint.public && delivery.principal().is_none(), ..hint }
    }

    /// A catalog that can change may gain its first prompt after a client has read the capabilities.
    pub(super) fn offers(&self, kind: Kind) -> bool {
        self.config.protocol.list_changed || self.catalog.has_any(kind)
    }

    fn introduce(&self, result: &mut Object<'_>, revision: Revision, lists_tasks: bool) {
        let changes = self.config.protocol.list_changed;
        let mut capabilities = Object::begin(result.key("capabilities"));
        for (kind, name) in [(Kind::Tool, "tools"), (Kind::Prompt, "prompts"), (Kind::Resource, "resources")]
        {
            if self.offers(kind) {
                let mut capability = Object::begin(capabilities.key(name));
                capability.scalar("listChanged", changes);
                if kind == Kind::Resource {
                    capability.scalar("subscribe", true);
                }
                capability.end();
            }
        }
        if self.offers(Kind::Completion) && revision >= Revision::V2025_03_26 {
            capabilities.json("completions", "{}");
        }
        capabilities.json("logging", "{}");
        if self.catalog.offers_tasks() && revision.is_modern() {
            capabilities.json("extensions", task::EXTENSIONS);
        } else if self.catalog.offers_tasks() && revision.has_tasks() {
            let list = if lists_tasks { r#""list":{},"# } else { "" };
            capabilities
                .json("tasks", &[r#"{"#, list, r#""cancel":{},"requests":{"tools":{"call":{}}}}"#].concat());
        }
        capabilities.end();
        if let Some(instructions) = self.config.instructions.as_ref().or(self.instructions.get()) {
            result.string("instructions", instructions);
        }
    }

    pub(super) fn list(
        &self,
        list: List,
        admitted: &Admitted<'_>,
        delivery: &Delivery<'_>,
    ) -> Result<Reply, Stop> {
        let (paging, responder) = (
            Paging::read(admitted.params.object(), delivery)?,
            self.responder(admitted.request, admitted.revision),
        );
        let is_allowed = |entry: &Definition| {
            self.access.lists(entry) && self.access.judge(entry, delivery.principal()) == Verdict::Allowed
        };
        let (vault, size, clearance) =
            (&self.scheduler.vault, self.config.protocol.page_size, admitted.clearance);
        // Replicas share secrets, and so do servers of other names.
        let scope = |edition: u64| format!("{} {edition} {}", list.member(), self.config.name);
        let start = |edition| paging.position(vault, &scope(edition));
        let tests = (!clearance.has_asked_host()).then(|| self.catalog.tested(list, size, start, is_allowed));
        if let Some(tests) = tests.filter(|tests| !tests.is_empty()) {
            return Err(Stop::AskHost(tests));
        }
        let is_shown =
            |entry: &Definition| if is_allowed(entry) { clearance.shows(entry) } else { Some(false) };
        let page = self.catalog.page(list, size, start, is_shown).ok_or_else(Paging::stale)?;
        Ok(responder.result(|result| {
            result.array(list.member(), page.entries.iter().map(|entry| entry.listing(responder.revision)));
            if let Some(next) = page.next {
                result.string("nextCursor", &paging.cursor(vault, &scope(page.edition), next));
            }
            self.cache_hint(delivery).write(result, responder.revision);
        }))
    }
}
