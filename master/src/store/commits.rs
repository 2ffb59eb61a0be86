//! The commits that builds test or incidents suspect, and how far each is trusted.

use anyhow::Result;
use domain::build::Commit;
use domain::name::RepositoryName;
use domain::pull::Trust;
use jiff::Timestamp;
use protocol::CommitHash;

use super::value::Row;
use super::{Db, Tx};

impl Db {
    pub async fn commit_on_record(
        &mut self,
        repository: &RepositoryName,
        hash: &CommitHash,
    ) -> Result<Commit> {
        let sql = "SELECT * FROM commits WHERE repository = $1 AND hash = $2";
        self.one(sql, &[repository, hash], commit).await
    }

    pub async fn trust(
        &mut self,
        repository: &RepositoryName,
        commit: &CommitHash,
    ) -> Result<Trust> {
        let sql = "SELECT trust FROM commits WHERE repository = $1 AND hash = $2";
        let trust = self.optional(sql, &[repository, commit], |row| row.get("trust")).await?;
        Ok(trust.unwrap_or(Trust::Untrusted))
    }
}

impl Tx {
    pub async fn add_commit(&mut self, repository: &RepositoryName, commit: &Commit) -> Result<()> {
        let Commit { hash, author, author_email, subject, committed_at } = commit;
        let sql =
            "INSERT INTO commits (repository, hash, author, author_email, subject, committed_at, seen_at)
                   VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT DO NOTHING";
        let now = Timestamp::now();
        self.execute(sql, &[repository, hash, author, author_email, subject, committed_at, &now])
            .await
            .map(drop)
    }

    /// Raises a commit that is on record, and its queued builds with it. It never lowers one.
    pub async fn raise_trust(
        &mut self,
        repository: &RepositoryName,
        commit: &CommitHash,
        trust: Trust,
    ) -> Result<()> {
        if self.trust(repository, commit).await? >= trust {
            return Ok(());
        }
        let sql = "UPDATE commits SET trust = $3 WHERE repository = $1 AND hash = $2";
        self.execute(sql, &[repository, commit, &trust]).await?;
        let waiting =
            "repository = $1 AND commit_hash = $2 AND state = 'queued' AND trust <> 'landed'";
        let sql = format!("UPDATE builds SET trust = $3 WHERE {waiting}");
        self.execute(&sql, &[repository, commit, &trust]).await?;
        let sql = format!(
            "UPDATE heads SET due = due + 1 WHERE ended IS NULL AND id IN (SELECT head FROM builds WHERE {waiting})"
        );
        self.execute(&sql, &[repository, commit]).await.map(drop)
    }
}

pub(super) fn commit(row: &Row) -> Result<Commit> {
    Ok(Commit {
        hash: row.get("hash")?,
        author: row.get("author")?,
        author_email: row.get("author_email")?,
        subject: row.get("subject")?,
        committed_at: row.get("committed_at")?,
    })
}
