//! The requests that the engine itself makes: to identity providers, to a collector of spans, and as a client.

pub(crate) mod headers;
pub(crate) mod oauth;
mod pool;
#[cfg(feature = "tls")]
pub(crate) mod tls;

use std::future::poll_fn;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, HOST, HeaderValue, USER_AGENT};
use http::{Request, Response, Uri};
use http_body_util::{BodyExt as _, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::client::legacy::connect::HttpConnector;
use tower_service::Service as _;

use self::pool::{Pool, Sender};
use crate::text::causes;

const MAX_RESPONSE_BYTES: usize = 1 << 20;
const CONNECT_PATIENCE: Duration = Duration::from_secs(30);
const TCP_KEEP_ALIVE: Duration = Duration::from_secs(60);

#[cfg(feature = "tls")]
type Connector = hyper_rustls::HttpsConnector<HttpConnector>;
#[cfg(not(feature = "tls"))]
type Connector = HttpConnector;

/// It follows no redirect, which could lead a secret elsewhere. The caller sets the timeout.
#[derive(Default)]
pub(crate) struct Fetcher {
    /// For `http:` and for `https:`. Only the second reads the system's roots, which takes long.
    connectors: [OnceLock<Connector>; 2],
    pool: Pool,
}

impl Fetcher {
    /// Fetches a JSON document.
    pub async fn send(&self, mut request: Request<Full<Bytes>>) -> Result<Response<Bytes>, String> {
        request.headers_mut().insert(ACCEPT, HeaderValue::from_static("application/json"));
        let (head, body) = self.stream(request).await?.into_parts();
        let body = Limited::new(body, MAX_RESPONSE_BYTES).collect().await.map_err(|fault| causes(&*fault))?;
        Ok(Response::from_parts(head, body.to_bytes()))
    }

    pub async fn stream(&self, mut request: Request<Full<Bytes>>) -> Result<Response<Incoming>, String> {
        let url = std::mem::take(request.uri_mut());
        // An empty path is spelt `/` only while it has a scheme beside it.
        let target = url.path_and_query().filter(|target| target.as_str() != "/");
        *request.uri_mut() = target.cloned().map(Uri::from).unwrap_or_default();
        let agent = HeaderValue::from_static(concat!("trunnion/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().entry(USER_AGENT).or_insert(agent);
        request.headers_mut().entry(HOST).or_insert(host_line(&url).ok_or("the URL has no host")?);
        loop {
            let (is_new, mut sender) = match self.pool.take(&url) {
                Some(sender) => (false, sender),
                None => (true, Box::pin(self.connect(&url)).await.map_err(|fault| causes(&*fault))?),
            };
            match sender.try_send_request(request).await {
                Ok(response) => {
                    self.pool.keep(sender, url);
                    return Ok(response);
                }
                // Only a request of which nothing was written is given back.
                Err(mut fault) => {
                    request =
                        fault.take_message().filter(|_| !is_new).ok_or_else(|| causes(fault.error()))?;
                }
            }
        }
    }

    async fn connect(&self, url: &Uri) -> Result<Sender, Box<dyn std::error::Error + Send + Sync>> {
        let is_https = url.scheme_str() == Some("https");
        let connector = self.connectors[usize::from(is_https)].get_or_init(|| {
            let mut connector = HttpConnector::new();
            connector.set_nodelay(true);
            connector.set_connect_timeout(Some(CONNECT_PATIENCE));
            // A stream that says nothing for hours must not outlive a peer that has vanished.
            connector.set_keepalive(Some(TCP_KEEP_ALIVE));
            #[cfg(feature = "tls")]
            let connector = tls::connector(connector, is_https);
            connector
        });
        let mut connector = connector.clone();
        poll_fn(|task| connector.poll_ready(task)).await?;
        let socket = connector.call(url.clone()).await?;
        let (sender, connection) = http1::Builder::new().writev(false).handshake(socket).await?;
        tokio::spawn(connection);
        Ok(sender)
    }
}

/// Without the scheme's usual port, which some servers do not expect.
fn host_line(url: &Uri) -> Option<HeaderValue> {
    let usual_port = if url.scheme_str() == Some("https") { ":443" } else { ":80" };
    let host = url.authority()?.as_str();
    HeaderValue::from_str(host.strip_suffix(usual_port).unwrap_or(host)).ok()
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt as _, AsyncWriteExt as _, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    /// Answers each request with the number of its connection, its first line and its `Host`.
    async fn serve(listener: TcpListener) {
        for number in 0.. {
            let (reader, mut writer) = listener.accept().await.unwrap().0.into_split();
            tokio::spawn(async move {
                let (mut lines, mut said) = (BufReader::new(reader).lines(), format!("{number}"));
                while let Ok(Some(line)) = lines.next_line().await {
                    if line.starts_with("GET") || line.starts_with("host") {
                        said.extend([" ", &line]);
                    } else if line.is_empty() {
                        let length = said.len() + usize::from(said.contains("unfinished"));
                        let response = format!("HTTP/1.1 200 OK\r\ncontent-length: {length}\r\n\r\n{said}");
                        writer.write_all(response.as_bytes()).await.unwrap();
                        said = format!("{number}");
                    }
                }
            });
        }
    }

    #[tokio::test]
    async fn a_connection_is_used_again_only_for_its_origin_and_after_its_response() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, fetcher) = (listener.local_addr().unwrap().port(), Fetcher::default());
        tokio::spawn(serve(listener));
        let get = |host: &str, path: &str| {
            Request::get(format!("http://{host}:{port}{path}")).body(Full::default()).unwrap()
        };
        let said = async |host, path| fetcher.send(get(host, path)).await.unwrap().into_body();
        assert_eq!(said("127.0.0.1", "?a=1").await, format!("0 GET /?a=1 HTTP/1.1 host: 127.0.0.1:{port}"));
        assert!(said("127.0.0.1", "/b").await.starts_with(b"0 GET /b "));
        assert!(said("localhost", "").await.starts_with(b"1 GET / "));
        let _open = fetcher.stream(get("127.0.0.1", "/unfinished")).await.unwrap();
        assert!(said("127.0.0.1", "/c").await.starts_with(b"2 GET /c "));
    }

    #[test]
    fn a_host_line_has_only_an_unusual_port() {
        let lines = ["http://a:80/", "https://a:443", "https://a:80", "http://[::1]:8080"]
            .map(|url| host_line(&url.parse().unwrap()).unwrap());
        assert_eq!(lines, ["a", "a", "a:80", "[::1]:8080"]);
    }
}
