//! Which failures belong to which incident.

use anyhow::Result;
use domain::build::{Build, StepFailure, Verdict};
use domain::incident::{IncidentId, Mark, Point, Symptom};
use domain::verdict::Evidence;
use protocol::BuildId;

use super::sql::Params;
use super::value::{Json, Row};
use super::{Db, Tx};

const SYMPTOMS: &str = "
    SELECT symptoms.*, firsts.worker, firsts.commit_hash AS first_commit, lasts.commit_hash AS last_commit,
           passes.commit_hash AS last_pass_commit, clears.commit_hash AS cleared_commit
    FROM symptoms JOIN incidents ON incidents.id = symptoms.incident
         JOIN builds AS firsts ON firsts.id = symptoms.first JOIN builds AS lasts ON lasts.id = symptoms.last
         LEFT JOIN builds AS passes ON passes.id = symptoms.last_pass
         LEFT JOIN builds AS clears ON clears.id = symptoms.cleared";

/// The newest symptoms that a failure is compared with: enough for every builder of a large fleet, twice over.
const ALIKE: u32 = 500;

impl Db {
    /// In the order in which they were seen.
    pub async fn symptoms(&mut self, id: IncidentId) -> Result<Vec<Symptom>> {
        let sql = format!("{SYMPTOMS} WHERE symptoms.incident = $1 ORDER BY symptoms.id");
        self.all(&sql, &[&id], symptom).await
    }

    /// Those that the build's builder has on its branch, in incidents that are not closed.
    pub async fn live_symptoms(&mut self, build: &Build) -> Result<Vec<Symptom>> {
        let sql = format!(
            "{SYMPTOMS} WHERE symptoms.builder || '' = $1 AND symptoms.incident IN (
                 SELECT id FROM incidents WHERE state <> 'closed' AND repository = $2 AND branch = $3)"
        );
        self.all(&sql, &[&build.builder, &build.repository, &build.branch], symptom).await
    }

    /// Those on the build's branch, newest first.
    pub async fn symptoms_marked(&mut self, mark: &Mark, build: &Build) -> Result<Vec<Symptom>> {
        let sql = format!(
            "{SYMPTOMS} WHERE mark = $1 AND incidents.repository = $2 AND incidents.branch = $3
             ORDER BY symptoms.id DESC LIMIT $4"
        );
        self.all(&sql, &[&mark.0, &build.repository, &build.branch, &ALIKE], symptom).await
    }
}

impl Tx {
    pub async fn put_symptom(&mut self, symptom: &Symptom) -> Result<()> {
        let sql = "INSERT INTO symptoms (incident, builder, mark, last_pass, first, last, cleared)
                   VALUES ($1, $2, $3, $4, $5, $6, $7)
                   ON CONFLICT (incident, builder, mark) DO UPDATE SET last_pass = $4, first = $5, last = $6, cleared = $7";
        let build = |point: &Option<Point>| point.as_ref().map(|point| point.build);
        let Symptom { incident, builder, mark, last_pass, first, last, cleared, .. } = symptom;
        let params: Params<'_> = &[
            incident,
            builder,
            &mark.0,
            &build(last_pass),
            &first.build,
            &last.build,
            &build(cleared),
        ];
        self.execute(sql, params).await.map(drop)
    }

    /// Its verdict is then pending, until [`judge_incident`](Self::judge_incident).
    pub async fn attach(
        &mut self,
        (build, found): (BuildId, &StepFailure),
        incident: IncidentId,
        mark: &Mark,
    ) -> Result<()> {
        let sql = "UPDATE failures SET incident = $4, mark = $5, verdict = 'pending'
                   WHERE build = $1 AND step = $2 AND signature || '' = $3";
        let params: Params<'_> =
            &[&build, &found.step, &found.failure.signature.key, &incident, &mark.0];
        self.execute(sql, params).await.map(drop)
    }

    /// With its failures, whose verdicts are then pending.
    pub async fn move_symptom(&mut self, symptom: &Symptom, to: IncidentId) -> Result<()> {
        let params: Params<'_> = &[&symptom.mark.0, &symptom.incident, &symptom.builder, &to];
        let sql =
            "UPDATE symptoms SET incident = $4 WHERE incident = $2 AND builder = $3 AND mark = $1";
        self.execute(sql, params).await?;
        let sql = "UPDATE failures SET incident = $4, verdict = 'pending' WHERE incident = $2 AND mark = $1
                   AND (SELECT builder FROM builds WHERE builds.id = failures.build) = $3";
        self.execute(sql, params).await.map(drop)
    }

    /// Gives the incident's failures their verdict: those that are pending, or with `revise` all.
    ///
    /// Where that is `new` or still pending, a builder's later commits get `already_broken` instead.
    pub async fn judge_incident(
        &mut self,
        id: IncidentId,
        verdict: Verdict,
        (evidence, of_repeats): (&Evidence, &Evidence),
        revise: bool,
    ) -> Result<()> {
        let chosen = if revise {
            "failures.incident = $1"
        } else {
            "failures.incident = $1 AND verdict = 'pending'"
        };
        let sql = format!(
            "INSERT INTO due_commits (repository, commit_hash)
             SELECT DISTINCT repository, commit_hash FROM failures JOIN builds ON builds.id = build
             WHERE {chosen} AND branch IS NOT NULL ON CONFLICT DO NOTHING"
        );
        self.execute(&sql, &[&id]).await?;
        let is_repeat = "$2 IN ('new', 'pending') AND NOT weak_signature AND EXISTS (
            SELECT 1 FROM builds AS own
            JOIN symptoms ON symptoms.incident = $1 AND symptoms.builder = own.builder AND symptoms.mark = failures.mark
            JOIN builds AS firsts ON firsts.id = symptoms.first
            WHERE own.id = failures.build AND own.branch IS NOT NULL AND own.commit_hash <> firsts.commit_hash)";
        let given = format!("CASE WHEN {is_repeat} THEN 'already_broken' ELSE $2 END");
        self.count_verdicts(&given, chosen, &[&id, &verdict]).await?;
        let sql = format!(
            "UPDATE failures SET verdict = {given}, evidence = CASE WHEN {is_repeat} THEN $4 ELSE $3 END
             WHERE {chosen}"
        );
        self.execute(&sql, &[&id, &verdict, &Json(evidence), &Json(of_repeats)]).await.map(drop)
    }
}

fn symptom(row: &Row) -> Result<Symptom> {
    let point = |name: &str| {
        let found = row.optional(name)?.zip(row.optional(&format!("{name}_commit"))?);
        anyhow::Ok(found.map(|(build, commit)| Point { build, commit }))
    };
    Ok(Symptom {
        incident: row.get("incident")?,
        builder: row.get("builder")?,
        mark: Mark(row.get("mark")?),
        worker: row.get("worker")?,
        last_pass: point("last_pass")?,
        first: Point { build: row.get("first")?, commit: row.get("first_commit")? },
        last: Point { build: row.get("last")?, commit: row.get("last_commit")? },
        cleared: point("cleared")?,
    })
}
