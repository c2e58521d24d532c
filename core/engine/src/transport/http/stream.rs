//! The messages for one HTTP response. In a session they are kept, so that a broken stream can be resumed.

use std::collections::VecDeque;
use std::fmt::Write as _;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use trunnion_protocol::error::{INTERNAL_ERROR, RpcError};
use trunnion_protocol::json::Raw;
use trunnion_protocol::outgoing::{self, Reply};

use super::negotiate::Accepts;
use crate::budget::{Budget, Charge};
use crate::call::Sink;
use crate::envelope::Frames;

/// Notifications are dropped while a reader is this far behind.
const MAX_UNREAD_BYTES: usize = 16 << 20;
/// Of what has been read, the last event and this much before it are kept for a resume.
const MAX_REPLAY_BYTES: usize = 1 << 20;
const MERGE_AFTER_EVENTS: usize = 64;
/// How many of the latest events are searched for a repeat.
const MERGE_WINDOW: usize = 1024;
const FRAME_BYTES: usize = 64 << 10;
/// How soon a client whose connection the server closed should come back.
const RETRY_MS: u32 = 500;

pub(super) struct Stream {
    pub accepts: Accepts,
    pub resumption: Option<Resumption>,
    /// The longest response that its envelope can carry.
    room: usize,
    state: Mutex<State>,
}

pub(super) struct Resumption {
    /// Unique in the session, and the start of every event's id.
    pub number: u64,
    /// Whether the client expects a first event without data, and comes back when the server hangs up.
    pub polls: bool,
    /// What all sessions' streams may keep.
    pub budget: Arc<Budget>,
}

#[derive(Default)]
struct State {
    events: VecDeque<Event>,
    /// The position of `events[0]`. Positions count events from the start of the stream.
    first: u64,
    /// The position that the reader has reached.
    read: u64,
    unread_bytes: usize,
    replay_bytes: usize,
    ended: Option<Instant>,
    /// The status of the response, if the stream ended with one.
    status: Option<u16>,
    hang_up_at: Option<u64>,
    /// The response is to be a stream even if it has one message.
    is_open: bool,
    /// Another replica delivers what would go here.
    is_muted: bool,
    /// Counts readers. Only the latest is served.
    reader: u64,
    waker: Option<Waker>,
    /// Outside a session, what a backlog of more than a frame counts against.
    backlog: Option<Arc<Budget>>,
}

struct Event {
    text: String,
    _charge: Option<Charge>,
}

/// How the answer to a POST begins.
pub(super) enum Opening {
    /// The response alone.
    Single(Reply),
    /// The request ended without a message.
    Nothing,
    Events,
}

impl Stream {
    pub fn new(accepts: Accepts, resumption: Option<Resumption>) -> Arc<Self> {
        Arc::new(Self { accepts, resumption, room: usize::MAX, state: Mutex::default() })
    }

    /// For the answer to an envelope. It cannot be resumed, since that takes a GET.
    pub fn with_room(accepts: Accepts, room: usize) -> Arc<Self> {
        Arc::new(Self { accepts, resumption: None, room, state: Mutex::default() })
    }

    /// `None` if a client that takes events has heard nothing for `keep_alive`.
    pub async fn opening(&self, keep_alive: Duration) -> Option<Opening> {
        let patience = if self.accepts.events { keep_alive } else { Duration::MAX };
        tokio::time::timeout(patience, poll_fn(|context| self.poll_opening(context))).await.ok()
    }

    fn poll_opening(&self, context: &Context<'_>) -> Poll<Opening> {
        let mut state = self.state.lock();
        match (state.events.len(), state.status) {
            _ if state.hang_up_at.is_some() || state.is_open => Poll::Ready(Opening::Events),
            // An error status needs a body that clients read as the error, whatever they accept.
            (1, Some(http_status)) if self.accepts.json || http_status != 200 => {
                let text = state.events.pop_front().map(|event| event.text).unwrap_or_default();
                Poll::Ready(Opening::Single(Reply { text, http_status }))
            }
            (0, _) if state.ended.is_some() => Poll::Ready(Opening::Nothing),
            (0, _) => {
                state.waker = Some(context.waker().clone());
                Poll::Pending
            }
            _ => Poll::Ready(Opening::Events),
        }
    }

    /// Becomes the one reader, from `position` or else from where the last one stopped. Gives the reader's number
    /// and what it sends first; `None` if no reader has been that far.
    pub fn attach(&self, position: Option<u64>) -> Option<(u64, String)> {
        let mut state = self.state.lock();
        if let Some(position) = position {
            // Socket buffers hold more than is kept. The notifications in the gap are lost, but the response is not.
            let position = Some(position.max(state.first)).filter(|&position| position <= state.read)?;
            let index = (position - state.first) as usize;
            state.read = position;
            state.replay_bytes = state.events.range(..index).map(|event| event.text.len()).sum();
            state.unread_bytes = state.events.range(index..).map(|event| event.text.len()).sum();
            state.hang_up_at = None;
        }
        state.reader += 1;
        state.wake();
        let primer = self.resumption.as_ref().filter(|resumption| resumption.polls && position.is_none());
        let primer = primer.map(|primer| {
            format!("id: {}-{}-{}\nretry: {RETRY_MS}\ndata: \n\n", primer.number, state.read, state.reader)
        });
        Some((state.reader, primer.unwrap_or_default()))
    }

    /// The next events in the wire format, or `None` when this reader's response is over.
    pub fn poll_events(
        &self,
        reader: u64,
        mut signed: Option<&mut Frames>,
        context: &Context<'_>,
    ) -> Poll<Option<String>> {
        let mut state = self.state.lock();
        if state.reader != reader || state.hang_up_at == Some(state.read) {
            return Poll::Ready(None);
        }
        let mut frame = String::new();
        while frame.len() < FRAME_BYTES
            && state.hang_up_at != Some(state.read)
            && let Some(event) = state.events.get((state.read - state.first) as usize)
        {
            if let Some(resumption) = &self.resumption {
                _ = writeln!(frame, "id: {}-{}", resumption.number, state.read + 1);
            }
            let envelope = signed.as_mut().map(|frames| frames.message(&event.text));
            write_event(&mut frame, envelope.as_ref().unwrap_or(&event.text));
            let bytes = event.text.len();
            state.read += 1;
            state.unread_bytes -= bytes;
            self.forget_old(&mut state, bytes);
        }
        if !frame.is_empty() {
            return Poll::Ready(Some(frame));
        }
        if state.ended.is_some() {
            return Poll::Ready(None);
        }
        if state.events.is_empty() {
            // An idle stream does not keep the room of its largest burst.
            state.events.shrink_to(MERGE_AFTER_EVENTS);
        }
        state.waker = Some(context.waker().clone());
        Poll::Pending
    }

    /// Has a backlog count against `budget`, unless it counts against that of the sessions.
    pub fn count_backlog(&self, budget: &Arc<Budget>) {
        if self.resumption.is_none() {
            let (mut state, mut ahead) = (self.state.lock(), 0);
            for event in &mut state.events {
                event._charge = (ahead >= FRAME_BYTES).then(|| budget.charge(event.text.len()));
                ahead += event.text.len();
            }
            state.backlog = Some(budget.clone());
        }
    }

    /// Muting ends the reader's response, and drops what it has not read.
    pub fn mute(&self, is_muted: bool) {
        let mut state = self.state.lock();
        state.is_muted = is_muted;
        if is_muted {
            let read = (state.read - state.first) as usize;
            state.events.truncate(read);
            (state.unread_bytes, state.reader) = (0, state.reader + 1);
            state.wake();
        }
    }

    pub fn ended(&self) -> Option<Instant> {
        self.state.lock().ended
    }

    /// Whether a reader has nothing left to wait for.
    pub fn is_exhausted(&self) -> bool {
        let state = self.state.lock();
        state.ended.is_some() && state.unread_bytes == 0
    }

    /// Drops read events beyond what is kept for a resume, given the size of the one just read.
    fn forget_old(&self, state: &mut State, newest_bytes: usize) {
        let keeps = self.resumption.as_ref().is_some_and(|resumption| !resumption.budget.is_spent());
        state.replay_bytes += newest_bytes;
        while state.replay_bytes > if keeps { MAX_REPLAY_BYTES + newest_bytes } else { 0 } {
            state.replay_bytes -=
                state.events.pop_front().map_or(state.replay_bytes, |event| event.text.len());
            state.first += 1;
        }
    }

    /// What one more event would count against.
    fn budget<'s>(&'s self, state: &'s State) -> Option<&'s Arc<Budget>> {
        let backlog = state.backlog.as_ref().filter(|_| state.unread_bytes >= FRAME_BYTES);
        self.resumption.as_ref().map(|resumption| &resumption.budget).or(backlog)
    }

    fn max_unread_bytes(&self, state: &State) -> usize {
        if self.budget(state).is_some_and(|budget| budget.has_no_room()) {
            FRAME_BYTES
        } else {
            MAX_UNREAD_BYTES
        }
    }

    fn push(&self, state: &mut State, text: String) {
        let charge = self.budget(state).map(|budget| budget.charge(text.len()));
        state.unread_bytes += text.len();
        state.events.push_back(Event { text, _charge: charge });
        state.wake();
    }
}

impl State {
    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

impl Sink for Stream {
    fn notify(&self, message: String) -> bool {
        let mut state = self.state.lock();
        let room = self.max_unread_bytes(&state);
        let is_sent =
            self.accepts.events && state.ended.is_none() && !state.is_muted && state.unread_bytes < room;
        if is_sent {
            self.push(&mut state, message);
        }
        is_sent
    }

    fn announce(&self, message: String) -> bool {
        let mut state = self.state.lock();
        if state.is_muted {
            return true;
        }
        // News merges only for a reader that has fallen behind. One that keeps up hears of every change.
        let unread = state.events.range((state.read - state.first) as usize..);
        let is_repeat = unread.len() >= MERGE_AFTER_EVENTS
            && unread.rev().take(MERGE_WINDOW).any(|event| event.text == message);
        let has_room = state.ended.is_none() && state.unread_bytes < self.max_unread_bytes(&state);
        if has_room && !is_repeat {
            self.push(&mut state, message);
        } else if !is_repeat && self.resumption.is_some() {
            // A session's stream outlives its response, so only that is ended.
            state.reader += 1;
            state.wake();
        }
        has_room || is_repeat
    }

    fn fit(&self, reply: Reply) -> Reply {
        if reply.text.len() <= self.room {
            return reply;
        }
        let error = RpcError::new(INTERNAL_ERROR, "The response is larger than a binary envelope (1 MiB)");
        outgoing::error(Raw::scanned(&reply.text).get("id").map(Raw::text), &error, None)
    }

    fn finish(&self, reply: Option<Reply>) {
        let reply = reply.map(|reply| self.fit(reply));
        let mut state = self.state.lock();
        state.ended = Some(Instant::now());
        if let Some(reply) = reply {
            state.status = Some(reply.http_status);
            self.push(&mut state, reply.text);
        }
        state.wake();
    }

    fn open_stream(&self) {
        let mut state = self.state.lock();
        if self.accepts.events && state.ended.is_none() && self.resumption.as_ref().is_some_and(|r| r.polls) {
            state.is_open = true;
            state.wake();
        }
    }

    fn hang_up(&self) {
        let mut state = self.state.lock();
        if self.accepts.events && state.ended.is_none() && self.resumption.as_ref().is_some_and(|r| r.polls) {
            state.hang_up_at = Some(state.first + state.events.len() as u64);
            state.wake();
        }
    }

    fn is_behind(&self) -> bool {
        self.state.lock().unread_bytes >= MAX_REPLAY_BYTES
    }

    fn can_stream(&self) -> bool {
        self.accepts.events
    }
}

pub(super) fn write_event(out: &mut String, data: &str) {
    out.extend(["event: message\ndata: ", data, "\n\n"]);
}

/// The stream's number and the position in it that an event's id stands for.
pub(super) fn parse_event_id(id: &str) -> Option<(u64, u64)> {
    let mut parts = id.split('-').map(str::parse);
    Some((parts.next()?.ok()?, parts.next()?.ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unread_news_merges_and_is_then_refused() {
        let stream = Stream::new(Accepts::BOTH, None);
        assert!((0..1000).all(|_| stream.announce("same".into())));
        assert_eq!(stream.state.lock().events.len(), MERGE_AFTER_EVENTS);
        let distinct = |n: &usize| stream.announce(format!("{n}{}", "x".repeat(1 << 20)));
        assert_eq!((0..100).take_while(distinct).count(), MAX_UNREAD_BYTES >> 20);
    }

    #[test]
    fn backlogs_outside_sessions_share_a_budget() {
        let budget = Budget::new(4 << 20);
        let streams = [(); 2].map(|()| Stream::new(Accepts::BOTH, None));
        let fill =
            |stream: &Stream, most| (0..most).take_while(|_| stream.notify("x".repeat(1 << 20))).count();
        assert_eq!(fill(&streams[0], 2), 2);
        streams.iter().for_each(|stream| stream.count_backlog(&budget));
        assert_eq!([fill(&streams[0], 100), fill(&streams[1], 100)], [3, 1]);
        drop(streams);
        assert_eq!(budget.used(), 0);
    }

    #[test]
    fn the_news_of_abandoned_sessions_stays_within_their_budget() {
        let budget = Budget::new(4 << 20);
        let resumption = Resumption { number: 0, polls: false, budget };
        let stream = Stream::new(Accepts::BOTH, Some(resumption));
        let distinct = |n: &usize| stream.announce(format!("{n}{}", "x".repeat(1 << 20)));
        assert_eq!((0..100).take_while(distinct).count(), 4);
    }
}
