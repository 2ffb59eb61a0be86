//! Queues builds by the clock. A time that passed while we were down counts once.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use domain::build::Cause;
use domain::config::{Builder, Config, Cron};
use jiff::Timestamp;

use crate::git::Resolved;
use crate::signal::REPAIR;
use crate::store::NewBuild;
use crate::{Coordinator, queue};

/// How soon to look again at a time that waits for its repository's first fetch.
const UNFETCHED: Duration = Duration::from_secs(1);

pub async fn run(coordinator: Arc<Coordinator>) {
    let pulse = coordinator.metrics.pulse("cron");
    coordinator.wake.cron.drive(pulse, || pass(&coordinator)).await;
}

async fn pass(coordinator: &Coordinator) -> Result<Duration> {
    let (config, mut rest) = (coordinator.config(), REPAIR);
    for builder in config.builders.values() {
        for cron in &builder.triggers.cron {
            rest = rest.min(tick(coordinator, &config, builder, cron).await?);
        }
    }
    Ok(rest)
}

/// Tells how long until it is next due. A schedule that is new counts from now.
async fn tick(
    coordinator: &Coordinator,
    config: &Config,
    builder: &Builder,
    cron: &Cron,
) -> Result<Duration> {
    let now = Timestamp::now();
    let until_due = |last| {
        cron.next_after(last)
            .map_or(Ok(REPAIR), |next| Duration::try_from(now.duration_until(next)))
    };
    let last = coordinator.store.read().await?.cron_time(&builder.name, cron).await?;
    if let Some(Ok(wait)) = last.map(until_due) {
        return Ok(wait);
    }

    let mut due = None;
    if let (Some(_), Some(repository)) = (last, &builder.repository) {
        let (mirror, branch) = (coordinator.mirrors.get(repository), cron.branch.clone());
        if !mirror.condition().fetched {
            return Ok(UNFETCHED);
        }
        match mirror.read(move |history| history.resolve(branch.as_deref())).await? {
            Some(head) => due = Some((repository, head)),
            None => tracing::warn!(
                builder = %builder.name, %repository,
                "the cron of {} names a branch that {repository} lacks",
                builder.name
            ),
        }
    }

    let mut tx = coordinator.store.write().await?;
    tx.set_cron_time(&builder.name, cron, now).await?;
    if let Some((repository, Resolved { commit, branch })) = due {
        tx.add_commit(repository, &commit).await?;
        let build = NewBuild { branch, ..NewBuild::new(builder, Some(&commit.hash), Cause::Cron) };
        // While its worker is away, a builder's nights must not pile up.
        if !tx.has_batch(&build).await? {
            queue::request(&mut tx, config, builder, &build).await?;
        } else if builder.after.is_empty() {
            tx.advance_batch(&build).await?;
        }
    }
    tx.commit().await?;
    coordinator.wake.dispatch.raise();
    Ok(until_due(now).unwrap_or_default())
}
