//! The JSON scan against `serde_json`, and all that reads what it has let through.

use serde::de::IgnoredAny;
use serde_json::Value;
use trunnion_protocol::input::Question;
use trunnion_protocol::json::{self, IdFinder, MAX_DEPTH, Raw, ScanError, Type, scan};
use trunnion_protocol::message::{self, IdKey, Message};
use trunnion_protocol::method::Method;
use trunnion_protocol::params::Params;
use trunnion_protocol::revision::Revision;
use trunnion_protocol::{outgoing, shapes};

/// Up to this size, no member is too long for the finder of ids.
const FINDER_BYTES: usize = 1024;

pub fn values(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    assert_eq!(json::quoted(text), Value::from(text).to_string());
    let is_json = serde_json::from_str::<IgnoredAny>(text).is_ok();
    let value = match scan(text, MAX_DEPTH) {
        Ok(value) => value,
        Err(ScanError::TooDeep { .. }) => return,
        Err(fault) => return assert_eq!(is_json, matches!(fault, ScanError::DuplicateKey(_))),
    };
    assert!(is_json);
    if let Ok(tree) = serde_json::from_str::<Value>(text) {
        assert_eq!(rebuild(value), tree);
        assert_eq!(serde_json::from_str::<Value>(&json::line_safe(text.into())).unwrap(), tree);
    }
    let copies = [json::respell_integers(value), json::for_validator(value).into_owned()];
    for copy in copies.into_iter().chain(json::with_visible_fractions(value)) {
        assert!(matches!(scan(&copy, MAX_DEPTH), Ok(_) | Err(ScanError::DuplicateKey(_))), "{copy}");
        assert_eq!(json::measure(Raw::scanned(&copy)), json::measure(value));
    }
    // Python spells a number that is too large for a double as a word that JSON lacks.
    let canonical = json::canonical(value);
    if !canonical.contains("Infinity") {
        assert_eq!(json::canonical(scan(&canonical, MAX_DEPTH).unwrap()), canonical);
    }
    if input.len() <= FINDER_BYTES {
        let mut finder = IdFinder::default();
        finder.feed(input);
        assert_eq!(finder.id(), value.get("id").filter(|id| id.is_request_id()).map(Raw::text));
    }
}

fn rebuild(value: Raw<'_>) -> Value {
    match value.kind() {
        Type::Object => value.members().map(|(key, value)| (key, rebuild(value))).collect(),
        Type::Array => value.items().map(rebuild).collect(),
        Type::String => value.as_str().unwrap().into(),
        _ => serde_json::from_str(value.text()).unwrap(),
    }
}

/// Whatever is written in answer is one line of JSON.
pub fn messages(input: &[u8]) {
    let assert_line =
        |text: &str| assert!(scan(text, MAX_DEPTH).is_ok() && !text.contains(['\r', '\n']), "{text}");
    let read = message::check(input, 100).and_then(|value| {
        _ = Question::read(value);
        for revision in Revision::NEWEST_FIRST {
            let mut copy = String::new();
            if shapes::CONTENT.copy(&mut copy, value, revision).is_ok() {
                assert_line(&json::line_safe(copy));
            }
        }
        Message::read(value)
    });
    match read {
        Err(refusal) => assert_line(&outgoing::error(refusal.id.as_deref(), &refusal.error, None).text),
        Ok(Message::Request(request)) => {
            assert!(IdKey::of(request.id).is_some());
            let (params, method) = (Params::read(request.params), Method::parse(&request.method));
            let refusals =
                [params.metadata().err(), params.check(method, true).err(), params.arguments(true).err()];
            for refusal in refusals.iter().flatten() {
                assert_line(&outgoing::error(Some(request.id.text()), refusal, None).text);
            }
        }
        Ok(_) => {}
    }
}
