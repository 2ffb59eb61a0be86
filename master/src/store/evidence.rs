//! The builds that triage reads as evidence, and the verdicts that it writes.

use anyhow::{Context, Result};
use diagnose::Signature;
use domain::build::{Build, State, StepFailure, Verdict};
use domain::incident::FlakeRecord;
use domain::name::BuilderName;
use domain::probe::Trial;
use domain::pull::Trust;
use domain::search::History;
use domain::setup::Setup;
use domain::verdict::{Evidence, Occurrence};
use protocol::{BuildId, CommitHash};

use super::builds::build;
use super::sql::Params;
use super::{Db, Tx};

/// Builds that one pass of triage takes.
const AT_A_TIME: u32 = 100;
/// The newest builds of one source that count as evidence. A nightly may build one commit for years.
const OF_ONE_SOURCE: u32 = 100;
/// How many of a builder's builds on each side of a failure are looked at for its last pass.
const NEARBY: u32 = 500;
/// A test's record is taken from this many of its builder's builds.
const RECORD: u32 = 200;

impl Db {
    pub async fn due_for_triage(&mut self) -> Result<Vec<Build>> {
        let sql = "SELECT * FROM builds WHERE triage_due ORDER BY id LIMIT $1";
        self.all(sql, &[&AT_A_TIME], build).await
    }

    pub async fn trial(&mut self, id: BuildId) -> Result<Trial> {
        let sql = "SELECT * FROM builds WHERE id = $1";
        let found = self.optional(sql, &[&id], |row| Ok((build(row)?, row.json("focus")?))).await?;
        let (build, focus) = found.with_context(|| format!("build {id} is gone"))?;
        Ok(Trial { build, focus, steps: self.steps(id).await?, failures: self.failures(id).await? })
    }

    pub async fn setup(&mut self, id: BuildId) -> Result<Setup> {
        let sql = "SELECT recipe, extra_commits, worker, facts.json
                   FROM builds LEFT JOIN facts ON facts.id = builds.facts WHERE builds.id = $1";
        self.one(sql, &[&id], |row| {
            Ok(Setup {
                recipe: row.optional("recipe")?.unwrap_or_default(),
                extra_commits: row.json("extra_commits")?.unwrap_or_default(),
                worker: row.optional("worker")?,
                facts: row.json("json")?,
            })
        })
        .await
    }

    /// The builds, in any state and oldest first, that `like`'s builder has of `commit` merged into `base`.
    pub async fn builds_of_source(
        &mut self,
        like: &Build,
        commit: &CommitHash,
        base: Option<&CommitHash>,
    ) -> Result<Vec<Build>> {
        // The sum keeps the planner from going along all of the builder's builds in order.
        let sql = "SELECT * FROM (
                       SELECT * FROM builds
                       WHERE commit_hash = $3 AND builder = $1 AND repository = $2
                         AND base_commit IS NOT DISTINCT FROM $4 ORDER BY id + 0 DESC LIMIT $5) AS newest
                   ORDER BY id";
        let params: Params<'_> =
            &[&like.builder, &like.repository, commit, &base.cloned(), &OF_ONE_SOURCE];
        self.all(sql, params, build).await
    }

    /// The builds of the same builder and branch that were queued shortly before and after this one, in any state.
    pub async fn builds_near(&mut self, center: &Build) -> Result<Vec<Build>> {
        let same = "SELECT * FROM builds WHERE builder = $2 AND repository = $3 AND branch = $4";
        let sql = format!(
            "SELECT * FROM ({same} AND id < $1 ORDER BY id DESC LIMIT $5) AS earlier
             UNION ALL SELECT * FROM ({same} AND id > $1 ORDER BY id LIMIT $5) AS later"
        );
        let Build { id, builder, repository, branch, .. } = center;
        self.all(&sql, &[id, builder, repository, branch, &NEARBY], build).await
    }

    /// The newest builds, probes included, that `like`'s builder has of commits that have landed.
    pub async fn newest_landed(&mut self, like: &Build, limit: u32) -> Result<Vec<Build>> {
        let sql = "SELECT * FROM (SELECT * FROM builds WHERE builder = $1 ORDER BY id DESC LIMIT $3) AS recent
                   WHERE repository = $2 AND trust = 'landed' ORDER BY id DESC LIMIT $4";
        self.all(sql, &[&like.builder, &like.repository, &NEARBY, &limit], build).await
    }

    /// Oldest first.
    pub async fn probes_of(&mut self, origin: BuildId) -> Result<Vec<Build>> {
        self.all("SELECT * FROM builds WHERE probe_of = $1 ORDER BY id", &[&origin], build).await
    }

    /// Lists the newest failures with `signature` on landed commits, and in other pull requests than that of `origin`.
    pub async fn list_occurrences(
        &mut self,
        signature: &Signature,
        origin: &Build,
    ) -> Result<Vec<Occurrence>> {
        let sql = "SELECT build, verdict, commit_hash, trust, incidents.outcome AS incident_outcome,
                          CASE WHEN incidents.outcome = 'flaky' THEN causes END AS causes,
                          incidents.corrected_by IS NOT NULL AS is_corrected
                   FROM failures JOIN builds ON builds.id = build LEFT JOIN incidents ON incidents.id = failures.incident
                   WHERE signature = $1 AND builds.repository = $2 AND (trust = 'landed' OR pull_request <> $3)
                   ORDER BY failures.id DESC LIMIT $4";
        let params: Params<'_> =
            &[&signature.key, &origin.repository, &origin.pull_request, &RECORD];
        self.all(sql, params, |row| {
            let is_corrected = row.get("is_corrected")?;
            Ok(Occurrence {
                build: row.get("build")?,
                commit: row.optional("commit_hash")?,
                is_landed: row.get::<Trust>("trust")? == Trust::Landed,
                verdict: row.get("verdict")?,
                incident_outcome: row
                    .optional("incident_outcome")?
                    .map(|outcome| (outcome, is_corrected)),
                causes: row.json("causes")?.unwrap_or_default(),
            })
        })
        .await
    }

    /// Lists the builds and probes, in any state and oldest first, that the builder of `like` has of the landed `base`.
    pub async fn list_base_builds(
        &mut self,
        like: &Build,
        base: &CommitHash,
    ) -> Result<Vec<Build>> {
        let mut builds = self.builds_of_source(like, base, None).await?;
        builds.retain(|build| build.trust == Trust::Landed);
        Ok(builds)
    }

    /// Loads those of `builds` that have finished.
    pub async fn list_finished_trials(&mut self, builds: &[Build]) -> Result<Vec<Trial>> {
        let mut trials = Vec::new();
        for build in builds.iter().filter(|build| build.state == State::Finished) {
            trials.push(self.trial(build.id).await?);
        }
        Ok(trials)
    }

    /// Finds the newest pass with the builder, recipe and branch of `build`. For a pull request, any branch will do.
    pub async fn find_comparable_pass(&mut self, build: &Build) -> Result<Option<BuildId>> {
        let sql = "SELECT id FROM (SELECT id, outcome, cause, trust, branch, recipe FROM builds WHERE builder = $1
                                   ORDER BY id DESC LIMIT $2) AS recent
                   WHERE outcome = 'passed' AND cause <> 'probe' AND ($4 OR branch = $5)
                     AND recipe = (SELECT recipe FROM builds WHERE id = $3)
                   ORDER BY trust = 'landed' DESC, id DESC LIMIT 1";
        let params: Params<'_> =
            &[&build.builder, &NEARBY, &build.id, &build.base_commit.is_some(), &build.branch];
        self.optional(sql, params, |row| row.get("id")).await
    }

    /// How often the signature was a flake in the branch's builds before this one, and how often those passed. An
    /// operator's word is not counted.
    pub async fn flake_record(
        &mut self,
        signature: &Signature,
        before: &Build,
    ) -> Result<FlakeRecord> {
        let occurrence = "SELECT 1 FROM failures WHERE build = recent.id AND signature || '' = $1";
        let sql = format!(
            "SELECT COUNT(CASE WHEN outcome = 'passed' THEN 1 END) AS passes,
                    COUNT(CASE WHEN outcome <> 'passed' AND EXISTS ({occurrence}) THEN 1 END) AS occurrences,
                    COUNT(CASE WHEN outcome <> 'passed' AND EXISTS ({occurrence} AND verdict = 'flaky' AND NOT EXISTS (
                        SELECT 1 FROM incidents WHERE incidents.id = incident AND corrected_by IS NOT NULL)
                    ) THEN 1 END) AS flakes
             FROM (SELECT id, outcome FROM builds WHERE builder = $2 AND branch = $3 AND id < $4
                   ORDER BY id DESC LIMIT $5) AS recent"
        );
        let params: Params<'_> =
            &[&signature.key, &before.builder, &before.branch, &before.id, &RECORD];
        self.one(&sql, params, |row| {
            Ok(FlakeRecord {
                history: History { failures: row.get("flakes")?, passes: row.get("passes")? },
                has_failed_before: row.get::<u32>("occurrences")? > 0,
            })
        })
        .await
    }

    /// The builder's newest build that passed whole, for what its scripts do when nothing stops them.
    pub async fn newest_pass(&mut self, builder: &BuilderName) -> Result<Option<BuildId>> {
        let sql = "SELECT id FROM (SELECT id, outcome, cause, trust FROM builds WHERE builder = $1
                                   ORDER BY id DESC LIMIT $2) AS recent
                   WHERE outcome = 'passed' AND cause <> 'probe' ORDER BY trust = 'landed' DESC, id DESC LIMIT 1";
        self.optional(sql, &[builder, &NEARBY], |row| row.get("id")).await
    }
}

impl Tx {
    /// Gives the verdict to every failure of the step with this one's signature, and to those of the build's probes.
    pub async fn set_verdict(
        &mut self,
        build: BuildId,
        found: &StepFailure,
        verdict: Verdict,
        evidence: Option<&Evidence>,
    ) -> Result<()> {
        let (step, signature) = (&found.step, &found.failure.signature.key);
        let own = "build = $1 AND step = $2 AND signature || '' = $3";
        self.count_verdicts("$4", own, &[&build, step, signature, &verdict]).await?;
        let sql = "UPDATE failures SET verdict = $4, evidence = $5
                   WHERE build IN (SELECT $1 UNION ALL SELECT id FROM builds WHERE probe_of = $1)
                     AND signature || '' = $3 AND (step = $2 OR build <> $1)";
        if let Some(evidence) = evidence {
            self.cite(build, &evidence.builds).await?;
        }
        let evidence = evidence.map(super::value::Json);
        let params: Params<'_> = &[&build, step, signature, &verdict, &evidence];
        self.execute(sql, params).await.map(drop)
    }

    pub async fn end_triage(&mut self, build: BuildId) -> Result<()> {
        let sql = "UPDATE builds SET triage_due = FALSE WHERE id = $1";
        self.execute(sql, &[&build]).await.map(drop)
    }
}
