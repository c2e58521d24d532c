//! The client side of the protocol, which backs each language's test client.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use trunnion_protocol::error::{INTERNAL_ERROR, RpcError};
use trunnion_protocol::json::{self, Object, Raw, Type};
use trunnion_protocol::outgoing;
use trunnion_protocol::params::{CLIENT_CAPABILITIES, CLIENT_INFO, LOG_LEVEL, PROTOCOL_VERSION};
use trunnion_protocol::revision::Revision;

use crate::error::{SetupError, nearest};
use crate::transport::memory::Link;

const OPTIONS: [&str; 4] = ["protocolVersion", "capabilities", "clientInfo", "logLevel"];
const DEFAULT_INFO: &str = concat!(r#"{"name":"trunnion","version":""#, env!("CARGO_PKG_VERSION"), r#""}"#);

/// A result as JSON text, or the server's error.
pub type Answer = Result<String, RpcError>;
type Waiting = Mutex<HashMap<u64, Box<dyn FnOnce(Answer) + Send>>>;

/// Dropping it cancels its requests, whose callbacks then get an error.
pub(crate) struct Session {
    link: Link,
    waiting: Arc<Waiting>,
    next_id: AtomicU64,
    /// What a modern request carries in `_meta`, as an object.
    metadata: Option<String>,
    pub revision: Revision,
    /// The result of `initialize` or `server/discover`.
    pub introduction: String,
}

impl Session {
    /// `open` makes the link, given the function that takes the server's messages.
    pub fn connect(
        options: &str,
        on_notification: impl Fn(&str) + Send + Sync + 'static,
        open: impl FnOnce(Box<dyn Fn(String) + Send + Sync>) -> Link,
    ) -> Result<Self, SetupError> {
        let bad = |fault: String| SetupError::config(format!("client options: {fault}"));
        let options = json::scan(options, json::MAX_DEPTH).map_err(|fault| bad(fault.to_string()))?;
        if !options.is(Type::Object) {
            return Err(bad("expected a JSON object".into()));
        }
        if let Some((name, _)) = options.members().find(|(name, _)| !OPTIONS.contains(&&**name)) {
            return Err(bad(format!(
                "unknown key {name:?}; the nearest is {:?}",
                nearest(&name, OPTIONS).unwrap_or("")
            )));
        }
        let revision = match options.given("protocolVersion") {
            None => Revision::NEWEST,
            Some(name) => name.as_str().and_then(|name| Revision::parse(&name)).ok_or_else(|| {
                bad(format!(
                    "protocolVersion must be one of {}",
                    Revision::NEWEST_FIRST.map(Revision::name).join(", ")
                ))
            })?,
        };
        let waiting = Arc::<Waiting>::default();
        let callbacks = waiting.clone();
        let link = open(Box::new(move |message| route(Raw::scanned(&message), &callbacks, &on_notification)));
        let mut session = Self {
            link,
            waiting,
            next_id: AtomicU64::new(1),
            metadata: None,
            revision,
            introduction: String::new(),
        };
        session.introduce(options).map_err(|refusal| SetupError::io("connect", refusal.message))?;
        Ok(session)
    }

    /// Sends a request whose `params` are a JSON object, and gives its id. `on_answer` is called once, on any
    /// thread, perhaps before this returns.
    pub fn request(
        &self,
        method: &str,
        params: &str,
        on_answer: impl FnOnce(Answer) + Send + 'static,
    ) -> u64 {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        match json::scan(params, json::MAX_DEPTH) {
            Ok(params) if params.is(Type::Object) => {
                self.waiting.lock().insert(id, Box::new(on_answer));
                self.link.send(&outgoing::request(id, method, |out| self.write_params(out, params)));
            }
            Ok(_) => on_answer(Err(RpcError::invalid_params("params must be an object"))),
            Err(fault) => on_answer(Err(RpcError::invalid_params(format!("params: {fault}")))),
        }
        id
    }

    /// Cancels a request. Its callback gets an error at once, unless it has been called.
    pub fn cancel(&self, id: u64) {
        let Some(on_answer) = self.waiting.lock().remove(&id) else { return };
        self.link.send(&outgoing::notification("notifications/cancelled", |params| {
            params.scalar("requestId", id)
        }));
        on_answer(Err(RpcError::new(INTERNAL_ERROR, "The request was cancelled")));
    }

    fn write_params(&self, out: &mut Object<'_>, params: Raw<'_>) {
        let own = params.get("_meta").unwrap_or(Raw::EMPTY_OBJECT);
        let Some(metadata) = self.metadata.as_deref().filter(|_| own.is(Type::Object)) else {
            return out.extend(params, &[]);
        };
        out.extend(params, &["_meta"]);
        let mut meta = Object::begin(out.key("_meta"));
        let overridden = [PROTOCOL_VERSION, CLIENT_CAPABILITIES, CLIENT_INFO, LOG_LEVEL]
            .map(|key| own.get(key).map(|_| key));
        meta.extend(Raw::scanned(metadata), &overridden.into_iter().flatten().collect::<Vec<_>>());
        meta.extend(own, &[]);
        meta.end();
    }

    fn introduce(&mut self, options: Raw<'_>) -> Result<(), RpcError> {
        let capabilities = options.given("capabilities").map_or("{}", Raw::text);
        let info = options.given("clientInfo").map_or(DEFAULT_INFO, Raw::text);
        let log_level = options.given("logLevel").map(Raw::text);
        let describe = |[version, declared, client]: [&'static str; 3], level: Option<&str>| {
            Object::build(|out| {
                out.string(version, self.revision.name());
                out.json(declared, capabilities);
                out.json(client, info);
                level.into_iter().for_each(|level| out.json(LOG_LEVEL, level));
            })
        };
        if self.revision.is_modern() {
            self.metadata = Some(describe([PROTOCOL_VERSION, CLIENT_CAPABILITIES, CLIENT_INFO], log_level));
            self.introduction = self.ask_engine("server/discover", "{}")?;
            return Ok(());
        }
        let params = describe(["protocolVersion", "capabilities", "clientInfo"], None);
        self.introduction = self.ask_engine("initialize", &params)?;
        let agreed = Raw::scanned(&self.introduction).get_str("protocolVersion");
        self.revision = agreed.and_then(|name| Revision::parse(&name)).unwrap_or(self.revision);
        self.link.send(&outgoing::notification("notifications/initialized", |_| {}));
        if let Some(level) = log_level {
            self.ask_engine("logging/setLevel", &Object::build(|params| params.json("level", level)))?;
        }
        Ok(())
    }

    /// A request that needs no handler, which the engine answers before `send` returns.
    fn ask_engine(&self, method: &str, params: &str) -> Answer {
        let (sender, receiver) = mpsc::channel();
        self.request(method, params, move |answer| _ = sender.send(answer));
        receiver.try_recv().unwrap_or_else(|_| Err(RpcError::internal()))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let waiting = std::mem::take(&mut *self.waiting.lock());
        waiting
            .into_values()
            .for_each(|on_answer| on_answer(Err(RpcError::new(INTERNAL_ERROR, "The client is closed"))));
    }
}

fn route(message: Raw<'_>, waiting: &Waiting, on_notification: &impl Fn(&str)) {
    let Some(id) = message.get("id") else { return on_notification(message.text()) };
    let Some(on_answer) = id.as_i64().and_then(|id| waiting.lock().remove(&id.cast_unsigned())) else {
        return;
    };
    on_answer(match message.get("error") {
        None => Ok(message.get("result").unwrap_or(Raw::EMPTY_OBJECT).text().to_owned()),
        Some(error) => {
            let code = error.get("code").and_then(Raw::as_i64).unwrap_or(INTERNAL_ERROR);
            let data = error.get("data").map(|data| data.text().to_owned());
            Err(RpcError { data, ..RpcError::new(code, error.get_str("message").unwrap_or_default()) })
        }
    });
}
