//! What the builders made of a commit or a pull request, and what a worker has built.

use std::collections::HashMap;

use anyhow::Result;
use domain::build::{Commit, Verdict};
use domain::cover::{Light, Run};
use domain::incident::IncidentId;
use domain::name::{BuilderName, RepositoryName, WorkerName};
use domain::pull::{Head, HeadId, PullRequestNumber};
use domain::report::Status;
use jiff::Timestamp;
use protocol::{BuildId, CommitHash, Gpu};

use super::Db;
use super::among::Items;
use super::sql::Params;
use super::value::{Json, Row};

/// The newest runs that one query reads. A nightly may build one commit for years.
const MOST_RUNS: u32 = 30_000;

type ByBuild<T> = HashMap<BuildId, Vec<T>>;

/// The failures of one build that have the same verdict.
pub struct Judged {
    pub verdict: Verdict,
    pub count: u32,
    /// Of the first of them.
    pub message: String,
    pub test: Option<String>,
}

/// A build that held a worker.
pub struct Stint {
    pub build: BuildId,
    pub started_at: Timestamp,
    pub finished_at: Timestamp,
}

impl Db {
    /// These builders' runs of these commits.
    pub async fn runs(
        &mut self,
        repository: &RepositoryName,
        commits: &[CommitHash],
        builders: &[BuilderName],
    ) -> Result<Vec<Run>> {
        if commits.is_empty() || builders.is_empty() {
            return Ok(Vec::new());
        }
        let params: Params<'_> = &[repository, &MOST_RUNS, &Json(commits), &Json(builders)];
        let (commits, builders) = (self.among(3, Items::Text), self.sifted_by(4));
        // The sum and the concatenation leave the commits' index as the only one that fits.
        let sql = format!(
            "SELECT id, builder, number, cause, state, outcome, commit_hash, changes_since FROM builds
             WHERE commit_hash {commits} AND builder || '' {builders} AND repository = $1
               AND cause <> 'probe' AND pull_request IS NULL
             ORDER BY id + 0 DESC LIMIT $2"
        );
        self.all(&sql, params, |row| {
            Ok(Run {
                id: row.get("id")?,
                builder: row.get("builder")?,
                number: row.get("number")?,
                cause: row.get("cause")?,
                light: Light::new(row.get("state")?, row.optional("outcome")?),
                commit: row.get("commit_hash")?,
                changes_since: row.optional("changes_since")?,
            })
        })
        .await
    }

    /// Each build's, in the order of its logs.
    pub async fn judged(&mut self, builds: &[BuildId]) -> Result<ByBuild<Judged>> {
        let sql = format!(
            "SELECT build, verdict, alike, message, CASE WHEN is_test THEN subject END AS test
             FROM (SELECT MIN(id) AS lead, COUNT(*) AS alike FROM failures WHERE build {} GROUP BY build, verdict) AS kinds
             JOIN failures ON failures.id = kinds.lead ORDER BY kinds.lead",
            self.among(1, Items::BigInt)
        );
        self.by_build(&sql, builds, |row| {
            Ok(Judged {
                verdict: row.get("verdict")?,
                count: row.get("alike")?,
                message: row.get("message")?,
                test: row.optional("test")?,
            })
        })
        .await
    }

    /// The incidents of each build's failures, in the order of its logs and with how many of those each has.
    pub async fn incidents_in(&mut self, builds: &[BuildId]) -> Result<ByBuild<(IncidentId, u32)>> {
        // The sum leaves the build's index as the only one that fits.
        let sql = format!(
            "SELECT build, incident + 0 AS its, COUNT(*) AS alike FROM failures
             WHERE build {} AND incident + 0 IS NOT NULL GROUP BY build, its ORDER BY MIN(id)",
            self.among(1, Items::BigInt)
        );
        self.by_build(&sql, builds, |row| Ok((row.get("its")?, row.get("alike")?))).await
    }

    async fn by_build<T: Send>(
        &mut self,
        sql: &str,
        builds: &[BuildId],
        read: fn(&Row) -> Result<T>,
    ) -> Result<ByBuild<T>> {
        let mut found = ByBuild::new();
        if !builds.is_empty() {
            let pair = |row: &Row| Ok((row.get("build")?, read(row)?));
            for (build, item) in self.all(sql, &[&Json(builds)], pair).await? {
                found.entry(build).or_default().push(item);
            }
        }
        Ok(found)
    }

    /// The commit on record whose hash starts so, if there is just one.
    pub async fn commit_starting(
        &mut self,
        repository: &RepositoryName,
        start: &str,
    ) -> Result<Option<Commit>> {
        let sql =
            "SELECT hash FROM commits WHERE repository = $1 AND hash >= $2 AND hash < $3 LIMIT 2";
        let past = format!("{start}g");
        let found: Vec<CommitHash> =
            self.all(sql, &[repository, &start, &past], |row| row.get("hash")).await?;
        let [only] = &found[..] else { return Ok(None) };
        self.commit_on_record(repository, only).await.map(Some)
    }

    /// Newest first.
    pub async fn heads_of(
        &mut self,
        repository: &RepositoryName,
        number: PullRequestNumber,
        limit: u32,
    ) -> Result<Vec<Head>> {
        let sql = "SELECT * FROM heads WHERE repository = $1 AND pull_request = $2 ORDER BY id DESC LIMIT $3";
        self.all(sql, &[repository, &number, &limit], super::heads::head).await
    }

    /// Its own. Its commit's may also speak for another pull request.
    pub async fn statuses_of_head(&mut self, head: HeadId) -> Result<Vec<Status>> {
        let sql = "SELECT statuses FROM heads WHERE id = $1";
        self.one(sql, &[&head], |row| Ok(row.json("statuses")?.unwrap_or_default())).await
    }

    /// The builds that run on the worker, each with the devices that it has reserved.
    pub async fn reservations(&mut self, worker: &WorkerName) -> Result<Vec<(BuildId, Vec<Gpu>)>> {
        let sql = "SELECT id, gpus FROM builds WHERE state = 'running' AND worker = $1 ORDER BY id";
        self.all(sql, &[worker], |row| Ok((row.get("id")?, row.json("gpus")?.unwrap_or_default())))
            .await
    }

    /// The worker's builds that finished after `since`, the last first.
    pub async fn stints(
        &mut self,
        worker: &WorkerName,
        since: Timestamp,
        limit: u32,
    ) -> Result<Vec<Stint>> {
        let sql = "SELECT id, started_at, finished_at FROM builds
                   WHERE state = 'finished' AND started_at IS NOT NULL AND worker = $1 AND finished_at > $2
                   ORDER BY finished_at DESC LIMIT $3";
        self.all(sql, &[worker, &since, &limit], |row| {
            Ok(Stint {
                build: row.get("id")?,
                started_at: row.get("started_at")?,
                finished_at: row.get("finished_at")?,
            })
        })
        .await
    }
}
