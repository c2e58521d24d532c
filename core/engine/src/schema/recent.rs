//! Schemas that come with each use, as those of questions do, and are nearly always the same few.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use trunnion_protocol::json::Raw;

use super::Schema;

const MAX_KEPT: usize = 128;
const MAX_KEPT_BYTES: usize = 8 << 10;

/// By their text. It starts afresh when it is full.
static KEPT: Mutex<BTreeMap<Box<str>, Arc<Schema>>> = Mutex::new(BTreeMap::new());

impl Schema {
    /// As `new`, but a schema that was seen lately is neither checked nor compiled again.
    pub fn recent(schema: Raw<'_>) -> Result<Arc<Self>, String> {
        if let Some(known) = KEPT.lock().get(schema.text()) {
            return Ok(known.clone());
        }
        let checked = Arc::new(Self::new(schema)?.0);
        if schema.text().len() <= MAX_KEPT_BYTES {
            let mut kept = KEPT.lock();
            if kept.len() == MAX_KEPT {
                kept.clear();
            }
            kept.insert(schema.text().into(), checked.clone());
        }
        Ok(checked)
    }
}

#[test]
fn each_schema_keeps_its_own_verdict_however_many_come() {
    for least in (0..3 * MAX_KEPT).chain(0..3) {
        let schema = Schema::recent(Raw::scanned(&format!(r#"{{"minimum":{least}}}"#))).unwrap();
        assert_eq!(schema.check(Raw::scanned("1")).is_ok(), least <= 1);
        assert!(KEPT.lock().len() <= MAX_KEPT);
    }
    assert!((0..2).all(|_| Schema::recent(Raw::scanned(r#"{"minimum":"1"}"#)).is_err()));
}
