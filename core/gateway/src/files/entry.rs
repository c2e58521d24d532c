//! One entry of an `mcpServers` table, in an upstream's words.

use std::path::Path;

use jsonc_parser::ast::{Object, Value};
use serde_json::json;

use super::lineage::is_same_file;
use super::variables::Variables;
use crate::place::literal;

const URL_KEYS: [&str; 3] = ["httpUrl", "url", "serverUrl"];
/// What other applications act on, so that a person must learn that we do not, and what to do instead.
const UNHEEDED: [(&str, &str); 5] = [
    ("disabledTools", "policy.deny_tools"),
    ("excludeTools", "policy.deny_tools"),
    ("includeTools", "policy.tools"),
    ("envFile", "env"),
    ("headersHelper", "headers"),
];

pub struct Entry<'e> {
    pub object: &'e Object<'e>,
    pub file: &'e Path,
}

impl Entry<'_> {
    pub fn is_disabled(&self) -> Result<bool, String> {
        let flag = |key| match self.given(key) {
            Some(Value::BooleanLit(flag)) => Ok(Some(flag.value)),
            Some(_) => Err(format!("{key} must be true or false")),
            None => Ok(None),
        };
        Ok(flag("disabled")? == Some(true) || flag("enabled")? == Some(false))
    }

    /// Whether an object outside a table of servers is one all the same.
    pub fn looks_like_one(&self) -> bool {
        let has = |key: &&str| self.object.get_string(key).is_some();
        URL_KEYS.iter().chain(&["command"]).any(has) && self.obstacle().is_none()
    }

    /// Why it cannot be an upstream, though other applications can use it.
    pub fn obstacle(&self) -> Option<String> {
        let kind = ["type", "transport", "transportType"].iter().find_map(|key| self.object.get_string(key));
        match kind.map(|kind| kind.value.to_lowercase().replace(['-', '_'], "")).as_deref() {
            None | Some("stdio" | "http" | "streamablehttp" | "local" | "remote") => {}
            Some("sse") => return Some("it uses the old HTTP+SSE transport, and not Streamable HTTP".into()),
            Some(other) => return Some(format!("its transport {other:?} is not supported")),
        }
        self.starts_this_gateway().then(|| "it starts a gateway on this very file".into())
    }

    pub fn unheeded(&self) -> impl Iterator<Item = String> {
        let is_set = |key| {
            self.given(key).is_some_and(|it| it.as_array().is_none_or(|list| !list.elements.is_empty()))
        };
        let set = UNHEEDED.into_iter().filter(move |(key, _)| is_set(key));
        set.map(|(key, ours)| format!("{key} has no effect here; use {ours}"))
    }

    /// An error never quotes a value, which may be a secret.
    pub fn upstream(&self) -> Result<serde_json::Value, String> {
        let url = URL_KEYS.iter().find_map(|key| Some((key, self.given(key)?)));
        match (url, self.given("command")) {
            (Some((key, url)), None) => {
                let url = self.variables().expand(&scalar(key, url)?)?;
                Ok(json!({"url": url.trim(), "headers": self.table("headers")?}))
            }
            (None, Some(_)) => {
                Ok(json!({"command": self.command()?, "env": self.table("env")?, "cwd": self.cwd()?}))
            }
            (Some((key, _)), Some(_)) => Err(format!("it has both command and {key}")),
            (None, None) => Err("it needs a command or a url".into()),
        }
    }

    /// An empty string counts as absent too, since forms save one for a field that was left blank.
    fn given(&self, key: &str) -> Option<&Value<'_>> {
        let is_blank = |value: &Value<'_>| value.as_string_lit().is_some_and(|text| text.value.is_empty());
        let value = self.object.get(key).map(|member| &member.value);
        value.filter(|value| value.as_null_keyword().is_none() && !is_blank(value))
    }

    fn variables(&self) -> Variables<'_> {
        Variables { file: self.file, left_to_child: Vec::new() }
    }

    fn cwd(&self) -> Result<Option<String>, String> {
        self.given("cwd").map(|folder| self.variables().expand_path(&scalar("cwd", folder)?)).transpose()
    }

    fn words(&self, key: &str) -> Result<Vec<String>, String> {
        match self.given(key) {
            Some(Value::Array(list)) => {
                list.elements.iter().map(|word| scalar(&format!("each of {key}"), word)).collect()
            }
            Some(word) if key == "command" => Ok(vec![scalar(key, word)?]),
            Some(_) => Err(format!("{key} must be a list")),
            None => Ok(Vec::new()),
        }
    }

    fn command(&self) -> Result<Vec<String>, String> {
        let own = self.object.get_object("env").into_iter().flat_map(|env| &env.properties);
        let variables =
            Variables { left_to_child: own.map(|it| it.name.as_str()).collect(), ..self.variables() };
        let mut words = [self.words("command")?, self.words("args")?].concat();
        // Cursor lets one string hold the whole command line.
        if let [line] = &words[..]
            && line.contains(' ')
            && !Path::new(&self.cwd()?.unwrap_or_default()).join(variables.expand_path(line)?).exists()
        {
            // Where a backslash belongs to a path, it escapes nothing.
            let line = if std::path::is_separator('\\') { &line.replace('\\', r"\\") } else { line };
            words = shlex::split(line).ok_or("command has a quote that is not closed")?;
        }
        let expand = |(index, word): (usize, &String)| match index {
            0 => variables.expand_path(word),
            _ => variables.expand(word),
        };
        words.iter().enumerate().map(expand).collect()
    }

    fn table(&self, key: &str) -> Result<serde_json::Map<String, serde_json::Value>, String> {
        let table =
            self.given(key).map(|it| it.as_object().ok_or(format!("{key} must be an object"))).transpose()?;
        let members = table.into_iter().flat_map(|table| &table.properties);
        let read = members.filter(|member| member.value.as_null_keyword().is_none()).map(|member| {
            let name = member.name.as_str();
            let text = self.variables().expand(&scalar(&format!("{key}.{name}"), &member.value)?)?;
            Ok((name.into(), literal(&text).into()))
        });
        read.collect()
    }

    /// The plain cases. [`lineage`](super::lineage) stops those that a script hides.
    fn starts_this_gateway(&self) -> bool {
        let (Ok(words), Ok(folder)) = (self.command(), self.cwd()) else { return false };
        let env = self.table("env").unwrap_or_default();
        let named = words.iter().map(|word| word.strip_prefix("--config=").unwrap_or(word));
        let mut paths = named.chain(env.get("TRUNNION_CONFIG").and_then(|path| path.as_str()));
        let folder = Path::new(folder.as_deref().unwrap_or("."));
        words.iter().any(|word| word == "gateway")
            && paths.any(|path| is_same_file(&folder.join(path), self.file))
    }
}

/// A number keeps its spelling.
fn scalar(key: &str, value: &Value<'_>) -> Result<String, String> {
    match value {
        Value::StringLit(text) => Ok(text.value.to_string()),
        Value::NumberLit(number) => Ok(number.value.into()),
        Value::BooleanLit(flag) => Ok(flag.value.to_string()),
        _ => Err(format!("{key} must be a string")),
    }
}
