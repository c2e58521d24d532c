//! The ways into a server: transports and in-memory clients. Each that opens ends with one `Stopped` event.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use napi::Result;
use napi_derive::napi;
use trunnion::host::json::Object;
use trunnion::host::{Answer, Client, Host, Serving, SetupError, Transport};

use crate::clients::{self, CLOSED};
use crate::engine::{Engine, thrown};
use crate::events::{Event, Events};
use crate::exit::{self, SignalWatch};
use crate::waiting::off_the_loop;

pub enum Endpoint {
    Transport { serving: Arc<Serving>, ends_process: Arc<AtomicBool>, signals: Option<Arc<SignalWatch>> },
    Mount(Arc<Serving>),
    Client(Client),
}

impl Endpoint {
    fn transport(serving: Serving, ends_process: Arc<AtomicBool>) -> Self {
        Self::Transport { serving: Arc::new(serving), ends_process, signals: None }
    }
}

#[napi]
impl Engine {
    /// What `run` serves when it is asked for this `host:port`, or for stdio by none.
    #[napi(catch_unwind)]
    pub fn address_for_run(&self, asked: Option<String>) -> Option<String> {
        match self.host.transport_for_run(asked.map_or(Transport::Stdio, Transport::Http)) {
            Transport::Http(address) => Some(address),
            Transport::Stdio | Transport::Mount => None,
        }
    }

    /// With `ends_process`, the process does not long outlive the client, whatever JavaScript is doing.
    ///
    /// This alone waits for the store on the event loop, or a print could reach the client before the
    /// engine has taken standard output.
    #[napi(catch_unwind)]
    pub fn serve_stdio(&self, endpoint: u32, ends_process: bool) -> Result<()> {
        let ends_process = Arc::new(AtomicBool::new(ends_process));
        let on_stopped = on_stopped(self.events.clone(), endpoint, ends_process.clone());
        let serving = self.host.start(&Transport::Stdio, on_stopped).map_err(thrown)?;
        self.endpoints.borrow_mut().insert(endpoint, Endpoint::transport(serving, ends_process));
        Ok(())
    }

    /// Gives a ticket for `{host, port, url}` as JSON text.
    #[napi(catch_unwind)]
    pub fn serve_http(&self, endpoint: u32, address: String) -> Result<u32> {
        let on_stopped = on_stopped(self.events.clone(), endpoint, Arc::default());
        self.open(endpoint, move |host| {
            let serving = host.start(&Transport::Http(address), on_stopped)?;
            let address = Object::build(|address| {
                if let Some(bound) = serving.address() {
                    address.string("host", &bound.ip().to_string());
                    address.scalar("port", bound.port());
                    address.string("url", &format!("http://{bound}{}", host.config().http.path));
                }
            });
            Ok((Endpoint::transport(serving, Arc::default()), address))
        })
    }

    /// Gives a ticket, after which `open_exchange` can be called.
    #[napi(catch_unwind)]
    pub fn serve_mount(&self, endpoint: u32) -> Result<u32> {
        let on_stopped = on_stopped(self.events.clone(), endpoint, Arc::default());
        self.open(endpoint, move |host| {
            Ok((Endpoint::Mount(Arc::new(host.start(&Transport::Mount, on_stopped)?)), String::new()))
        })
    }

    /// Lets signals stop a transport, and end the process, even while a handler holds the event loop.
    #[napi(catch_unwind)]
    pub fn watch_signals(&self, endpoint: u32) -> Result<()> {
        if let Some(Endpoint::Transport { serving, ends_process, signals }) =
            self.endpoints.borrow_mut().get_mut(&endpoint)
        {
            *signals = Some(SignalWatch::new(Arc::downgrade(serving), ends_process.clone())?);
        }
        Ok(())
    }

    /// Gives a ticket for `{protocolVersion, introduction}` as JSON text.
    #[napi(catch_unwind)]
    pub fn connect(&self, endpoint: u32, options: String) -> Result<u32> {
        let events = self.events.clone();
        let notify =
            move |message: &str| _ = events.push(Event::Notification { endpoint, message: message.into() });
        self.open(endpoint, move |host| {
            let client = host.connect(&options, notify)?;
            let handshake = clients::handshake(&client);
            Ok((Endpoint::Client(client), handshake))
        })
    }

    /// Sends a client's request, whose `Answer` event will name `request`. Gives the id that cancels it.
    #[napi(catch_unwind)]
    pub fn request(&self, endpoint: u32, request: u32, method: String, params: String) -> Result<i64> {
        self.send(endpoint, |client| client.request(&method, &params, self.on_answer(request)))
    }

    /// As `request`.
    #[napi(catch_unwind)]
    pub fn watch_changes(&self, endpoint: u32, request: u32, uris: String) -> Result<i64> {
        self.send(endpoint, |client| client.watch(&uris, self.on_answer(request)))
    }

    #[napi(catch_unwind)]
    pub fn cancel_request(&self, endpoint: u32, id: i64) {
        if let Some(Endpoint::Client(client)) = self.endpoints.borrow().get(&endpoint) {
            client.cancel(id.cast_unsigned());
        }
    }

    #[napi(catch_unwind)]
    pub fn answer(&self, endpoint: u32, question: i64, text: String, code: Option<i64>) {
        if let Some(Endpoint::Client(client)) = self.endpoints.borrow().get(&endpoint) {
            clients::answer_question(client, question, &text, code);
        }
    }

    /// Begins an endpoint's orderly end.
    #[napi(catch_unwind)]
    pub fn stop(&self, endpoint: u32) -> Result<()> {
        let mut endpoints = self.endpoints.borrow_mut();
        if let Some(Endpoint::Transport { serving, ends_process, .. }) = endpoints.get(&endpoint) {
            ends_process.store(false, Ordering::SeqCst);
            serving.stop();
        } else if let Some(Endpoint::Mount(serving)) = endpoints.get(&endpoint) {
            serving.stop();
        } else if let Some(client) = endpoints.remove(&endpoint) {
            let events = self.events.clone();
            // The last client waits for running tasks, whose handlers need the event loop to unwind.
            off_the_loop(move || {
                // First, so that its cancellations and answers come before its end.
                drop(client);
                _ = events.push(Event::Stopped { endpoint });
            })?;
        }
        Ok(())
    }
}

impl Engine {
    fn send(&self, endpoint: u32, send: impl FnOnce(&Client) -> u64) -> Result<i64> {
        match self.endpoints.borrow().get(&endpoint) {
            Some(Endpoint::Client(client)) => Ok(send(client).cast_signed()),
            _ => Err(thrown(CLOSED)),
        }
    }

    fn on_answer(&self, request: u32) -> impl FnOnce(Answer) + Send + 'static {
        let events = self.events.clone();
        move |answer| _ = events.push(Event::Answer { request, answer })
    }

    /// Opening waits for the store. `open` gives the endpoint, and the text that settles the ticket.
    fn open(
        &self,
        id: u32,
        open: impl FnOnce(&Host) -> std::result::Result<(Endpoint, String), SetupError> + Send + 'static,
    ) -> Result<u32> {
        let (host, events, ticket) = (self.host.clone(), self.events.clone(), self.new_ticket());
        off_the_loop(move || {
            let failed = |message| Event::Settled { ticket, outcome: Err(message) };
            _ = events.push(match catch_unwind(AssertUnwindSafe(|| open(&host))) {
                Ok(Ok((endpoint, description))) => Event::Opened { ticket, id, endpoint, description },
                Ok(Err(fault)) => failed(fault.to_string()),
                Err(_) => failed("the engine panicked".into()),
            });
        })?;
        Ok(ticket)
    }
}

/// The engine calls this when it has handed its tasks back, so the forced exit cannot cut that off.
fn on_stopped(
    events: Events,
    endpoint: u32,
    ends_process: Arc<AtomicBool>,
) -> impl FnOnce() + Send + 'static {
    move || {
        let is_fatal = ends_process.load(Ordering::SeqCst);
        _ = events.push(Event::Stopped { endpoint });
        if is_fatal {
            exit::after_last_chance();
        }
    }
}
