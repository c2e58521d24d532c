//! JSON with comments, as the command writes it again for the engine.

#[path = "../../../core/gateway/src/files/jsonc.rs"]
mod jsonc;

use serde::de::IgnoredAny;
use serde_json::Value;

pub fn comments(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    assert!(!(jsonc::is_json(text) && jsonc::is_fragment(text)));
    let strict = serde_json::from_str::<Value>(text).ok().filter(Value::is_object);
    let Ok(root) = jsonc::parse(text) else { return assert_eq!(strict, None) };
    let mut writer = jsonc::Writer::new(text);
    writer.text.push('{');
    for member in &root.properties {
        writer.member(member);
        assert!(writer.text.matches('\n').count() + 1 >= jsonc::line_of(text, member));
    }
    let written = writer.text + "}";
    assert!(serde_json::from_str::<IgnoredAny>(&written).is_ok(), "{written}");
    assert!(written.matches('\n').count() <= text.matches('\n').count());
    assert!(strict.is_none_or(|strict| strict == serde_json::from_str::<Value>(&written).unwrap()));
}
