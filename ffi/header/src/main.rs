//! Writes the C header to the path given, or to `include/trunnion.h`.

use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    let ffi = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let output = std::env::args_os().nth(1).map_or_else(|| ffi.join("../include/trunnion.h"), Into::into);
    let config = cbindgen::Config::from_file(ffi.join("cbindgen.toml"))?;
    let builder = cbindgen::Builder::new().with_config(config).with_src(ffi.join("src/lib.rs"));
    let mut header = Vec::new();
    builder.generate()?.write(&mut header);
    // Rust shares these handles by `&`, which cbindgen spells `const`. To C, their functions change them.
    let header = ["server", "call", "client"].iter().fold(String::from_utf8(header)?, |header, handle| {
        header.replace(&format!("const trunnion_{handle} *"), &format!("trunnion_{handle} *"))
    });
    Ok(std::fs::write(output, header)?)
}
