//! Notices when PostgreSQL goes away, gets it back, and mends what the coordinator remembers.
//!
//! Meanwhile every use of the store fails at once, and workers keep their builds as they do while we restart.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use crate::store::{Server, Superseded};
use crate::{Coordinator, rewind};

const BETWEEN_TRIES: Duration = Duration::from_millis(500);

/// Returns only if another coordinator has taken over.
pub async fn run(coordinator: Arc<Coordinator>) -> Superseded {
    let Some(server) = coordinator.store.server() else { return std::future::pending().await };
    loop {
        server.watch().await;
        if let Err(superseded) = regain(&coordinator, server).await {
            return superseded;
        }
        // What answers now may be a replica that lagged.
        if let Err(error) = rewind::mend(&coordinator.store, &coordinator.options.data).await {
            tracing::error!("cannot compare the data folder with the database: {error:#}");
        }
        tracing::info!("the database is back");
        if let Err(error) = read_workers_again(&coordinator).await {
            tracing::error!("cannot read the workers' state again: {error:#}");
        }
        coordinator.wake_all();
    }
}

async fn regain(coordinator: &Coordinator, server: &Server) -> Result<(), Superseded> {
    let restart_clocks = || {
        coordinator.roster.restart_clocks();
        coordinator.launches.all().iter().for_each(|launched| launched.seat.restart_clocks());
    };
    let mut last_complaint = String::new();
    while let Err(error) = server.reconnect(restart_clocks).await {
        let complaint = match error.downcast() {
            Ok(superseded) => return Err(superseded),
            Err(error) => error.to_string(),
        };
        // An outage of hours makes a few lines, not thousands.
        if complaint != last_complaint {
            tracing::warn!("cannot get the database back, and will keep trying: {complaint}");
            last_complaint = complaint;
        }
        tokio::time::sleep(BETWEEN_TRIES).await;
    }
    Ok(())
}

/// A pause, or a launched worker's build, may have been stored though its answer was lost.
async fn read_workers_again(coordinator: &Coordinator) -> Result<()> {
    // As a transaction, it keeps a new pause from slipping in between.
    let mut tx = coordinator.store.write_replayable().await?;
    for stored in tx.workers().await? {
        coordinator.roster.seat(&stored.name).update(|presence| {
            (presence.pause, presence.clean_requested) = (stored.pause, stored.clean_requested);
        });
    }
    for build in tx.running().await? {
        let launched = build.launched.and_then(|name| coordinator.launches.get(name.as_str()));
        launched.inspect(|launched| coordinator.launches.put_to_work(launched, build.id));
    }
    tx.commit().await
}
