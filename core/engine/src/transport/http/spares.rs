//! Descriptors held in reserve, so that a process which has run out of them can still accept a client to refuse it.

use tokio::net::TcpListener;

use crate::log::Complaint;
use crate::system::{self, Spare};

const COUNT: usize = 8;

#[derive(Default)]
pub(super) struct Spares {
    held: Vec<Spare>,
    complaint: Complaint,
}

impl Spares {
    /// Tells whether the reserve is whole. If it cannot be, all of it is released.
    pub fn refill(&mut self, listener: &TcpListener) -> bool {
        while self.held.len() < COUNT {
            match system::spare(listener) {
                Ok(spare) => self.held.push(spare),
                Err(fault) => {
                    self.held.clear();
                    self.complaint
                        .make(|| format!("connections are refused: {fault}; raise the limit on open files"));
                    return false;
                }
            }
        }
        true
    }

    /// Tells whether there were any.
    pub fn release(&mut self) -> bool {
        !std::mem::take(&mut self.held).is_empty()
    }
}
