//! The floor: what hyper and serde_json cost when they parse a call, answer it and check nothing.

use std::borrow::Cow;
use std::net::Ipv4Addr;

use anyhow::Result;
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde::Deserialize;
use tokio::net::TcpListener;

#[derive(Deserialize)]
struct Call<'a> {
    id: u64,
    #[serde(borrow)]
    params: Params<'a>,
}

#[derive(Deserialize)]
struct Params<'a> {
    #[serde(borrow)]
    arguments: Arguments<'a>,
}

#[derive(Deserialize)]
struct Arguments<'a> {
    #[serde(borrow)]
    text: Cow<'a, str>,
}

async fn answer(request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let body = request.into_body().collect().await?.to_bytes();
    let call: Call = serde_json::from_slice(&body)?;

    let mut reply = Vec::with_capacity(body.len());
    reply.extend_from_slice(br#"{"jsonrpc":"2.0","id":"#);
    serde_json::to_writer(&mut reply, &call.id)?;
    reply.extend_from_slice(br#","result":{"resultType":"complete","content":[{"type":"text","text":"#);
    serde_json::to_writer(&mut reply, &call.params.arguments.text)?;
    reply.extend_from_slice(b"}]}}");

    let mut response = Response::new(Full::from(reply));
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    Ok(response)
}

async fn serve(port: u16) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?;
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service_fn(answer)));
    }
}

fn main() -> Result<()> {
    let port = pico_args::Arguments::from_env().value_from_str("--http")?;
    tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(serve(port))
}
