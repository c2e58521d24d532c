//! The tower service, called as an application would.

use axum::body::{Body, to_bytes};
use http::{Request, StatusCode};
use serde_json::{Value, json};
use tower_service::Service as _;
use trunnion::{Context, Principal, Server, Service, SetupErrorKind, Tool};

use super::{server, text};

#[derive(Clone)]
struct Region(&'static str);

fn service() -> Service {
    let server = server();
    let describe = |(), ctx: Context| async move {
        let subject = ctx.principal().and_then(|caller| caller.subject.as_deref());
        Ok(format!("{subject:?} in {:?}", ctx.extension::<Region>().map(|region| region.0)))
    };
    server.add_tool(Tool::new("describe"), describe).unwrap();
    server.service().unwrap()
}

async fn call(service: &mut Service, attach: impl FnOnce(&mut http::Extensions)) -> (StatusCode, Value) {
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let body = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "describe", "_meta": meta}});
    let mut request = Request::post("http://localhost/any/path")
        .header("content-type", "application/json")
        .header("mcp-protocol-version", "2026-07-28")
        .header("mcp-method", "tools/call")
        .header("mcp-name", "describe")
        .body(body.to_string())
        .unwrap();
    attach(request.extensions_mut());
    let (head, body) = service.call(request).await.unwrap().into_parts();
    (head.status, serde_json::from_slice(&to_bytes(Body::new(body), usize::MAX).await.unwrap()).unwrap())
}

#[tokio::test]
async fn a_handler_sees_the_extensions_of_its_own_request() {
    let mut service = service();
    let (_, answer) =
        call(&mut service, |all| _ = (all.insert(Region("north")), all.insert(Principal::new("u-1")))).await;
    assert_eq!(text(&answer["result"]), r#"Some("u-1") in Some("north")"#);
    assert_eq!(text(&call(&mut service, |_| {}).await.1["result"]), "None in None");
}

#[tokio::test]
async fn a_principal_that_is_nobody_or_has_expired_is_not_taken_as_anonymous() {
    let mut expired = Principal::new("u-1");
    expired.expires_at = Some(1);
    for principal in [expired, Principal::default()] {
        assert_eq!(call(&mut service(), |all| _ = all.insert(principal)).await.0, StatusCode::UNAUTHORIZED);
    }
}

#[tokio::test]
async fn every_clone_of_a_closed_service_refuses() {
    let mut service = service();
    service.clone().close().await;
    service.close().await;
    assert_eq!(call(&mut service, |_| {}).await.0, StatusCode::SERVICE_UNAVAILABLE);
}

#[tokio::test]
async fn a_closed_service_opens_no_news_for_a_session_of_any_replica() {
    let folder = tempfile::TempDir::new().unwrap();
    let url = format!("sqlite:{}", folder.path().join("store.db").display());
    let replica = || Server::builder("test").configure(|own| own.store.url = Some(url.clone())).build();
    let [mut first, mut second] = [(); 2].map(|()| replica().unwrap().service().unwrap());
    let params = json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}});
    let greeting = Request::post("http://localhost/")
        .header("content-type", "application/json")
        .body(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}).to_string());
    let session = first.call(greeting.unwrap()).await.unwrap().headers()["mcp-session-id"].clone();
    for service in [&mut first, &mut second] {
        service.close().await;
        let news = Request::get("http://localhost/").header("mcp-session-id", &session).body(String::new());
        assert_eq!(service.call(news.unwrap()).await.unwrap().status(), StatusCode::SERVICE_UNAVAILABLE);
    }
}

#[test]
fn a_service_needs_a_runtime() {
    assert_eq!(server().service().err().map(|fault| fault.kind()), Some(SetupErrorKind::Io));
}
