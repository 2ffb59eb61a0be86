//! A build's way from its start to its finish.
//!
//! Each transition has its guard in the statement, so a late or repeated one changes nothing.

use anyhow::Result;
use domain::build::Build;
use domain::name::{BuilderName, WorkerName};
use domain::plan::Basis;
use jiff::Timestamp;
use protocol::{BuildId, CommitHash, Gpu, Outcome, Plan};

use super::value::{Json, Row};
use super::{Db, Tx};

const RUNNING: &str =
    "SELECT id, builder, worker, launched, workspace, events_held, cancel_requested
                       FROM builds WHERE state = 'running'";

pub struct Start<'a> {
    /// As it was when it was planned.
    pub build: &'a Build,
    pub worker: &'a WorkerName,
    pub gpus: &'a [Gpu],
    pub plan: &'a Plan,
    pub basis: &'a Basis,
    /// Those of its other checkouts.
    pub extra_commits: &'a [CommitHash],
}

/// What the fleet needs to know of a running build.
pub struct Running {
    pub id: BuildId,
    pub builder: BuilderName,
    pub worker: WorkerName,
    /// The worker's own name, if the entry launched it.
    pub launched: Option<WorkerName>,
    pub workspace: Option<String>,
    pub events_held: u64,
    pub cancel_requested: bool,
}

impl Db {
    pub async fn running(&mut self) -> Result<Vec<Running>> {
        self.all(RUNNING, &[], running).await
    }

    pub async fn running_on(&mut self, worker: &WorkerName) -> Result<Vec<Running>> {
        self.all(&format!("{RUNNING} AND worker = $1 ORDER BY id"), &[worker], running).await
    }

    pub async fn cancel_requested(&mut self, build: BuildId) -> Result<bool> {
        let sql = "SELECT cancel_requested FROM builds WHERE id = $1";
        self.one(sql, &[&build], |row| row.get("cancel_requested")).await
    }

    pub async fn plan(&mut self, build: BuildId) -> Result<Option<Plan>> {
        let read_plan = |row: &Row| {
            let mut plan: Option<Plan> = row.json("plan")?;
            if let Some((plan, basis)) = plan.as_mut().zip(row.json::<Basis>("basis")?) {
                basis.restore_step_kinds(plan);
            }
            Ok(plan)
        };
        let sql = "SELECT plan, basis FROM plans WHERE build = $1";
        Ok(self.optional(sql, &[&build], read_plan).await?.flatten())
    }

    /// Kept as long as its plan.
    pub async fn basis(&mut self, build: BuildId) -> Result<Option<Basis>> {
        let sql = "SELECT basis FROM plans WHERE build = $1";
        Ok(self.optional(sql, &[&build], |row| row.json("basis")).await?.flatten())
    }
}

impl Tx {
    /// Does nothing if the build was cancelled, or its batch moved on, since it was planned.
    pub async fn start(&mut self, start: &Start<'_>, now: Timestamp) -> Result<bool> {
        let &Start { build: Build { id, commit, .. }, worker, gpus, plan, basis, extra_commits } =
            start;
        let sql = "UPDATE builds
                   SET state = 'running', worker = $3, gpus = $4, recipe = $5, extra_commits = $6, started_at = $7,
                       facts = (SELECT facts FROM workers WHERE name = $3)
                   WHERE id = $1 AND state = 'queued' AND commit_hash IS NOT DISTINCT FROM $2";
        let (gpus, extra) = (Json(gpus), Json(extra_commits));
        let started =
            self.execute(sql, &[id, commit, worker, &gpus, &plan.recipe, &extra, &now]).await?;
        if started {
            let sql = "INSERT INTO plans (build, plan, basis) VALUES ($1, $2, $3)";
            self.execute(sql, &[id, &Json(plan), &Json(basis)]).await?;
            self.touch_commit_of(*id).await?;
            self.give_buildid(*id).await?;
        }
        Ok(started)
    }

    /// Undoes a start that the worker declined.
    pub async fn unstart(&mut self, build: BuildId, now: Timestamp) -> Result<()> {
        let sql = "UPDATE builds SET state = 'queued', worker = NULL, launched = NULL, gpus = NULL, facts = NULL,
                       started_at = NULL, buildbot_id = NULL
                   WHERE id = $1 AND state = 'running'";
        if self.execute(sql, &[&build]).await? {
            self.execute("DELETE FROM plans WHERE build = $1", &[&build]).await?;
        }
        if self.cancel_requested(build).await? {
            self.finish(build, Outcome::Cancelled, None, now).await?;
        }
        Ok(())
    }

    /// Notes how far a worker has told of a build. False if the build is no longer running there.
    pub async fn hold_events(
        &mut self,
        build: BuildId,
        worker: &WorkerName,
        events: u64,
    ) -> Result<bool> {
        let sql = "UPDATE builds SET events_held = $3 WHERE id = $1 AND state = 'running' AND worker = $2";
        self.execute(sql, &[&build, worker, &events]).await
    }

    pub async fn set_workspace(&mut self, build: BuildId, workspace: &str) -> Result<()> {
        let sql = "UPDATE builds SET workspace = $2 WHERE id = $1";
        self.execute(sql, &[&build, &workspace]).await.map(drop)
    }

    pub async fn mark_started_clean(&mut self, build: BuildId) -> Result<()> {
        let sql = "UPDATE builds SET started_clean = TRUE WHERE id = $1 AND state = 'running'";
        self.execute(sql, &[&build]).await.map(drop)
    }

    pub async fn mark_build_lost(&mut self, build: BuildId) -> Result<()> {
        self.execute("UPDATE builds SET lost = TRUE WHERE id = $1", &[&build]).await.map(drop)
    }

    pub async fn request_cancel(&mut self, build: BuildId, reason: &str) -> Result<()> {
        let sql = "UPDATE builds SET cancel_requested = TRUE, reason = $2 WHERE id = $1 AND state = 'running'";
        self.execute(sql, &[&build, &reason]).await.map(drop)
    }

    /// The one place where a build ends. False if it already had.
    pub async fn finish(
        &mut self,
        build: BuildId,
        outcome: Outcome,
        reason: Option<&str>,
        now: Timestamp,
    ) -> Result<bool> {
        // The reason given for a cancel holds only if the cancel came in time.
        let sql = "UPDATE builds
                   SET state = 'finished', outcome = $2, finished_at = $4,
                       pipeline_due = TRUE, triage_due = TRUE,
                       reason = CASE WHEN $2 = 'cancelled' THEN COALESCE(reason, $3) ELSE $3 END
                   WHERE id = $1 AND state <> 'finished'";
        if !self.execute(sql, &[&build, &outcome, &reason, &now]).await? {
            return Ok(false);
        }
        self.count_finished(build, outcome).await?;
        self.charge(build, now).await?;
        // A failure often comes early, so it sets the usual time only for a builder that has none yet.
        let sql = "UPDATE builders SET usual = COALESCE((3 * usual + took) / 4, took)
                   FROM (SELECT builder, finished_at - started_at AS took FROM builds
                         WHERE id = $1 AND cause <> 'probe') AS ended
                   WHERE name = builder AND ($2 = 'passed' OR ($2 = 'failed' AND usual IS NULL))";
        self.execute(sql, &[&build, &outcome]).await?;
        if outcome == Outcome::Passed {
            self.execute("DELETE FROM plans WHERE build = $1", &[&build]).await?;
        } else {
            let sql = "UPDATE steps SET outcome = $2, finished_at = $3 WHERE build = $1 AND outcome IS NULL";
            self.execute(sql, &[&build, &outcome, &now]).await?;
        }
        Ok(true)
    }
}

fn running(row: &Row) -> Result<Running> {
    Ok(Running {
        id: row.get("id")?,
        builder: row.get("builder")?,
        worker: row.get("worker")?,
        launched: row.optional("launched")?,
        workspace: row.optional("workspace")?,
        events_held: row.get("events_held")?,
        cancel_requested: row.get("cancel_requested")?,
    })
}
