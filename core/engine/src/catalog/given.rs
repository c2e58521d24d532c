//! The members of a definition as its host gave them, found once.

use std::borrow::Cow;

use trunnion_protocol::json::{Raw, Type};

use crate::call::{TaskPolicy, TaskSupport};
use crate::config::is_scope;

pub(super) struct Given<'a>(Vec<(Cow<'a, str>, Raw<'a>)>);

impl<'a> Given<'a> {
    pub fn index(definition: Raw<'a>) -> Self {
        Self(definition.members().collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| &**name)
    }

    /// Those that are not null.
    pub fn members(&self) -> impl Iterator<Item = (&str, Raw<'a>)> {
        self.0.iter().map(|(name, value)| (&**name, *value)).filter(|(_, value)| !value.is(Type::Null))
    }

    pub fn get(&self, name: &str) -> Option<Raw<'a>> {
        self.0
            .iter()
            .find(|(own, _)| own == name)
            .map(|(_, value)| *value)
            .filter(|value| !value.is(Type::Null))
    }

    pub fn text(&self, name: &str) -> Option<Cow<'a, str>> {
        self.get(name)?.as_str()
    }

    pub fn scopes(&self) -> Result<Vec<String>, String> {
        let scopes = self
            .get("scopes")
            .map_or(Some(Vec::new()), |list| serde_json::from_str::<Vec<String>>(list.text()).ok());
        scopes
            .filter(|all| all.iter().all(|scope| is_scope(scope)))
            .ok_or("scopes must be a list of texts without a space, a quote or a backslash".into())
    }

    pub fn task_policy(&self) -> Result<Option<TaskPolicy>, String> {
        let (restartable, is_deferred) = (self.flag("restartable", false)?, self.flag("deferTask", false)?);
        let support = match self.get("task").map(|task| (task.as_bool(), task.as_str())) {
            Some((Some(true), _)) => TaskSupport::Optional,
            Some((_, Some(word))) if word == "optional" => TaskSupport::Optional,
            Some((_, Some(word))) if word == "required" => TaskSupport::Required,
            None | Some((Some(false), _)) if restartable || is_deferred => {
                return Err(
                    "only a tool that can be a task can be restartable or defer its task; set task too"
                        .into(),
                );
            }
            None | Some((Some(false), _)) => return Ok(None),
            Some(_) => return Err(r#"task must be a boolean, "optional" or "required""#.into()),
        };
        Ok(Some(TaskPolicy { support, restartable, is_deferred }))
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool, String> {
        self.get(name).map_or(Some(default), Raw::as_bool).ok_or_else(|| format!("{name} must be a boolean"))
    }
}
