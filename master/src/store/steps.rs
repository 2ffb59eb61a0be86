//! A build's steps and their failures.

use anyhow::Result;
use diagnose::{Coverage, Failure, Signature};
use domain::build::{Step, StepFailure, StepRole};
use domain::probe::test_name;
use protocol::{BuildId, StepNumber};

use super::value::{Json, Row};
use super::{Db, Tx};

impl Db {
    pub async fn steps(&mut self, build: BuildId) -> Result<Vec<Step>> {
        self.all("SELECT * FROM steps WHERE build = $1 ORDER BY number", &[&build], step).await
    }

    pub async fn step(&mut self, build: BuildId, number: StepNumber) -> Result<Option<Step>> {
        let sql = "SELECT * FROM steps WHERE build = $1 AND number = $2";
        self.optional(sql, &[&build, &number], step).await
    }

    /// In the order of the build's logs.
    pub async fn failures(&mut self, build: BuildId) -> Result<Vec<StepFailure>> {
        self.all("SELECT * FROM failures WHERE build = $1 ORDER BY step, id", &[&build], failure)
            .await
    }
}

impl Tx {
    /// Stores a step as it starts, and again as it finishes.
    pub async fn put_step(&mut self, build: BuildId, step: &Step) -> Result<()> {
        let sql = "INSERT INTO steps (build, number, planned, parent, stage, name, command, started_at,
                                      outcome, exit_code, counts, flaky, notes, links, finished_at,
                                      built_in, coverage, role)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16, $17, $18)
                   ON CONFLICT (build, number) DO UPDATE
                   SET outcome = $9, exit_code = $10, counts = $11, flaky = $12, notes = $13, links = $14,
                       finished_at = $15, coverage = $17";
        let Step {
            number,
            planned,
            parent,
            stage,
            name,
            command,
            started_at,
            outcome,
            exit_code,
            finished_at,
            ..
        } = step;
        let (counts, flaky, notes, links) =
            (step.counts.map(Json), list(&step.flaky), list(&step.notes), list(&step.links));
        let coverage = (step.coverage != Coverage::default()).then_some(Json(&step.coverage));
        let role = (step.role != StepRole::Other).then_some(step.role);
        #[rustfmt::skip]
        self.execute(sql, &[
            &build, number, planned, parent, stage, name, command, started_at,
            outcome, exit_code, &counts, &flaky, &notes, &links, finished_at,
            &step.built_in, &coverage, &role,
        ]).await?;
        self.add_flaky_passes(build, step).await
    }

    pub async fn add_failure(&mut self, build: BuildId, found: &StepFailure) -> Result<()> {
        let sql = "INSERT INTO failures (build, step, verdict, kind, subject, file, line, in_checkout,
                                         message, excerpt, signature, weak_signature, log_line, reproduce, is_test,
                                         causes)
                   VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, $14, $15, $16)";
        let is_test = test_name(&found.failure).is_some();
        let Failure {
            kind,
            subject,
            file,
            line,
            in_checkout,
            message,
            excerpt,
            signature,
            causes,
            log_line,
            reproduce,
        } = &found.failure;
        #[rustfmt::skip]
        self.execute(sql, &[
            &build, &found.step, &found.verdict, kind, subject, file, line, in_checkout,
            message, excerpt, &signature.key, &signature.weak, log_line, reproduce, &is_test,
            &list(causes),
        ]).await?;
        Ok(())
    }
}

/// Most steps have nothing to list, and there are millions of steps.
fn list<T>(items: &[T]) -> Option<Json<&[T]>> {
    (!items.is_empty()).then_some(Json(items))
}

fn step(row: &Row) -> Result<Step> {
    Ok(Step {
        number: row.get("number")?,
        planned: row.get("planned")?,
        parent: row.optional("parent")?,
        stage: row.optional("stage")?,
        name: row.get("name")?,
        command: row.optional("command")?,
        built_in: row.get("built_in")?,
        role: row.optional("role")?.unwrap_or_default(),
        outcome: row.optional("outcome")?,
        exit_code: row.optional("exit_code")?,
        counts: row.json("counts")?,
        coverage: row.json("coverage")?.unwrap_or_default(),
        flaky: row.json("flaky")?.unwrap_or_default(),
        notes: row.json("notes")?.unwrap_or_default(),
        links: row.json("links")?.unwrap_or_default(),
        started_at: row.get("started_at")?,
        finished_at: row.optional("finished_at")?,
    })
}

pub(super) fn failure(row: &Row) -> Result<StepFailure> {
    let failure = Failure {
        kind: row.get("kind")?,
        subject: row.optional("subject")?,
        file: row.optional("file")?,
        line: row.optional("line")?,
        in_checkout: row.get("in_checkout")?,
        message: row.get("message")?,
        excerpt: row.get("excerpt")?,
        signature: Signature { key: row.get("signature")?, weak: row.get("weak_signature")? },
        causes: row.json("causes")?.unwrap_or_default(),
        log_line: row.optional("log_line")?,
        reproduce: row.optional("reproduce")?,
    };
    Ok(StepFailure {
        step: row.get("step")?,
        verdict: row.get("verdict")?,
        evidence: row.json("evidence")?,
        incident: row.optional("incident")?,
        failure,
    })
}
