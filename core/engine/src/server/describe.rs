//! What the server says of itself and its catalog.

use trunnion_protocol::error::RpcError;
use trunnion_protocol::json::{Object, Raw, quoted};
use trunnion_protocol::method::List;
use trunnion_protocol::outgoing::{Reply, Responder};
use trunnion_protocol::params;
use trunnion_protocol::revision::Revision;
use trunnion_protocol::shape::{Misfit, Shape};
use trunnion_protocol::shapes;

use super::Engine;
use crate::call::Kind;
use crate::config::Config;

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
    pub(super) fn discovery(&self, responder: Responder<'_>) -> Reply {
        responder.result(|result| {
            let modern = self.revisions.iter().filter(|revision| revision.is_modern());
            result.array("supportedVersions", modern.map(|revision| quoted(revision.name())));
            self.introduce(result, responder.revision);
            self.config.cache.hint().write(result, responder.revision);
        })
    }

    pub(super) fn initialization(&self, responder: Responder<'_>) -> Reply {
        responder.result(|result| {
            result.string("protocolVersion", responder.revision.name());
            // It was checked when the engine was made.
            result.json("serverInfo", &server_info(&self.config, responder.revision).unwrap_or_default());
            self.introduce(result, responder.revision);
        })
    }

    fn introduce(&self, result: &mut Object<'_>, revision: Revision) {
        let changes = self.config.protocol.list_changed;
        // A catalog that can change may gain its first prompt after a client has read this.
        let offers = |kind| changes || self.catalog.has_any(kind);
        let mut capabilities = Object::begin(result.key("capabilities"));
        for (kind, name) in [(Kind::Tool, "tools"), (Kind::Prompt, "prompts"), (Kind::Resource, "resources")]
        {
            if offers(kind) {
                let mut capability = Object::begin(capabilities.key(name));
                capability.scalar("listChanged", changes);
                if kind == Kind::Resource {
                    capability.scalar("subscribe", true);
                }
                capability.end();
            }
        }
        if offers(Kind::Completion) && revision >= Revision::V2025_03_26 {
            capabilities.json("completions", "{}");
        }
        capabilities.json("logging", "{}");
        capabilities.end();
        if let Some(instructions) = &self.config.instructions {
            result.string("instructions", instructions);
        }
    }

    pub(super) fn list(
        &self,
        list: List,
        params: Raw<'_>,
        responder: Responder<'_>,
    ) -> Result<Reply, RpcError> {
        let cursor =
            params.given("cursor").map(|c| params::required_string("params.cursor", Some(c))).transpose()?;
        let now = self.created.elapsed().as_secs();
        let scope = |edition: u64| format!("{} {edition}", list.member());
        let start = |edition| match &cursor {
            Some(cursor) => self.cursors.redeem(&scope(edition), cursor, now)?.try_into().ok(),
            None => Some(0),
        };
        let page = self.catalog.page(list, self.config.protocol.page_size, start).ok_or_else(|| {
            RpcError::invalid_params("The cursor is invalid or has expired; list again without one")
        })?;
        Ok(responder.result(|result| {
            result.array(list.member(), page.entries.iter().map(|entry| entry.listing(responder.revision)));
            if let Some(next) = page.next {
                result.string("nextCursor", &self.cursors.issue(&scope(page.edition), next as u64, now));
            }
            self.config.cache.hint().write(result, responder.revision);
        }))
    }
}
