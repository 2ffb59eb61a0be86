//! The heads of pull requests.

use anyhow::Result;
use domain::build::{Build, Cause};
use domain::name::{BuilderName, RepositoryName};
use domain::pull::{Head, HeadId, PullRequestNumber};
use jiff::Timestamp;
use protocol::CommitHash;

use super::builds::build;
use super::value::{Json, Row};
use super::{Db, Tx};

pub struct NewHead<'a> {
    pub repository: &'a RepositoryName,
    pub pull_request: PullRequestNumber,
    pub cause: Cause,
    pub commit: &'a CommitHash,
    pub base_branch: &'a str,
    pub base_commit: &'a CommitHash,
}

/// The commit of `base_branch` on which a head was tested.
pub struct TestedBase {
    pub head: HeadId,
    pub base_branch: String,
    pub commit: CommitHash,
}

impl Db {
    /// The current heads whose base branch is not known to have moved since they were tested.
    pub async fn list_heads_on_current_base(
        &mut self,
        repository: &RepositoryName,
    ) -> Result<Vec<TestedBase>> {
        let sql = "SELECT id, base_branch, tested_base FROM heads
                   WHERE tested_base IS NOT NULL AND NOT base_moved AND ended IS NULL AND repository = $1";
        self.all(sql, &[repository], |row| {
            Ok(TestedBase {
                head: row.get("id")?,
                base_branch: row.get("base_branch")?,
                commit: row.get("tested_base")?,
            })
        })
        .await
    }

    /// The head of its latest push that we took up, which may have ended.
    pub async fn last_head(
        &mut self,
        repository: &RepositoryName,
        number: PullRequestNumber,
    ) -> Result<Option<Head>> {
        let sql = "SELECT * FROM heads WHERE repository = $1 AND pull_request = $2 AND cause = 'pull_request'
                   ORDER BY id DESC LIMIT 1";
        self.optional(sql, &[repository, &number], head).await
    }

    pub async fn heads_in_merge_queue(&mut self, repository: &RepositoryName) -> Result<Vec<Head>> {
        let sql =
            "SELECT * FROM heads WHERE cause = 'merge_queue' AND ended IS NULL AND repository = $1";
        self.all(sql, &[repository], head).await
    }

    pub async fn merge_base(&mut self, id: HeadId) -> Result<Option<CommitHash>> {
        let sql = "SELECT merge_base FROM heads WHERE id = $1";
        self.one(sql, &[&id], |row| row.optional("merge_base")).await
    }

    /// Of this head and of its pull request's other pushes, probes included.
    pub async fn unfinished_of_pull_request(&mut self, head: &Head) -> Result<Vec<Build>> {
        let sql = "SELECT * FROM builds WHERE state <> 'finished' AND head IN (
                       SELECT id FROM heads WHERE repository = $1 AND pull_request = $2 AND cause = 'pull_request')";
        self.all(sql, &[&head.repository, &head.pull_request], build).await
    }

    pub async fn head(&mut self, id: HeadId) -> Result<Head> {
        self.one("SELECT * FROM heads WHERE id = $1", &[&id], head).await
    }

    /// Oldest first, probes included.
    pub async fn builds_of_head(&mut self, id: HeadId) -> Result<Vec<Build>> {
        self.all("SELECT * FROM builds WHERE head = $1 ORDER BY id", &[&id], build).await
    }
}

impl Tx {
    pub async fn add_head(&mut self, new: &NewHead<'_>) -> Result<Head> {
        let &NewHead { repository, pull_request, cause, commit, base_branch, base_commit } = new;
        let sql = "INSERT INTO heads (repository, pull_request, cause, commit_hash, base_branch, base_commit)
                   VALUES ($1, $2, $3, $4, $5, $6) RETURNING *";
        self.one(sql, &[repository, &pull_request, &cause, commit, &base_branch, base_commit], head)
            .await
    }

    /// Stores its base, conflicts and deferred builders, and touches it.
    pub async fn update_head(&mut self, head: &Head) -> Result<()> {
        let deferred = Json(Vec::from_iter(head.deferred.iter().map(BuilderName::as_str)));
        let sql = "UPDATE heads SET base_commit = $2, conflicts = $3, deferred = $4 WHERE id = $1";
        self.execute(sql, &[&head.id, &head.base_commit, &Json(&head.conflicts), &deferred])
            .await?;
        self.touch_head(head.id).await
    }

    pub async fn set_merge_base(&mut self, id: HeadId, commit: Option<&CommitHash>) -> Result<()> {
        let sql = "UPDATE heads SET merge_base = $2 WHERE id = $1";
        self.execute(sql, &[&id, &commit.cloned()]).await.map(drop)
    }

    /// Clears `outdated_base` if `commit` differs from the stored one. Returns whether it did differ.
    pub async fn set_tested_base(&mut self, id: HeadId, commit: &CommitHash) -> Result<bool> {
        let sql = "UPDATE heads SET tested_base = $2, base_moved = FALSE
                   WHERE id = $1 AND (tested_base IS NULL OR tested_base <> $2) RETURNING id";
        Ok(self.optional(sql, &[&id, commit], |_| Ok(())).await?.is_some())
    }

    /// Makes triage report the head again, unless it has ended or was tested on another base meanwhile.
    pub async fn mark_base_moved(&mut self, base: &TestedBase) -> Result<()> {
        let sql = "UPDATE heads SET base_moved = TRUE, due = due + 1
                   WHERE id = $1 AND tested_base = $2 AND ended IS NULL";
        self.execute(sql, &[&base.head, &base.commit]).await.map(drop)
    }

    pub async fn end_head(&mut self, id: HeadId, reason: &str) -> Result<()> {
        let sql = "UPDATE heads SET ended = $2, ended_at = $3, due = due + 1, awaits_fix = FALSE
                   WHERE id = $1 AND ended IS NULL";
        self.execute(sql, &[&id, &reason, &Timestamp::now()]).await.map(drop)
    }

    /// Makes triage judge and report the head again, unless it has ended.
    pub async fn touch_head(&mut self, id: HeadId) -> Result<()> {
        let sql = "UPDATE heads SET due = due + 1 WHERE id = $1 AND ended IS NULL";
        self.execute(sql, &[&id]).await.map(drop)
    }
}

pub(super) fn head(row: &Row) -> Result<Head> {
    let deferred: Vec<String> = row.json("deferred")?.unwrap_or_default();
    Ok(Head {
        id: row.get("id")?,
        repository: row.get("repository")?,
        pull_request: row.get("pull_request")?,
        cause: row.get("cause")?,
        commit: row.get("commit_hash")?,
        base_branch: row.get("base_branch")?,
        base_commit: row.get("base_commit")?,
        conflicts: row.json("conflicts")?.unwrap_or_default(),
        deferred: deferred.iter().map(|name| name.parse()).collect::<Result<_, _>>()?,
        ended: row.optional("ended")?,
        outdated_base: if row.get("base_moved")? { row.optional("tested_base")? } else { None },
    })
}
