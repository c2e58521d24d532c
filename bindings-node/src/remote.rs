//! A client of a URL or a command. It belongs to no server, so it has events of its own.

use std::cell::{Cell, OnceCell, RefCell};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use napi::bindgen_prelude::{Function, Unknown};
use napi::{Env, Result};
use napi_derive::napi;
use trunnion::host::json::{self, Raw};
use trunnion::host::{Answer, Client, Dialling, Queue, SetupError, SetupErrorKind};

use crate::clients::{self, CLOSED};
use crate::engine::thrown;
use crate::events::Waker;

/// While the event loop is this far behind the server, further notifications are dropped.
const MAX_UNREAD_BYTES: usize = 32 << 20;

enum Event {
    /// With the handshake.
    Dialled(std::result::Result<String, SetupError>),
    Message(String),
    Answer(u32, Answer),
    Closed,
}

#[napi]
pub struct Remote {
    events: Arc<Queue<Event>>,
    unread_bytes: Arc<AtomicUsize>,
    waker: Arc<Waker>,
    connection: RefCell<Option<Connection>>,
    closing: Cell<Option<JoinHandle<()>>>,
}

struct Connection {
    dialling: Dialling,
    dialled: mpsc::Receiver<Client>,
    client: OnceCell<Client>,
}

#[napi]
impl Remote {
    /// Begins to connect. `wake` is called when there are events, and not again until `next_event` has given nothing.
    #[napi(constructor, catch_unwind)]
    pub fn new(options: String, wake: Function<'_, (), Unknown<'static>>) -> Result<Self> {
        let waker = Waker::new(&wake)?;
        let shared = waker.clone();
        let (events, unread_bytes) = (Queue::new(move || shared.wake()), Arc::<AtomicUsize>::default());
        let (inbox, unread) = (events.clone(), unread_bytes.clone());
        let on_message = move |message: &str| {
            // The engine bounds the questions.
            if unread.load(Ordering::Relaxed) < MAX_UNREAD_BYTES
                || Raw::scanned(message).given("id").is_some()
            {
                unread.fetch_add(message.len(), Ordering::Relaxed);
                _ = inbox.push(Event::Message(message.into()));
            }
        };
        let (inbox, (hand_over, dialled)) = (events.clone(), mpsc::channel());
        let dialling = Client::dial(&options, on_message, move |client| {
            let outcome = client.map(|client| {
                let handshake = clients::handshake(&client);
                _ = hand_over.send(client);
                handshake
            });
            _ = inbox.push(Event::Dialled(outcome));
        });
        let connection = Connection { dialling: dialling.map_err(thrown)?, dialled, client: OnceCell::new() };
        Ok(Self {
            events,
            unread_bytes,
            waker,
            connection: Some(connection).into(),
            closing: Cell::new(None),
        })
    }

    #[napi(catch_unwind)]
    pub fn keep_alive(&self, env: &Env, keep: bool) -> Result<()> {
        self.waker.keep_alive(env, keep)
    }

    /// The next event as a JSON array.
    #[napi(catch_unwind)]
    pub fn next_event(&self) -> Option<String> {
        Some(match self.events.pop(Some(Duration::ZERO))? {
            Event::Dialled(Ok(handshake)) => format!(r#"["opened",{}]"#, json::quoted(&handshake)),
            Event::Dialled(Err(fault)) => {
                let is_bad_option = fault.kind() != SetupErrorKind::Io;
                format!(r#"["failed",{},{is_bad_option}]"#, json::quoted(&fault.to_string()))
            }
            Event::Message(message) => {
                self.unread_bytes.fetch_sub(message.len(), Ordering::Relaxed);
                format!(r#"["message",{}]"#, json::quoted(&message))
            }
            Event::Answer(request, answer) => clients::answer_event(request, &answer),
            Event::Closed => r#"["closed"]"#.into(),
        })
    }

    /// Sends a request, whose `answer` event will name `request`. Gives the id that cancels it.
    #[napi(catch_unwind)]
    pub fn request(&self, request: u32, method: String, params: String) -> Result<i64> {
        self.with_client(|client| client.request(&method, &params, self.on_answer(request)).cast_signed())
    }

    /// As `request`.
    #[napi(catch_unwind)]
    pub fn watch(&self, request: u32, uris: String) -> Result<i64> {
        self.with_client(|client| client.watch(&uris, self.on_answer(request)).cast_signed())
    }

    #[napi(catch_unwind)]
    pub fn cancel(&self, id: i64) {
        _ = self.with_client(|client| client.cancel(id.cast_unsigned()));
    }

    #[napi(catch_unwind)]
    pub fn answer(&self, question: i64, text: String, code: Option<i64>) {
        _ = self.with_client(|client| clients::answer_question(client, question, &text, code));
    }

    /// Begins to close, or to give up connecting. The last event is then `closed`.
    #[napi(catch_unwind)]
    pub fn close(&self) -> Result<()> {
        let Some(Connection { dialling, dialled, client }) = self.connection.take() else { return Ok(()) };
        let events = self.events.clone();
        let closing = thread::Builder::new().name("trunnion".into()).spawn(move || {
            drop(dialling);
            drop((dialled.recv(), client));
            _ = events.push(Event::Closed);
        });
        self.closing.set(Some(closing.map_err(thrown)?));
        Ok(())
    }

    /// Holds the thread until `close` has finished, for when the event loop will not turn again.
    #[napi(catch_unwind)]
    pub fn wait_until_closed(&self) {
        _ = self.closing.take().map(JoinHandle::join);
    }
}

impl Remote {
    fn with_client<T>(&self, act: impl FnOnce(&Client) -> T) -> Result<T> {
        let connection = self.connection.borrow();
        let client = connection.as_ref().and_then(|Connection { dialled, client, .. }| {
            client.get().or_else(|| dialled.try_recv().ok().map(|fresh| client.get_or_init(|| fresh)))
        });
        client.map(act).ok_or_else(|| thrown(CLOSED))
    }

    fn on_answer(&self, request: u32) -> impl FnOnce(Answer) + Send + 'static {
        let events = self.events.clone();
        move |answer| _ = events.push(Event::Answer(request, answer))
    }
}

impl Drop for Remote {
    /// JavaScript holds a client until it is closed, so this waits only when a worker thread is terminated.
    fn drop(&mut self) {
        self.events.close();
        _ = self.close();
        self.wait_until_closed();
    }
}
