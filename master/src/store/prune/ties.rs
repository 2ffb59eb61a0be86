//! What still rests on a finished build.

use anyhow::Result;
use domain::build::Commit;
use domain::incident::Incident;
use domain::keep::Ties;
use domain::name::BuilderName;
use protocol::{BuildId, CommitHash};

use crate::store::{Db, Tx};

const UNSEEN: &str = "
    pipeline_due OR triage_due
    OR EXISTS (SELECT 1 FROM builds AS later WHERE probe_of = builds.id AND (state <> 'finished' OR triage_due))
    OR EXISTS (SELECT 1 FROM builds AS later WHERE retry_of = builds.id AND (state <> 'finished' OR triage_due))";

/// Whether an incident that meets `which` rests on `builds.id`.
pub(super) fn in_incident(which: &str) -> String {
    format!(
        "EXISTS (SELECT 1 FROM (
             SELECT builds.incident AS id
             UNION ALL SELECT id FROM incidents WHERE first_build = builds.id
             UNION ALL SELECT id FROM incidents WHERE last_pass = builds.id
             UNION ALL SELECT incidents.id FROM citations JOIN incidents ON first_build = citations.build
                       WHERE cited = builds.id
             UNION ALL SELECT incident FROM symptoms WHERE last_pass = builds.id
             UNION ALL SELECT incident FROM symptoms WHERE first = builds.id
             UNION ALL SELECT incident FROM symptoms WHERE last = builds.id
             UNION ALL SELECT incident FROM symptoms WHERE cleared = builds.id) AS resting
         WHERE (SELECT {which} FROM incidents WHERE incidents.id = resting.id))"
    )
}

/// A current head's own builds, those of its bases, and those that its verdicts name.
const IN_HEAD: &str = "
    EXISTS (SELECT 1 FROM (
        SELECT builds.head AS id
        UNION ALL SELECT head FROM builds AS merged
                  WHERE merged.base_commit = builds.commit_hash AND merged.builder || '' = builds.builder
        UNION ALL SELECT (SELECT head FROM builds AS judged WHERE judged.id = citations.build)
                  FROM citations WHERE cited = builds.id) AS resting
    WHERE (SELECT ended IS NULL OR due > 0 FROM heads WHERE heads.id = resting.id))";

const ON_WATCHED_BRANCH: &str = "
    EXISTS (SELECT 1 FROM branches WHERE repository = builds.repository AND name = builds.branch)
    OR EXISTS (SELECT 1 FROM crons WHERE builder = builds.builder AND branch IN (builds.branch, ''))";

/// Whether no later build `among` these has come to a result that is as good. A retry may be of an older commit.
fn is_last(among: &str) -> String {
    format!(
        "(SELECT id FROM builds AS later
          WHERE builder = builds.builder AND {among} AND id > builds.id AND cause <> 'probe' AND retry_of IS NULL
            AND (outcome = 'passed' OR (outcome IN ('failed', 'error') AND builds.outcome <> 'passed'))
          ORDER BY id LIMIT 1) IS NULL"
    )
}

impl Db {
    /// Absent if the build is gone.
    pub async fn ties(&mut self, id: BuildId) -> Result<Option<Ties>> {
        let sql = format!(
            "SELECT {UNSEEN} AS is_unseen, {} AS in_incident, {IN_HEAD} AS in_head,
                    CASE WHEN cause = 'probe' OR outcome NOT IN ('passed', 'failed', 'error') THEN FALSE
                         WHEN trust <> 'landed' THEN {}
                         WHEN branch IS NOT NULL AND ({ON_WATCHED_BRANCH}) THEN {}
                         ELSE {} END AS is_landmark
             FROM builds WHERE id = $1",
            in_incident("state <> 'closed' OR due > 0"),
            is_last("TRUE"),
            is_last("branch = builds.branch"),
            is_last("trust = 'landed'"),
        );
        self.optional(&sql, &[&id], |row| {
            Ok(Ties {
                is_unseen: row.get("is_unseen")?,
                in_incident: row.get("in_incident")?,
                in_head: row.get("in_head")?,
                is_landmark: row.get("is_landmark")?,
            })
        })
        .await
    }

    /// Those that have a build of the commit which is unfinished, or whose downstream has not been told.
    pub async fn builders_busy_with(&mut self, commit: &CommitHash) -> Result<Vec<BuilderName>> {
        let sql = "SELECT builder FROM builds WHERE commit_hash = $1 AND (state <> 'finished' OR pipeline_due)";
        self.all(sql, &[commit], |row| row.get("builder")).await
    }

    pub async fn is_busy(&mut self, builder: &BuilderName) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM builds WHERE state = 'queued' AND builder = $1)
                       OR EXISTS (SELECT 1 FROM builds WHERE state = 'running' AND builder || '' = $1) AS busy";
        self.one(sql, &[builder], |row| row.get("busy")).await
    }
}

impl Tx {
    /// Notes that what was concluded about `build` rests on these.
    pub async fn cite(&mut self, build: BuildId, evidence: &[BuildId]) -> Result<()> {
        let sql = "SELECT cited FROM citations WHERE build = $1";
        let known: Vec<BuildId> = self.all(sql, &[&build], |row| row.get("cited")).await?;
        for cited in evidence.iter().filter(|id| !known.contains(id)) {
            let sql = "INSERT INTO citations (build, cited) SELECT $1, id FROM builds WHERE id = $2
                       ON CONFLICT DO NOTHING";
            self.execute(sql, &[&build, cited]).await?;
        }
        Ok(())
    }

    /// Puts the commit on record for as long as the incident is.
    pub async fn add_suspect(&mut self, incident: &Incident, commit: &Commit) -> Result<()> {
        self.add_commit(&incident.repository, commit).await?;
        let sql =
            "INSERT INTO suspected (incident, commit_hash) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        self.execute(sql, &[&incident.id, &commit.hash]).await.map(drop)
    }
}
