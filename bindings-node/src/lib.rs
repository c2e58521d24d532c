//! The native addon of Trunnion's Node package. `lib/native.ts` declares what it exports.
//!
//! Values cross as JSON text, and calls, handlers and endpoints as numbers. So a call makes no object that
//! the garbage collector would have to finalize, and the engine's threads hold nothing of JavaScript's but
//! thread-safe functions that wake it.

mod calls;
mod clients;
mod command;
mod endpoints;
mod engine;
mod events;
mod exit;
mod feed;
mod mount;
mod numbers;
mod remote;
mod rounds;
mod tasks;
mod waiting;
mod watchdog;
