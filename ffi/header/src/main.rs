//! Writes the C header to the path given, or to `include/trunnion.h`.

use std::error::Error;
use std::fs;
use std::path::Path;

/// The header's headings, each with the modules whose functions follow it.
const SECTIONS: [(&str, &[&str]); 12] = [
    ("Servers", &["server/mod"]),
    ("Serving", &["server/serving"]),
    ("Definitions", &["server/catalog"]),
    ("Authorization and sealing", &["server/access", "server/sealing"]),
    ("The audit trail and the log", &["observers"]),
    ("Calls: arguments and context", &["call/arguments", "call/context"]),
    ("Calls: answering", &["call/results", "call/mod"]),
    ("Calls: questions and steps", &["call/questions", "call/reading"]),
    ("Calls: tasks and handles", &["call/tasks", "call/handles"]),
    ("Clients", &["client/connecting", "client/mod", "client/answering"]),
    ("Strings and JSON", &["boundary/text", "json"]),
    ("Errors and versions", &["boundary/error", "boundary/status", "lib"]),
];

fn main() -> Result<(), Box<dyn Error>> {
    let ffi = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let output = std::env::args_os().nth(1).map_or_else(|| ffi.join("../include/trunnion.h"), Into::into);
    let config = cbindgen::Config::from_file(ffi.join("cbindgen.toml"))?;
    let builder = cbindgen::Builder::new().with_config(config).with_src(ffi.join("src/lib.rs"));
    let mut header = Vec::new();
    builder.generate()?.write(&mut header);
    // Rust shares these handles by `&`, which cbindgen spells `const`. To C, their functions change them.
    let handles = ["server", "call", "client", "question"];
    let header = handles.iter().fold(String::from_utf8(header)?, |header, handle| {
        header.replace(&format!("const trunnion_{handle} *"), &format!("trunnion_{handle} *"))
    });
    // With a tag, the one struct can be declared ahead.
    let header = header.replace("typedef struct {", "typedef struct trunnion_str {");
    Ok(fs::write(output, arrange(&header, &ffi.join("src"))?)?)
}

/// Puts the functions under their headings.
fn arrange(header: &str, sources: &Path) -> Result<String, Box<dyn Error>> {
    let mut paragraphs: Vec<String> = header.split("\n\n").map(Into::into).collect();
    let first = paragraphs.iter().position(|text| function_in(text).is_some()).ok_or("no functions")?;
    let mut functions: Vec<_> = paragraphs.extract_if(.., |text| function_in(text).is_some()).collect();
    let mut arranged = Vec::new();
    for (heading, modules) in SECTIONS {
        arranged.push(heading_line(heading));
        for module in modules {
            let source = fs::read_to_string(sources.join(format!("{module}.rs")))?;
            let is_here = |name: &str| source.contains(&format!("fn {name}("));
            arranged.extend(functions.extract_if(.., |text| function_in(text).is_some_and(is_here)));
        }
    }
    if let Some(stray) = functions.first() {
        return Err(format!("SECTIONS lacks the module of:\n{stray}").into());
    }
    paragraphs.splice(first..first, arranged);
    Ok(paragraphs.join("\n\n"))
}

fn heading_line(heading: &str) -> String {
    format!("// {:=<107}", format!("==== {heading} "))
}

/// The name of the function that a paragraph of the header declares.
fn function_in(paragraph: &str) -> Option<&str> {
    let code = paragraph.lines().find(|line| !line.starts_with("//"))?;
    let name = code.split_once('(')?.0.rsplit([' ', '*']).next()?;
    name.starts_with("trunnion_").then_some(name)
}
