//! Plans the builds that scheduling has assigned, and marks them as running.

use std::sync::Arc;

use anyhow::{Context, Result};
use domain::build::Build;
use domain::config::Config;
use domain::plan::{self, Basis, Host, Job};
use domain::probe::{self, Probe};
use domain::schedule::Assignment;
use jiff::Timestamp;
use protocol::{BuildId, CommitHash, Outcome, Plan};

use super::order::Order;
use super::{end, pools};
use crate::Coordinator;
use crate::error::Away;
use crate::launches::Launched;
use crate::store::Start;

pub struct Planned<'a> {
    assignment: &'a Assignment<'a>,
    launched: Option<Arc<Launched>>,
    build: Build,
    plan: Plan,
    basis: Basis,
    extra_commits: Vec<CommitHash>,
    /// The builds that found the tree stale which this one cleans.
    stale_tree_builds: Vec<BuildId>,
}

/// Absent if the build is not to start after all.
pub async fn plan<'a>(
    coordinator: &Coordinator,
    config: &Config,
    assignment: &'a Assignment<'a>,
    launched: Option<Arc<Launched>>,
) -> Result<Option<Planned<'a>>> {
    let &Assignment { build: id, worker, ref gpus, cpus } = assignment;
    let build = coordinator.store.read().await?.build(id).await?;
    let build = build.context("a queued build is gone")?;
    let name = launched.as_ref().map_or(worker, |launched| &launched.name);
    let host = Host { name, entry: &config.workers[worker], cpus };
    // Its trust may have changed since the census.
    if !host.entry.pull_requests.admits(build.trust) {
        coordinator.wake.dispatch.raise();
        return Ok(None);
    }
    let Order { builder, job, probe } = match Order::of(coordinator, config, &build).await {
        Ok(order) => order,
        Err(error) if error.is::<Away>() => return Err(error),
        Err(error) => {
            let reason = format!("It could not start: {error:#}.");
            return end(coordinator, id, Outcome::Error, &reason).await.map(|()| None);
        }
    };
    let basis = Basis::new(&builder.recipe, &job);
    let extra_commits = Vec::from_iter(job.pins.values().cloned());
    let stale_tree_builds = match probe {
        None => coordinator.store.read().await?.list_stale_tree_builds(&build, worker).await?,
        Some(_) => Vec::new(),
    };
    let clean = job.clean || !stale_tree_builds.is_empty();
    let mut plan = plan::plan(config, &builder, Job { gpus: gpus.clone(), clean, ..job }, &host);
    plan.disposable = probe.is_some() && build.clean;
    if let Some(Probe { focus: Some(focus), rerun, .. }) = &probe {
        probe::narrow(&mut plan, focus, *rerun);
    }
    Ok(Some(Planned { assignment, launched, build, plan, basis, extra_commits, stale_tree_builds }))
}

/// In one transaction.
pub async fn all(coordinator: &Coordinator, planned: Vec<Planned<'_>>) -> Result<()> {
    if planned.is_empty() {
        return Ok(());
    }
    let (mut tx, mut started) = (coordinator.store.write().await?, Vec::new());
    for one in &planned {
        let Planned { assignment, launched, build, plan, basis, extra_commits, stale_tree_builds } =
            one;
        let Assignment { worker, gpus, .. } = assignment;
        let start = Start { build, worker, gpus, plan, basis, extra_commits };
        if !tx.start(&start, Timestamp::now()).await? {
            coordinator.wake.dispatch.raise();
            continue;
        }
        for &stale in stale_tree_builds {
            tx.clear_stale_tree(stale).await?;
        }
        if let Some(launched) = launched {
            pools::record(&mut tx, build.id, launched).await?;
        }
        started.push(one);
    }
    tx.commit().await?;
    started.into_iter().for_each(|one| announce(coordinator, one));
    Ok(())
}

fn announce(coordinator: &Coordinator, started: &Planned<'_>) {
    let Planned { assignment: Assignment { worker, .. }, launched, build, .. } = started;
    let Build { id, builder, number, .. } = build;
    match launched {
        Some(launched) => coordinator.launches.put_to_work(launched, *id),
        None => coordinator.roster.seat(worker).wake.raise(),
    }
    // Only a commit has statuses to tell of it.
    if build.commit.is_some() {
        coordinator.wake.triage.raise();
    }
    coordinator.metrics.build_started(build.queued_at);
    let name = launched.as_ref().map_or(*worker, |launched| &launched.name);
    tracing::info!(build = id.0, %builder, %worker, "{builder} #{number} starts on {name}");
}
