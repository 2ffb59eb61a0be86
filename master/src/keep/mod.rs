//! Prunes what has outlived `server.keep`.

mod remove;
mod spare;
mod walk;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use domain::config::Config;
use jiff::Timestamp;
use tokio::time::timeout;

use crate::Coordinator;
use crate::signal::{REPAIR, run_pass};
use crate::store::Store;
use remove::Remover;

pub use walk::Walks;

/// Rows that one pass takes of each table.
const BATCH: u32 = 100;

/// What one pass goes by.
#[derive(Clone, Copy)]
pub struct Round<'a> {
    pub store: &'a Store,
    pub config: &'a Config,
    pub now: Timestamp,
}

pub async fn run(coordinator: Arc<Coordinator>) {
    let mut configs = coordinator.watch_config();
    let (mut walks, mut remover) = (Walks::default(), Remover::default());
    let pulse = coordinator.metrics.pulse("keep");
    loop {
        let config = configs.borrow_and_update().clone();
        let pass = pass(&coordinator, &config, &mut walks, &mut remover);
        let rest = match run_pass(&pulse, pass).await {
            Some(true) => Duration::ZERO,
            Some(false) => config.server.keep.rest().unwrap_or(REPAIR).min(REPAIR),
            None => REPAIR,
        };
        if timeout(rest, configs.changed()).await.is_ok() {
            walks = Walks::default();
        }
    }
}

/// Tells whether there is more to do.
async fn pass(
    coordinator: &Coordinator,
    config: &Config,
    walks: &mut Walks,
    remover: &mut Remover,
) -> Result<bool> {
    let round = Round { store: &coordinator.store, config, now: Timestamp::now() };
    let has_leftovers = remover.leftovers(coordinator).await?;
    let (doomed, has_files) = walks.files(round).await?;
    remover.files(coordinator, &doomed).await?;
    // A build can go only after its files.
    Ok(has_files || walks.rows(round).await? || has_leftovers)
}
