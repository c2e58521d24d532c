//! `trunnion keygen`.

use std::io::Write as _;
use std::path::{Path, PathBuf};

use serde_json::json;
use trunnion::host::{new_ed25519, new_secret, private_file};

use crate::failure::{Result, usage};
use crate::output;

pub const EXAMPLES: &str = "\
Examples:
  export KEY=$(trunnion keygen)
  trunnion keygen ed25519 --out agent.key > agent.pub";

#[derive(clap::Args)]
pub struct Arguments {
    /// What to make
    #[arg(value_enum, default_value = "secret")]
    kind: Kind,
    /// Write the secret or the private key to a new file that only you can read, and do not print it
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print an object with "secret", or with "privateKey" and "publicKey"
    #[arg(long)]
    json: bool,
}

#[derive(Clone, clap::ValueEnum)]
enum Kind {
    /// 256 random bits, for state.secrets, a static token or HS256 envelopes
    Secret,
    /// A pair of keys for envelopes
    Ed25519,
}

pub fn run(Arguments { kind, out, json }: Arguments) -> Result {
    let mut keys = match kind {
        Kind::Secret => vec![("secret", new_secret())],
        Kind::Ed25519 => {
            let (private, public) = new_ed25519();
            vec![("privateKey", private), ("publicKey", public)]
        }
    };
    if let Some(path) = out {
        save(&path, &keys.remove(0).1).map_err(|fault| usage(format!("{}: {fault}", path.display())))?;
    }
    output::print(&match &keys[..] {
        _ if json => json!(keys.into_iter().collect::<std::collections::BTreeMap<_, _>>()).to_string() + "\n",
        [(_, private), (_, public)] => format!("private: {private}\npublic: {public}\n"),
        [(_, only)] => format!("{only}\n"),
        _ => String::new(),
    })
}

/// Never replaces a file, whose key may be in use.
fn save(path: &Path, key: &str) -> std::io::Result<()> {
    let mut file = private_file().write(true).create_new(true).open(path)?;
    writeln!(file, "{key}").and_then(|()| file.sync_all()).inspect_err(|_| _ = std::fs::remove_file(path))
}
