//! Runs the target that `FUZZ_TARGET` names: under libFuzzer, or else once on each file that is given.
#![cfg_attr(feature = "libfuzzer", no_main)]

// For the command's files, which name the engine.
extern crate self as trunnion;

mod credentials;
mod files;
mod headers;
mod json;
mod senders;
mod streams;
mod surroundings;
mod tokens;

use std::sync::LazyLock;

use self::surroundings::{auth, config, host, principal, state, store, system, url};

/// It panics if an input breaks a rule.
type Target = fn(&[u8]);

const TARGETS: [(&str, Target); 10] = [
    ("json", json::values),
    ("messages", json::messages),
    ("lines", streams::lines),
    ("events", streams::events),
    ("headers", headers::headers),
    ("tokens", tokens::sealed),
    ("cursors", tokens::cursors),
    ("envelopes", tokens::envelopes),
    ("credentials", credentials::credentials),
    // These are small enough to share their time.
    ("sundries", |input| {
        senders::senders(input);
        files::comments(input);
    }),
];

static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let wanted = std::env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|(name, _)| *name == wanted).expect("FUZZ_TARGET must name a file of seeds/").1
});

#[cfg(feature = "libfuzzer")]
libfuzzer_sys::fuzz_target!(|input: &[u8]| CHOSEN(input));

#[cfg(not(feature = "libfuzzer"))]
fn main() -> std::io::Result<()> {
    std::env::args_os().skip(1).try_for_each(|path| std::fs::read(path).map(|input| CHOSEN(&input)))
}

#[test]
fn the_seeds_and_all_their_beginnings_keep_the_rules() {
    for (name, target) in TARGETS {
        let seeds = std::fs::read_to_string(format!("{}/seeds/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap();
        for seed in seeds.lines().map(|line| line.replace('¶', "\n")) {
            (0..=seed.len()).for_each(|end| target(&seed.as_bytes()[..end]));
        }
    }
}
