//! Carries out what scheduling has decided about launched workers. The `launch` loop runs the commands.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::{Context, Result};
use domain::config::Config;
use domain::schedule::{Move, Pool};
use protocol::BuildId;

use crate::Coordinator;
use crate::launches::{Launched, Phase};
use crate::store::Tx;

pub fn make(coordinator: &Coordinator, config: &Config, next: Move<'_>) -> Result<()> {
    let launches = &coordinator.launches;
    match next {
        Move::Launch { entry, build } => {
            let launch = config.workers[entry].launch.as_ref().context("a pool has no `launch`")?;
            launches.launch(entry, launch, build)?;
            coordinator.wake.launch.raise();
        }
        Move::PassOn { worker, build } => {
            launches.get(worker.as_str()).inspect(|worker| worker.pass_on(build));
        }
        Move::Stop { worker } => launches.dismiss(worker),
        Move::GiveUp { worker, why } => {
            launches.get(worker.as_str()).inspect(|worker| launches.give_up(worker, why));
        }
    }
    // Each calls for another look: at a build that is left over, or at a new deadline.
    coordinator.wake.dispatch.raise();
    Ok(())
}

/// Dismisses the workers of entries that launch no more, and any whose build has ended unnoticed, as when the answer to
/// a commit is lost.
pub async fn dismiss_leftovers(coordinator: &Coordinator, config: &Config) -> Result<()> {
    let workers = coordinator.launches.all();
    if workers.is_empty() {
        return Ok(());
    }
    let running = coordinator.store.read().await?.running().await?;
    let building = HashSet::<_>::from_iter(running.into_iter().filter_map(|build| build.launched));
    for worker in workers {
        let is_done = matches!(worker.phase(), Phase::Used(_)) && !building.contains(&worker.name);
        if is_done || config.workers.get(&worker.entry).is_none_or(|it| it.launch.is_none()) {
            worker.dismiss();
        }
    }
    Ok(())
}

/// Until a worker is overdue, or a pool may try again.
pub fn next_deadline(pools: &[Pool<'_>]) -> Duration {
    let of_pool = |pool: &Pool<'_>| {
        let overdue = pool.coming.iter().map(|it| pool.launch.timeout.saturating_sub(it.age));
        overdue.chain(pool.setback.map(|it| it.next_try).filter(|wait| !wait.is_zero())).min()
    };
    pools.iter().filter_map(of_pool).min().unwrap_or(Duration::MAX)
}

/// Records which of the entry's workers a build has just been started on.
pub async fn record(tx: &mut Tx, build: BuildId, worker: &Launched) -> Result<()> {
    tx.set_launched(build, &worker.name).await?;
    let presence = worker.seat.presence();
    let known = presence.version.as_ref().zip(presence.facts.as_ref());
    let (version, facts) = known.context("a connected worker has no facts")?;
    tx.put_launched_facts(&worker.entry, &worker.name, version, facts).await
}
