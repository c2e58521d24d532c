//! The host's codec and principal hook, and handles.

use std::time::Duration;

use serde_json::{Value, json};
use trunnion::{Client, ClientError, Context, Error, HandleOptions, InputRequired, Server, Tool};

use super::{server, text};

/// A server with an exclusive tool that needs one round, and a client that takes rounds by hand.
async fn by_hand(server: &Server) -> Client {
    let resume = |(), ctx: Context| async move {
        ctx.request_state().ok_or(Error::input_required(InputRequired::new().state("kept")))
    };
    server.add_tool(Tool::new("resume").exclusive(true), resume).unwrap();
    Client::builder().options(json!({"manualRounds": true})).connect(server).await.unwrap()
}

async fn resume(client: &Client, who: Value, state: &Value) -> Result<Value, ClientError> {
    client
        .request("tools/call", json!({"name": "resume", "requestState": state, "_meta": {"who": who}}))
        .await
}

fn identify_by_meta(server: &Server) {
    server.set_state_principal(|ctx| async move { Ok(serde_json::from_value(ctx.meta()["who"].take())?) });
}

fn assert_refused(answer: Result<Value, ClientError>) {
    let error = answer.unwrap_err();
    let fixed = (-32602, "Invalid or expired requestState", Some(json!({"reason": "invalid_request_state"})));
    assert_eq!((error.code, &*error.message, error.data), fixed);
}

#[tokio::test]
async fn state_is_bound_to_whom_the_hook_names() {
    let server = server();
    identify_by_meta(&server);
    let client = by_hand(&server).await;
    let token = resume(&client, json!("ada"), &Value::Null).await.unwrap()["requestState"].take();
    for other in [json!("bob"), Value::Null, json!(["fails"])] {
        assert_refused(resume(&client, other, &token).await);
    }
    assert_eq!(text(&resume(&client, json!("ada"), &token).await.unwrap()), "kept");
    let unsealed = resume(&client, json!(["fails"]), &Value::Null).await.unwrap_err();
    assert_eq!((unsealed.code, &*unsealed.message, unsealed.data), (-32603, "Internal error", None));
    assert!(server.calls().is_empty());
}

#[tokio::test]
async fn a_codec_replaces_the_encryption_but_not_the_claims() {
    let limit = |config: &mut trunnion::Config| config.limits.request_timeout = Duration::from_secs(2);
    let server = Server::builder("test").configure(limit).build().unwrap();
    let unseal = |token: String| async move {
        if token == "hang" {
            std::future::pending::<()>().await;
        }
        token.strip_prefix("mine:").map(str::to_owned).ok_or(Error::tool("not mine"))
    };
    server.set_state_codec(|claims| async move { Ok(format!("mine:{claims}")) }, unseal).unwrap();
    let client = by_hand(&server).await;
    let token = resume(&client, Value::Null, &Value::Null).await.unwrap()["requestState"].take();
    assert_eq!(text(&resume(&client, Value::Null, &token).await.unwrap()), "kept");
    let other_target = token.as_str().unwrap().replace(r#""t":"resume""#, r#""t":"other""#);
    for bad in ["foreign", "mine:{", "hang", &other_target] {
        assert_refused(resume(&client, Value::Null, &json!(bad)).await);
    }

    server.set_state_codec(|_| async { Err(Error::tool("no key")) }, unseal).unwrap();
    assert_eq!(resume(&client, Value::Null, &Value::Null).await.unwrap_err().message, "Internal error");
}

#[tokio::test]
async fn handles_and_their_revocation_belong_to_one_principal() {
    let server = server();
    identify_by_meta(&server);
    let work = |args: Value, ctx: Context| async move {
        let handles = ctx.handles();
        match args["do"].as_str().unwrap() {
            "seal" => handles.seal("cart", &"apples").await,
            "brief" => {
                handles.seal_with("cart", &"apples", HandleOptions::default().ttl(Duration::ZERO)).await
            }
            "revoke" => handles.revoke("cart").await.map(|()| String::new()),
            handle => handles.open("cart", handle).await,
        }
    };
    server.add_tool(Tool::new("cart"), work).unwrap();
    let client = Client::connect(&server).await.unwrap();
    let call = async |who: &str, what: &str| {
        let params = json!({"name": "cart", "arguments": {"do": what}, "_meta": {"who": who}});
        let result = client.request("tools/call", params).await.unwrap();
        (result["isError"] == false).then(|| text(&result).to_owned())
    };
    let (handle, brief) = (call("ada", "seal").await.unwrap(), call("ada", "brief").await.unwrap());
    assert_eq!((call("bob", &handle).await, call("ada", &brief).await), (None, None));
    call("bob", "revoke").await.unwrap();
    assert_eq!(call("ada", &handle).await.as_deref(), Some("apples"));
    call("ada", "revoke").await.unwrap();
    assert_eq!(call("ada", &handle).await, None);
}

#[test]
fn shared_secrets_need_an_audience() {
    let build = |name: &str| {
        Server::builder(name).configure(|config| config.state.secrets = vec!["s".repeat(32)]).build()
    };
    assert!(build("").err().unwrap().to_string().contains("name"));
    assert!(build(&trunnion::Config::default().name).err().unwrap().to_string().contains("state.audience"));
    assert!(build("named").is_ok());
}
