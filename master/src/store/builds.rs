//! Looking builds up.

use anyhow::Result;
use domain::build::{Build, BuildNumber, State};
use domain::name::BuilderName;
use indexmap::IndexSet;
use protocol::BuildId;

use super::Db;
use super::among::Items;
use super::value::{Json, Param, Row};

/// Adds to each build what a list shows beside it.
const LISTED: &str = "
    SELECT builds.*, commits.subject, commits.author,
           (SELECT message FROM failures WHERE build = builds.id ORDER BY failures.id LIMIT 1) AS first_failure
    FROM builds LEFT JOIN commits ON commits.repository = builds.repository AND commits.hash = builds.commit_hash";

#[derive(Debug, Default)]
pub struct BuildFilter {
    pub builder: Option<BuilderName>,
    /// The start of a hash, in lower case.
    pub commit: Option<String>,
    pub before: Option<BuildId>,
    pub limit: u32,
}

pub struct Listed {
    pub build: Build,
    /// Of its commit.
    pub subject: Option<String>,
    pub author: Option<String>,
    pub first_failure: Option<String>,
}

impl Db {
    pub async fn build(&mut self, id: BuildId) -> Result<Option<Build>> {
        self.optional("SELECT * FROM builds WHERE id = $1", &[&id], build).await
    }

    pub async fn listed_build(&mut self, id: BuildId) -> Result<Option<Listed>> {
        self.optional(&format!("{LISTED} WHERE builds.id = $1"), &[&id], listed).await
    }

    /// In the order of `ids`.
    pub async fn listed_builds(&mut self, ids: &[BuildId]) -> Result<Vec<Listed>> {
        let sql = format!("{LISTED} WHERE builds.id {}", self.among(1, Items::BigInt));
        let mut builds = self.all(&sql, &[&Json(ids)], listed).await?;
        let order = IndexSet::<_>::from_iter(ids);
        builds.sort_by_cached_key(|it| order.get_index_of(&it.build.id));
        Ok(builds)
    }

    /// Newest first.
    pub async fn builds(&mut self, filter: &BuildFilter) -> Result<Vec<Listed>> {
        // Every hash with a given start sorts before that start and a `g`. Unlike LIKE, that uses the index.
        let past_commit = filter.commit.as_ref().map(|start| format!("{start}g"));
        let conditions: [(&str, Option<&dyn Param>); 4] = [
            ("builder =", filter.builder.as_ref().map(|it| it as _)),
            ("commit_hash >=", filter.commit.as_ref().map(|it| it as _)),
            ("commit_hash <", past_commit.as_ref().map(|it| it as _)),
            ("builds.id <", filter.before.as_ref().map(|it| it as _)),
        ];
        let mut sql = format!("{LISTED} WHERE TRUE");
        let mut params: Vec<&dyn Param> = vec![&filter.limit];
        for (condition, param) in conditions {
            if let Some(param) = param {
                params.push(param);
                sql += &format!(" AND {condition} ${}", params.len());
            }
        }
        self.all(&format!("{sql} ORDER BY builds.id DESC LIMIT $1"), &params, listed).await
    }

    /// The oldest running builds and then the oldest queued ones, at most `limit` of each.
    pub async fn unfinished_builds(&mut self, limit: u32) -> Result<Vec<Listed>> {
        // The sum keeps the planner from walking all builds in order.
        let oldest = |state: State| {
            format!(
                "SELECT id FROM (SELECT id FROM builds WHERE state = '{state}' ORDER BY id + 0 LIMIT $1) AS {state}"
            )
        };
        let (running, queued) = (oldest(State::Running), oldest(State::Queued));
        let sql = format!(
            "{LISTED} WHERE builds.id IN ({running} UNION ALL {queued}) ORDER BY state DESC, builds.id"
        );
        self.all(&sql, &[&limit], listed).await
    }

    /// Each builder's newest landed build that came to a result, or else its newest other one. Probes never count.
    pub async fn latest_results(&mut self, only: Option<&BuilderName>) -> Result<Vec<Listed>> {
        let results = "SELECT id FROM builds
                       WHERE builder = builders.name AND outcome IN ('passed', 'failed', 'error') AND cause <> 'probe'";
        let sql = format!(
            "SELECT COALESCE(({results} AND trust = 'landed' ORDER BY id DESC LIMIT 1),
                             ({results} ORDER BY id DESC LIMIT 1)) AS latest
             FROM builders WHERE name = COALESCE($1, name)"
        );
        let ids = self.all(&sql, &[&only.cloned()], |row| row.optional("latest")).await?;
        self.listed_builds(&Vec::from_iter(ids.into_iter().flatten())).await
    }

    /// The builder's newest landed builds that came to a result, on this branch or on any.
    pub async fn landed_results(
        &mut self,
        builder: &BuilderName,
        branch: Option<&str>,
        limit: u32,
    ) -> Result<Vec<Build>> {
        let mut params: Vec<&dyn Param> = vec![builder, &limit];
        params.extend(branch.as_ref().map(|it| it as &dyn Param));
        let on_branch = if branch.is_some() { "AND branch = $3" } else { "" };
        let sql = format!(
            "SELECT * FROM builds WHERE builder = $1 {on_branch} AND trust = 'landed' AND cause <> 'probe'
             AND outcome IN ('passed', 'failed', 'error') ORDER BY id DESC LIMIT $2"
        );
        self.all(&sql, &params, build).await
    }

    pub async fn numbered_build(
        &mut self,
        builder: &BuilderName,
        number: BuildNumber,
    ) -> Result<Option<Build>> {
        let sql = "SELECT * FROM builds WHERE builder = $1 AND number = $2";
        self.optional(sql, &[builder, &number], build).await
    }

    pub async fn has_built(&mut self, builder: &BuilderName) -> Result<bool> {
        Ok(self
            .optional("SELECT name FROM builders WHERE name = $1", &[builder], |_| Ok(()))
            .await?
            .is_some())
    }

    /// The builder's newest pass of a landed commit before this build.
    pub async fn last_pass(&mut self, before: &Build) -> Result<Option<Build>> {
        let sql = "SELECT * FROM builds WHERE builder = $1 AND id < $2 AND outcome = 'passed'
                   AND trust = 'landed' AND cause <> 'probe' ORDER BY id DESC LIMIT 1";
        self.optional(sql, &[&before.builder, &before.id], build).await
    }
}

pub(super) fn build(row: &Row) -> Result<Build> {
    Ok(Build {
        id: row.get("id")?,
        builder: row.get("builder")?,
        number: row.get("number")?,
        repository: row.optional("repository")?,
        branch: row.optional("branch")?,
        tag: row.optional("tag")?,
        commit: row.optional("commit_hash")?,
        base_commit: row.optional("base_commit")?,
        pull_request: row.optional("pull_request")?,
        head: row.optional("head")?,
        trust: row.get("trust")?,
        cause: row.get("cause")?,
        probe_of: row.optional("probe_of")?,
        incident: row.optional("incident")?,
        state: row.get("state")?,
        outcome: row.optional("outcome")?,
        reason: row.optional("reason")?,
        worker: row.optional("worker")?,
        ran_on: row.optional("launched")?.or(row.optional("worker")?),
        requested_worker: row.optional("requested_worker")?,
        clean: row.get("clean")?,
        started_clean: row.get("started_clean")?,
        is_lost: row.get("lost")?,
        retry_of: row.optional("retry_of")?,
        attempt: row.get("attempt")?,
        queued_at: row.get("queued_at")?,
        started_at: row.optional("started_at")?,
        finished_at: row.optional("finished_at")?,
    })
}

fn listed(row: &Row) -> Result<Listed> {
    Ok(Listed {
        build: build(row)?,
        subject: row.optional("subject")?,
        author: row.optional("author")?,
        first_failure: row.optional("first_failure")?,
    })
}
