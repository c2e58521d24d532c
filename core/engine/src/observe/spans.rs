//! A span for each request, named by OpenTelemetry's conventions for MCP, and sent as OTLP in JSON over HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use http::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use http::{Request, Uri};
use trunnion_protocol::json::{Object, quoted};
use trunnion_protocol::method::Method;

use super::record::{Ending, Outcome, Record};
use crate::config::{Config, secret};
use crate::error::SetupError;
use crate::log::Complaint;
use crate::net::Fetcher;
use crate::outlet::Outlet;
use crate::system::{random_bytes, unix_time};
use crate::trace::SpanId;

const MAX_PENDING_BYTES: usize = 16 << 20;
const GATHERING: Duration = Duration::from_millis(500);
const SPANS_IN_A_REQUEST: usize = 1024;
const TIMEOUT: Duration = Duration::from_secs(10);
/// The codes that the conventions do not count as errors of a server.
const CALLERS_FAULTS: [i64; 5] = [-32700, -32600, -32601, -32602, -32002];
const KIND_SERVER: u8 = 2;
const STATUS_ERROR: u8 = 2;

pub(super) struct Spans {
    sample: f64,
    outlet: Arc<Outlet>,
    unsent: Arc<AtomicU64>,
}

struct Exporter {
    url: Uri,
    headers: HeaderMap,
    /// What goes before the spans in a request's body.
    head: String,
    fetcher: Fetcher,
    complaint: Complaint,
    unsent: Arc<AtomicU64>,
}

impl Spans {
    pub fn new(config: &Config) -> Result<Option<Self>, SetupError> {
        let Some(url) = config.telemetry.otlp.as_deref().and_then(crate::url::web_url) else {
            return Ok(None);
        };
        let url = if url.path() == "/" {
            crate::url::web_url(&format!("{url}v1/traces")).unwrap_or(url)
        } else {
            url
        };
        let mut headers =
            HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        for (name, value) in &config.telemetry.headers {
            let bad = |fault: &str| SetupError::config(format!("telemetry.headers.{name} {fault}"));
            let value = HeaderValue::from_bytes(&secret::read(value).map_err(|fault| bad(&fault))?);
            let name = HeaderName::try_from(name).map_err(|_| bad("is not a header's name"))?;
            headers.insert(name, value.map_err(|_| bad("is not fit for a header"))?);
        }
        let service =
            [attribute("service.name", &config.name), attribute("service.version", &config.version)]
                .join(",");
        let scope = concat!(r#"{"name":"trunnion","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);
        let head = format!(
            r#"{{"resourceSpans":[{{"resource":{{"attributes":[{service}]}},"scopeSpans":[{{"scope":{scope},"spans":["#
        );
        let (fetcher, complaint, unsent) = Default::default();
        let exporter = Exporter { url, headers, head, fetcher, complaint, unsent: Arc::clone(&unsent) };
        let outlet = Outlet::new("trunnion-spans", MAX_PENDING_BYTES, GATHERING, move |spans, _| {
            exporter.export(&spans)
        });
        Ok(Some(Self { sample: config.telemetry.sample, outlet, unsent }))
    }

    /// A parent decides whether its children are sampled.
    pub fn begin(&self, parent: Option<&SpanId>) -> SpanId {
        let span = u64::from_be_bytes(random_bytes()).max(1);
        parent.map_or_else(
            || SpanId {
                trace: u128::from_be_bytes(random_bytes()).max(1),
                span,
                is_sampled: span as f64 <= self.sample * u64::MAX as f64,
            },
            |parent| SpanId { span, ..*parent },
        )
    }

    pub fn end(&self, record: &Record, target: Option<&str>, ending: &Ending<'_>) {
        let Some(id) = record.span.filter(|id| id.is_sampled) else { return };
        let own_method = target.filter(|_| record.method == Method::Other);
        let method = record.method.name().or(own_method).unwrap_or("_OTHER");
        let (tool, prompt) =
            (target.filter(|_| record.is_tool_call()), target.filter(|_| record.method == Method::GetPrompt));
        let (code, address) = (
            ending.code.map(|code| code.to_string()),
            record.source.address.map(|address| address.to_string()),
        );
        let error = match ending.outcome {
            Outcome::ToolError => Some("tool_error"),
            _ => code.as_deref().filter(|_| !ending.code.is_some_and(|code| CALLERS_FAULTS.contains(&code))),
        };
        let is_http = record.source.transport == "http";
        let attributes = [
            ("mcp.method.name", Some(method)),
            ("mcp.protocol.version", record.revision.map(|revision| revision.name())),
            ("jsonrpc.request.id", record.id.as_deref()),
            ("gen_ai.operation.name", record.is_tool_call().then_some("execute_tool")),
            ("gen_ai.tool.name", tool),
            ("gen_ai.prompt.name", prompt),
            ("network.transport", Some(if is_http { "tcp" } else { "pipe" })),
            ("network.protocol.name", is_http.then_some("http")),
            ("client.address", address.as_deref()),
            ("rpc.response.status_code", code.as_deref()),
            ("error.type", error),
        ];
        let now = unix_time();
        self.outlet.put(Object::build(|span| {
            span.string("traceId", &format!("{:032x}", id.trace));
            span.string("spanId", &format!("{:016x}", id.span));
            record
                .parent
                .iter()
                .for_each(|parent| span.string("parentSpanId", &format!("{:016x}", parent.span)));
            span.string("name", &tool.or(prompt).map_or(method.into(), |name| format!("{method} {name}")));
            span.scalar("kind", KIND_SERVER);
            span.string("startTimeUnixNano", &now.saturating_sub(ending.took).as_nanos().to_string());
            span.string("endTimeUnixNano", &now.as_nanos().to_string());
            span.array(
                "attributes",
                attributes.into_iter().filter_map(|(key, value)| Some(attribute(key, value?))),
            );
            error.iter().for_each(|_| span.json("status", &format!(r#"{{"code":{STATUS_ERROR}}}"#)));
        }));
    }

    pub fn dropped(&self) -> u64 {
        self.outlet.dropped.load(Ordering::Relaxed) + self.unsent.load(Ordering::Relaxed)
    }

    pub fn flush(&self, patience: Duration) {
        self.outlet.flush(patience);
    }
}

impl Exporter {
    /// Spans that the collector does not take are not sent again.
    fn export(&self, spans: &[String]) {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|fault| fault.to_string());
        for (index, some) in spans.chunks(SPANS_IN_A_REQUEST).enumerate() {
            if let Err(fault) =
                runtime.as_ref().map_err(String::clone).and_then(|runtime| runtime.block_on(self.post(some)))
            {
                self.unsent.fetch_add((spans.len() - index * SPANS_IN_A_REQUEST) as u64, Ordering::Relaxed);
                return self
                    .complaint
                    .make(|| format!("spans are being lost: the collector of telemetry.otlp {fault}"));
            }
        }
    }

    async fn post(&self, spans: &[String]) -> Result<(), String> {
        let mut request = Request::new(format!("{}{}]}}]}}]}}", self.head, spans.join(",")).into());
        (*request.method_mut(), *request.uri_mut()) = (http::Method::POST, self.url.clone());
        request.headers_mut().clone_from(&self.headers);
        match tokio::time::timeout(TIMEOUT, self.fetcher.send(request)).await {
            Ok(Ok(response)) if response.status().is_success() => Ok(()),
            Ok(Ok(response)) => Err(format!("answered {}", response.status())),
            Ok(Err(fault)) => Err(format!("cannot be reached: {fault}")),
            Err(_) => Err("did not answer".into()),
        }
    }
}

fn attribute(key: &str, value: &str) -> String {
    format!(r#"{{"key":"{key}","value":{{"stringValue":{}}}}}"#, quoted(value))
}
