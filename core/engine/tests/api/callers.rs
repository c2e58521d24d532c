//! What the Rust API lets depend on the caller: `visible`, scopes on methods, middleware and the audit sink.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use trunnion::{
    Client, Context, Error, Method, Next, Principal, Question, Response, Server, Tool, ToolResult,
};

use super::{server, text};

async fn connect(server: &Server, principal: Value) -> Client {
    Client::builder().options(json!({"principal": principal})).connect(server).await.unwrap()
}

#[tokio::test]
async fn a_visible_test_that_panics_hides_its_tool() {
    let server = server();
    let tool = Tool::new("guarded").visible(|caller| caller.unwrap().subject.as_deref() == Some("in"));
    server.add_tool(tool, |(), _| async { Ok("ran") }).unwrap();
    for (principal, is_shown) in
        [(json!({"subject": "in"}), true), (json!({"subject": "out"}), false), (Value::Null, false)]
    {
        let client = connect(&server, principal).await;
        assert_eq!(
            client.list_tools().await.unwrap()["tools"].as_array().unwrap().len(),
            usize::from(is_shown)
        );
        assert_eq!(client.call_tool("guarded", json!({})).await.is_ok(), is_shown);
    }
}

#[tokio::test]
async fn a_tool_that_is_replaced_during_its_visible_test_is_tested_anew() {
    /// Each test replaces its tool while `replacements` are left. The last one says `is_shown`.
    fn add(server: &Server, replacements: usize, is_shown: bool) {
        let own = server.clone();
        let tool = Tool::new("t").visible(move |_| {
            if replacements > 0 {
                own.remove_tool("t").unwrap();
                add(&own, replacements - 1, is_shown);
            }
            replacements > 0 || is_shown
        });
        server.add_tool(tool, |(), _| async { Ok(()) }).unwrap();
    }
    for (replacements, is_shown, is_served) in [(2, true, true), (2, false, false), (usize::MAX, true, false)]
    {
        let server = server();
        add(&server, replacements, is_shown);
        let answer = connect(&server, Value::Null).await.request("tools/call", json!({"name": "t"})).await;
        assert_eq!(answer.is_ok(), is_served);
    }
}

#[tokio::test]
async fn a_page_runs_only_the_visible_tests_that_it_needs() {
    const TOOLS: usize = 1000;
    for (tested_every, shown_every) in [(1, 1), (1, 3), (7, 2), (1, TOOLS)] {
        let server =
            Server::builder("test").configure(|config| config.protocol.page_size = 50).build().unwrap();
        let (runs, is_shown) =
            (Arc::new(AtomicUsize::new(0)), |n| n % tested_every != 0 || n % shown_every == 0);
        for n in 0..TOOLS {
            let (mut tool, runs, verdict) = (Tool::new(&n.to_string()), runs.clone(), is_shown(n));
            if n % tested_every == 0 {
                tool = tool.visible(move |_| {
                    runs.fetch_add(1, SeqCst);
                    verdict
                });
            }
            server.add_tool(tool, |(), _| async { Ok(()) }).unwrap();
        }
        let (client, mut params, mut pages) =
            (connect(&server, Value::Null).await, Some(json!({})), Vec::new());
        while let Some(next) = params {
            let page = client.request("tools/list", next).await.unwrap();
            let names = page["tools"].as_array().unwrap().iter().map(|tool| tool["name"].as_str().unwrap());
            pages.push(names.map(|name| name.parse().unwrap()).collect::<Vec<usize>>());
            params = page.get("nextCursor").map(|cursor| json!({"cursor": cursor}));
        }
        let shown: Vec<_> = (0..TOOLS).filter(|&n| is_shown(n)).collect();
        assert_eq!(pages, shown.chunks(50).collect::<Vec<_>>());
        assert!(runs.load(SeqCst) <= 2 * TOOLS / tested_every, "{runs:?}");
    }
}

#[tokio::test]
async fn a_hidden_method_is_refused_as_an_unknown_one_is() {
    let server = server();
    let client = connect(&server, json!({"subject": "user"})).await;
    let unknown = client.request("own/purge", json!({})).await.unwrap_err();
    server.add_method(Method::new("own/purge").scopes(["admin"]), |(), _| async { Ok(()) }).unwrap();
    assert_eq!(client.request("own/purge", json!({})).await, Err(unknown));
    let admin = connect(&server, json!({"subject": "user", "scopes": ["admin"]})).await;
    assert!(admin.request("own/purge", json!({})).await.is_ok());
}

#[tokio::test]
async fn middleware_wraps_each_entry_in_order_and_can_answer_itself() {
    let (server, seen) = (server(), Arc::new(Mutex::new(Vec::new())));
    let asks = |(), ctx: Context| async move { ctx.ask([Question::roots()]).await.map(|_| "answered") };
    server.add_tool(Tool::new("asks"), asks).unwrap();
    server.add_tool(Tool::new("fails"), |(), _| async { Err::<(), _>(Error::tool("failed")) }).unwrap();
    for name in ["outer", "inner"] {
        let seen = seen.clone();
        server.middleware(move |ctx, next: Next| {
            seen.lock().unwrap().push(name);
            async move {
                match next.run().await {
                    Err(_) if ctx.name() == "fails" => Ok(Response::new(name)),
                    outcome => outcome,
                }
            }
        });
    }
    let options = json!({"capabilities": {"roots": {}}});
    let client = Client::builder()
        .options(options)
        .answer(|_, _| async { Ok(json!({"roots": []})) })
        .connect(&server)
        .await
        .unwrap();
    assert_eq!(text(&client.call_tool("asks", json!({})).await.unwrap()), "answered");
    assert_eq!(*seen.lock().unwrap(), ["outer", "inner", "outer", "inner"]);
    assert_eq!(text(&client.call_tool("fails", json!({})).await.unwrap()), "inner");
}

#[tokio::test]
async fn an_error_that_a_handler_raised_is_not_audited_as_a_refusal() {
    let (server, events) = (server(), Arc::new(Mutex::new(Vec::new())));
    let sink = events.clone();
    server.set_audit_sink(move |event| sink.lock().unwrap().push(event));
    server
        .add_tool(Tool::new("acts"), |(), _| async { Err::<(), _>(Error::rpc(-32602, "too late")) })
        .unwrap();
    let client = connect(&server, json!({"subject": "user"})).await;
    for name in ["acts", "unknown"] {
        assert_eq!(client.call_tool(name, json!({})).await.unwrap_err().code, -32602);
    }
    drop(client);
    let events = events.lock().unwrap();
    let calls = events.iter().filter(|event| event["method"] == "tools/call" && event["subject"] == "user");
    assert_eq!(
        calls.map(|event| &event["phase"]).collect::<Vec<_>>(),
        ["request_received", "request_error", "request_received", "request_error"]
    );
}

#[tokio::test]
async fn with_a_verifier_the_test_client_needs_a_principal() {
    let server = server();
    server.set_token_verifier(|_, _| async { Ok(None) });
    let refusal = Client::connect(&server).await.err().unwrap();
    assert!(refusal.to_string().contains("give the client a principal"), "{refusal}");
    assert!(Client::builder().options(json!({"principal": {"tenant": "a"}})).connect(&server).await.is_err());
}

#[test]
fn a_scope_must_fit_in_a_challenge() {
    for tool in
        [Tool::new("t").scopes(["two words"]), Tool::new("t").scopes(["\""]), Tool::new("t").step_up(true)]
    {
        let refusal = server().add_tool(tool, |(), _| async { Ok(()) }).unwrap_err();
        assert!(refusal.to_string().contains("scopes"), "{refusal}");
    }
}

#[tokio::test]
async fn middleware_tells_a_question_from_a_failure() {
    let (server, seen) = (server(), Arc::new(Mutex::new(Vec::new())));
    server.add_tool(Tool::new("asks"), |(), ctx| async move { ctx.list_roots().await }).unwrap();
    server.add_tool(Tool::new("fails"), |(), _| async { Err::<(), _>(Error::tool("failed")) }).unwrap();
    server.add_tool(Tool::new("marks"), |(), _| async { Ok(ToolResult::new([]).error()) }).unwrap();
    let noted = seen.clone();
    server.middleware(move |_, next: Next| {
        let noted = noted.clone();
        async move {
            let outcome = next.run().await;
            noted.lock().unwrap().push(match &outcome {
                Ok(response) => format!("is_error: {}", response.is_error()),
                Err(error) if error.is_suspended() => "suspended".into(),
                Err(error) => error.to_string(),
            });
            outcome
        }
    });
    let builder = Client::builder().options(json!({"capabilities": {"roots": {}}}));
    let client = builder.answer(|_, _| async { Ok(json!({"roots": []})) }).connect(&server).await.unwrap();
    for name in ["asks", "fails", "marks"] {
        client.call_tool(name, json!({})).await.unwrap();
    }
    assert_eq!(*seen.lock().unwrap(), ["suspended", "is_error: false", "failed", "is_error: true"]);
}

#[tokio::test]
async fn a_verdict_is_completed_from_its_claims_and_never_keeps_the_token() {
    let server = server();
    server.add_tool(Tool::new("who"), |(), ctx| async move { Ok(json!(ctx.principal())) }).unwrap();
    server.set_token_verifier(|token, ctx| async move {
        let mut principal: Principal =
            serde_json::from_slice(ctx.headers().unwrap()["x-verdict"].as_bytes())?;
        principal.claims.insert("raw".into(), token.into());
        Ok(Some(principal))
    });
    let listener = server.listen("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/mcp", listener.address());
    for (verdict, owner) in [
        (json!({"clientId": "app", "claims": {"sub": "ada", "iss": "id"}}), Some(json!(["ada", "id"]))),
        (json!({"claims": {"sub": 17}}), Some(json!(["17", null]))),
        (
            json!({"subject": "own", "issuer": "own", "claims": {"sub": "ada", "iss": "id"}}),
            Some(json!(["own", "own"])),
        ),
        (json!({"clientId": "app", "claims": {"sub": ["ada"]}}), None),
    ] {
        let options = json!({"url": url, "token": "t0ken", "headers": {"x-verdict": verdict.to_string()}});
        let Ok(client) = Client::builder().options(options).dial().await else {
            assert_eq!(owner, None);
            continue;
        };
        let who = &client.call_tool("who", json!({})).await.unwrap()["structuredContent"];
        assert_eq!(
            (Some(json!([who["subject"], who["issuer"]])), &who["claims"]),
            (owner, &verdict["claims"])
        );
    }
}

#[test]
fn no_upstreams_secret_is_in_the_debug_text() {
    let oauth = json!({"client_secret": "s3cret", "private_key": "s3cret"});
    let upstream = json!({
        "url": "https://example.com/?key=s3cret", "token": "s3cret", "headers": {"a": "s3cret"}, "oauth": oauth,
        "command": ["s3cret"], "env": {"A": "s3cret"},
    });
    let config: trunnion::Config = serde_json::from_value(json!({"upstream": [upstream]})).unwrap();
    assert!(!format!("{config:?} {:?}", config.upstream[0].oauth).contains("s3cret"));
}
