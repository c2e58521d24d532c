//! The client. If its server is in this process, its waits also run that server's handlers.

mod answering;
mod connecting;
mod inbox;

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trunnion::host::{self, Answer};

use self::answering::Answerer;
use self::inbox::{Inbox, Unasked};
use crate::boundary::status::{Status, TRUNNION_TIMEOUT};
use crate::boundary::{Error, OwnedString, Result, Str, guard, guard_new, or_default, required, terminated};
use crate::executor::{self, Executor};
use crate::server::Hold;
use crate::system::signals::PipeShield;

/// How often a wait looks whether the thread that was dispatching has left off.
const TURN_POLL: Duration = Duration::from_millis(5);

/// A client of a server in this process, at a URL, or behind a command.
pub struct Client {
    inner: host::Client,
    /// One entry for each request that has been sent and not yet waited out.
    requests: Mutex<HashMap<u64, Arc<Reply>>>,
    inbox: Arc<Inbox>,
    answerer: Answerer,
    protocol_version: String,
    introduction: String,
    /// Last, so that the client's thread has ended when this is let go of.
    peer: Peer,
}

enum Peer {
    InMemory(Hold),
    Elsewhere { _shield: PipeShield },
}

type Reply = Mutex<Option<Answer>>;
type OnAnswer = Box<dyn FnOnce(Answer) + Send>;

/// Has the waiting threads look again, also one that is dispatching.
fn wake(inbox: &Inbox, executor: Option<&Executor>) {
    inbox.ring();
    executor.into_iter().for_each(Executor::nudge);
}

impl Client {
    fn new(inner: host::Client, inbox: Arc<Inbox>, peer: Peer) -> Box<Self> {
        Box::new(Self {
            protocol_version: terminated(inner.protocol_version()),
            introduction: terminated(inner.introduction()),
            inner,
            requests: Mutex::default(),
            inbox,
            answerer: Answerer::default(),
            peer,
        })
    }

    fn executor(&self) -> Option<&Arc<Executor>> {
        let Peer::InMemory(server) = &self.peer else { return None };
        Some(&server.executor)
    }

    /// The engine's client blocks in its drop while cancelled tasks end, which may take a dispatch.
    fn close(self) {
        let Peer::InMemory(server) = &self.peer else { return };
        if server.host.calls().iter().all(|call| call.task_id.is_none()) {
            return;
        }
        // First, so that the dispatch starts none of them.
        self.requests.lock().keys().for_each(|&id| self.inner.cancel(id));
        let (inner, executor) = (self.inner, &server.executor);
        let Ok(closing) = thread::Builder::new().name("trunnion-close".into()).spawn(move || drop(inner))
        else {
            return;
        };
        while !closing.is_finished() {
            if let Some(_turn) = executor.turn.try_lock_for(TURN_POLL) {
                executor.dispatch(Some(TURN_POLL));
            }
        }
        _ = closing.join();
    }

    fn send(&self, method: Str, params: Str) -> Result<u64> {
        let (method, params) = (method.text("method")?, params.optional("params")?.unwrap_or("{}"));
        Ok(self.start(|on_answer| self.inner.request(method, params, on_answer)))
    }

    fn start(&self, send: impl FnOnce(OnAnswer) -> u64) -> u64 {
        let reply = Arc::<Reply>::default();
        let (awaited, inbox, executor) = (reply.clone(), self.inbox.clone(), self.executor().cloned());
        let id = send(Box::new(move |answer| {
            *awaited.lock() = Some(answer);
            wake(&inbox, executor.as_deref());
        }));
        self.requests.lock().insert(id, reply);
        id
    }

    fn wait(&self, id: u64, timeout: Option<Duration>) -> Result<Box<OwnedString>> {
        let reply = self.requests.lock().remove(&id);
        let reply = reply.ok_or_else(|| Error::not_found(format!("no request {id} is waiting")))?;
        let deadline = timeout.map(|timeout| Instant::now() + timeout);
        loop {
            self.step(&reply, deadline.map(|at| at.saturating_duration_since(Instant::now())));
            self.answer_questions();
            if let Some(answer) = reply.lock().take() {
                return answer
                    .map(|result| OwnedString::new(&result))
                    .map_err(|error| Error::rpc(error.code, error.message, &error.data.unwrap_or_default()));
            }
            if deadline.is_some_and(|at| Instant::now() >= at) {
                self.requests.lock().insert(id, reply);
                return Err(Error::new(TRUNNION_TIMEOUT, format!("request {id} has no answer yet")));
            }
        }
    }

    /// Takes one at a time: while a callback runs, the next may be withdrawn, or go to another thread. Those that
    /// arrive meanwhile are left, so that a flood cannot outlast a timeout.
    fn answer_questions(&self) {
        let arrived = self.inbox.questions.lock().count();
        for (id, question) in std::iter::from_fn(|| self.inbox.questions.lock().pop()).take(arrived) {
            self.answerer.answer(&self.inner, id, question.as_deref());
        }
    }

    /// Waits for the answer or a question. With a server in this process it dispatches once instead, or, while
    /// another thread does that, waits only a little.
    fn step(&self, reply: &Reply, mut left: Option<Duration>) {
        let Inbox { questions, bell, .. } = &*self.inbox;
        let is_quiet = |questions: &mut Unasked| questions.count() == 0 && reply.lock().is_none();
        if let Some(executor) = self.executor() {
            if let Some(_turn) = executor.turn.try_lock() {
                let may_wait = is_quiet(&mut questions.lock());
                return executor.dispatch(if may_wait { left } else { Some(Duration::ZERO) });
            }
            left = Some(left.map_or(TURN_POLL, |left| left.min(TURN_POLL)));
        }
        match left {
            Some(left) => _ = bell.wait_while_for(&mut questions.lock(), is_quiet, left),
            None => bell.wait_while(&mut questions.lock(), is_quiet),
        }
    }
}

/// Cancels the client's requests, and frees it. Not from its own callbacks, or from its server's.
///
/// With a server elsewhere, it ends the session or the process, and waits for that. A process gets two seconds
/// after the end of its input, and two more after SIGTERM.
///
/// With one in this process that serves nothing else, it also cancels the running tasks and waits until the
/// store has them back. While tasks are running it dispatches as trunnion_client_request does.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_client_free(client: Option<Box<Client>>) {
    or_default(|| client.map(|client| client.close()));
}

/// The revision in use, lent until the client is freed.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_client_protocol_version(client: Option<&Client>) -> Str {
    or_default(|| Some(Str::lend(&client?.protocol_version)))
}

/// The result of `server/discover` or `initialize` as JSON text, lent until the client is freed.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_client_introduction(client: Option<&Client>) -> Str {
    or_default(|| Some(Str::lend(&client?.introduction)))
}

/// Sends a request, whose `params` are a JSON object or empty, and waits for its result as JSON text. You own
/// `*out`. A JSON-RPC error is TRUNNION_RPC_ERROR, but a tool's failure is a result with `isError`.
/// While it waits it dispatches for a server in this process, unless another thread is doing that.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_client_request(
    client: Option<&Client>,
    method: Str,
    params: Str,
    out: Option<&mut *mut OwnedString>,
    error: Option<&mut *mut Error>,
) -> Status {
    guard_new(out, error, || {
        let client = required(client, "client")?;
        client.wait(client.send(method, params)?, None)
    })
}

/// Sends a request without waiting, and gives its id. The answer is kept until trunnion_client_wait
/// gives it or trunnion_client_discard drops it, even after a cancellation.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_client_send(
    client: Option<&Client>,
    method: Str,
    params: Str,
    id: Option<&mut u64>,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || {
        let id = required(id, "id")?;
        *id = required(client, "client")?.send(method, params)?;
        Ok(())
    })
}

/// Waits as trunnion_client_request does, for up to `timeout_ms`, or without limit if that is negative. After
/// TRUNNION_TIMEOUT you can wait again; an answer is given once, and then the id is TRUNNION_NOT_FOUND.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_client_wait(
    client: Option<&Client>,
    id: u64,
    timeout_ms: i32,
    out: Option<&mut *mut OwnedString>,
    error: Option<&mut *mut Error>,
) -> Status {
    guard_new(out, error, || required(client, "client")?.wait(id, executor::timeout(timeout_ms)))
}

/// Has the client hear, in any revision, of changes to the lists and to the resources in `uris`: a JSON array
/// of strings, or empty for none, which replaces any earlier one. It waits as trunnion_client_request does
/// until the server has been told. The changes come from trunnion_client_next_notification. A refusal, also of
/// malformed `uris`, is TRUNNION_RPC_ERROR.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_client_watch(
    client: Option<&Client>,
    uris: Str,
    error: Option<&mut *mut Error>,
) -> Status {
    guard(error, || {
        let (client, uris) = (required(client, "client")?, uris.optional("uris")?.unwrap_or("[]"));
        client.wait(client.start(|on_answer| client.inner.watch(uris, on_answer)), None).map(drop)
    })
}

/// Cancels a request. Unless it was answered before, its answer is now an error.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_client_cancel(client: Option<&Client>, id: u64) {
    or_default(|| client.map(|client| client.inner.cancel(id)));
}

/// Cancels a request if it is unanswered, and forgets it, so that there is nothing to wait for.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_client_discard(client: Option<&Client>, id: u64) {
    or_default(|| {
        client?.inner.cancel(id);
        client?.requests.lock().remove(&id).map(drop)
    });
}

/// Takes the oldest notification that has arrived, as the JSON text of the whole message, or gives
/// TRUNNION_NOT_FOUND at once. You own `*out`. The client keeps the latest 65,536, up to 64 MiB.
#[unsafe(no_mangle)]
pub extern "C" fn trunnion_client_next_notification(
    client: Option<&Client>,
    out: Option<&mut *mut OwnedString>,
) -> Status {
    guard_new(out, None, || {
        let oldest = required(client, "client")?.inbox.notifications.lock().pop();
        oldest
            .map(|message| OwnedString::new(&message))
            .ok_or_else(|| Error::not_found("no notification has arrived"))
    })
}
