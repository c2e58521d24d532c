//! Progress, cancellation, timeouts, exclusive tools and stopping.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use tokio::sync::{Semaphore, mpsc};
use trunnion::{CallState, CancelReason, Client, Context, Level, Resource, Server, SetupErrorKind, Tool};

use super::{server, text};

async fn until(condition: impl Fn() -> bool) {
    while !condition() {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
}

/// Calls a tool over HTTP, and gives the whole response.
async fn post(address: SocketAddr, tool: &str) -> String {
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    let body =
        json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "_meta": meta}})
            .to_string();
    let request = format!(
        "POST /mcp HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Type: application/json\r\nX-Name: Ada\r\n\
         MCP-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: {tool}\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let (mut socket, mut response) = (tokio::net::TcpStream::connect(address).await.unwrap(), String::new());
    socket.write_all(request.as_bytes()).await.unwrap();
    socket.read_to_string(&mut response).await.unwrap();
    response
}

/// Adds `tool`, which logs when it has started and reports why it was cancelled.
pub fn add_endless(server: &Server, tool: Tool) -> mpsc::UnboundedReceiver<CancelReason> {
    let (sender, reasons) = mpsc::unbounded_channel();
    let handler = move |(), ctx: Context| {
        let sender = sender.clone();
        async move {
            ctx.error("started");
            Ok(sender.send(ctx.cancelled().await)?)
        }
    };
    server.add_tool(tool, handler).unwrap();
    reasons
}

#[tokio::test]
async fn the_handler_is_told_which_reports_were_sent() {
    let server = server();
    let report = |(), ctx: Context| async move {
        let progress =
            [0.0, 0.0, -1.0, f64::NAN, 0.5].map(|progress| ctx.report_progress(progress, None, None));
        let logs = [ctx.debug(1), ctx.info(2), ctx.warning(3), ctx.log(Level::Alert, f64::NAN)];
        Ok(json!({"progress": progress, "logs": logs}))
    };
    server.add_tool(Tool::new("report"), report).unwrap();
    let client = Client::builder().options(json!({"logLevel": "warning"})).connect(&server).await.unwrap();
    let result =
        client.request("tools/call", json!({"name": "report", "_meta": {"progressToken": 1}})).await.unwrap();
    let told = json!({"progress": [true, false, false, false, true], "logs": [false, false, true, false]});
    assert_eq!((&result["structuredContent"], client.notifications().len()), (&told, 3));
}

#[tokio::test]
async fn a_handler_learns_who_cancelled_it() {
    let server = server();
    let mut reasons = add_endless(&server, Tool::new("endless"));
    let client = Client::builder().options(json!({"logLevel": "error"})).connect(&server).await.unwrap();
    tokio::select! {
        ended = client.call_tool("endless", json!({})) => panic!("{ended:?}"),
        _ = client.next_notification() => {}
    }
    assert_eq!(reasons.recv().await, Some(CancelReason::Client));

    let (result, ()) = tokio::join!(client.call_tool("endless", json!({})), async {
        client.next_notification().await.unwrap();
        assert!(server.cancel_call(server.calls().last().unwrap().id));
    });
    assert_eq!((&result.unwrap()["isError"], reasons.recv().await), (&json!(true), Some(CancelReason::Host)));
    until(|| server.calls().is_empty()).await;
}

#[tokio::test]
async fn a_definition_can_set_its_own_timeout() {
    let server = server();
    let mut reasons = add_endless(&server, Tool::new("endless").timeout(Duration::from_millis(20)));
    let slow = Resource::new("a://slow", "slow").timeout(Duration::from_millis(20));
    server.add_resource(slow, |(), _| std::future::pending::<trunnion::Result<()>>()).unwrap();
    let client = Client::connect(&server).await.unwrap();
    assert!(text(&client.call_tool("endless", json!({})).await.unwrap()).contains("timed out"));
    assert_eq!(reasons.recv().await, Some(CancelReason::Timeout));
    assert_eq!(client.read_resource("a://slow").await.unwrap_err().code, -33008);
    // The handler that ignores its cancellation is dropped in the end.
    until(|| server.calls().is_empty()).await;
}

#[tokio::test]
async fn an_exclusive_tool_waits_even_for_a_cancelled_handler() {
    let server = server();
    let gate = Arc::new(Semaphore::new(0));
    for tool in [Tool::new("plain"), Tool::new("alone").exclusive(true).cancellable(false)] {
        let gate = gate.clone();
        let wait = move |_: Value, ctx: Context| {
            let gate = gate.clone();
            async move {
                ctx.error("started");
                gate.acquire().await?.forget();
                Ok(())
            }
        };
        server.add_tool(tool, wait).unwrap();
    }
    let client = Client::builder().options(json!({"logLevel": "error"})).connect(&server).await.unwrap();
    let states = || server.calls().iter().map(|call| call.state).collect::<Vec<_>>();
    let call = |name| client.call_tool(name, json!({}));
    let (first, second, third, ()) = tokio::join!(biased; call("plain"), call("alone"), call("plain"), async {
        client.next_notification().await.unwrap();
        assert_eq!(server.calls().iter().take(2).map(|call| server.cancel_call(call.id)).collect::<Vec<_>>(), [true, false]);
        assert_eq!(states(), [CallState::Stopping, CallState::Queued, CallState::Queued]);
        gate.add_permits(1);
        client.next_notification().await.unwrap();
        assert_eq!(states(), [CallState::Running, CallState::Queued]);
        gate.add_permits(2);
    });
    assert_eq!([first, second, third].map(|result| result.unwrap()["isError"] == true), [true, false, false]);
}

#[tokio::test]
async fn a_listener_serves_until_it_is_closed() {
    let server = server();
    let greet = |(), ctx: Context| async move { Ok(ctx.headers().unwrap()["x-name"].to_str()?.to_owned()) };
    server.add_tool(Tool::new("greet"), greet).unwrap();
    let listener = server.listen("127.0.0.1:0").await.unwrap();
    let address = listener.address();
    let taken = server.listen(address).await.err().unwrap();
    assert!(taken.kind() == SetupErrorKind::Io && taken.to_string().contains(&address.to_string()));

    let response = post(address, "greet").await;
    assert!(response.starts_with("HTTP/1.1 200") && response.contains(r#""text":"Ada""#), "{response}");

    listener.close().await;
    assert!(tokio::net::TcpStream::connect(address).await.is_err());
}

#[tokio::test]
async fn stop_ends_a_run() {
    let server = server();
    let (ended, ()) = tokio::join!(biased; server.run_http("127.0.0.1:0"), async { server.stop() });
    assert_eq!(ended, Ok(()));
}

/// Blocks its thread, whatever happens to its call, until the sender is dropped.
fn add_blocking(server: &Server, tool: Tool) -> std::sync::mpsc::Sender<()> {
    let (holder, held) = std::sync::mpsc::channel::<()>();
    let held = Arc::new(std::sync::Mutex::new(held));
    let handler = move |(), _| {
        let held = held.clone();
        async move { Ok(tokio::task::spawn_blocking(move || _ = held.lock().unwrap().recv()).await?) }
    };
    server.add_tool(tool, handler).unwrap();
    holder
}

#[tokio::test]
async fn a_handler_that_blocks_for_ever_times_out_and_holds_up_no_other() {
    let server = server();
    let _holder = add_blocking(&server, Tool::new("blocks").timeout(Duration::from_millis(20)));
    server.add_tool(Tool::new("quick"), |(), _| async { Ok("served") }).unwrap();
    let client = Client::connect(&server).await.unwrap();
    assert!(text(&client.call_tool("blocks", json!({})).await.unwrap()).contains("timed out"));
    assert_eq!(text(&client.call_tool("quick", json!({})).await.unwrap()), "served");

    let listener = server.listen("127.0.0.1:0").await.unwrap();
    for (tool, answer) in [("blocks", "timed out"), ("quick", "served")] {
        let response = post(listener.address(), tool).await;
        assert!(response.contains(answer), "{response}");
    }
}

#[tokio::test]
async fn closing_answers_the_calls_in_flight_and_the_server_can_listen_again() {
    let server = Server::builder("test").configure(|config| config.limits.drain = Duration::ZERO);
    let server = server.build().unwrap();
    let _holder = add_blocking(&server, Tool::new("blocks"));
    server.add_tool(Tool::new("pends"), |(), _| std::future::pending::<trunnion::Result<()>>()).unwrap();
    for _ in 0..2 {
        let listener = server.listen("127.0.0.1:0").await.unwrap();
        let address = listener.address();
        let (blocked, pending, ()) = tokio::join!(post(address, "blocks"), post(address, "pends"), async {
            until(|| server.calls().iter().filter(|call| call.state == CallState::Running).count() == 2)
                .await;
            listener.close().await;
        });
        assert!(blocked.contains("shutting down") && pending.contains("shutting down"), "{blocked}{pending}");
        until(|| server.calls().is_empty()).await;
    }
}
