//! The native module of Trunnion's Python package.
//!
//! Nothing here calls Python code. Python's own threads fetch their work from an [`inbox::Inbox`], so the engine's
//! threads never need the interpreter, and an interpreter that exits never unwinds a thread through Rust frames.

#![deny(unsafe_code)]

mod bell;
mod call;
mod client;
mod command;
mod countdown;
mod exchange;
mod inbox;
mod later;
mod log;
mod mailbox;
mod server;
mod values;
mod workers;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::call::Call;
    #[pymodule_export]
    use crate::client::Client;
    #[pymodule_export]
    use crate::command::run_command;
    #[pymodule_export]
    use crate::exchange::Exchange;
    #[pymodule_export]
    use crate::inbox::Inbox;
    #[pymodule_export]
    use crate::later::Later;
    #[pymodule_export]
    use crate::log::{end_log, log_error, open_log};
    #[pymodule_export]
    use crate::mailbox::Mailbox;
    #[pymodule_export]
    use crate::server::{Server, Serving};
}
