//! The types that a handler can return.

use serde_json::Value;

use super::{Content, Message, Result, ToolResult, finite};
use crate::call::{Call, Outcome, Output};

/// What a handler can return.
///
/// | type | tool | resource | prompt | method |
/// |---|---|---|---|---|
/// | `()` | no content | | | `{}` |
/// | `String`, `&'static str` | text | text | a user message | |
/// | `Json<T>` | structured, with an output schema | JSON text | | the result |
/// | `bool`, `i32`, `i64`, `u32`, `u64`, `usize`, `f64` | `{"result": …}`, with an output schema | JSON text | | |
/// | [`Value`] | structured | JSON text | messages | the result |
/// | `Vec<u8>` | | a blob | | |
/// | [`Content`], `Vec<Content>` | blocks | | a user message each | |
/// | [`Message`], `Vec<Message>` | | | messages | |
/// | [`ToolResult`] | the result | | | |
pub trait IntoOutput: sealed::Sealed + Send + 'static {}

impl<T: sealed::Sealed + Send + 'static> IntoOutput for T {}

pub(super) mod sealed {
    /// A bound brings its functions into scope, so they have names which no trait of a user's has.
    pub trait Sealed {
        #[doc(hidden)]
        fn __trunnion_schema() -> Option<String> {
            None
        }

        #[doc(hidden)]
        fn __trunnion_is_error(&self) -> bool {
            false
        }

        #[doc(hidden)]
        fn __trunnion_complete(self, call: &crate::call::Call) -> super::Result<()>;
    }
}

fn send(call: &Call, output: Output<'_>) -> Result<()> {
    // A late or invalid outcome has been dealt with by the time that this returns.
    _ = call.complete(Outcome::Complete(output));
    Ok(())
}

fn list<'a>(items: impl Iterator<Item = &'a String>) -> String {
    format!("[{}]", crate::text::join(items, ","))
}

macro_rules! outputs {
    ($($kind:ty $([$schema:literal])?: |$value:pat_param| $output:expr;)*) => {$(
        impl sealed::Sealed for $kind {
            $(fn __trunnion_schema() -> Option<String> {
                Some(concat!(r#"{"type":""#, $schema, r#""}"#).to_owned())
            })?

            fn __trunnion_complete(self, call: &Call) -> Result<()> {
                let $value = self;
                send(call, $output)
            }
        }
    )*};
}

outputs! {
    (): |()| Output::Nothing;
    String: |text| Output::Text(&text);
    &'static str: |text| Output::Text(text);
    Vec<u8>: |bytes| Output::Bytes(&bytes);
    Value: |value| Output::Json(&value.to_string());
    Content: |block| Output::Content(&list([&block.0].into_iter()));
    Vec<Content>: |blocks| Output::Content(&list(blocks.iter().map(|block| &block.0)));
    Message: |message| Output::Json(&message.0);
    Vec<Message>: |messages| Output::Json(&list(messages.iter().map(|message| &message.0)));
    bool ["boolean"]: |value| Output::Json(&value.to_string());
    i32 ["integer"]: |value| Output::Json(&value.to_string());
    i64 ["integer"]: |value| Output::Json(&value.to_string());
    u32 ["integer"]: |value| Output::Json(&value.to_string());
    u64 ["integer"]: |value| Output::Json(&value.to_string());
    usize ["integer"]: |value| Output::Json(&value.to_string());
    f64 ["number"]: |value| Output::Json(&finite::to_json(&value)?);
}

impl sealed::Sealed for ToolResult {
    fn __trunnion_is_error(&self) -> bool {
        self.is_error
    }

    fn __trunnion_complete(self, call: &Call) -> Result<()> {
        send(call, Output::Whole(&self.to_json()))
    }
}

/// A structured value. A tool that returns one gets its output schema from `T`.
#[cfg(feature = "schemars")]
#[derive(Debug, Clone)]
pub struct Json<T>(pub T);

#[cfg(feature = "schemars")]
impl<T: serde::Serialize + schemars::JsonSchema> sealed::Sealed for Json<T> {
    fn __trunnion_schema() -> Option<String> {
        let settings = schemars::generate::SchemaSettings::draft2020_12().for_serialize();
        let schema = super::arguments::derive_schema::<T>(settings);
        schema.as_object().is_some_and(|keywords| !keywords.is_empty()).then(|| schema.to_string())
    }

    fn __trunnion_complete(self, call: &Call) -> Result<()> {
        send(call, Output::Json(&finite::to_json(&self.0)?))
    }
}
