//! The ways into a server: transports and in-memory clients. Each ends with one `Stopped` event.

use std::ffi::c_int;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use napi::Result;
use napi_derive::napi;
use trunnion::host::json::Object;
use trunnion::host::{Client, RpcError, Serving, Transport};

use crate::engine::{Engine, thrown};
use crate::events::Event;

/// How long a process may outlive its client. JavaScript ends it sooner, unless the event loop is stuck.
const LAST_CHANCE: Duration = Duration::from_secs(3);

unsafe extern "C" {
    /// `std::process::exit` would run V8's destructors under a thread that is still using it.
    safe fn _exit(status: c_int) -> !;
}

pub enum Endpoint {
    Transport { serving: Serving, ends_process: Arc<AtomicBool> },
    Client(Client),
}

#[napi]
impl Engine {
    /// What `run` serves when it is asked for this `host:port`, or for stdio by none.
    #[napi(catch_unwind)]
    pub fn address_for_run(&self, asked: Option<String>) -> Option<String> {
        match self.host.transport_for_run(asked.map_or(Transport::Stdio, Transport::Http)) {
            Transport::Stdio => None,
            Transport::Http(address) => Some(address),
        }
    }

    /// With `ends_process`, the process does not long outlive the client, whatever JavaScript is doing.
    #[napi(catch_unwind)]
    pub fn serve_stdio(&self, endpoint: u32, ends_process: bool) -> Result<()> {
        self.serve(endpoint, &Transport::Stdio, ends_process).map(drop)
    }

    /// Gives `{host, port, url}` as JSON text.
    #[napi(catch_unwind)]
    pub fn serve_http(&self, endpoint: u32, address: String) -> Result<String> {
        let bound = self.serve(endpoint, &Transport::Http(address), false)?;
        let bound = bound.ok_or_else(|| thrown("the listener has no address"))?;
        Ok(Object::build(|address| {
            address.string("host", &bound.ip().to_string());
            address.scalar("port", bound.port());
            address.string("url", &format!("http://{bound}{}", self.host.config().http.path));
        }))
    }

    /// Gives `{protocolVersion, introduction}` as JSON text.
    #[napi(catch_unwind)]
    pub fn connect(&self, endpoint: u32, options: String) -> Result<String> {
        let events = self.events.clone();
        let notify =
            move |message: &str| _ = events.push(Event::Notification { endpoint, message: message.into() });
        let client = self.host.connect(&options, notify).map_err(thrown)?;
        let handshake = Object::build(|handshake| {
            handshake.string("protocolVersion", client.protocol_version());
            handshake.json("introduction", client.introduction());
        });
        self.endpoints.borrow_mut().insert(endpoint, Endpoint::Client(client));
        Ok(handshake)
    }

    /// Sends a client's request, whose `Answer` event will name `request`. Gives the id that cancels it.
    #[napi(catch_unwind)]
    pub fn request(&self, endpoint: u32, request: u32, method: String, params: String) -> Result<i64> {
        let endpoints = self.endpoints.borrow();
        let Some(Endpoint::Client(client)) = endpoints.get(&endpoint) else {
            return Err(thrown("The client is closed"));
        };
        let events = self.events.clone();
        let id = client
            .request(&method, &params, move |answer| _ = events.push(Event::Answer { request, answer }));
        Ok(id.cast_signed())
    }

    #[napi(catch_unwind)]
    pub fn cancel_request(&self, endpoint: u32, id: i64) {
        if let Some(Endpoint::Client(client)) = self.endpoints.borrow().get(&endpoint) {
            client.cancel(id.cast_unsigned());
        }
    }

    /// Answers a question to a client: with a result as JSON text, or with an error's message and `code`.
    #[napi(catch_unwind)]
    pub fn answer(&self, endpoint: u32, question: i64, text: String, code: Option<i64>) {
        if let Some(Endpoint::Client(client)) = self.endpoints.borrow().get(&endpoint) {
            let answer = code.map_or(Ok(text.as_str()), |code| Err(RpcError::new(code, text.clone())));
            client.answer(question.cast_unsigned(), answer);
        }
    }

    /// Begins an endpoint's orderly end.
    #[napi(catch_unwind)]
    pub fn stop(&self, endpoint: u32) {
        let mut endpoints = self.endpoints.borrow_mut();
        if let Some(Endpoint::Transport { serving, ends_process }) = endpoints.get(&endpoint) {
            ends_process.store(false, Ordering::SeqCst);
            serving.stop();
        } else if let Some(client) = endpoints.remove(&endpoint) {
            // First, so that its cancellations and answers come before its end.
            drop(client);
            _ = self.events.push(Event::Stopped { endpoint });
        }
    }
}

impl Engine {
    fn serve(&self, endpoint: u32, transport: &Transport, ends_process: bool) -> Result<Option<SocketAddr>> {
        let ends_process = Arc::new(AtomicBool::new(ends_process));
        let (events, is_fatal) = (self.events.clone(), ends_process.clone());
        let on_stopped = move || {
            let is_fatal = is_fatal.load(Ordering::SeqCst);
            _ = events.push(Event::Stopped { endpoint });
            if is_fatal {
                std::thread::sleep(LAST_CHANCE);
                _exit(0);
            }
        };
        let serving = self.host.start(transport, on_stopped).map_err(thrown)?;
        let address = serving.address();
        self.endpoints.borrow_mut().insert(endpoint, Endpoint::Transport { serving, ends_process });
        Ok(address)
    }
}
