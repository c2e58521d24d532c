//! One server: its catalog, and the events that JavaScript takes from it.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::HashMap;
use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use napi::bindgen_prelude::{Function, Unknown};
use napi::{Env, Error, Result};
use napi_derive::napi;
use trunnion::host::json;
use trunnion::host::{Call, Exchange, Handler, Host, Kind, Outcome, Queue, Serving};

use crate::clients;
use crate::endpoints::Endpoint;
use crate::events::{self, Event, Events, Waker};
use crate::mount;
use crate::numbers;
use crate::waiting::{Settlement, off_the_loop};
use crate::watchdog::Watchdog;

#[napi]
pub struct Engine {
    pub(crate) host: Host,
    pub(crate) events: Events,
    /// The calls that JavaScript has been given and has not finished. `limits.calls` and
    /// `tasks.concurrency` bound them.
    /// Each entry into a handler has a number of its own, since those of one request can share `Call::id`.
    pub(crate) running: RefCell<HashMap<u64, Call>>,
    pub(crate) endpoints: RefCell<HashMap<u32, Endpoint>>,
    /// It outlasts its endpoint, to refuse the requests that come after that.
    pub(crate) mount: OnceCell<Arc<Serving>>,
    /// The mounted requests whose responses have not ended: one for each that the application has open.
    pub(crate) exchanges: RefCell<HashMap<u32, Exchange>>,
    pub(crate) part: Cell<Vec<u8>>,
    pub(crate) watchdog: Watchdog,
    pub(crate) last_ticket: Cell<u32>,
    last_entry: Cell<u64>,
    waker: Arc<Waker>,
}

#[napi]
impl Engine {
    /// `wake` is called when there are events, and not again until `next_event` has given nothing.
    #[napi(constructor, catch_unwind)]
    pub fn new(options: String, wake: Function<'_, (), Unknown<'static>>) -> Result<Self> {
        let host = Host::new(&options).map_err(thrown)?;
        let waker = Waker::new(&wake)?;
        let shared = waker.clone();
        let events = Queue::new(move || shared.wake());
        let (running, endpoints, last_ticket, last_entry) = Default::default();
        let (mount, exchanges, part, watchdog) = Default::default();
        Ok(Self {
            host,
            events,
            running,
            endpoints,
            mount,
            exchanges,
            part,
            watchdog,
            last_ticket,
            last_entry,
            waker,
        })
    }

    #[napi(catch_unwind)]
    pub fn keep_alive(&self, env: &Env, keep: bool) -> Result<()> {
        self.waker.keep_alive(env, keep)
    }

    /// The next event as a JSON array. They are taken one by one, so that a call that was cancelled while an
    /// earlier handler held the thread is never started.
    #[napi(catch_unwind)]
    pub fn next_event(&self) -> Option<String> {
        self.watchdog.turned();
        std::iter::from_fn(|| self.events.pop(Some(Duration::ZERO))).find_map(|event| self.describe(event))
    }

    #[napi(catch_unwind)]
    pub fn define(
        &self,
        kind: String,
        definition: String,
        handler: u32,
        visible: Option<u32>,
        replace: bool,
    ) -> Result<()> {
        let (kind, visible) = (kind_of(&kind)?, visible.map(|test| self.handler(test)));
        self.host.define(kind, &definition, self.handler(handler), visible, replace).map_err(thrown)
    }

    #[napi(catch_unwind)]
    pub fn set_token_verifier(&self, hook: u32) {
        self.host.set_token_verifier(self.handler(hook));
    }

    #[napi(catch_unwind)]
    pub fn remove(&self, kind: String, key: String) -> Result<bool> {
        self.host.remove(kind_of(&kind)?, &key).map_err(thrown)
    }

    #[napi(catch_unwind)]
    pub fn notify_list_changed(&self, kind: String) -> Result<()> {
        kind_of(&kind).map(|kind| self.host.notify_list_changed(kind))
    }

    #[napi(catch_unwind)]
    pub fn notify_resource_updated(&self, uri: String) {
        self.host.notify_resource_updated(&uri);
    }

    #[napi(catch_unwind)]
    pub fn calls(&self) -> String {
        self.host.calls_json()
    }

    #[napi(catch_unwind)]
    pub fn cancel_call(&self, call: i64) -> bool {
        self.host.cancel_call(call.cast_unsigned())
    }
}

impl Engine {
    pub(crate) fn handler(&self, number: u32) -> Handler {
        events::handler(&self.events, number, self.host.config().tasks.drain)
    }

    fn describe(&self, event: Event) -> Option<String> {
        Some(match event {
            Event::Call { handler, call } => return self.admit(handler, call),
            Event::Cancelled { call, reason } => {
                format!(r#"["cancelled",{call},"{}"]"#, events::reason_name(reason))
            }
            Event::Released { handler } => format!(r#"["released",{handler}]"#),
            Event::Settled { ticket, outcome } => settled(ticket, outcome),
            Event::Opened { ticket, id, endpoint, description } => {
                if let Endpoint::Mount(serving) = &endpoint {
                    _ = self.mount.set(serving.clone());
                }
                self.endpoints.borrow_mut().insert(id, endpoint);
                settled(ticket, Ok(Some(description)))
            }
            Event::Stopped { endpoint } => {
                self.endpoints.borrow_mut().remove(&endpoint);
                format!(r#"["stopped",{endpoint}]"#)
            }
            // The client's messages stay text here, because it reads their large integers itself.
            Event::Notification { endpoint, message } => {
                format!(r#"["notification",{endpoint},{}]"#, json::quoted(&message))
            }
            Event::Answer { request, answer } => clients::answer_event(request, &answer),
            Event::Step { exchange, step } => self.describe_step(exchange, step),
            Event::Forgotten { exchange } => format!(r#"["forgotten",{exchange}]"#),
            Event::Ping => return None,
        })
    }

    /// Describes a call for JavaScript, or ends it if its handler must not start.
    fn admit(&self, handler: u32, call: Call) -> Option<String> {
        if call.cancel_reason().is_some() {
            events::refuse(&call);
            return None;
        }
        if let Some(path) = numbers::first_inexact(call.arguments()) {
            let message = "a JavaScript number cannot hold this value exactly";
            _ = call.complete(Outcome::InvalidArguments { path: &path, message });
            return None;
        }
        let arguments = call.arguments().text();
        let entry = self.last_entry.get() + 1;
        self.last_entry.set(entry);
        let exchange = mount::exchange_of(&call).unwrap_or(0);
        let mut event = format!(r#"["call",{entry},{handler},{exchange},"#);
        event.reserve(arguments.len() + 1);
        event.push_str(arguments);
        if let Some(uri) = call.uri() {
            event.push(',');
            json::quote(&mut event, uri);
        } else if let Some(task) = call.task_id() {
            event.push_str(r#","","#);
            json::quote(&mut event, &task);
        }
        event.push(']');
        self.watchdog.entered(entry, &call, &self.events);
        self.running.borrow_mut().insert(entry, call);
        Some(event)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.events.close();
        let mut calls: Vec<_> = self.running.take().into_values().collect();
        let mut endpoints: Vec<_> = self.endpoints.take().into_values().collect();
        for event in self.events.drain() {
            match event {
                Event::Call { call, .. } => calls.push(call),
                Event::Opened { endpoint, .. } => endpoints.push(endpoint),
                _ => {}
            }
        }
        let task_drain = self.host.config().tasks.drain;
        calls.into_iter().for_each(|call| events::abandon(call, task_drain));
        // The garbage collector runs on the event loop, and the last client waits for the store.
        endpoints.retain(|endpoint| matches!(endpoint, Endpoint::Client(_)));
        if !endpoints.is_empty() {
            _ = off_the_loop(|| drop(endpoints));
        }
    }
}

fn settled(ticket: u32, outcome: Settlement) -> String {
    match outcome {
        Ok(Some(text)) => format!(r#"["settled",{ticket},{}]"#, json::quoted(&text)),
        Ok(None) => format!(r#"["settled",{ticket},null]"#),
        Err(message) => format!(r#"["settled",{ticket},null,{}]"#, json::quoted(&message)),
    }
}

pub fn thrown(fault: impl Display) -> Error {
    Error::from_reason(fault.to_string())
}

fn kind_of(name: &str) -> Result<Kind> {
    let kinds = [Kind::Tool, Kind::Resource, Kind::Prompt, Kind::Completion, Kind::Method];
    kinds.into_iter().find(|kind| kind.name() == name).ok_or_else(|| thrown(format!("unknown kind {name:?}")))
}
