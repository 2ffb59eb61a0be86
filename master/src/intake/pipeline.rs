//! When a build ends, queues, releases or skips the builders that come after it.

use std::sync::Arc;

use anyhow::Result;
use domain::build::{Build, Cause, State};
use domain::config::{Builder, Config};
use domain::name::RepositoryName;
use domain::pipeline::{self, Gate, Record};
use jiff::Timestamp;
use protocol::{BuildId, CommitHash, Outcome};

use crate::signal::{About, REPAIR, Rest};
use crate::store::{NewBuild, Tx};
use crate::{Coordinator, queue, upstream};

/// Upstream builders that batch at different paces may never meet on a commit. After this many passes of one, the
/// others are made to build its commit too.
const PATIENCE: u32 = 3;

pub async fn run(coordinator: Arc<Coordinator>) {
    let pulse = coordinator.metrics.pulse("pipeline");
    coordinator.wake.pipeline.drive(pulse, || pass(&coordinator)).await;
}

async fn pass(coordinator: &Coordinator) -> Result<Rest> {
    let due = coordinator.store.read().await?.due_for_pipeline().await?;
    let (config, mut result) = (coordinator.config(), Ok(Rest::gathering(REPAIR)));
    let mut followed = Vec::new();
    for ended in due {
        // One bad build must not hold up the others.
        match follow(coordinator, &config, &ended).await {
            Ok(()) => followed.push(ended.id),
            Err(error) => result = Err(error.context(About::Build(ended.id))),
        }
    }
    if !followed.is_empty() {
        let mut tx = coordinator.store.write_replayable().await?;
        tx.end_pipeline(&followed).await?;
        tx.commit().await?;
    }
    result
}

/// Safe to repeat, since it queues nothing that is already there.
async fn follow(coordinator: &Coordinator, config: &Config, ended: &Build) -> Result<()> {
    if let (Some(repository), Some(commit)) = (&ended.repository, &ended.commit) {
        for builder in pipeline::downstream(config, &ended.builder) {
            let next = Next { coordinator, config, builder, repository };
            next.reconsider(commit).await?;
            if !pipeline::brings_its_upstream(ended) {
                next.take_up(ended, commit).await?;
            }
            queue::announce(coordinator).await?;
        }
    }
    Ok(())
}

/// A builder whose upstream has just ended a build.
struct Next<'a> {
    coordinator: &'a Coordinator,
    config: &'a Config,
    builder: &'a Builder,
    repository: &'a RepositoryName,
}

impl Next<'_> {
    /// Looks again at its builds that were queued ahead of their upstream.
    async fn reconsider(&self, built: &CommitHash) -> Result<()> {
        let blocked =
            self.coordinator.store.read().await?.blocked_builds(&self.builder.name).await?;
        for build in blocked {
            if !pipeline::brings_its_upstream(&build) {
                let gate = self.record(&build).await?.gate(self.config, self.builder);
                let mut tx = self.coordinator.store.write().await?;
                self.apply(&mut tx, build.id, &queue::like(self.builder, &build), gate).await?;
                tx.commit().await?;
            } else if build.commit.as_ref() == Some(built) {
                self.reconsider_own(build.id).await?;
            }
        }
        Ok(())
    }

    /// In one transaction, since triage may queue the upstream build again at any moment, or the head may end.
    async fn reconsider_own(&self, id: BuildId) -> Result<()> {
        let mut tx = self.coordinator.store.write().await?;
        if let Some(build) = tx.build(id).await?.filter(|build| build.state == State::Queued) {
            let record = upstream::builds_for(&mut tx, &build).await?;
            let gate = record.own_gate(self.config, self.builder, &build);
            let changes_since = tx.changes_since(id).await?;
            let same = NewBuild { changes_since, ..queue::like(self.builder, &build) };
            self.apply(&mut tx, id, &same, gate).await?;
        }
        tx.commit().await
    }

    /// Queues or skips the commit that its upstream built.
    async fn take_up(&self, ended: &Build, commit: &CommitHash) -> Result<()> {
        let record = self.record(ended).await?;
        let gate = record.gate(self.config, self.builder);
        if record.is_answered(&self.builder.name, ended, &gate) {
            return Ok(());
        }
        let Some(build) = self.wanted(ended, commit).await? else { return Ok(()) };

        let mut tx = self.coordinator.store.write().await?;
        let is_push = build.cause == Cause::Push && build.branch.is_some();
        let has_room = queue::is_full(&mut tx, self.config, &self.builder.name).await?.is_none();
        let goes_ahead = match gate {
            Gate::Open if is_push => {
                queue::push(&mut tx, self.config, self.builder, &build).await?;
                false
            }
            Gate::Open => {
                !(build.cause == Cause::Cron && tx.advance_batch(&build).await?) && has_room
            }
            Gate::Closed(_) => true,
            Gate::Behind(_) => has_room,
            Gate::Missing(_) => {
                is_push
                    && has_room
                    && tx.passes_unanswered(ended, &self.builder.name).await? >= PATIENCE
            }
            // That builder's end will bring us here again.
            Gate::Waiting(_) => false,
        };
        if goes_ahead {
            if is_push && self.builder.batch && matches!(gate, Gate::Behind(_)) {
                self.drop_blocked_pushes(&mut tx, &build, commit).await?;
            }
            let id = tx.enqueue(&build, Timestamp::now()).await?;
            self.apply(&mut tx, id, &build, gate).await?;
        }
        tx.commit().await
    }

    /// Absent if its triggers do not want the commit, or it has already taken a later one.
    async fn wanted(&self, ended: &Build, commit: &CommitHash) -> Result<Option<NewBuild>> {
        let mut build = queue::like(self.builder, ended);
        if build.cause == Cause::Push {
            build.changes_since = self.coordinator.store.read().await?.newest_push(&build).await?;
        }
        let (mut files, mut is_late) = (None, false);
        if let Some(last) = build.changes_since.clone().filter(|last| last != commit) {
            let (mirror, commit) = (self.coordinator.mirrors.get(self.repository), commit.clone());
            let compare = move |history: &crate::git::History| {
                Ok((
                    Some(history.list_changed_paths(&commit, Some(&last))?),
                    history.descends(&last, &commit),
                ))
            };
            (files, is_late) = mirror.read(compare).await?;
        }
        // Upstream builds finish in any order, and a batch must never move back.
        let is_overtaken = is_late && (self.builder.batch || self.builder.triggers.cancel_older);
        Ok((!is_overtaken && pipeline::follows(self.builder, ended, files.as_deref()))
            .then_some(build))
    }

    /// Makes a queued build obey its gate.
    async fn apply(&self, tx: &mut Tx, id: BuildId, build: &NewBuild, gate: Gate) -> Result<()> {
        match gate {
            Gate::Open => tx.set_blocked(id, None).await,
            Gate::Closed(reason) => {
                tx.finish(id, Outcome::Skipped, Some(&reason), Timestamp::now()).await.map(drop)
            }
            Gate::Waiting(name) | Gate::Behind(pipeline::StandIn::Unfinished(name)) => {
                tx.set_blocked(id, Some(name)).await
            }
            Gate::Missing(name) | Gate::Behind(pipeline::StandIn::None(name)) => {
                // A head's changes are the same for every builder, but a batch's are its own.
                let changes_since = build.changes_since.clone().filter(|_| build.head.is_some());
                let theirs = NewBuild { builder: name.clone(), changes_since, ..build.clone() };
                queue::request(tx, self.config, &self.config.builders[&name], &theirs).await?;
                tx.set_blocked(id, Some(name)).await
            }
        }
    }

    /// A builder that batches keeps only its newest push waiting for its upstream.
    async fn drop_blocked_pushes(
        &self,
        tx: &mut Tx,
        newer: &NewBuild,
        commit: &CommitHash,
    ) -> Result<()> {
        for older in tx.blocked_builds(&self.builder.name).await? {
            if (older.cause, &older.branch) == (Cause::Push, &newer.branch) {
                queue::cancel(tx, &older, &queue::superseded(commit)).await?;
            }
        }
        Ok(())
    }

    async fn record(&self, build: &Build) -> Result<Record> {
        upstream::record(self.coordinator, self.config, self.builder, build).await
    }
}
