//! One definition: read from the host's JSON, checked, and listed for each revision.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use trunnion_protocol::json::{self, Object, Raw, Type};
use trunnion_protocol::method::Method;
use trunnion_protocol::mirror::{self, MirroredParameter};
use trunnion_protocol::revision::Revision;
use trunnion_protocol::shape::{self, Field};
use trunnion_protocol::shapes;
use trunnion_protocol::template::Template;

use super::given::Given;
use crate::call::{Handler, Kind, Target, TaskSupport, hook_target};
use crate::config::{Auth, Cache, Config, seconds};
use crate::error::{SetupError, nearest};
use crate::schema::{self, OutputSchema, Schema, Wrapping};

static SERIAL: AtomicU64 = AtomicU64::new(0);

const NO_ARGUMENTS: &str = r#"{"type":"object","properties":{}}"#;

pub(crate) struct Definition {
    /// Tells it from a later definition under the same key.
    pub serial: u64,
    pub target: Arc<Target>,
    /// A caller needs all of them.
    pub scopes: Vec<String>,
    /// Whether a caller who lacks one is told so.
    pub steps_up: bool,
    /// The host's test of who may see it.
    pub visible: Option<Arc<Target>>,
    pub input: Option<Schema>,
    /// A gateway lists a schema that it cannot use, and leaves the check to the upstream.
    pub checks_input: bool,
    pub mirrored: Vec<MirroredParameter>,
    pub template: Option<Template>,
    pub allow_traversal: bool,
    /// The names of a prompt's required arguments.
    pub required: Vec<String>,
    /// The protocol's fields as JSON text, without schemas.
    public: String,
    fields: &'static [Field],
    listings: [OnceLock<String>; Revision::NEWEST_FIRST.len()],
}

/// The member that a definition is registered under, its protocol fields, and the engine's options for it.
fn layout(kind: Kind, given: &Given<'_>) -> (&'static str, &'static [Field], &'static [&'static str]) {
    match kind {
        Kind::Tool => {
            let options = &[
                "inputSchema",
                "outputSchema",
                "returnSchema",
                "timeout",
                "exclusive",
                "cancellable",
                "task",
                "restartable",
                "deferTask",
            ];
            ("name", shapes::TOOL, options)
        }
        Kind::Resource if given.get("uriTemplate").is_some() => {
            ("uriTemplate", shapes::TEMPLATE, &["inputSchema", "timeout", "cache", "allowTraversal"])
        }
        Kind::Resource => ("uri", shapes::RESOURCE, &["timeout", "cache"]),
        Kind::Prompt => ("name", shapes::PROMPT, &["inputSchema", "timeout"]),
        Kind::Method => ("name", &[], &["name", "inputSchema", "timeout"]),
        Kind::Completion => ("", &[], &["prompt", "uriTemplate", "argument", "timeout"]),
    }
}

impl Definition {
    pub fn read(
        kind: Kind,
        text: &str,
        handler: Handler,
        visible: Option<Handler>,
        config: &Config,
    ) -> Result<Self, SetupError> {
        let unnamed =
            |fault: String| SetupError::definition(format!("a {}'s definition {fault}", kind.name()));
        let limit = config.limits.definition_bytes;
        if text.len() > limit {
            return Err(unnamed(format!("is larger than limits.definition_bytes ({limit})")));
        }
        let given = json::scan(text, json::MAX_DEPTH).map_err(|fault| unnamed(format!("has {fault}")))?;
        if !given.is(Type::Object) {
            return Err(unnamed("must be an object".into()));
        }
        let given = &Given::index(given);
        let key = match layout(kind, given).0 {
            "" => completion_key_of(given).map_err(unnamed)?,
            member => (given.text(member).filter(|key| !key.is_empty()).map(String::from))
                .ok_or_else(|| unnamed(format!("needs a {member} that is not empty")))?,
        };

        let timeout = || config.auth.as_ref().map_or_else(|| Auth::default().timeout, |auth| auth.timeout);
        let visible = visible.map(|test| hook_target("visible", test, timeout()));
        Self::checked(kind, &key, given, handler, visible, config)
            .map_err(|fault| SetupError::definition(format!("{} {key:?}: {fault}", kind.name())))
    }

    fn checked(
        kind: Kind,
        key: &str,
        given: &Given<'_>,
        handler: Handler,
        visible: Option<Arc<Target>>,
        config: &Config,
    ) -> Result<Self, String> {
        let (key_member, fields, options) = layout(kind, given);
        let options = &[options, if kind == Kind::Completion { &[] } else { &["scopes", "stepUp"] }].concat();
        let (scopes, steps_up) = (given.scopes()?, given.flag("stepUp", false)?);
        if steps_up && scopes.is_empty() {
            return Err("only a definition with scopes can step up".into());
        }

        let known = || fields.iter().map(|field| field.name).chain(options.iter().copied());
        if let Some(name) = given.names().find(|&name| !known().any(|known| known == name)) {
            return Err(format!(
                "unknown key {name:?}; the nearest is {:?}",
                nearest(name, known()).unwrap_or("")
            ));
        }
        if kind == Kind::Method && Method::is_reserved(key) {
            return Err("that name belongs to the protocol".into());
        }
        let template = (key_member == "uriTemplate").then(|| Template::parse(key)).transpose();
        let (input, mirrored) = input_schema(kind, given).map_err(|fault| format!("inputSchema {fault}"))?;
        let public = public_fields(kind, key, given, options);
        shape::Shape::Record(fields)
            .copy(&mut String::with_capacity(public.len()), Raw::scanned(&public), Revision::NEWEST)
            .map_err(|misfit| misfit.to_string())?;
        let arguments = (kind == Kind::Prompt).then(|| Raw::scanned(&public).get("arguments")).flatten();
        let arguments = arguments.into_iter().flat_map(Raw::items);
        let required =
            arguments.filter(|argument| argument.get("required").and_then(Raw::as_bool) == Some(true));
        Ok(Self {
            required: required.filter_map(|argument| Some(argument.get_str("name")?.into_owned())).collect(),
            template: template.map_err(|fault| format!("the template {fault}"))?,
            allow_traversal: given.flag("allowTraversal", false)?,
            target: Arc::new(target(kind, key.into(), given, handler, config)?),
            serial: SERIAL.fetch_add(1, Ordering::Relaxed),
            scopes,
            steps_up,
            visible,
            input,
            checks_input: true,
            mirrored,
            public,
            fields,
            listings: Default::default(),
        })
    }

    /// The definition as an entry of its list.
    pub fn listing(&self, revision: Revision) -> &str {
        self.listings[revision as usize].get_or_init(|| {
            Object::build(|entry| {
                // The fields were checked when they were read.
                _ = shape::copy_members(entry, Raw::scanned(&self.public), self.fields, &[], revision);
                if self.target.kind != Kind::Tool {
                    return;
                }
                match self.input.as_ref().map_or(Raw::scanned(NO_ARGUMENTS), Schema::raw) {
                    input if revision.is_modern() => entry.json("inputSchema", input.text()),
                    input => entry.json("inputSchema", &schema::with_object_properties(input)),
                }
                if let Some(output) =
                    self.target.output.as_ref().filter(|_| revision.has_structured_content())
                {
                    entry.json("outputSchema", &output.listed(revision));
                }
                if let Some(policy) =
                    self.target.task.filter(|_| revision.has_tasks() && !revision.is_modern())
                {
                    let support =
                        if policy.support == TaskSupport::Required { "required" } else { "optional" };
                    entry.json(
                        "execution",
                        &Object::build(|execution| execution.string("taskSupport", support)),
                    );
                }
            })
        })
    }
}

fn target(
    kind: Kind,
    key: String,
    given: &Given<'_>,
    handler: Handler,
    config: &Config,
) -> Result<Target, String> {
    let cancellable = given.flag("cancellable", true)?;
    let timeout = match given.get("timeout") {
        Some(_) if !cancellable => return Err("a tool that is not cancellable cannot have a timeout".into()),
        Some(own) => {
            own.as_f64().and_then(seconds::from_number).ok_or("timeout must be a number of seconds")?
        }
        None if kind == Kind::Tool => config.limits.call_timeout,
        None => config.limits.request_timeout,
    };
    let output = match (given.get("outputSchema"), given.get("returnSchema")) {
        (Some(by_hand), _) => Some(OutputSchema::new(by_hand, Wrapping::ForLegacy)),
        (None, derived) => derived.map(|derived| OutputSchema::new(derived, Wrapping::Always)),
    };
    let cache = match given.get("cache") {
        Some(own) => serde_json::from_str::<Cache>(own.text()).map_err(|fault| format!("cache: {fault}"))?,
        None => config.cache.clone(),
    };
    Ok(Target {
        kind,
        key,
        handler,
        timeout: seconds::unless_off(timeout).filter(|_| cancellable),
        exclusive: given.flag("exclusive", false)?,
        cancellable,
        task: given.task_policy()?,
        is_hook: false,
        output: output.transpose().map_err(|fault| format!("the output schema {fault}"))?,
        mime_type: given.text("mimeType").map(String::from),
        cache: cache.hint(),
    })
}

fn input_schema(kind: Kind, given: &Given<'_>) -> Result<(Option<Schema>, Vec<MirroredParameter>), String> {
    let Some(schema) = given.get("inputSchema") else { return Ok((None, Vec::new())) };
    let (schema, tree) = Schema::new(schema)?;
    if tree["type"] != "object" {
        return Err(r#"must have "type": "object""#.into());
    }
    let mirrored = if kind == Kind::Tool { mirror::mirrored_parameters(&tree) } else { Ok(Vec::new()) };
    Ok((Some(schema), mirrored.map_err(|fault| format!("has a bad mark: {fault}"))?))
}

/// The protocol's fields, with those filled in that follow from others.
fn public_fields(kind: Kind, key: &str, given: &Given<'_>, options: &[&str]) -> String {
    Object::build(|public| {
        for (name, value) in given.members().filter(|(name, _)| !options.contains(name)) {
            public.any_key(name).push_str(value.text());
        }
        if kind == Kind::Resource && given.get("name").is_none() {
            public.string("name", key);
        }
        if let (Kind::Prompt, None, Some(schema)) = (kind, given.get("arguments"), given.get("inputSchema")) {
            public.array("arguments", prompt_arguments(schema));
        }
    })
}

fn prompt_arguments(schema: Raw<'_>) -> impl Iterator<Item = String> {
    let required: Vec<_> =
        schema.get("required").into_iter().flat_map(Raw::items).map(Raw::as_wtf8).collect();
    schema.get("properties").into_iter().flat_map(Raw::entries).map(move |(name, property)| {
        Object::build(|argument| {
            argument.json("name", name.text());
            if let Some(description) = property.get("description") {
                argument.json("description", description.text());
            }
            argument.scalar("required", required.contains(&name.as_wtf8()));
        })
    })
}

/// What a completion is registered under. Leaving a part out makes it serve all that have nothing closer.
pub(crate) fn completion_key(owner: Option<(Kind, &str)>, argument: Option<&str>) -> String {
    let owner =
        owner.map_or("*".to_owned(), |(kind, name)| format!("{} {}", kind.name(), json::quoted(name)));
    format!("{owner} {}", argument.map_or("*".to_owned(), json::quoted))
}

fn completion_key_of(given: &Given<'_>) -> Result<String, String> {
    let text =
        |name| given.get(name).map(|v| v.as_str().ok_or(format!("needs a string as {name}"))).transpose();
    let (prompt, template, argument) = (text("prompt")?, text("uriTemplate")?, text("argument")?);
    let owner = match (prompt.as_deref(), template.as_deref()) {
        (Some(prompt), None) => Some((Kind::Prompt, prompt)),
        (None, Some(template)) => Some((Kind::Resource, template)),
        (None, None) if argument.is_none() => None,
        _ => return Err("must name either a prompt or a uriTemplate".into()),
    };
    Ok(completion_key(owner, argument.as_deref()))
}
