//! `echo` alone, as the README teaches it: `(--stdio | --http PORT) [--tools N]`.

use schemars::JsonSchema;
use serde::Deserialize;
use trunnion::{Context, Server, Tool};

#[derive(Deserialize, JsonSchema)]
struct Echo {
    text: String,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let option = |name: &str| std::env::args().skip_while(|argument| argument != name).nth(1);
    let extra_tools: usize = option("--tools").map_or(Ok(0), |count| count.parse())?;
    let server = Server::builder("bench").build()?;
    for name in std::iter::once("echo".to_owned()).chain((0..extra_tools).map(|n| format!("tool_{n}"))) {
        let tool = Tool::new(&name).description("Returns the text.");
        server.add_tool(tool, |args: Echo, _: Context| async move { Ok(args.text) })?;
    }
    match option("--http") {
        Some(port) => server.run_http(format!("127.0.0.1:{port}")).await?,
        None => server.run_stdio().await?,
    }
    Ok(())
}
