//! The client side of the protocol. A [`Session`] backs each language's `Client`, and the gateway uses the parts below it.

mod channel;
mod conversation;
mod endpoint;
mod handshake;
mod line;
mod link;
mod mirrors;
mod oauth;
mod options;
mod profile;
mod questions;
mod task;
mod watch;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Waker};

use futures_util::FutureExt as _;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{OnceCell, oneshot, watch as signal};
use tokio::task::AbortHandle;
use trunnion_protocol::error::{RpcError, TIMED_OUT};
use trunnion_protocol::json::{self, Raw, Type};
use trunnion_protocol::method::List;
use trunnion_protocol::outgoing;
use trunnion_protocol::revision::Revision;

pub(crate) use self::channel::{Channel, Party, with_member};
pub(crate) use self::endpoint::Endpoint;
pub(crate) use self::line::{Backoff, Line};
pub use self::link::CONNECTION_FAILED;
pub(crate) use self::link::{broken, cannot_start, cause_of, status_of};
use self::options::{Habits, Options};
pub(crate) use self::profile::Profile;
use self::questions::{OnMessage, Questions};
pub(crate) use self::task::{RemoteTask, Unfinished};
pub(crate) use self::watch::{Event, Watch};
use crate::error::SetupError;
use crate::server::{Engine, Run};

/// A result as JSON text, or an error.
pub type Answer = Result<String, RpcError>;

pub(crate) struct Session {
    line: Arc<Line>,
    habits: Habits,
    questions: Arc<Questions>,
    open: Mutex<HashMap<u64, Open>>,
    /// The revision in use, and the result of `initialize` or `server/discover`, as they were at first.
    introduction: (Revision, String),
    /// By a 2025-11-25 server's tools, whether each must be called as a task.
    task_rules: Mutex<HashMap<String, bool>>,
    watch: Mutex<Option<Watch>>,
    is_remote: bool,
    has_ended: AtomicBool,
    /// Each request holds a receiver until it has let go of its questions and its task.
    running: signal::Sender<()>,
    closed: OnceCell<()>,
}

/// A request that has no answer yet.
struct Open {
    on_answer: Box<dyn FnOnce(Answer) + Send>,
    work: Option<AbortHandle>,
}

/// Is dropped after all else that a request holds, however it ends.
struct Running<'s> {
    session: &'s Session,
    has_succeeded: bool,
    _turn: signal::Receiver<()>,
}

/// The one owner of a [`Session`]. Dropping it cancels the requests, whose callbacks then get an error.
pub(crate) struct Connected(Arc<Session>);

impl Session {
    /// `on_message` gets each notification, and each question as a request, on any thread. It must not use the session.
    pub fn connect(
        engine: &Arc<Engine>,
        runtime: &Handle,
        options: &str,
        on_message: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Connected, SetupError> {
        let (options, party, questions) = prepare(options, false, runtime, Box::new(on_message))?;
        let (run, revision) = (Run::begin(engine, runtime, true)?, party.profile.revision);
        let open = |inlet| Ok(Box::new(link::InMemory::open(run, options.principal, inlet)) as _);
        let channel = Channel::new(Arc::new(party), None, open).map_err(unreachable)?;
        // A handshake needs no handler, so the engine answers it before `send` returns.
        let begun = handshake::begin(&channel, revision.unwrap_or(Revision::NEWEST)).now_or_never();
        let session = Self::of(Line::of(channel.clone()), &channel, options.habits, questions, false);
        begun.unwrap_or_else(|| Err(RpcError::internal())).map(|()| session).map_err(unreachable)
    }

    /// As [`connect`](Self::connect), to the URL or the command that `options` name.
    pub async fn dial(
        options: &str,
        on_message: impl Fn(&str) + Send + Sync + 'static,
    ) -> Result<Connected, SetupError> {
        let (options, party, questions) = prepare(options, true, &Handle::current(), Box::new(on_message))?;
        let line = Line::new(party, Arc::new(options.endpoint.expect("a remote client has one")));
        let channel = line.channel().await.map_err(unreachable)?;
        Ok(Self::of(line, &channel, options.habits, questions, true))
    }

    fn of(
        line: Arc<Line>,
        channel: &Channel,
        habits: Habits,
        questions: Arc<Questions>,
        is_remote: bool,
    ) -> Connected {
        let introduction = (channel.revision(), channel.introduction().text().to_owned());
        let (open, task_rules, watch, has_ended, running, closed) = Default::default();
        Connected(Arc::new(Self {
            line,
            habits,
            questions,
            open,
            introduction,
            task_rules,
            watch,
            is_remote,
            has_ended,
            running,
            closed,
        }))
    }

    pub fn revision(&self) -> Revision {
        self.introduction.0
    }

    pub fn introduction(&self) -> &str {
        &self.introduction.1
    }

    /// Sends a request whose `params` are a JSON object, and gives its id. `on_answer` is called once, on any
    /// thread, perhaps before this returns.
    pub fn request(
        self: &Arc<Self>,
        method: &str,
        params: &str,
        on_answer: impl FnOnce(Answer) + Send + 'static,
    ) -> u64 {
        let (session, method) = (self.clone(), method.to_owned());
        let params = object("params", params).map(|params| params.text().to_owned());
        self.start(Box::new(on_answer), |id| async move {
            let params = params?;
            let conversation = session.converse(id, &method, Raw::scanned(&params));
            match session.habits.timeout.filter(|_| method != "subscriptions/listen") {
                Some(limit) => tokio::time::timeout(limit, conversation).await.unwrap_or_else(|_| {
                    Err(RpcError::new(
                        TIMED_OUT,
                        format!("The request timed out after {} s", limit.as_secs_f64()),
                    ))
                }),
                None => conversation.await,
            }
        })
    }

    /// Has the client hear of changes to the lists, and to the resources in `uris`, a JSON array that replaces any
    /// earlier one. It is a request like any other, and its answer is `{}` once the server has been told.
    pub fn watch(self: &Arc<Self>, uris: &str, on_answer: impl FnOnce(Answer) + Send + 'static) -> u64 {
        let settled = serde_json::from_str(uris).map(|uris| self.set_watch(uris));
        self.start(Box::new(on_answer), |_| async {
            settled
                .map_err(|_| RpcError::invalid_params("uris must be a list of strings"))?
                .await
                .map(|()| "{}".into())
        })
    }

    /// As [`request`](Self::request), but dropping the future cancels it.
    pub async fn call(self: &Arc<Self>, method: &str, params: &str) -> Answer {
        self.wait(|on_answer| self.request(method, params, on_answer)).await
    }

    /// The answer to the request that `start` makes. Dropping the future cancels it.
    pub async fn wait(&self, start: impl FnOnce(Box<dyn FnOnce(Answer) + Send>) -> u64) -> Answer {
        struct CancelOnDrop<'s>(&'s Session, u64);
        impl Drop for CancelOnDrop<'_> {
            fn drop(&mut self) {
                self.0.cancel(self.1);
            }
        }
        let (answered, answer) = oneshot::channel();
        let _unless_answered = CancelOnDrop(self, start(Box::new(|said| _ = answered.send(said))));
        answer.await.unwrap_or_else(|_| Err(RpcError::internal()))
    }

    /// Ends when no news can come: at the next failure to reach the server for it, or, if no watch would open
    /// another channel, when this one has ended.
    pub async fn lost(&self) -> RpcError {
        let (failing, away) =
            (self.watch.lock().as_ref().map(Watch::next_failure), || broken("cannot be reached"));
        let ending = async {
            if let Some(failing) = failing
                && let Some(fault) = failing.await
            {
                return fault;
            }
            let Some(channel) = self.line.latest() else { return away() };
            channel.until_ended().await
        };
        let Some(channel) = self.line.latest() else { return ending.await };
        tokio::select! { fault = ending => fault, () = channel.unreached.notified() => away() }
    }

    /// Answers the question with this id. An error fails the request that raised it.
    pub fn answer(&self, question: u64, answer: Result<&str, RpcError>) {
        self.questions.answer(question, answer.and_then(|result| object("an answer", result)));
    }

    /// Cancels a request. Its callback gets an error at once, unless it has been called.
    pub fn cancel(&self, id: u64) {
        let Some(Open { on_answer, work }) = self.open.lock().remove(&id) else { return };
        self.line.latest().iter().for_each(|channel| channel.cancel(id));
        work.iter().for_each(AbortHandle::abort);
        on_answer(Err(channel::cancelled()));
    }

    /// Cancels what is open, and waits for a server elsewhere to let go.
    pub async fn close(&self) {
        self.end_requests();
        let closing = || async {
            self.running.closed().await;
            self.line.close().await;
        };
        self.closed.get_or_init(closing).await;
    }

    /// Begins on this thread, so that requests leave in the order in which they were made.
    fn start<F>(
        self: &Arc<Self>,
        on_answer: Box<dyn FnOnce(Answer) + Send>,
        work: impl FnOnce(u64) -> F,
    ) -> u64
    where
        F: Future<Output = Answer> + Send + 'static,
    {
        let (id, runtime, session) = (self.line.party.next_id(), &self.line.party.runtime, self.clone());
        self.open.lock().insert(id, Open { on_answer, work: None });
        let work = work(id);
        let mut whole = Box::pin(async move {
            let mut running =
                Running { session: &session, has_succeeded: false, _turn: session.running.subscribe() };
            let answer =
                if session.has_ended.load(Ordering::SeqCst) { Err(line::closed()) } else { work.await };
            running.has_succeeded = answer.is_ok();
            drop(running);
            let open = session.open.lock().remove(&id);
            if let Some(Open { on_answer, .. }) = open {
                on_answer(answer);
            }
        });
        let context = runtime.enter();
        if whole.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            let work = runtime.spawn(whole).abort_handle();
            match self.open.lock().get_mut(&id) {
                Some(open) => open.work = Some(work),
                // It has been cancelled, or is giving its answer and has no await left.
                None => work.abort(),
            }
        }
        drop(context);
        id
    }

    fn set_watch(&self, uris: BTreeSet<String>) -> impl Future<Output = Result<(), RpcError>> + use<> {
        let (questions, has_heard) = (self.questions.clone(), AtomicBool::new(false));
        let catch_up = move |event: Event<'_>| {
            if matches!(event, Event::Hearing(_)) && has_heard.swap(true, Ordering::SeqCst) {
                for list in [List::Tools, List::Prompts, List::Resources] {
                    (questions.on_message)(&outgoing::notification(list.changed_notification(), |_| {}));
                }
            }
        };
        let mut watch = self.watch.lock();
        let watch = watch.get_or_insert_with(|| Watch::start(&self.line, uris.clone(), catch_up));
        watch.set(uris);
        watch.retry_if_failed();
        watch.settled()
    }

    fn end_requests(&self) {
        self.has_ended.store(true, Ordering::SeqCst);
        *self.watch.lock() = None;
        let open = std::mem::take(&mut *self.open.lock());
        for Open { on_answer, work } in open.into_values() {
            work.iter().for_each(AbortHandle::abort);
            on_answer(Err(line::closed()));
        }
    }
}

impl Drop for Running<'_> {
    fn drop(&mut self) {
        if !self.has_succeeded {
            self.session.questions.withdraw_orphans();
        }
    }
}

impl std::ops::Deref for Connected {
    type Target = Arc<Session>;

    fn deref(&self) -> &Arc<Session> {
        &self.0
    }
}

impl Drop for Connected {
    /// A server in this process is let go of here, so that none of its threads is left to do it in the middle of a delivery.
    fn drop(&mut self) {
        self.end_requests();
        if self.is_remote {
            let session = self.0.clone();
            self.line.party.runtime.spawn(async move { session.close().await });
        } else if let Some(channel) = self.line.latest() {
            drop(channel.abandon(line::closed()));
        }
    }
}

fn prepare(
    options: &str,
    is_remote: bool,
    runtime: &Handle,
    on_message: OnMessage,
) -> Result<(Options, Party, Arc<Questions>), SetupError> {
    let options = Options::read(options, is_remote)
        .map_err(|fault| SetupError::config(format!("client options: {fault}")))?;
    let questions = Questions::new(on_message, options.habits.fills_defaults);
    let hearer = questions.clone();
    let party = Party {
        profile: options.profile.clone(),
        label: "the server".into(),
        hear: Box::new(move |channel, message, on| hearer.hear(channel, message, on)),
        runtime: runtime.clone(),
        ids: 0.into(),
    };
    Ok((options, party, questions))
}

fn unreachable(refusal: RpcError) -> SetupError {
    SetupError::io("connect", refusal.message)
}

fn object<'t>(what: &str, text: &'t str) -> Result<Raw<'t>, RpcError> {
    match json::scan(text, json::MAX_DEPTH) {
        Ok(value) if value.is(Type::Object) => Ok(value),
        Ok(_) => Err(RpcError::invalid_params(format!("{what} must be an object"))),
        Err(fault) => Err(RpcError::invalid_params(format!("{what}: {fault}"))),
    }
}
