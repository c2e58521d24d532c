//! The types that a handler can take its arguments as.

use std::any::TypeId;
use std::collections::BTreeMap;

use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use serde_path_to_error::Segment;
use trunnion_protocol::json::{self, Object, Raw};

use super::Error;

/// A handler's arguments: `()` for none, a [`Value`] for any, or with the `schemars` feature any type that has
/// `Deserialize` and `JsonSchema`.
pub trait Arguments: DeserializeOwned + sealed::Sealed + Send + 'static {}

impl<T: DeserializeOwned + sealed::Sealed + Send + 'static> Arguments for T {}

pub(super) type Reader<A> = fn(Raw<'_>) -> Result<A, Error>;

mod sealed {
    /// A bound brings its function into scope, so that has a name which no trait of a user's has.
    pub trait Sealed {
        #[doc(hidden)]
        fn __trunnion_schema() -> serde_json::Value;
    }

    #[cfg(feature = "schemars")]
    impl<T: schemars::JsonSchema> Sealed for T {
        fn __trunnion_schema() -> serde_json::Value {
            super::derive_schema::<T>(schemars::generate::SchemaSettings::draft2020_12().for_deserialize())
        }
    }

    #[cfg(not(feature = "schemars"))]
    impl Sealed for () {
        fn __trunnion_schema() -> serde_json::Value {
            serde_json::json!({"type": "null"})
        }
    }

    #[cfg(not(feature = "schemars"))]
    impl Sealed for serde_json::Value {
        fn __trunnion_schema() -> serde_json::Value {
            serde_json::json!({})
        }
    }
}

/// A type's schema with nested types inline, since many clients do not follow references.
#[cfg(feature = "schemars")]
pub(super) fn derive_schema<T: schemars::JsonSchema>(
    mut settings: schemars::generate::SchemaSettings,
) -> Value {
    settings.inline_subschemas = true;
    settings.meta_schema = None;
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    // The Rust type's name tells a model nothing.
    schema.remove("title");
    schema.into()
}

/// The input schema for `A`, unless it takes anything or nothing, and the function that reads it.
pub(super) fn describe<A: Arguments>() -> (Option<String>, Reader<A>) {
    /// Tools that are made in a loop share a type. The program's types bound it.
    static DERIVED: Mutex<BTreeMap<TypeId, Takes>> = Mutex::new(BTreeMap::new());
    let known = DERIVED.lock().get(&TypeId::of::<A>()).cloned();
    let takes = known.unwrap_or_else(|| {
        let takes = Takes::of(A::__trunnion_schema());
        DERIVED.lock().insert(TypeId::of::<A>(), takes.clone());
        takes
    });
    match takes {
        Takes::Nothing => (None, |_| read(Raw::scanned("null"))),
        Takes::Anything => (None, read),
        Takes::Schema(schema) => (Some(schema), read),
    }
}

#[derive(Clone)]
enum Takes {
    Nothing,
    Anything,
    Schema(String),
}

impl Takes {
    fn of(mut schema: Value) -> Self {
        if schema["type"] == "null" {
            return Self::Nothing;
        }
        let Some(keywords) = schema.as_object_mut().filter(|keywords| !keywords.is_empty()) else {
            return Self::Anything;
        };
        // An enum's schema is only a list of alternatives.
        keywords.entry("type").or_insert("object".into());
        Self::Schema(in_declared_order(keywords))
    }
}

/// A `Value` sorts `properties` by name, but `required` has the struct's order, in which prompts and forms show them.
fn in_declared_order(schema: &Map<String, Value>) -> String {
    let required = schema.get("required").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    Object::build(|out| {
        for (keyword, value) in schema {
            let text = match value.as_object().filter(|_| keyword == "properties") {
                Some(properties) => {
                    let mut properties: Vec<_> = properties.iter().collect();
                    properties.sort_by_cached_key(|(name, _)| {
                        required.iter().position(|one| one == *name).unwrap_or(usize::MAX)
                    });
                    Object::build(|out| {
                        properties
                            .iter()
                            .for_each(|(name, one)| out.any_key(name).push_str(&one.to_string()));
                    })
                }
                None => value.to_string(),
            };
            out.any_key(keyword).push_str(&text);
        }
    })
}

/// A `Value` would hold an integer beyond 64 bits as the nearest float.
fn fits_a_value(arguments: Raw<'_>) -> bool {
    let is_too_large = |scalar: Raw<'_>| {
        let is_integer = scalar.as_integer().is_some_and(|digits| digits == scalar.text());
        is_integer && scalar.as_i64().is_none() && scalar.text().parse::<u64>().is_err()
    };
    json::find_scalar(arguments, is_too_large).is_none()
}

fn read<A: DeserializeOwned + 'static>(arguments: Raw<'_>) -> Result<A, Error> {
    if TypeId::of::<A>() == TypeId::of::<Value>() && !fits_a_value(arguments) {
        return Err(Error::invalid_arguments(String::new(), "an integer does not fit 64 bits".into()));
    }
    serde_json::from_str(arguments.text()).or_else(|_| {
        // JSON Schema counts `2.0` as an integer, and serde does not.
        let respelt = json::respell_integers(arguments);
        serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&respelt)).map_err(|fault| {
            let steps = fault.path().iter().map(|step| match step {
                Segment::Seq { index } => format!("/{index}"),
                Segment::Unknown => String::new(),
                other => format!("/{}", json::pointer_step(&other.to_string())),
            });
            Error::invalid_arguments(
                steps.collect(),
                trunnion_protocol::error::excerpt(&fault.inner().to_string()),
            )
        })
    })
}
