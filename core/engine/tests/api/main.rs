//! The Rust API, driven through the in-memory client.

mod callers;
mod catalog;
mod lifecycle;
mod questions;
mod remote;
mod requirements;
mod results;
mod sealing;
mod service;
mod stored;
mod tasks;

use serde_json::{Value, json};
use trunnion::{Client, Server};

fn server() -> Server {
    Server::builder("test").build().unwrap()
}

async fn connect(server: &Server, revision: &str) -> Client {
    Client::builder().options(json!({"protocolVersion": revision})).connect(server).await.unwrap()
}

fn text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap()
}
