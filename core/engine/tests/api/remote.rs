//! What only Rust has of the remote client: futures that are dropped, and a runtime of the user's.

use serde_json::json;
use trunnion::{Client, ClientError, Context, Listener, Question, SetupErrorKind, Tool};

use super::lifecycle::add_endless;
use super::{server, text};

const ERAS: [&str; 2] = ["2026-07-28", "2025-11-25"];

fn url(listener: &Listener) -> String {
    format!("http://{}/mcp", listener.address())
}

#[tokio::test(flavor = "multi_thread")]
async fn dropping_a_request_reaches_the_handler_even_if_the_client_goes_too() {
    let server = server();
    let mut reasons = add_endless(&server, Tool::new("endless"));
    let listener = server.listen("127.0.0.1:0").await.unwrap();
    for (revision, drops_client) in ERAS.into_iter().flat_map(|era| [(era, false), (era, true)]) {
        let options = json!({"url": url(&listener), "protocolVersion": revision, "logLevel": "error"});
        let client = Client::builder().options(options).dial().await.unwrap();
        tokio::select! {
            answer = client.call_tool("endless", json!({})) => panic!("{answer:?}"),
            started = client.next_notification() => assert_eq!(started.unwrap()["params"]["data"], "started"),
        }
        let _kept = (!drops_client).then_some(client);
        assert!(reasons.recv().await.is_some());
    }
}

#[tokio::test]
async fn questions_are_answered_in_both_eras() {
    let server = server();
    let ask = |(), ctx: Context| async move { Ok(ctx.ask([Question::roots()]).await?[0].to_string()) };
    server.add_tool(Tool::new("ask"), ask).unwrap();
    let listener = server.listen("127.0.0.1:0").await.unwrap();
    for revision in ERAS {
        let options =
            json!({"url": url(&listener), "protocolVersion": revision, "capabilities": {"roots": {}}});
        let answer = |method, _| async move { Ok(json!({"roots": [{"uri": format!("file:///{method}")}]})) };
        let client = Client::builder().options(options).answer(answer).dial().await.unwrap();
        assert_eq!(client.protocol_version(), revision);
        assert!(text(&client.call_tool("ask", json!({})).await.unwrap()).contains("file:///roots/list"));
        client.close().await;
    }
}

#[tokio::test]
async fn bad_options_are_named() {
    for (options, fault) in [
        (json!({}), "command must be given, or else url"),
        (json!({"command": ["true"], "token": "t"}), "token must be left out"),
        (json!({"command": ["true"], "principal": {}}), "unknown key \"principal\""),
        (json!({"command": ["true"], "messageBytes": 0}), "messageBytes must be"),
    ] {
        let error = Client::builder().options(options).dial().await.err().unwrap();
        assert_eq!(error.kind(), SetupErrorKind::Config);
        assert!(error.to_string().contains(fault), "{error}");
    }
}

#[tokio::test]
async fn waiting_for_news_fails_when_the_server_is_gone() {
    for revision in ERAS {
        let server = server();
        server.add_tool(Tool::new("any"), |(), _| async { Ok(()) }).unwrap();
        let listener = server.listen("127.0.0.1:0").await.unwrap();
        let options = json!({"url": url(&listener), "protocolVersion": revision});
        let client = Client::builder().options(options).dial().await.unwrap();
        client.watch(&[]).await.unwrap();
        listener.close().await;
        let fault = loop {
            if let Err(fault) = client.next_notification().await {
                break fault;
            }
        };
        assert_eq!(fault.code, ClientError::CONNECTION_FAILED, "{fault}");
    }
}

#[tokio::test]
async fn waiting_for_news_fails_when_the_program_has_ended() {
    let result = json!({"protocolVersion": ERAS[1], "capabilities": {}, "serverInfo": {"name": "brief", "version": "1"}});
    let reply = json!({"jsonrpc": "2.0", "id": 1, "result": result}).to_string();
    let command = json!(["sh", "-c", r#"read request; echo "$0"; read initialized"#, reply]);
    let options = json!({"command": command, "protocolVersion": ERAS[1]});
    let client = Client::builder().options(options).dial().await.unwrap();
    assert_eq!(client.next_notification().await.unwrap_err().code, ClientError::CONNECTION_FAILED);
}
