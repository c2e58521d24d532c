//! Hearing of a server's changes in either era, across broken streams and restarts.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::StreamExt as _;
use futures_util::future::{BoxFuture, pending};
use tokio::sync::watch;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};
use trunnion_protocol::error::{METHOD_NOT_FOUND, RpcError};
use trunnion_protocol::json::{Object, Raw, quoted};

use super::Answer;
use super::channel::Channel;
use super::handshake::has_changed;
use super::line::{Backoff, Line};
use super::link::is_outage;

/// The time that a server gets to take a change of subscriptions.
const PATIENCE: Duration = Duration::from_secs(5);
const SUBSCRIBING_AT_ONCE: usize = 16;
const LISTS: [(&str, &str); 3] = [
    ("/tools/listChanged", "toolsListChanged"),
    ("/prompts/listChanged", "promptsListChanged"),
    ("/resources/listChanged", "resourcesListChanged"),
];

/// The URIs that are wanted, and how often they have changed.
type Wish = (u64, Arc<BTreeSet<String>>);
/// The last wish that has been put to the server, and what it said.
type Served = (u64, Result<(), RpcError>);

/// While it lasts, the line is kept open and its hearer gets the news.
pub(crate) struct Watch {
    wish: watch::Sender<Wish>,
    served: watch::Receiver<Served>,
    task: AbortHandle,
}

/// What becomes of the line.
#[derive(Clone, Copy)]
pub(crate) enum Event<'a> {
    /// News is being heard. What came before may have been missed.
    Hearing(&'a Arc<Channel>),
    Down(&'a RpcError),
}

struct Follower<F> {
    wish: watch::Receiver<Wish>,
    served: watch::Sender<Served>,
    on_event: F,
}

impl Watch {
    pub fn start(
        line: &Arc<Line>,
        uris: BTreeSet<String>,
        on_event: impl Fn(Event<'_>) + Send + Sync + 'static,
    ) -> Self {
        let ((wish, wished), (serve, served)) =
            (watch::channel((1, Arc::new(uris))), watch::channel((0, Ok(()))));
        let following = Follower { wish: wished, served: serve, on_event }.run(line.clone());
        Self { wish, served, task: line.party.runtime.spawn(following).abort_handle() }
    }

    pub fn set(&self, uris: BTreeSet<String>) {
        self.wish.send_if_modified(|wish| {
            let differs = *wish.1 != uris;
            if differs {
                *wish = (wish.0 + 1, Arc::new(uris));
            }
            differs
        });
    }

    /// Has the wish put to the server again, if that has failed.
    pub fn retry_if_failed(&self) {
        let has_failed = self.served.borrow().1.is_err();
        if has_failed && self.is_settled() {
            self.wish.send_modify(|wish| wish.0 += 1);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.wish.borrow().1.is_empty()
    }

    pub fn is_settled(&self) -> bool {
        self.served.borrow().0 >= self.wish.borrow().0
    }

    /// `None` if the watch ends first.
    pub fn next_failure(&self) -> impl Future<Output = Option<RpcError>> + use<> {
        let mut served = self.served.clone();
        served.mark_unchanged();
        async move {
            loop {
                served.changed().await.ok()?;
                if let Err(fault) = &served.borrow().1 {
                    return Some(fault.clone());
                }
            }
        }
    }

    /// Ends when the server has been told what is wanted now.
    pub fn settled(&self) -> impl Future<Output = Result<(), RpcError>> + use<> {
        let (wish, mut served) = (self.wish.borrow().0, self.served.clone());
        async move { served.wait_for(|served| served.0 >= wish).await.map_or(Ok(()), |served| served.1.clone()) }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl<F: Fn(Event<'_>)> Follower<F> {
    async fn run(mut self, line: Arc<Line>) {
        let (mut pauses, mut last) = (Backoff::new(), Weak::new());
        loop {
            let fault = match line.channel_within(Duration::MAX).await {
                Ok(channel) => {
                    // A stream that has broken may mean a new server at the same URL.
                    let is_again = std::mem::replace(&mut last, Arc::downgrade(&channel)).ptr_eq(&last);
                    match channel.revision().is_modern() {
                        true if is_again && channel.is_http() && has_changed(&channel).await => {}
                        true => self.listen(&channel).await,
                        false => self.subscribe(&channel).await,
                    }
                    channel.fault()
                }
                Err(fault) => Some(fault),
            };
            match fault {
                // The line has pauses of its own.
                Some(fault) => {
                    (self.on_event)(Event::Down(&fault));
                    _ = self.served.send_replace((self.wish.borrow().0, Err(fault)));
                    if line.is_final() {
                        return;
                    }
                    tokio::task::yield_now().await;
                }
                None => tokio::select! { () = sleep(pauses.next()) => {}, _ = self.wish.changed() => {} },
            }
        }
    }

    /// Ends when the stream does. A new one is acknowledged before the old is dropped, so that no news falls between.
    async fn listen(&mut self, channel: &Arc<Channel>) {
        let (mut stream, mut is_first): (BoxFuture<'_, Answer>, _) = (Box::pin(pending()), true);
        loop {
            let (number, uris) = self.wish.borrow_and_update().clone();
            let filter = Object::build(|filter| {
                LISTS
                    .iter()
                    .filter(|(has, _)| channel.offers(has))
                    .for_each(|(_, flag)| filter.scalar(flag, true));
                if !uris.is_empty() {
                    filter.array("resourceSubscriptions", uris.iter().map(|uri| quoted(uri)));
                }
            });
            let (mut next, mut verdict): (BoxFuture<'_, Answer>, _) = (Box::pin(pending()), Ok(()));
            if filter != "{}" {
                let (id, params) = (channel.party.next_id(), format!(r#"{{"notifications":{filter}}}"#));
                let acknowledged = channel.acknowledgement(id);
                next = Box::pin(async move {
                    channel.exchange(id, "subscriptions/listen", Raw::scanned(&params)).await
                });
                tokio::select! {
                    biased;
                    // The old stream is read meanwhile. If it ends first, news may be missed.
                    () = async { _ = (&mut stream).await; is_first = true; pending().await } => {}
                    ended = &mut next => {
                        // Only a server that has no such method is not asked again.
                        let is_final = ended.as_ref().is_err_and(|refusal| refusal.code == METHOD_NOT_FOUND);
                        verdict = ended.map(drop);
                        next = if is_final { Box::pin(pending()) } else { Box::pin(async { Ok(String::new()) }) };
                    }
                    _ = timeout(PATIENCE, acknowledged) => {}
                }
            }
            if let Some(fault) = verdict.as_ref().err().filter(|fault| is_outage(fault)) {
                (self.on_event)(Event::Down(fault));
                _ = self.served.send_replace((number, verdict));
                return;
            }
            stream = next;
            self.report(channel, std::mem::take(&mut is_first), (number, verdict));
            tokio::select! {
                Ok(()) = self.wish.changed() => {}
                _ = &mut stream => return,
                _ = channel.until_ended() => return,
            }
        }
    }

    /// Ends when the channel does. A URI that the server has not taken is asked for again with the next wish, or
    /// after a pause if it was away or slow.
    async fn subscribe(&mut self, channel: &Arc<Channel>) {
        let mut current = None::<Arc<BTreeSet<String>>>;
        let (mut held, mut pauses) = (BTreeSet::<String>::new(), Backoff::new());
        loop {
            let (number, uris) = self.wish.borrow_and_update().clone();
            let before = current.replace(uris.clone());
            let (is_first, before) = (before.is_none(), before.unwrap_or_default());
            held.retain(|uri| uris.contains(uri));
            // An unsubscription is awaited too, or a later subscription could overtake it.
            let changes: Vec<_> = before.difference(&uris).chain(uris.difference(&held)).cloned().collect();
            let wanted = &uris;
            let mut answers = futures_util::stream::iter(changes)
                .map(|uri| async move {
                    let method =
                        if wanted.contains(&uri) { "resources/subscribe" } else { "resources/unsubscribe" };
                    let params = Object::build(|params| params.string("uri", &uri));
                    (channel.ask(method, &params).await, uri)
                })
                .buffer_unordered(SUBSCRIBING_AT_ONCE);
            let (mut verdict, mut may_pass) = (Ok(()), false);
            let noting = async {
                while let Some((answer, uri)) = answers.next().await {
                    match answer {
                        _ if !wanted.contains(&uri) => {}
                        Ok(_) => _ = held.insert(uri),
                        Err(fault) => {
                            may_pass |= is_outage(&fault);
                            verdict = Err(fault);
                        }
                    }
                }
            };
            let is_late = timeout(PATIENCE, noting).await.is_err();
            drop(answers);
            self.report(channel, is_first, (number, verdict));
            tokio::select! {
                Ok(()) = self.wish.changed() => {}
                () = async { sleep(pauses.next()).await }, if is_late || may_pass => {}
                _ = channel.until_ended() => return,
            }
        }
    }

    fn report(&self, channel: &Arc<Channel>, is_first: bool, served: Served) {
        if is_first {
            (self.on_event)(Event::Hearing(channel));
        }
        _ = self.served.send_replace(served);
    }
}
