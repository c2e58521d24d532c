//! Asking the client: questions, their answers, and the journal that carries both from round to round.

mod answer;
mod form;
mod journal;
mod question;

pub use answer::{check_answer, check_unasked};
pub use journal::{Awaited, Journal};
pub use question::{Question, Topic};
