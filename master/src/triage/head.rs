//! Reviews a pull request's head: loads the evidence on its builds, asks `domain::review`, and applies the result.

use anyhow::Result;
use domain::build::{Build, StepFailure};
use domain::config::{Builder, Config};
use domain::name::WorkerName;
use domain::probe::Trial;
use domain::pull::{Head, HeadId};
use domain::report::Row;
use domain::review::{FollowUp, Review, ReviewScope, review_build};
use domain::schedule::Absence;
use domain::standing::Standing;
use domain::{pipeline, retry, schedule};
use jiff::Timestamp;
use protocol::{CommitHash, Outcome};

use super::fixed_base::{BaseFix, find_base_fix};
use super::head_evidence::{load_evidence, store_verdicts};
use super::{premerge, probes, rows, tell};
use crate::store::{Db, Touches, Tx};
use crate::{Coordinator, heads};

/// Of a builder's builds of one head, this many before the newest have their verdicts revised.
const MAX_REVISED_BUILDS: usize = 5;
/// Reviews in one pass of a head that changes between the read and the write. It then stays due for the next pass.
const MAX_REVIEW_ATTEMPTS: usize = 3;

pub async fn review(coordinator: &Coordinator, id: HeadId, touches: Touches) -> Result<()> {
    let config = &coordinator.config();
    for _ in 0..MAX_REVIEW_ATTEMPTS {
        let mut db = coordinator.store.read().await?;
        let (head, builds) = (&db.head(id).await?, &db.builds_of_head(id).await?);
        let reviewer = Reviewer { coordinator, config, head, builds };
        let mut reviews = Vec::new();
        for own_builds in rows::by_builder(builds).values() {
            reviews.extend(reviewer.review_builder(&mut db, own_builds).await?);
        }
        drop(db);

        let mut tx = coordinator.store.write_replayable().await?;
        if tx.head(id).await? != *head || tx.builds_of_head(id).await? != *builds {
            continue;
        }
        let mut rows = Vec::new();
        for review in reviews {
            rows.push(reviewer.apply_review(&mut tx, review).await?);
        }
        let awaits_fix =
            head.ended.is_none() && rows.iter().any(|row| row.standing == Standing::BaseBroken);
        premerge::report(coordinator, &mut tx, head, rows).await?;
        tx.saw_head(id, touches, awaits_fix).await?;
        return tx.commit().await;
    }
    Ok(())
}

struct Reviewer<'a> {
    coordinator: &'a Coordinator,
    config: &'a Config,
    head: &'a Head,
    /// All the head's, probes included.
    builds: &'a [Build],
}

/// What to store for one builder.
struct BuilderReview<'a> {
    /// `None` if no work may be queued for it.
    builder: Option<&'a Builder>,
    /// The stored failures of its earlier builds, each with the revised build.
    revisions: Vec<(Vec<StepFailure>, Trial)>,
    stored_failures: Vec<StepFailure>,
    newest: Review,
    probe_worker: Option<WorkerName>,
    base_fix: BaseFix,
}

impl<'a> Reviewer<'a> {
    /// `own_builds` are one builder's, oldest first and without probes. The newest decides the status.
    async fn review_builder(
        &self,
        db: &mut Db,
        own_builds: &[&Build],
    ) -> Result<Option<BuilderReview<'a>>> {
        let Some((&newest, earlier)) = own_builds.split_last() else { return Ok(None) };
        let mirror = self.coordinator.mirrors.get(&self.head.repository);
        let mut revisions = Vec::new();
        for build in earlier.iter().rev().take(MAX_REVISED_BUILDS) {
            if build.outcome == Some(Outcome::Passed) {
                continue;
            }
            let evidence = load_evidence(db, &mirror, build).await?;
            if !retry::is_retried(build, &evidence.result.failures) {
                let revised = review_build(&evidence, None, false).result;
                revisions.push((evidence.result.failures, revised));
            }
        }

        let builder =
            self.config.builders.get(&newest.builder).filter(|builder| {
                self.head.ended.is_none() && builder.repository == newest.repository
            });
        let builds =
            Vec::from_iter(self.builds.iter().filter(|it| it.builder == newest.builder).cloned());
        let probe_worker = self.select_probe_worker(newest, &builds);
        let is_worker_available = probe_worker.is_some();
        let scope =
            builder.map(|builder| ReviewScope { builder, builds: &builds, is_worker_available });
        let evidence = load_evidence(db, &mirror, newest).await?;
        let review = review_build(&evidence, scope, self.has_dependents(newest));
        let base_fix = match (&review.follow_up, scope) {
            (FollowUp::AwaitFixedBase(indexes), Some(scope)) => {
                find_base_fix(db, &mirror, self.head, scope, &review.result, indexes).await?
            }
            _ => BaseFix::Unknown,
        };
        let stored_failures = evidence.result.failures;
        Ok(Some(BuilderReview {
            builder,
            revisions,
            stored_failures,
            newest: review,
            probe_worker,
            base_fix,
        }))
    }

    async fn apply_review(&self, tx: &mut Tx, review: BuilderReview<'_>) -> Result<Row> {
        let BuilderReview { builder, revisions, stored_failures, newest, probe_worker, base_fix } =
            review;
        let Review { result, status, follow_up, stale_tree_failure } = newest;
        for (stored, revised) in &revisions {
            store_verdicts(tx, stored, revised).await?;
        }
        store_verdicts(tx, &stored_failures, &result).await?;
        let (build, status) = (&result.build, self.explain_waiting(&result.build, status));
        let Some(builder) = builder else { return rows::row(tx, &result, status).await };

        if let Some(index) = stale_tree_failure {
            tx.mark_stale_tree(build.id, builder).await?;
            tell::report_stale_tree(self.coordinator, tx, builder, build, &result.failures[index])
                .await?;
        }
        let is_requeued = match (follow_up, base_fix) {
            (FollowUp::Probe(request), _) | (_, BaseFix::NeedsProbe(request)) => {
                probes::queue_probe(tx, self.config, builder, build, request, probe_worker, None)
                    .await?;
                false
            }
            (FollowUp::Rebuild { clean }, _) => {
                self.requeue(tx, &Build { clean: clean || build.clean, ..build.clone() }, None)
                    .await?
            }
            (_, BaseFix::FixedAt(commit)) => self.requeue(tx, build, Some(&commit)).await?,
            (FollowUp::ReportMachine { failure, retry }, _) => {
                tell::machine(self.coordinator, tx, build, &result.failures[failure]).await?;
                if retry {
                    self.retry_on_another_worker(tx, builder, build).await?;
                }
                retry
            }
            (FollowUp::None | FollowUp::AwaitFixedBase(_), BaseFix::Unknown) => false,
        };
        if is_requeued {
            return Ok(Row::bare(build.builder.clone(), Some(build.id), Standing::Queued));
        }
        rows::row(tx, &result, status).await
    }

    async fn requeue(&self, tx: &mut Tx, build: &Build, base: Option<&CommitHash>) -> Result<bool> {
        heads::requeue(tx, self.config, self.head, build, base).await.map(|()| true)
    }

    async fn retry_on_another_worker(
        &self,
        tx: &mut Tx,
        builder: &Builder,
        build: &Build,
    ) -> Result<()> {
        if let Some(worker) = build.worker.as_ref().filter(|_| build.trust.is_trusted()) {
            self.coordinator.doubt_worker(worker);
        }
        let clean = retry::needs_clean_retry(builder, build, self.builds);
        tx.enqueue_next_attempt(&Build { clean, ..build.clone() }, Timestamp::now()).await?;
        tx.touch_head(self.head.id).await
    }

    /// Replaces the status of a build that has not run with the reason why.
    fn explain_waiting(&self, build: &Build, status: Standing) -> Standing {
        let builder = self.config.builders.get(&build.builder);
        match status {
            Standing::NotTested(_) if !self.head.conflicts.is_empty() => Standing::Conflict,
            Standing::Queued
                if builder
                    .is_some_and(|it| schedule::awaits_approval(self.config, it, build.trust)) =>
            {
                Standing::AwaitingApproval
            }
            Standing::Queued
                if builder
                    .is_some_and(|it| schedule::is_shut_out(self.config, it, build.trust)) =>
            {
                Standing::NotAdmitted
            }
            status => status,
        }
    }

    fn has_dependents(&self, build: &Build) -> bool {
        pipeline::downstream(self.config, &build.builder)
            .any(|next| self.builds.iter().any(|other| other.builder == next.name))
    }

    /// Returns the worker of `origin`, or `None` if it has gone and any worker may take the probes.
    fn select_probe_worker(&self, origin: &Build, own_builds: &[Build]) -> Option<WorkerName> {
        origin.worker.clone().filter(|worker| {
            let mut requests =
                own_builds.iter().filter(|it| it.requested_worker.as_ref() == Some(worker));
            let absence = self.coordinator.roster.seat(worker).presence().absence();
            // After a restart of the coordinator every worker is offline for a moment.
            matches!(absence, None | Some(Absence::Preparing | Absence::Offline))
                && !requests.any(Build::was_stranded)
        })
    }
}
