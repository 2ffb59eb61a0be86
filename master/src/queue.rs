//! The ways into and out of the queue that the actions and several loops share. Each runs in its caller's transaction.

use anyhow::{Context, Result};
use domain::build::{Build, State};
use domain::config::{Builder, Config};
use domain::name::BuilderName;
use domain::probe::Probe;
use domain::pull::Trust;
use domain::{pipeline, retry};
use jiff::Timestamp;
use protocol::{BuildId, CommitHash, Outcome};

use crate::store::{Db, NewBuild, Tx};
use crate::{Coordinator, upstream};

/// Queues a build that a push calls for, or moves the builder's batch on to it.
pub async fn push(tx: &mut Tx, config: &Config, builder: &Builder, build: &NewBuild) -> Result<()> {
    // A builder whose queue is full batches too, so that the branch's head is still tested.
    let batch = builder.batch
        || tx.queue_length(&builder.name).await? >= config.server.limits.queued_builds;
    if !(batch && tx.advance_batch(build).await?) {
        tx.enqueue(build, Timestamp::now()).await?;
    }
    if let Some(commit) = build.commit.as_ref().filter(|_| builder.triggers.cancel_older) {
        let reason = superseded(commit);
        for member in pipeline::with_downstream(config, &builder.name) {
            for older in tx.superseded_by(build, member).await? {
                cancel(tx, &older, &reason).await?;
            }
        }
    }
    Ok(())
}

pub fn superseded(by: &CommitHash) -> String {
    format!("The newer commit {} took its place.", by.short())
}

/// A sentence, if the builder has no room for another build.
pub async fn is_full(
    db: &mut Db,
    config: &Config,
    builder: &BuilderName,
) -> Result<Option<String>> {
    let limit = config.server.limits.queued_builds;
    Ok((db.queue_length(builder).await? >= limit).then(|| {
        format!(
            "The builder `{builder}` has {limit} builds queued, all that server.limits.queued_builds allows."
        )
    }))
}

/// Queues a build that was asked for by itself, behind the upstream builds that its source lacks.
pub async fn request(
    tx: &mut Tx,
    config: &Config,
    builder: &Builder,
    build: &NewBuild,
) -> Result<BuildId> {
    let now = Timestamp::now();
    let id = tx.enqueue(build, now).await?;
    if builder.after.is_empty() || build.commit.is_none() {
        return Ok(id);
    }
    let ours = tx.build(id).await?.context("a queued build is gone")?;

    let mut queued = vec![(id, builder)];
    while let Some((waiting, builder)) = queued.pop() {
        for upstream in pipeline::upstream(config, builder) {
            let record = upstream::builds_for(tx, &ours).await?;
            if record.passed(&upstream.name).is_some() || !record.needs(&ours, upstream) {
                continue;
            }
            if record.latest(&upstream.name).is_none_or(|latest| latest.state == State::Finished) {
                let changes_since = build.changes_since.clone();
                let theirs =
                    NewBuild { changes_since, clean: build.clean, ..like(upstream, &ours) };
                queued.push((tx.enqueue(&theirs, now).await?, upstream));
            }
            tx.set_blocked(waiting, Some(upstream.name.clone())).await?;
        }
    }
    Ok(id)
}

/// A whole build of the same source as `other`, for the same reason and with the same trust.
pub fn like(builder: &Builder, other: &Build) -> NewBuild {
    NewBuild {
        branch: other.branch.clone(),
        tag: other.tag.clone(),
        base_commit: other.base_commit.clone(),
        pull_request: other.pull_request,
        head: other.head,
        landed: other.trust == Trust::Landed,
        probe: other.probe_of.map(|of| Probe { of, focus: None, rerun: false }),
        incident: other.incident,
        ..NewBuild::new(builder, other.commit.as_ref(), other.cause)
    }
}

/// A retry of a build that is no probe.
pub async fn again(db: &mut Db, builder: &Builder, build: &Build) -> Result<NewBuild> {
    Ok(NewBuild {
        changes_since: db.changes_since(build.id).await?,
        requested_worker: build.requested_worker.clone(),
        clean: retry::needs_clean_retry(builder, build, &db.probes_of(build.id).await?),
        retry_of: Some(build.id),
        ..like(builder, build)
    })
}

/// A queued build ends at once, and a running one when its worker has stopped it. Follow with [`announce`].
pub async fn cancel(tx: &mut Tx, build: &Build, reason: &str) -> Result<()> {
    match build.state {
        State::Queued => {
            tx.finish(build.id, Outcome::Cancelled, Some(reason), Timestamp::now()).await.map(drop)
        }
        State::Running => tx.request_cancel(build.id, reason).await,
        State::Finished => Ok(()),
    }
}

/// Wakes whatever a committed [`push`] or [`cancel`] may have given work.
pub async fn announce(coordinator: &Coordinator) -> Result<()> {
    coordinator.build_finished();
    for build in coordinator.store.read().await?.running().await? {
        match &build.launched {
            _ if !build.cancel_requested => {}
            Some(name) => coordinator.launches.interrupt(name),
            None => coordinator.roster.seat(&build.worker).wake.raise(),
        }
    }
    Ok(())
}
