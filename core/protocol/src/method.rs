//! The requests that the protocol defines, and the era that has each.

use serde::{Deserialize, Serialize};

use crate::revision::Revision;

/// One of the catalog's lists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum List {
    Tools,
    Prompts,
    Resources,
    Templates,
}

impl List {
    /// The member of a result that holds the list.
    pub fn member(self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources => "resources",
            Self::Templates => "resourceTemplates",
        }
    }

    pub fn changed_notification(self) -> &'static str {
        match self {
            Self::Tools => "notifications/tools/list_changed",
            Self::Prompts => "notifications/prompts/list_changed",
            Self::Resources | Self::Templates => "notifications/resources/list_changed",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaskMethod {
    Get,
    Update,
    Cancel,
    Result,
    List,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Method {
    CallTool,
    GetPrompt,
    ReadResource,
    Complete,
    List(List),
    Discover,
    Listen,
    Initialize,
    Ping,
    SetLevel,
    Subscribe,
    Unsubscribe,
    Task(TaskMethod),
    /// Not the protocol's, so perhaps the host's.
    Other,
}

const NAMES: [(&str, Method); 20] = [
    ("tools/call", Method::CallTool),
    ("prompts/get", Method::GetPrompt),
    ("resources/read", Method::ReadResource),
    ("completion/complete", Method::Complete),
    ("tools/list", Method::List(List::Tools)),
    ("prompts/list", Method::List(List::Prompts)),
    ("resources/list", Method::List(List::Resources)),
    ("resources/templates/list", Method::List(List::Templates)),
    ("server/discover", Method::Discover),
    ("subscriptions/listen", Method::Listen),
    ("initialize", Method::Initialize),
    ("ping", Method::Ping),
    ("logging/setLevel", Method::SetLevel),
    ("resources/subscribe", Method::Subscribe),
    ("resources/unsubscribe", Method::Unsubscribe),
    ("tasks/get", Method::Task(TaskMethod::Get)),
    ("tasks/update", Method::Task(TaskMethod::Update)),
    ("tasks/cancel", Method::Task(TaskMethod::Cancel)),
    ("tasks/result", Method::Task(TaskMethod::Result)),
    ("tasks/list", Method::Task(TaskMethod::List)),
];

impl Method {
    pub fn parse(name: &str) -> Self {
        NAMES.iter().find(|(known, _)| *known == name).map_or(Self::Other, |(_, method)| *method)
    }

    pub fn name(self) -> Option<&'static str> {
        NAMES.iter().find(|(_, method)| *method == self).map(|(name, _)| *name)
    }

    /// Whether `name` is in one of the protocol's families of methods, such as `tools/`.
    pub fn resembles(name: &str) -> bool {
        let family = |name: &str| {
            name.split_once('/').map(|(family, _)| family.trim_end_matches('s').to_ascii_lowercase())
        };
        family(name).is_some() && NAMES.iter().any(|(known, _)| family(known) == family(name))
    }

    /// Whether a host may not take `name` for a method of its own.
    pub fn is_reserved(name: &str) -> bool {
        Self::parse(name) != Self::Other
            || ["notifications/", "tasks/", "rpc."].iter().any(|prefix| name.starts_with(prefix))
    }

    pub fn exists_in(self, revision: Revision) -> bool {
        match self {
            Self::Discover | Self::Listen | Self::Task(TaskMethod::Update) => revision.is_modern(),
            Self::Task(TaskMethod::Get | TaskMethod::Cancel) => revision.has_tasks(),
            Self::Task(TaskMethod::Result | TaskMethod::List) => {
                revision.has_tasks() && !revision.is_modern()
            }
            Self::Initialize | Self::Ping | Self::SetLevel | Self::Subscribe | Self::Unsubscribe => {
                !revision.is_modern()
            }
            _ => true,
        }
    }

    /// For the utility methods, the members of `params` besides `_meta` that strict mode admits.
    pub(crate) fn strict_members(self) -> Option<&'static [&'static str]> {
        match self {
            Self::Ping | Self::Discover => Some(&[]),
            Self::SetLevel => Some(&["level"]),
            Self::List(_) => Some(&["cursor"]),
            Self::Subscribe | Self::Unsubscribe => Some(&["uri"]),
            Self::Complete => Some(&["ref", "argument", "context"]),
            _ => None,
        }
    }
}
