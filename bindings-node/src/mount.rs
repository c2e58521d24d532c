//! HTTP requests that the application's own server passes on. JavaScript gives each a number.

use std::sync::Arc;

use napi::bindgen_prelude::BufferSlice;
use napi::{Env, Result};
use napi_derive::napi;
use trunnion::host::{Arrival, Call, Route, Step, json};

use crate::engine::{Engine, thrown};
use crate::events::{Event, Events};

/// A request without its body.
#[napi(object, object_to_js = false)]
pub struct Head {
    pub method: String,
    pub target: String,
    /// Names and values in turn, one byte to a character.
    pub headers: Vec<String>,
    pub peer: Option<String>,
    pub local: Option<String>,
    pub is_tls: bool,
    pub principal: Option<String>,
}

/// Goes with a request's calls, and tells JavaScript when the last of them has ended.
struct Attachment {
    exchange: u32,
    events: Events,
}

impl Drop for Attachment {
    fn drop(&mut self) {
        _ = self.events.push(Event::Forgotten { exchange: self.exchange });
    }
}

#[napi]
impl Engine {
    /// A mount that has stopped still answers, with a refusal.
    #[napi(catch_unwind)]
    pub fn open_exchange(&self, exchange: u32, head: Head) -> Result<()> {
        let serving = self.mount.get().ok_or_else(|| thrown("the mount has not started"))?;
        let lines: Vec<Vec<u8>> =
            head.headers.iter().map(|text| text.chars().map(|byte| byte as u8).collect()).collect();
        let arrival = Arrival {
            method: &head.method,
            target: &head.target,
            headers: lines.chunks_exact(2).map(|line| (&*line[0], &*line[1])).collect(),
            peer: head.peer.as_deref(),
            local: head.local.as_deref(),
            is_tls: head.is_tls,
            route: Route::Any,
            principal: head.principal.as_deref(),
        };
        let events = self.events.clone();
        let attachment = Attachment { exchange, events: events.clone() };
        let tell = move |step| _ = events.push(Event::Step { exchange, step });
        let opened = serving.exchange(arrival, attachment, tell).map_err(thrown)?;
        self.exchanges.borrow_mut().insert(exchange, opened);
        Ok(())
    }

    #[napi(catch_unwind)]
    pub fn write_body(&self, exchange: u32, piece: &[u8], more: bool) {
        if let Some(exchange) = self.exchanges.borrow().get(&exchange) {
            exchange.write(piece.to_vec(), more);
        }
    }

    /// The bytes of the `part` event that `next_event` has just given.
    #[napi(catch_unwind)]
    pub fn take_part<'env>(&self, env: &'env Env) -> Result<BufferSlice<'env>> {
        BufferSlice::copy_from(env, self.part.take())
    }

    #[napi(catch_unwind)]
    pub fn proceed(&self, exchange: u32) {
        if let Some(exchange) = self.exchanges.borrow().get(&exchange) {
            exchange.proceed();
        }
    }

    #[napi(catch_unwind)]
    pub fn close_exchange(&self, exchange: u32) {
        self.exchanges.borrow_mut().remove(&exchange);
    }
}

impl Engine {
    pub(crate) fn describe_step(&self, exchange: u32, step: Step) -> String {
        match step {
            Step::Hungry => format!(r#"["hungry",{exchange}]"#),
            Step::Broken => format!(r#"["broken",{exchange}]"#),
            Step::Part { head, data, more } => {
                self.part.set(data.into());
                let Some((status, headers)) = head else { return format!(r#"["part",{exchange},{more}]"#) };
                let lines = headers
                    .iter()
                    .map(|(name, value)| format!("[{},{}]", json::quoted(name), json::quoted(value)));
                format!(r#"["part",{exchange},{more},[{status},[{}]]]"#, lines.collect::<Vec<_>>().join(","))
            }
        }
    }
}

/// The number of the mounted request that made this call.
pub fn exchange_of(call: &Call) -> Option<u32> {
    call.extension::<Arc<Attachment>>().map(|attachment| attachment.exchange)
}
