//! `echo`, as the README teaches it: `(--stdio | --http PORT) [--tools N] [--workload NAME]`.

mod orders;

use schemars::JsonSchema;
use serde::Deserialize;
use trunnion::{Context, Elicited, Json, Server, Tool};

const REPORTS: u32 = 100;

#[derive(Deserialize, JsonSchema)]
struct Echo {
    text: String,
}

#[derive(Deserialize, JsonSchema)]
struct Person {
    name: String,
}

async fn invoice(arguments: orders::Arguments, _: Context) -> trunnion::Result<Json<orders::Invoice>> {
    Ok(Json(orders::invoice(arguments)))
}

async fn count(Echo { text }: Echo, ctx: Context) -> trunnion::Result<String> {
    for done in 1..=REPORTS {
        ctx.report_progress(done.into(), Some(REPORTS.into()), None);
    }
    Ok(text)
}

async fn greet(Echo { text }: Echo, ctx: Context) -> trunnion::Result<String> {
    match ctx.elicit("What is your name?").await? {
        Elicited::Accept(Person { name }) => Ok(format!("{text} {name}")),
        _ => Ok(text),
    }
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
    match option("--workload").as_deref() {
        Some("nested") => server.add_tool(Tool::new("invoice"), invoice)?,
        Some("progress") => server.add_tool(Tool::new("count"), count)?,
        Some("question") => server.add_tool(Tool::new("greet"), greet)?,
        _ => {}
    }
    match option("--http") {
        Some(port) => server.run_http(format!("127.0.0.1:{port}")).await?,
        None => server.run_stdio().await?,
    }
    Ok(())
}
