//! A request's parameters, and the metadata in their `_meta`.

use std::borrow::Cow;

use crate::error::{RpcError, excerpt};
use crate::json::{Raw, Type};
use crate::level::{self, Level};
use crate::method::Method;
use crate::revision::Revision;

pub const PROTOCOL_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CLIENT_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const CLIENT_INFO: &str = "io.modelcontextprotocol/clientInfo";
pub const LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

/// The members that most requests need, found in one pass. Each is as sent, whatever its type.
#[derive(Default)]
pub struct Params<'a> {
    whole: Option<Raw<'a>>,
    arguments: Option<Raw<'a>>,
    pub name: Option<Raw<'a>>,
    pub uri: Option<Raw<'a>>,
    pub task_id: Option<Raw<'a>>,
    /// These three are `None` for null too.
    pub task: Option<Raw<'a>>,
    pub request_state: Option<Raw<'a>>,
    pub input_responses: Option<Raw<'a>>,
    pub meta: Option<Raw<'a>>,
    version: Option<Raw<'a>>,
    capabilities: Option<Raw<'a>>,
    client_info: Option<Raw<'a>>,
    log_level: Option<Raw<'a>>,
    pub progress_token: Option<Raw<'a>>,
}

/// What a modern request says of itself.
pub struct Metadata<'a> {
    pub version: Cow<'a, str>,
    pub log_level: Option<Level>,
}

impl<'a> Params<'a> {
    pub fn read(whole: Option<Raw<'a>>) -> Self {
        let mut params = Self { whole, ..Self::default() };
        for (key, value) in params.object().members() {
            match &*key {
                "name" => params.name = Some(value),
                "uri" => params.uri = Some(value),
                "taskId" => params.task_id = Some(value),
                "task" if !value.is(Type::Null) => params.task = Some(value),
                "arguments" => params.arguments = Some(value),
                "_meta" => params.meta = Some(value),
                "requestState" if !value.is(Type::Null) => params.request_state = Some(value),
                "inputResponses" if !value.is(Type::Null) => params.input_responses = Some(value),
                _ => {}
            }
        }
        for (key, value) in params.meta.unwrap_or(Raw::EMPTY_OBJECT).members() {
            match &*key {
                PROTOCOL_VERSION => params.version = Some(value),
                CLIENT_CAPABILITIES => params.capabilities = Some(value),
                CLIENT_INFO => params.client_info = Some(value),
                LOG_LEVEL => params.log_level = Some(value),
                "progressToken" => params.progress_token = Some(value),
                _ => {}
            }
        }
        params
    }

    /// All the parameters; `{}` if there are none.
    pub fn object(&self) -> Raw<'a> {
        self.whole.filter(|whole| whole.is(Type::Object)).unwrap_or(Raw::EMPTY_OBJECT)
    }

    /// Whether a modern request declares the Tasks extension.
    pub fn declares_tasks(&self) -> bool {
        self.capabilities.is_some_and(crate::task::is_declared)
    }

    /// Whether the client meant this as a modern request, well formed or not.
    pub fn has_modern_metadata(&self) -> bool {
        self.version.is_some() || self.capabilities.is_some()
    }

    /// The revision that `_meta` names, if it is a known one.
    pub fn named_revision(&self) -> Option<Revision> {
        Revision::parse(&self.version?.as_str()?)
    }

    /// Whether `_meta` has a protocol version other than a legacy one.
    pub fn names_modern_version(&self) -> bool {
        self.version.is_some() && self.named_revision().is_none_or(Revision::is_modern)
    }

    /// The checks that hold in every revision.
    pub fn check(&self, method: Method, strict: bool) -> Result<(), RpcError> {
        self.check_metadata_shape(strict)?;
        if strict
            && let Some(known) = method.strict_members()
            && let Some((key, _)) =
                self.object().members().find(|(key, _)| key != "_meta" && !known.contains(&&**key))
        {
            return Err(RpcError::invalid_params(format!("Unknown member of params: {}", excerpt(&key))));
        }
        Ok(())
    }

    fn check_metadata_shape(&self, strict: bool) -> Result<(), RpcError> {
        optional_object("params", self.whole, strict)?;
        optional_object("params._meta", self.meta, true)?;
        if self.progress_token.is_some_and(|token| !matches!(token.kind(), Type::String | Type::Number)) {
            return Err(RpcError::invalid_params("_meta.progressToken must be a string or a number"));
        }
        Ok(())
    }

    pub fn arguments(&self, strict: bool) -> Result<Raw<'a>, RpcError> {
        optional_object("params.arguments", self.arguments, strict)
    }

    pub fn metadata(&self) -> Result<Metadata<'a>, RpcError> {
        self.check_metadata_shape(false)?;
        let version = required_string(PROTOCOL_VERSION, self.version).map_err(|_| {
            RpcError::invalid_params(format!("params._meta must have the string {PROTOCOL_VERSION}"))
        })?;
        if !self.capabilities.is_some_and(|capabilities| capabilities.is(Type::Object)) {
            let message = format!("params._meta must have the object {CLIENT_CAPABILITIES}");
            return Err(RpcError::invalid_params(message));
        }
        if self.client_info.is_some() {
            implementation(CLIENT_INFO, self.client_info)?;
        }
        let log_level = self.log_level.map(|level| log_level(LOG_LEVEL, Some(level))).transpose()?;
        Ok(Metadata { version, log_level })
    }
}

pub fn optional_object<'a>(place: &str, value: Option<Raw<'a>>, strict: bool) -> Result<Raw<'a>, RpcError> {
    match value {
        None => Ok(Raw::EMPTY_OBJECT),
        Some(value) if value.is(Type::Null) && !strict => Ok(Raw::EMPTY_OBJECT),
        value => required_object(place, value),
    }
}

pub fn required_object<'a>(place: &str, value: Option<Raw<'a>>) -> Result<Raw<'a>, RpcError> {
    value
        .filter(|value| value.is(Type::Object))
        .ok_or_else(|| RpcError::invalid_params(format!("{place} must be an object")))
}

pub fn required_string<'a>(place: &str, value: Option<Raw<'a>>) -> Result<Cow<'a, str>, RpcError> {
    value.and_then(Raw::as_str).ok_or_else(|| RpcError::invalid_params(format!("{place} must be a string")))
}

pub fn log_level(place: &str, value: Option<Raw<'_>>) -> Result<Level, RpcError> {
    value
        .and_then(|value| Level::parse(&value.as_str()?))
        .ok_or_else(|| RpcError::invalid_params(format!("{place} must be one of {}", level::names())))
}

/// A client's description of itself.
pub fn implementation<'a>(place: &str, value: Option<Raw<'a>>) -> Result<Raw<'a>, RpcError> {
    let is_string = |member: &Option<Raw<'_>>| member.is_some_and(|member| member.is(Type::String));
    value.filter(|info| info.pick(["name", "version"]).iter().all(is_string)).ok_or_else(|| {
        RpcError::invalid_params(format!("{place} must be an object with the strings name and version"))
    })
}
