//! A closed loop on one thread: each answer is checked, and makes room for the next request.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use mio::{Events, Poll};

use crate::check::Heard;
use crate::exchange::{FIRST_ID, REPORTS, RETRY, Task, Template};
use crate::link::Link;

/// How long a server may stay silent before the run fails.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// Requests are sent until both have been reached.
#[derive(Clone, Copy)]
pub struct Extent {
    pub calls: u64,
    pub time: Duration,
}

pub struct Load<'a> {
    pub task: &'a Task,
    pub request: &'a Template<'a>,
    pub in_flight_per_link: usize,
    pub extent: Extent,
}

#[derive(Clone)]
struct Call {
    /// The id of its latest request.
    id: u64,
    began: Instant,
    reports: u32,
}

impl Load<'_> {
    /// Returns every call's round trip. A link's token is its index.
    pub fn run(&self, poll: &mut Poll, links: &mut [Link]) -> Result<Vec<Duration>> {
        let mut in_flight = vec![VecDeque::<Call>::new(); links.len()];
        let mut events = Events::with_capacity(2 * links.len());
        let mut round_trips = Vec::new();
        let mut retries = Vec::new();
        let mut sent = 0;
        let deadline = Instant::now() + self.extent.time;

        let mut refill = |link: &mut Link, waiting: &mut VecDeque<Call>| {
            let now = Instant::now();
            while waiting.len() < self.in_flight_per_link && (sent < self.extent.calls || now < deadline) {
                self.request.append(FIRST_ID + sent, &mut link.outbox);
                waiting.push_back(Call { id: FIRST_ID + sent, began: now, reports: 0 });
                sent += 1;
            }
            link.flush()
        };

        for (link, waiting) in links.iter_mut().zip(&mut in_flight) {
            refill(link, waiting)?;
        }
        while in_flight.iter().any(|waiting| !waiting.is_empty()) {
            poll.poll(&mut events, Some(PATIENCE))?;
            ensure!(!events.is_empty(), "the server was silent for {PATIENCE:?}");
            for event in &events {
                let (link, waiting) = (&mut links[event.token().0], &mut in_flight[event.token().0]);
                if event.is_readable() || event.is_read_closed() {
                    link.receive(&mut |message| {
                        self.settle(message, waiting, &mut round_trips, &mut retries)
                    })?;
                    link.outbox.append(&mut retries);
                }
                ensure!(!event.is_read_closed(), "the server closed the connection");
                refill(link, waiting)?;
            }
        }
        Ok(round_trips)
    }

    fn settle(
        &self,
        message: &[u8],
        waiting: &mut VecDeque<Call>,
        round_trips: &mut Vec<Duration>,
        retries: &mut Vec<u8>,
    ) -> Result<()> {
        // Taken first, so that the check of a long answer is not charged to the server.
        let arrived = Instant::now();
        let heard = match self.request.signer {
            Some(signer) => Heard::Answer { id: signer.check(self.task, message)? },
            None => self.task.check(message)?,
        };
        let (Heard::Answer { id } | Heard::Progress { id, .. } | Heard::Question { id, .. }) = heard else {
            return Ok(());
        };
        let index = waiting.iter().position(|call| call.id == id);
        let index =
            index.with_context(|| format!("request {id} was not awaiting an answer on this connection"))?;
        let call = &mut waiting[index];
        match heard {
            Heard::Progress { done, .. } => {
                call.reports += 1;
                ensure!(done == f64::from(call.reports), "progress {done} in place of {}", call.reports);
            }
            Heard::Question { key, state, .. } => {
                self.request.append_retry(id, &key, &state, retries);
                call.id += RETRY;
            }
            _ => {
                let due = if let Task::Count = self.task { REPORTS } else { 0 };
                ensure!(call.reports == due, "{} progress reports in place of {due}", call.reports);
                round_trips.push(arrived - call.began);
                waiting.remove(index);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Settles these reports and then the answer, for one call of `count`.
    fn count(reports: impl IntoIterator<Item = u32>) -> Result<()> {
        let (task, extent) = (&Task::Count, Extent { calls: 1, time: Duration::ZERO });
        let load = Load { task, request: &task.stdio_request(None), in_flight_per_link: 1, extent };
        let mut waiting = VecDeque::from([Call { id: FIRST_ID, began: Instant::now(), reports: 0 }]);
        let reports = reports.into_iter().map(|done| {
            let params = json!({"progressToken": FIRST_ID, "progress": done, "total": REPORTS});
            json!({"method": "notifications/progress", "params": params})
        });
        let content = [json!({"type": "text", "text": FIRST_ID.to_string()})];
        reports.chain([json!({"id": FIRST_ID, "result": {"content": content}})]).try_for_each(|message| {
            load.settle(message.to_string().as_bytes(), &mut waiting, &mut Vec::new(), &mut Vec::new())
        })
    }

    #[test]
    fn every_report_must_come_once_and_in_order() {
        count(1..=100).unwrap();
        assert!(count(1..=99).is_err());
        assert!(count(1..=101).is_err());
        assert!(count([100]).is_err());
        assert!(count([2, 1].into_iter().chain(3..=100)).is_err());
    }
}
