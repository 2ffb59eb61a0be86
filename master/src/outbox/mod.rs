//! Makes each destination match the reports in the store. An outage delays them, and loses none.

mod lane;
mod send;
mod wait;

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use domain::report::Destination;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::Coordinator;
use crate::signal::{REPAIR, Signal, log_failure};

/// Gives each destination a task of its own, and passes the signal on. Returns only if one of them has died.
pub async fn run(coordinator: Arc<Coordinator>) {
    let (mut signals, mut lanes) = (HashMap::<_, Arc<Signal>>::new(), JoinSet::new());
    loop {
        let due = due_destinations(&coordinator).await.unwrap_or_else(|error| {
            log_failure("outbox", &error);
            Vec::new()
        });
        for destination in due {
            let signal = signals.entry(destination).or_insert_with_key(|destination| {
                let signal = Arc::<Signal>::default();
                let lane = lane::run(coordinator.clone(), destination.clone(), signal.clone());
                lanes.spawn(coordinator.tasks.track_future(lane));
                signal
            });
            signal.raise();
        }
        tokio::select! {
            _ = timeout(REPAIR, coordinator.wake.outbox.raised()) => {}
            Some(_) = lanes.join_next() => return,
        }
    }
}

async fn due_destinations(coordinator: &Coordinator) -> Result<Vec<Destination>> {
    coordinator.store.read().await?.due_destinations().await
}
