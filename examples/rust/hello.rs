use trunnion::{Context, Server, SetupError, Tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Add {
    a: i32,
    b: i32,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), SetupError> {
    let server = Server::builder("hello").build()?;
    let add = Tool::new("add").description("Add two integers.");
    server.add_tool(add, |Add { a, b }, _: Context| async move { Ok(i64::from(a) + i64::from(b)) })?;
    server.run_stdio().await
}
