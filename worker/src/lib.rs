//! The Buildwright daemon for build hosts.
//!
//! [`execute()`] runs a plan and tells its [`Progress`]. The [`Daemon`] writes that to a journal, and streams the journal
//! to the coordinator, so a build never waits for the link.
//!
//! ```text
//! cli → daemon → link → builds → journal
//!                              → steward → workspace
//!                              → execute → checkout, artifacts, annotated, shell → transfer, process → host
//! ```

mod annotated;
mod artifacts;
mod builds;
mod checkout;
pub mod cli;
mod daemon;
mod execute;
pub mod facts;
mod files;
mod home;
mod host;
mod http;
mod identity;
mod journal;
mod link;
mod policy;
mod process;
mod recorder;
mod shell;
mod steward;
mod transfer;
mod workspace;

pub use daemon::Daemon;
pub use execute::execute;
pub use identity::new_token;
pub use policy::Wrapper;
pub use recorder::Progress;
