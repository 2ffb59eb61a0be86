//! Buildwright's coordinator. It knows no HTTP server.
//!
//! | Part | Modules | Rule |
//! |---|---|---|
//! | Face | [`actions`], [`views`] | All that `web` may call |
//! | Loops | `intake`, `dispatch`, `launch`, `fleet`, `triage`, `outbox`, `storage::upload`, `keep`, `sweep`, `outage` | Read the store, ask `domain`, write the store. They never call each other |
//! | Edges | `store`, `logs`, `artifacts`, `storage`, `git`, [`forge`], [`mail`], [`chat`], [`config`], [`secret`], `folder` | One outside thing each |
//! | Shared | `queue`, `heads`, `incidents`, `outgoing`, `upstream`, `census`, `source`, `rewind` | What several of the above do or ask |
//! | Memory | `roster`, `launches`, `door`, `live`, `metrics`, `signal` | What is not in the database |
//!
//! [`backup`] works on a data folder from outside the coordinator.

pub mod actions;
mod artifacts;
pub mod backup;
mod census;
pub mod chat;
pub mod config;
mod coordinator;
mod dispatch;
mod door;
mod error;
mod fleet;
mod folder;
pub mod forge;
mod git;
mod heads;
mod incidents;
mod intake;
mod keep;
mod launch;
mod launches;
mod live;
mod logs;
pub mod mail;
mod metrics;
mod outage;
mod outbox;
mod outgoing;
mod owner;
mod pairing;
mod queue;
mod random;
mod rate;
mod rewind;
mod roster;
pub mod secret;
mod signal;
mod source;
mod storage;
mod store;
mod sweep;
mod triage;
mod turns;
mod upstream;
pub mod views;

use std::sync::Arc;

use futures_util::FutureExt;
use tokio::task::JoinSet;

pub use coordinator::{Coordinator, Options};
pub use error::Error;
pub use fleet::Admitted;

impl Coordinator {
    /// Runs the loops until this future is dropped, which is safe at any moment. It returns only if one of them dies, or
    /// another coordinator has taken the database.
    pub async fn run(self: Arc<Self>) -> anyhow::Error {
        let loops = [
            intake::poll::run(self.clone()).boxed(),
            intake::cron::run(self.clone()).boxed(),
            intake::pipeline::run(self.clone()).boxed(),
            dispatch::run(self.clone()).boxed(),
            launch::run(self.clone()).boxed(),
            fleet::run(self.clone()).boxed(),
            fleet::notices::run(self.clone()).boxed(),
            storage::upload::run(self.clone()).boxed(),
            sweep::run(self.clone()).boxed(),
            keep::run(self.clone()).boxed(),
            triage::run(self.clone()).boxed(),
            outbox::run(self.clone()).boxed(),
            secret::watch(self.watch_config()).boxed(),
        ];
        let mut loops = JoinSet::from_iter(loops.map(|it| self.tasks.track_future(it)));
        tokio::select! {
            superseded = outage::run(self) => superseded.into(),
            ended = loops.join_next() => anyhow::anyhow!("one of the coordinator's loops ended: {ended:?}"),
        }
    }

    /// Hangs up on the workers, and waits for what is left of the loops once [`run`](Self::run) has been dropped.
    ///
    /// A task that blocks in place would otherwise outlive the runtime, and take the errors of that for a build's.
    pub async fn stop(&self) {
        self.stopping.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }
}

/// Runs work that blocks away from the async runtime.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    tokio::task::spawn_blocking(work).await?
}
