//! The echo server on `rmcp`, the official Rust SDK.

#[path = "../../../servers/orders.rs"]
mod orders;
mod workloads;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use rmcp::handler::server::router::tool::{ToolRoute, ToolRouter};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::transport::streamable_http_server::session::SessionManager;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use tokio::net::TcpListener;
use tokio::runtime::Builder;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Arguments {
    text: String,
}

/// The HTTP service makes one of these for each request, so they share the router.
#[derive(Clone)]
struct Echo {
    router: Arc<ToolRouter<Self>>,
}

#[tool_router]
impl Echo {
    fn with_extra_tools(count: usize, workload: &str) -> Self {
        let mut router = Self::tool_router();
        for index in 0..count {
            let mut tool = Self::echo_tool_attr();
            tool.name = format!("tool_{index}").into();
            router.add_route(ToolRoute::new(tool, Self::echo));
        }
        if let Some(route) = workloads::route(workload) {
            router.add_route(route);
        }
        Self { router: Arc::new(router) }
    }

    #[tool(description = "Returns the text.")]
    fn echo(&self, Parameters(arguments): Parameters<Arguments>) -> String {
        arguments.text
    }
}

#[tool_handler(router = self.router)]
impl ServerHandler for Echo {}

/// Sessions that send no priming events, and keep no finished stream for a client to resume.
fn lean_sessions() -> LocalSessionManager {
    let mut sessions = LocalSessionManager::default();
    sessions.session_config.sse_retry = None;
    sessions.session_config.completed_cache_ttl = Duration::ZERO;
    sessions.session_config.channel_capacity = 64;
    sessions
}

async fn serve_http(echo: Echo, port: u16, sessions: impl SessionManager, legacy: bool) -> Result<()> {
    let config =
        StreamableHttpServerConfig::default().with_legacy_session_mode(legacy).with_json_response(true);
    let service = StreamableHttpService::new(move || Ok(echo.clone()), Arc::new(sessions), config);
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let service = TowerToHyperService::new(service.clone());
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}

async fn serve_stdio(echo: Echo) -> Result<()> {
    echo.serve(rmcp::transport::io::stdio_pipes()).await?.waiting().await?;
    Ok(())
}

fn main() -> Result<()> {
    let mut args = pico_args::Arguments::from_env();
    let port: Option<u16> = args.opt_value_from_str("--http")?;
    let workload: String = args.opt_value_from_str("--workload")?.unwrap_or_default();
    let echo = Echo::with_extra_tools(args.opt_value_from_str("--tools")?.unwrap_or(0), &workload);
    let mut builder =
        if args.contains("--threads") { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    ensure!(
        args.contains("--stdio") != port.is_some() && args.finish().is_empty(),
        "usage: bench-rmcp (--stdio | --http PORT) [--tools N] [--workload NAME] [--threads]"
    );
    let runtime = builder.enable_all().build()?;
    match port {
        Some(port) if workload == "legacy" => runtime.block_on(serve_http(echo, port, lean_sessions(), true)),
        Some(port) => runtime.block_on(serve_http(echo, port, NeverSessionManager::default(), false)),
        None => runtime.block_on(serve_stdio(echo)),
    }
}
