//! Marks what triage has to look at again: heads, incidents, and the statuses of a branch's commits.

use anyhow::Result;
use domain::build::Build;
use domain::incident::IncidentId;
use domain::name::RepositoryName;
use domain::pull::HeadId;
use protocol::{BuildId, CommitHash};

use super::{Db, Tx};

/// How many times something was touched. Triage takes off those that it has seen, so it misses none that came since.
#[derive(Clone, Copy, Debug)]
pub struct Touches(u32);

impl Db {
    pub async fn due_heads(&mut self) -> Result<Vec<(HeadId, Touches)>> {
        let sql = "SELECT id, due FROM heads WHERE due > 0 ORDER BY id";
        self.all(sql, &[], |row| Ok((row.get("id")?, Touches(row.get("due")?)))).await
    }

    pub async fn due_incidents(&mut self) -> Result<Vec<(IncidentId, Touches)>> {
        let sql = "SELECT id, due FROM incidents WHERE due > 0 ORDER BY id";
        self.all(sql, &[], |row| Ok((row.get("id")?, Touches(row.get("due")?)))).await
    }

    pub async fn due_commits(&mut self) -> Result<Vec<(RepositoryName, CommitHash)>> {
        let sql = "SELECT * FROM due_commits";
        self.all(sql, &[], |row| Ok((row.get("repository")?, row.get("commit_hash")?))).await
    }

    /// Oldest first.
    pub async fn branch_builds_of(
        &mut self,
        repository: &RepositoryName,
        commit: &CommitHash,
    ) -> Result<Vec<Build>> {
        let sql = "SELECT * FROM builds WHERE commit_hash = $2 AND repository = $1 AND branch IS NOT NULL ORDER BY id";
        self.all(sql, &[repository, commit], super::builds::build).await
    }
}

impl Tx {
    /// The branch has moved: a base may be fixed, a culprit reverted, or history rewritten.
    pub async fn touch_branch(&mut self, repository: &RepositoryName, branch: &str) -> Result<()> {
        self.touch_open_incidents(repository, branch).await?;
        let sql = "UPDATE heads SET due = due + 1
                   WHERE awaits_fix AND repository = $1 AND base_branch = $2 AND ended IS NULL";
        self.execute(sql, &[repository, &branch]).await.map(drop)
    }

    pub async fn touch_open_incidents(
        &mut self,
        repository: &RepositoryName,
        branch: &str,
    ) -> Result<()> {
        let sql = "UPDATE incidents SET due = due + 1 WHERE repository = $1 AND branch = $2 AND state <> 'closed'";
        self.execute(sql, &[repository, &branch]).await.map(drop)
    }

    /// The heads that have builds to come, and the incidents that are not closed.
    pub async fn touch_all_under_way(&mut self) -> Result<()> {
        let sql = "UPDATE heads SET due = due + 1 WHERE ended IS NULL AND id IN (
                       SELECT head FROM builds WHERE state = 'queued'
                       UNION ALL SELECT head FROM builds WHERE state = 'running')";
        self.execute(sql, &[]).await?;
        self.execute("UPDATE incidents SET due = due + 1 WHERE state <> 'closed'", &[])
            .await
            .map(drop)
    }

    /// The heads for which a build of a landed commit is evidence: it is their base, or may have fixed it.
    pub async fn touch_heads_on(&mut self, landed: &Build) -> Result<()> {
        let sql = "UPDATE heads SET due = due + 1 WHERE ended IS NULL AND id IN (
                       SELECT head FROM builds
                       WHERE base_commit = $3 AND builder || '' = $2 AND outcome IN ('passed', 'failed', 'error')
                       UNION ALL SELECT id FROM heads WHERE awaits_fix AND repository = $1
                         AND EXISTS (SELECT 1 FROM builds WHERE head = heads.id AND builder || '' = $2))";
        self.execute(sql, &[&landed.repository, &landed.builder, &landed.commit]).await.map(drop)
    }

    pub async fn touch_incident(&mut self, id: IncidentId) -> Result<()> {
        self.execute("UPDATE incidents SET due = due + 1 WHERE id = $1", &[&id]).await.map(drop)
    }

    /// Those that accuse this commit.
    pub async fn touch_incidents_of(
        &mut self,
        repository: &RepositoryName,
        commit: &CommitHash,
    ) -> Result<()> {
        let sql = "UPDATE incidents SET due = due + 1 WHERE repository = $1 AND id IN (
                       SELECT incident FROM accusations WHERE commit_hash = $2)";
        self.execute(sql, &[repository, commit]).await.map(drop)
    }

    /// The statuses of the build's commit, if it is a branch's build.
    pub async fn touch_commit_of(&mut self, build: BuildId) -> Result<()> {
        let sql = "INSERT INTO due_commits (repository, commit_hash)
                   SELECT repository, commit_hash FROM builds WHERE id = $1 AND branch IS NOT NULL
                   ON CONFLICT DO NOTHING";
        self.execute(sql, &[&build]).await.map(drop)
    }

    pub async fn saw_head(&mut self, id: HeadId, seen: Touches, awaits_fix: bool) -> Result<()> {
        let sql = "UPDATE heads SET due = due - $2, awaits_fix = $3 WHERE id = $1";
        self.execute(sql, &[&id, &seen.0, &awaits_fix]).await.map(drop)
    }

    pub async fn saw_incident(&mut self, id: IncidentId, seen: Touches) -> Result<()> {
        let sql = "UPDATE incidents SET due = due - $2 WHERE id = $1";
        self.execute(sql, &[&id, &seen.0]).await.map(drop)
    }

    pub async fn saw_commit(
        &mut self,
        repository: &RepositoryName,
        commit: &CommitHash,
    ) -> Result<()> {
        let sql = "DELETE FROM due_commits WHERE repository = $1 AND commit_hash = $2";
        self.execute(sql, &[repository, commit]).await.map(drop)
    }
}
