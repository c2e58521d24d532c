//! What the engine's parsers expect to find at the root of their crate. Instrumenting the whole engine would take long.
#![allow(dead_code)]

#[path = "../../../core/engine/src/principal.rs"]
pub mod principal;
#[path = "../../../core/engine/src/url.rs"]
pub mod url;

#[path = "../../../core/engine/src/config"]
pub mod config {
    mod http;
    mod seconds;

    pub(crate) use self::http::{Http, network};
}

pub mod auth {
    pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";
}

pub mod host {
    pub use trunnion_protocol::json;
}

pub mod system {
    use std::time::Duration;

    /// The clock stands still, so that a finding can be repeated.
    pub fn unix_time() -> Duration {
        Duration::from_secs(1000)
    }
}

pub mod store {
    #[derive(Debug, Clone, Copy)]
    pub struct Mark;

    impl Mark {
        pub fn of(_: &[&[u8]]) -> Self {
            unreachable!("no parser asks who owns a thing")
        }
    }
}

pub mod state {
    use std::cell::RefCell;
    use std::collections::HashMap;

    pub struct Token(String);

    /// When each spent token may be forgotten.
    #[derive(Default)]
    pub struct Vault(pub RefCell<HashMap<String, f64>>);

    impl Token {
        pub fn new(name: &str, _is_single_use: bool) -> Self {
            Self(name.into())
        }
    }

    impl Vault {
        pub async fn spend(&self, token: &Token, expires: f64) -> Result<bool, ()> {
            Ok(self.0.borrow_mut().insert(token.0.clone(), expires).is_none())
        }
    }
}
