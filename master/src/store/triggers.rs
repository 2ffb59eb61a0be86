//! What intake has already seen: branches, tags, and the times of schedules.

use std::collections::BTreeMap;

use anyhow::Result;
use domain::config::Cron;
use domain::name::{BuilderName, RepositoryName};
use jiff::Timestamp;
use protocol::CommitHash;

use super::{Db, Tx};

impl Db {
    pub async fn branches(
        &mut self,
        repository: &RepositoryName,
    ) -> Result<BTreeMap<String, CommitHash>> {
        let sql = "SELECT name, head FROM branches WHERE repository = $1";
        Ok(BTreeMap::from_iter(
            self.all(sql, &[repository], |row| Ok((row.get("name")?, row.get("head")?))).await?,
        ))
    }

    /// Absent if its tags were never looked at.
    pub async fn tags(
        &mut self,
        repository: &RepositoryName,
    ) -> Result<Option<BTreeMap<String, CommitHash>>> {
        let sql = "SELECT name FROM tagged_repositories WHERE name = $1";
        let watched = self.optional(sql, &[repository], |_| Ok(())).await?;
        let sql = "SELECT name, commit_hash FROM tags WHERE repository = $1";
        let tags = self
            .all(sql, &[repository], |row| Ok((row.get("name")?, row.get("commit_hash")?)))
            .await?;
        Ok(watched.map(|()| BTreeMap::from_iter(tags)))
    }

    pub async fn cron_time(
        &mut self,
        builder: &BuilderName,
        cron: &Cron,
    ) -> Result<Option<Timestamp>> {
        let sql = "SELECT last_at FROM crons WHERE builder = $1 AND schedule = $2 AND branch = COALESCE($3, '')";
        self.optional(sql, &[builder, &cron.at, &cron.branch], |row| row.get("last_at")).await
    }
}

impl Tx {
    pub async fn watch_tags(&mut self, repository: &RepositoryName) -> Result<()> {
        let sql = "INSERT INTO tagged_repositories (name) VALUES ($1) ON CONFLICT DO NOTHING";
        self.execute(sql, &[repository]).await.map(drop)
    }

    pub async fn move_tag(
        &mut self,
        repository: &RepositoryName,
        tag: &str,
        commit: &CommitHash,
    ) -> Result<()> {
        let sql = "INSERT INTO tags (repository, name, commit_hash) VALUES ($1, $2, $3)
                   ON CONFLICT (repository, name) DO UPDATE SET commit_hash = $3";
        self.execute(sql, &[repository, &tag, commit]).await.map(drop)
    }

    pub async fn set_cron_time(
        &mut self,
        builder: &BuilderName,
        cron: &Cron,
        now: Timestamp,
    ) -> Result<()> {
        let sql = "INSERT INTO crons (builder, schedule, branch, last_at) VALUES ($1, $2, COALESCE($3, ''), $4)
                   ON CONFLICT (builder, schedule, branch) DO UPDATE SET last_at = $4";
        self.execute(sql, &[builder, &cron.at, &cron.branch, &now]).await.map(drop)
    }

    pub async fn move_branch(
        &mut self,
        repository: &RepositoryName,
        branch: &str,
        head: &CommitHash,
    ) -> Result<()> {
        let sql = "INSERT INTO branches (repository, name, head) VALUES ($1, $2, $3)
                   ON CONFLICT (repository, name) DO UPDATE SET head = $3";
        self.execute(sql, &[repository, &branch, head]).await.map(drop)
    }

    pub async fn forget_branch(&mut self, repository: &RepositoryName, branch: &str) -> Result<()> {
        self.execute(
            "DELETE FROM branches WHERE repository = $1 AND name = $2",
            &[repository, &branch],
        )
        .await
        .map(drop)
    }
}
