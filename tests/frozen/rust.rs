//! The Rust interface of each release. That it compiles is the test.

#![allow(dead_code, deprecated, clippy::all)]

#[rustfmt::skip]
#[path = "0.1/api.rs"]
mod release_0_1;
