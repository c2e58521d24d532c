//! `trunnion check`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use serde_json::json;
use trunnion::config::Upstream;
use trunnion::host;

use crate::failure::{Result, Status, usage};
use crate::files::{Files, operators_file};
use crate::output;

pub const EXAMPLES: &str = "\
Examples:
  trunnion check gateway.toml
  trunnion check --json claude_desktop_config.json policy.toml

It starts, binds, connects to and creates nothing. The exit status is 2 if there is an error.";

#[derive(clap::Args)]
pub struct Arguments {
    /// TOML, JSON or mcpServers files. Each is laid over the one before, and TRUNNION_CONFIG over all
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Check for serving on stdio, and not on HTTP
    #[arg(long)]
    stdio: bool,
    /// Print an object with "ok", "errors", "warnings" and "upstreams"
    #[arg(long)]
    json: bool,
}

#[derive(Default)]
struct Findings {
    errors: Vec<String>,
    warnings: Vec<String>,
    upstreams: Vec<String>,
}

pub fn run(Arguments { files, stdio, json }: Arguments) -> Result {
    if files.is_empty() && operators_file().is_none() {
        return Err(usage("name a file, here or in TRUNNION_CONFIG"));
    }
    let mut found = Findings::default();
    if let Err(failure) = found.examine(&files, stdio) {
        found.errors.push(failure.message);
    }
    let Findings { errors, warnings, upstreams } = found;
    if json {
        let all =
            json!({"ok": errors.is_empty(), "errors": errors, "warnings": warnings, "upstreams": upstreams});
        output::print(&output::json_line(&all.to_string()))?;
    } else {
        warnings.iter().for_each(|warning| output::warn(warning));
        errors.iter().for_each(|error| output::tell(&format!("trunnion: {error}")));
        match (&errors[..], &upstreams[..]) {
            ([], []) => output::print("ok\n")?,
            ([], names) => output::print(&format!("ok; upstreams: {}\n", names.join(", ")))?,
            _ => {}
        }
    }
    if errors.is_empty() { Ok(()) } else { Err(Status::Usage.saying("")) }
}

impl Findings {
    fn examine(&mut self, paths: &[PathBuf], on_stdio: bool) -> Result {
        let files = Files::with_operators(paths, &|_| true)?;
        self.warnings.clone_from(&files.warnings);
        let config = files.load()?;
        let (logged, log) = mpsc::channel();
        host::set_logger(Some(Arc::new(move |_, message| _ = logged.send(message.to_owned()))));
        self.errors = host::check_config(&config, on_stdio && config.http.listen.is_none());
        host::flush_log();
        for warning in log.try_iter() {
            if !self.warnings.contains(&warning) {
                self.warnings.push(warning);
            }
        }
        if files.has_server_table && config.upstream.is_empty() {
            self.errors.push("the gateway needs at least one upstream".into());
        }
        for upstream in &config.upstream {
            self.upstreams.push(upstream.name.clone());
            self.errors
                .extend(unstartable(upstream).map(|fault| format!("upstream {:?}: {fault}", upstream.name)));
        }
        if config.audit.path.as_deref().is_some_and(Path::is_dir) {
            self.warnings.push("audit.path: it is a folder, so events would be lost".into());
        }
        let folder = config.audit.path.as_deref().and_then(Path::parent);
        if let Some(folder) = folder.filter(|folder| !Path::new(".").join(folder).is_dir()) {
            self.warnings.push(format!(
                "audit.path: there is no folder {}, so events would be lost",
                folder.display()
            ));
        }
        Ok(())
    }
}

/// Looks for the program as the system would: in the upstream's own `PATH`, and from its own folder.
fn unstartable(upstream: &Upstream) -> Option<String> {
    let (program, folder) = (upstream.command.first()?, upstream.cwd.as_deref().unwrap_or(Path::new(".")));
    if !folder.is_dir() {
        return Some(format!("its cwd {} is no folder", folder.display()));
    }
    let search = match upstream.env.get("PATH") {
        Some(own) if !program.contains('/') => Some(host::read_secret(own).ok()?.into()),
        _ => std::env::var_os("PATH"),
    };
    let is_found = host::find_program(program, search.as_deref(), folder).is_some();
    (!is_found).then(|| format!("its command {program:?} is not found, or cannot be run"))
}
