//! The parts of the engine that the command and the bindings use without a server.

use trunnion_protocol::json;

use super::serving;
use crate::config::{self, Config};
use crate::error::SetupError;

/// Lays each TOML or JSON text over `base` in turn, and checks the outcome. Upstreams add up, and all else is replaced
/// key by key. Each text comes after what its errors call it. `TRUNNION_CONFIG` is not looked at.
pub fn load_config<'t>(
    base: Config,
    layers: impl IntoIterator<Item = (&'t str, &'t str)>,
) -> Result<Config, SetupError> {
    config::layered(base, layers)
}

/// The text of an option that may be `env:NAME`, `file:PATH` or `base64:DATA`. An error follows the option's name.
pub fn read_secret(option: &str) -> Result<String, String> {
    String::from_utf8(config::secret::read(option)?).map_err(|_| "is not UTF-8".into())
}

/// Text with 256 random bits, for `state.secrets`, a static token or HS256.
pub fn new_secret() -> String {
    crate::envelope::new_secret()
}

/// A private key for envelopes, and its public one.
pub fn new_ed25519() -> (String, String) {
    crate::envelope::new_ed25519()
}

/// A runtime such as the engine's own, for this many `io_threads`.
pub fn new_runtime(threads: usize) -> Result<tokio::runtime::Runtime, SetupError> {
    serving::new_runtime(threads)
}

/// The known name that `name` is most likely a misspelling of.
pub fn nearest_name<'k>(name: &str, known: impl IntoIterator<Item = &'k str>) -> Option<&'k str> {
    crate::error::nearest(name, known)
}

/// Says how `value` fails a JSON Schema. A schema that cannot be used refuses nothing.
pub fn check_value(schema: json::Raw<'_>, value: json::Raw<'_>) -> Result<(), String> {
    let Ok(schema) = crate::schema::Schema::recent(schema) else { return Ok(()) };
    schema.check(value).map_err(|problems| crate::text::join(problems.iter().map(|one| &one.message), "; "))
}

/// Writes to the server's log, for a failure in a binding that belongs to no call.
pub fn log_error(message: &str) {
    crate::log::error(message);
}
