//! The protocol's types that hosts supply, and the revision that brought each field.

use crate::json::Type;
use crate::revision::Revision::{self, V2024_11_05, V2025_03_26, V2025_06_18, V2025_11_25};
use crate::shape::Field;
use crate::shape::Shape::{self, Any, ContentBlock, Count, Fraction, ListOf, OneOf, Record};

const fn required(name: &'static str, shape: Shape) -> Field {
    Field { name, shape, required: true, since: V2024_11_05 }
}

const fn optional(name: &'static str, shape: Shape) -> Field {
    since(V2024_11_05, name, shape)
}

const fn since(since: Revision, name: &'static str, shape: Shape) -> Field {
    Field { name, shape, required: false, since }
}

const STRING: Shape = Any(Type::String);
const BOOLEAN: Shape = Any(Type::Boolean);
const OBJECT: Shape = Any(Type::Object);
const ROLE: Shape = OneOf(&["user", "assistant"]);

const NAME: Field = required("name", STRING);
const TITLE: Field = since(V2025_06_18, "title", STRING);
const DESCRIPTION: Field = optional("description", STRING);
const MIME_TYPE: Field = optional("mimeType", STRING);
const META: Field = since(V2025_06_18, "_meta", OBJECT);

const ICON: &[Field] = &[
    required("src", STRING),
    MIME_TYPE,
    optional("sizes", ListOf(&STRING)),
    optional("theme", OneOf(&["light", "dark"])),
];
const ICONS: Field = since(V2025_11_25, "icons", ListOf(&Record(ICON)));

const ANNOTATION_FIELDS: &[Field] = &[
    optional("audience", ListOf(&ROLE)),
    optional("priority", Fraction),
    since(V2025_06_18, "lastModified", STRING),
];
const ANNOTATIONS: Field = optional("annotations", Record(ANNOTATION_FIELDS));

pub const IMPLEMENTATION: &[Field] = &[
    NAME,
    required("version", STRING),
    TITLE,
    since(V2025_11_25, "description", STRING),
    since(V2025_11_25, "websiteUrl", STRING),
    ICONS,
];

const TOOL_ANNOTATIONS: &[Field] = &[
    optional("title", STRING),
    optional("readOnlyHint", BOOLEAN),
    optional("destructiveHint", BOOLEAN),
    optional("idempotentHint", BOOLEAN),
    optional("openWorldHint", BOOLEAN),
];

/// Without the two schemas, which have rules of their own.
pub const TOOL: &[Field] =
    &[NAME, TITLE, DESCRIPTION, since(V2025_03_26, "annotations", Record(TOOL_ANNOTATIONS)), ICONS, META];

pub const RESOURCE: &[Field] = &[
    required("uri", STRING),
    NAME,
    TITLE,
    DESCRIPTION,
    MIME_TYPE,
    optional("size", Count),
    ANNOTATIONS,
    ICONS,
    META,
];

pub const TEMPLATE: &[Field] =
    &[required("uriTemplate", STRING), NAME, TITLE, DESCRIPTION, MIME_TYPE, ANNOTATIONS, ICONS, META];

const PROMPT_ARGUMENT: &[Field] = &[NAME, TITLE, DESCRIPTION, optional("required", BOOLEAN)];

pub const PROMPT: &[Field] =
    &[NAME, TITLE, DESCRIPTION, optional("arguments", ListOf(&Record(PROMPT_ARGUMENT))), ICONS, META];

pub const TEXT_BLOCK: &[Field] = &[required("text", STRING), ANNOTATIONS, META];

pub const MEDIA_BLOCK: &[Field] =
    &[required("data", STRING), required("mimeType", STRING), ANNOTATIONS, META];

pub const RESOURCE_BLOCK: &[Field] = &[required("resource", Shape::ResourceContents), ANNOTATIONS, META];

pub const RESOURCE_CONTENTS: &[Field] =
    &[required("uri", STRING), MIME_TYPE, optional("text", STRING), optional("blob", STRING), META];

pub const CONTENT: Shape = ListOf(&ContentBlock);

pub const READ_RESULT: &[Field] = &[required("contents", ListOf(&Shape::ResourceContents))];

const PROMPT_MESSAGE: &[Field] = &[required("role", ROLE), required("content", ContentBlock)];

pub const PROMPT_RESULT: &[Field] = &[DESCRIPTION, required("messages", ListOf(&Record(PROMPT_MESSAGE)))];

pub const COMPLETION: Shape =
    Record(&[required("values", ListOf(&STRING)), optional("total", Count), optional("hasMore", BOOLEAN)]);

const MESSAGE: Field = required("message", STRING);

pub const FORM_QUESTION: &[Field] =
    &[optional("mode", OneOf(&["form"])), MESSAGE, required("requestedSchema", OBJECT)];

pub const URL_QUESTION: &[Field] = &[MESSAGE, required("url", STRING)];

const SAMPLING_MESSAGE: &[Field] = &[required("role", ROLE), required("content", Shape::Objects)];

pub const SAMPLING_QUESTION: &[Field] = &[
    required("messages", ListOf(&Record(SAMPLING_MESSAGE))),
    required("maxTokens", Count),
    optional("systemPrompt", STRING),
    optional("includeContext", OneOf(&["none", "thisServer", "allServers"])),
    optional("temperature", Any(Type::Number)),
    optional("stopSequences", ListOf(&STRING)),
    optional("modelPreferences", OBJECT),
    optional("metadata", OBJECT),
    optional("tools", ListOf(&OBJECT)),
    optional("toolChoice", OBJECT),
];

pub const ELICITATION_ANSWER: &[Field] =
    &[required("action", OneOf(&["accept", "decline", "cancel"])), optional("content", OBJECT)];

pub const SAMPLING_ANSWER: &[Field] = &[
    required("role", ROLE),
    required("content", Shape::Objects),
    required("model", STRING),
    optional("stopReason", STRING),
];

const ROOT: &[Field] = &[required("uri", STRING), optional("name", STRING)];

pub const ROOTS_ANSWER: &[Field] = &[required("roots", ListOf(&Record(ROOT)))];
