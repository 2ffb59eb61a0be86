//! The worker's HTTP requests to the coordinator, which go on where they stopped after any outage.

mod client;
mod download;
mod outage;
mod upload;

pub use client::{Client, Setback};
pub use download::download;
pub use outage::{Outage, within};
pub use upload::upload;
