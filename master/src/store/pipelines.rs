//! The builds of one commit or branch, as `after` and `cancel_older` ask about them.

use anyhow::Result;
use domain::build::Build;
use domain::name::{BuilderName, RepositoryName};
use protocol::{BuildId, CommitHash};

use super::among::Items;
use super::builds::build;
use super::sql::Params;
use super::value::Json;
use super::{Db, NewBuild, Tx};

impl Db {
    /// Builds that have ended, and whose downstream has not been told.
    pub async fn due_for_pipeline(&mut self) -> Result<Vec<Build>> {
        self.all("SELECT * FROM builds WHERE pipeline_due ORDER BY id", &[], build).await
    }

    /// Oldest first, and without the probes that ran only part of their recipe.
    pub async fn builds_of(
        &mut self,
        repository: &RepositoryName,
        commit: &CommitHash,
    ) -> Result<Vec<Build>> {
        let sql = "SELECT * FROM builds WHERE commit_hash = $2 AND repository = $1 AND focus IS NULL ORDER BY id";
        self.all(sql, &[repository, commit], build).await
    }

    /// A builder's builds that were queued ahead of their upstream.
    pub async fn blocked_builds(&mut self, builder: &BuilderName) -> Result<Vec<Build>> {
        let sql = "SELECT * FROM builds WHERE state = 'queued' AND builder = $1 AND blocked_by IS NOT NULL";
        self.all(sql, &[builder], build).await
    }

    /// Newest first, and without those that were cancelled.
    pub async fn recent_builds(
        &mut self,
        builder: &BuilderName,
        repository: &RepositoryName,
        branch: Option<&str>,
        limit: u32,
    ) -> Result<Vec<Build>> {
        let sql = "SELECT * FROM builds
                   WHERE builder = $1 AND repository = $2 AND branch = $3 AND COALESCE(outcome, '') <> 'cancelled'
                   ORDER BY id DESC LIMIT $4";
        self.all(sql, &[builder, repository, &branch, &limit], build).await
    }

    /// How often this build's builder has passed on its branch since `downstream` last got a build there.
    pub async fn passes_unanswered(
        &mut self,
        upstream: &Build,
        downstream: &BuilderName,
    ) -> Result<u32> {
        let sql = "SELECT COUNT(*) AS passes FROM builds WHERE builder = $1 AND branch = $2 AND outcome = 'passed'
                   AND id > COALESCE((SELECT MAX(id) FROM builds WHERE builder = $3 AND branch = $2), 0)";
        self.one(sql, &[&upstream.builder, &upstream.branch, downstream], |row| row.get("passes"))
            .await
    }

    /// The commit of the last push that this builder tested, or is about to, on this branch.
    pub async fn newest_push(&mut self, like: &NewBuild) -> Result<Option<CommitHash>> {
        let sql = "SELECT commit_hash FROM builds
                   WHERE builder = $1 AND repository = $2 AND branch = $3 AND cause = 'push' AND retry_of IS NULL
                     AND blocked_by IS NULL AND COALESCE(outcome, '') NOT IN ('skipped', 'cancelled')
                   ORDER BY id DESC LIMIT 1";
        let params: Params<'_> = &[&like.builder, &like.repository, &like.branch];
        self.optional(sql, params, |row| row.get("commit_hash")).await
    }

    /// The builder's unfinished builds of other pushes to the same branch.
    pub async fn superseded_by(
        &mut self,
        newer: &NewBuild,
        builder: &BuilderName,
    ) -> Result<Vec<Build>> {
        let others = "builder = $1 AND repository = $2 AND branch = $3 AND cause = 'push' AND commit_hash <> $4";
        let sql = format!(
            "SELECT * FROM builds WHERE id IN (
                 SELECT id FROM builds WHERE state = 'queued' AND builder = $1
                 UNION ALL SELECT id FROM builds WHERE state = 'running' AND NOT cancel_requested) AND {others}"
        );
        self.all(&sql, &[builder, &newer.repository, &newer.branch, &newer.commit], build).await
    }
}

impl Tx {
    pub async fn end_pipeline(&mut self, builds: &[BuildId]) -> Result<()> {
        let among = self.among(1, Items::BigInt);
        let sql = format!("UPDATE builds SET pipeline_due = FALSE WHERE id {among}");
        self.execute(&sql, &[&Json(builds)]).await.map(drop)
    }
}
