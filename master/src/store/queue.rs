//! Builds that wait.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::Result;
use domain::build::{Build, BuildNumber, Cause};
use domain::config::Builder;
use domain::incident::IncidentId;
use domain::name::{BuilderName, RepositoryName, WorkerName};
use domain::probe::Probe;
use domain::pull::{HeadId, PullRequestNumber, Trust};
use domain::schedule::Work;
use jiff::Timestamp;
use protocol::{BuildId, CommitHash};

use super::sql::Params;
use super::value::Json;
use super::{Db, Tx};

/// The build that stands for a builder's batch: `$1` to `$4` are its builder, repository, branch and cause.
const BATCH: &str = "
    SELECT MAX(id) FROM builds
    WHERE state = 'queued' AND builder = $1 AND repository IS NOT DISTINCT FROM $2 AND branch IS NOT DISTINCT FROM $3
      AND cause = $4 AND retry_of IS NULL";

#[derive(Clone, Debug)]
pub struct NewBuild {
    pub builder: BuilderName,
    pub repository: Option<RepositoryName>,
    pub branch: Option<String>,
    pub tag: Option<String>,
    pub commit: Option<CommitHash>,
    pub base_commit: Option<CommitHash>,
    pub changes_since: Option<CommitHash>,
    pub pull_request: Option<PullRequestNumber>,
    pub head: Option<HeadId>,
    /// It is built as part of a branch or a tag. Otherwise it has the trust that is on record for its commit.
    pub landed: bool,
    pub cause: Cause,
    pub probe: Option<Probe>,
    pub incident: Option<IncidentId>,
    pub requested_worker: Option<WorkerName>,
    pub clean: bool,
    pub retry_of: Option<BuildId>,
}

impl NewBuild {
    pub fn new(builder: &Builder, commit: Option<&CommitHash>, cause: Cause) -> Self {
        Self {
            builder: builder.name.clone(),
            repository: builder.repository.clone(),
            branch: None,
            tag: None,
            commit: commit.cloned(),
            base_commit: None,
            changes_since: None,
            pull_request: None,
            head: None,
            landed: true,
            cause,
            probe: None,
            incident: None,
            requested_worker: None,
            clean: false,
            retry_of: None,
        }
    }
}

/// What scheduling needs to know of a queued build.
pub struct Queued {
    pub id: BuildId,
    pub builder: BuilderName,
    pub repository: Option<RepositoryName>,
    pub requested_worker: Option<WorkerName>,
    pub commit: Option<CommitHash>,
    pub trust: Trust,
    pub work: Work,
    pub blocked_by: Option<BuilderName>,
    pub waiting_since: Timestamp,
    pub avoid: Vec<WorkerName>,
}

impl Db {
    /// In the order of their ids.
    pub async fn queued(&mut self) -> Result<Vec<Queued>> {
        let sql =
            "SELECT id, builder, repository, requested_worker, blocked_by, waiting_since, avoid,
                    commit_hash, trust, cause, rerun
                   FROM builds WHERE state = 'queued'";
        let mut queued = self
            .all(sql, &[], |row| {
                Ok(Queued {
                    id: row.get("id")?,
                    builder: row.get("builder")?,
                    repository: row.optional("repository")?,
                    requested_worker: row.optional("requested_worker")?,
                    commit: row.optional("commit_hash")?,
                    trust: row.get("trust")?,
                    work: Work::new(row.get("cause")?, row.get("rerun")?),
                    blocked_by: row.optional("blocked_by")?,
                    waiting_since: row.get("waiting_since")?,
                    avoid: row
                        .get::<String>("avoid")?
                        .split_whitespace()
                        .map(str::parse)
                        .collect::<Result<_, _>>()?,
                })
            })
            .await?;
        // With ORDER BY, SQLite would walk all builds ever instead of the index of the queued ones.
        queued.sort_by_key(|build| build.id);
        Ok(queued)
    }

    pub async fn queue_length(&mut self, builder: &BuilderName) -> Result<u32> {
        let sql = "SELECT COUNT(*) AS length FROM builds WHERE state = 'queued' AND builder = $1";
        self.one(sql, &[builder], |row| row.get("length")).await
    }

    /// Whether a build with this one's builder, branch and cause waits.
    pub async fn has_batch(&mut self, build: &NewBuild) -> Result<bool> {
        let NewBuild { builder, repository, branch, cause, .. } = build;
        let sql = format!("SELECT ({BATCH}) IS NOT NULL AS waits");
        self.one(&sql, &[builder, repository, branch, cause], |row| row.get("waits")).await
    }

    /// How long each builder's builds take, weighted towards its latest passes.
    pub async fn usual_durations(&mut self) -> Result<HashMap<BuilderName, Duration>> {
        let sql = "SELECT name, usual FROM builders WHERE usual >= 0";
        let usual = self
            .all(sql, &[], |row| Ok((row.get("name")?, Duration::from_millis(row.get("usual")?))))
            .await?;
        Ok(HashMap::from_iter(usual))
    }

    /// Absent if the build is no probe.
    pub async fn probe(&mut self, build: BuildId) -> Result<Option<Probe>> {
        let sql =
            "SELECT probe_of, focus, rerun FROM builds WHERE id = $1 AND probe_of IS NOT NULL";
        self.optional(sql, &[&build], |row| {
            let (of, focus) = (row.get("probe_of")?, row.json("focus")?);
            Ok(Probe { of, focus, rerun: row.get("rerun")? })
        })
        .await
    }

    pub async fn changes_since(&mut self, build: BuildId) -> Result<Option<CommitHash>> {
        let sql = "SELECT changes_since FROM builds WHERE id = $1";
        self.one(sql, &[&build], |row| row.optional("changes_since")).await
    }
}

impl Tx {
    pub async fn enqueue(&mut self, build: &NewBuild, now: Timestamp) -> Result<BuildId> {
        let number = self.next_number(&build.builder).await?;
        let sql = "INSERT INTO builds (builder, number, repository, branch, tag, commit_hash, changes_since,
                                       cause, requested_worker, clean, retry_of, queued_at, waiting_since,
                                       base_commit, pull_request, head, incident, probe_of, focus, rerun, trust,
                                       buildbot_builder)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $12, $13, $14, $15, $16, $17, $18, $19,
                           CASE WHEN $20 THEN 'landed'
                                ELSE (SELECT trust FROM commits WHERE repository = $3 AND hash = $6) END,
                           (SELECT id FROM buildbot_builders WHERE name = $1 AND is_current AND $8 <> 'probe'))
                   RETURNING id";
        let probe = build.probe.as_ref();
        let (probe_of, rerun) = (probe.map(|it| it.of), probe.is_some_and(|it| it.rerun));
        let focus = probe.and_then(|it| it.focus.as_ref()).map(Json);
        #[rustfmt::skip]
        let params: Params<'_> = &[
            &build.builder, &number, &build.repository, &build.branch, &build.tag, &build.commit, &build.changes_since,
            &build.cause, &build.requested_worker, &build.clean, &build.retry_of, &now,
            &build.base_commit, &build.pull_request, &build.head, &build.incident, &probe_of, &focus, &rerun,
            &build.landed,
        ];
        self.one(sql, params, |row| row.get("id")).await
    }

    /// Queues the same work again, in its old place and if possible for another worker.
    pub async fn enqueue_next_attempt(&mut self, of: &Build, now: Timestamp) -> Result<BuildId> {
        let number = self.next_number(&of.builder).await?;
        let sql = "INSERT INTO builds (builder, number, repository, branch, tag, commit_hash, base_commit, changes_since,
                                       cause, requested_worker, clean, retry_of, queued_at, waiting_since, attempt, avoid,
                                       pull_request, head, trust, incident, probe_of, focus, rerun, buildbot_builder)
                   SELECT builder, $2, repository, branch, tag, commit_hash, base_commit, changes_since,
                          cause, requested_worker, $4, id, $3, waiting_since, attempt + 1, avoid || ' ' || worker,
                          pull_request, head, trust, incident, probe_of, focus, rerun,
                          (SELECT id FROM buildbot_builders WHERE name = builder AND is_current AND cause <> 'probe')
                   FROM builds WHERE id = $1 RETURNING id";
        self.one(sql, &[&of.id, &number, &now, &of.clean], |row| row.get("id")).await
    }

    /// Moves the newest build with this one's builder, branch and cause on to its commit, if one waits. It stays where
    /// it is if a later builder waits for that very commit.
    pub async fn advance_batch(&mut self, build: &NewBuild) -> Result<bool> {
        let NewBuild { builder, repository, branch, cause, commit, .. } = build;
        // The commit that it leaves may have a status that waits for it.
        let sql = format!(
            "INSERT INTO due_commits (repository, commit_hash)
             SELECT repository, commit_hash FROM builds WHERE id = ({BATCH}) AND branch IS NOT NULL
             ON CONFLICT DO NOTHING"
        );
        self.execute(&sql, &[builder, repository, branch, cause]).await?;
        let sql = format!(
            "UPDATE builds SET commit_hash = $5 WHERE id = ({BATCH}) AND NOT EXISTS (
                 SELECT 1 FROM builds AS other
                 WHERE other.commit_hash = builds.commit_hash AND other.state = 'queued' AND other.blocked_by IS NOT NULL)"
        );
        self.execute(&sql, &[builder, repository, branch, cause, commit]).await
    }

    /// Makes a queued build start from a clean workspace.
    pub async fn request_clean_build(&mut self, build: BuildId) -> Result<()> {
        let sql = "UPDATE builds SET clean = TRUE WHERE id = $1 AND state = 'queued'";
        self.execute(sql, &[&build]).await.map(drop)
    }

    /// Keeps a build from starting until this builder has passed on its commit, or lets it go.
    pub async fn set_blocked(&mut self, build: BuildId, by: Option<BuilderName>) -> Result<()> {
        self.execute("UPDATE builds SET blocked_by = $2 WHERE id = $1", &[&build, &by])
            .await
            .map(drop)
    }

    async fn next_number(&mut self, builder: &BuilderName) -> Result<BuildNumber> {
        let sql = "INSERT INTO builders (name, last_number) VALUES ($1, 1)
                   ON CONFLICT (name) DO UPDATE SET last_number = builders.last_number + 1 RETURNING last_number";
        self.one(sql, &[builder], |row| row.get("last_number")).await
    }
}
