//! When a call is slow, and when it is overdue.

use std::time::{Duration, Instant};

use trunnion_protocol::json::Object;

use super::{CallInfo, Kind, Target};
use crate::config::Limits;
use crate::config::seconds::unless_off;

#[derive(Default)]
pub(super) struct Clock {
    notice_at: Option<Instant>,
    deadline: Option<Instant>,
    /// When the call ends at the latest, however long it is queued and whatever progress it reports.
    last_moment: Option<Instant>,
}

pub(super) struct Due {
    pub is_slow: bool,
    pub is_overdue: bool,
}

impl Clock {
    /// For a call that asks to enter its handler at `now`.
    pub fn start(now: Instant, target: &Target, limits: &Limits, wants_notice: bool) -> Self {
        let longest = unless_off(limits.call_timeout_max).filter(|_| target.cancellable);
        let own = target.timeout.filter(|_| target.kind != Kind::Tool);
        let last_moment = longest.into_iter().chain(own).min().map(|longest| now + longest);
        let notice_at = unless_off(limits.slow_call).filter(|_| wants_notice).map(|slow| now + slow);
        Self { notice_at, deadline: last_moment, last_moment }
    }

    /// For a call that waits for the client to answer.
    pub fn waiting(patience: Duration) -> Self {
        let deadline = Some(Instant::now() + patience);
        Self { notice_at: None, deadline, last_moment: deadline }
    }

    pub fn restart_timeout(&mut self, timeout: Option<Duration>) {
        self.deadline =
            timeout.map(|timeout| Instant::now() + timeout).into_iter().chain(self.last_moment).min();
    }

    pub fn next(&self) -> Option<Instant> {
        self.notice_at.into_iter().chain(self.deadline).min()
    }

    pub fn take_due(&mut self, now: Instant) -> Due {
        let is_slow = self.notice_at.take_if(|due| *due <= now).is_some();
        Due { is_slow, is_overdue: self.deadline.take_if(|due| *due <= now).is_some() }
    }
}

pub(super) fn slow_call_notice(call: &CallInfo) -> String {
    let (name, state, seconds) = (&call.name, call.state.name(), call.elapsed.as_secs_f64());
    Object::build(|notice| {
        let hint = "Send a progressToken in _meta to follow its progress.";
        notice
            .string("message", &format!("The call of {name} is still {state} after {seconds:.1} s. {hint}"));
        notice.json("requestId", &call.request_id_json);
        notice.string("tool", name);
        notice.string("state", state);
    })
}
