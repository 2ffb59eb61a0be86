//! The worker from the outside, with real processes, real git and a real WebSocket.
#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "the helpers of tests may panic too")]

mod checkout;
mod clean;
mod cli;
mod disposable;
mod environment;
mod gpus;
mod link;
mod merge;
mod processes;
mod results;
mod revert;
mod secrets;
mod sick;
mod steps;
mod support;
