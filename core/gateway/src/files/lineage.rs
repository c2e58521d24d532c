//! Keeping a gateway from starting itself for ever, however its entry is wrapped.
//!
//! The processes of an `mcpServers` file are told which such files the gateways above them serve.

use std::path::Path;

use trunnion::host::file_identity;

pub const VARIABLE: &str = "TRUNNION_LINEAGE";

/// The variable's value for the processes that `file` names, or `None` if this process is one of them.
pub fn with(file: &Path) -> Option<String> {
    let (above, own) = (std::env::var(VARIABLE).unwrap_or_default(), identity(file).unwrap_or_default());
    let mut marks: Vec<_> = above.split_whitespace().collect();
    (!marks.contains(&&*own)).then(|| {
        marks.push(&own);
        marks.join(" ")
    })
}

pub fn is_same_file(one: &Path, other: &Path) -> bool {
    identity(one).is_some_and(|one| Some(one) == identity(other))
}

fn identity(file: &Path) -> Option<String> {
    file_identity(file).ok().map(|(device, number)| format!("{device}:{number}"))
}
