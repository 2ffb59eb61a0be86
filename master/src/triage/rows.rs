//! Gathers what a report says of one build.

use anyhow::Result;
use domain::build::{Build, State, StepFailure};
use domain::config::{Config, Notify};
use domain::name::BuilderName;
use domain::plan;
use domain::probe::Trial;
use domain::report::{Finding, Row};
use domain::standing::Standing;
use indexmap::IndexMap;
use protocol::Plan;

use crate::store::Db;

/// Each builder's builds, oldest first and without probes.
pub fn by_builder(builds: &[Build]) -> IndexMap<&BuilderName, Vec<&Build>> {
    let mut grouped: IndexMap<_, Vec<_>> = IndexMap::new();
    for build in builds.iter().filter(|build| build.probe_of.is_none()) {
        grouped.entry(&build.builder).or_default().push(build);
    }
    grouped
}

/// A builder that has left the configuration may still have a status to put right.
pub fn tells_authors(config: &Config, builder: &BuilderName) -> bool {
    config.builders.get(builder).is_none_or(|builder| builder.notify == Notify::Authors)
}

/// Without steps unless it has finished, since half a build proves nothing.
pub async fn trial(db: &mut Db, build: &Build) -> Result<Trial> {
    if build.state == State::Finished {
        return db.trial(build.id).await;
    }
    Ok(Trial { build: build.clone(), steps: Vec::new(), failures: Vec::new(), focus: None })
}

/// Loads the plan of a build with failures, and its builder's newest pass, which show whether it ran to completion.
pub async fn load_completion_evidence(
    db: &mut Db,
    result: &Trial,
) -> Result<(Option<Plan>, Option<Trial>)> {
    if result.failures.is_empty() {
        return Ok((None, None));
    }
    let last_pass = match db.newest_pass(&result.build.builder).await? {
        Some(id) => Some(db.trial(id).await?),
        None => None,
    };
    Ok((db.plan(result.build.id).await?, last_pass))
}

pub async fn row(db: &mut Db, trial: &Trial, standing: Standing) -> Result<Row> {
    let plan = if trial.failures.is_empty() { None } else { db.plan(trial.build.id).await? };
    let findings = plan.iter().flat_map(|plan| {
        trial.failures.iter().filter_map(|found| finding(trial, found, plan, &plan.changed_files))
    });
    Ok(Row {
        builder: trial.build.builder.clone(),
        build: Some(trial.build.id),
        standing,
        counts: trial.steps.iter().filter_map(|step| step.counts).reduce(diagnose::Counts::plus),
        findings: findings.collect(),
    })
}

/// `plan` has the step that failed under the same stage and name, and need not be the build's own.
pub fn finding(
    trial: &Trial,
    found: &StepFailure,
    plan: &Plan,
    changed_files: &[String],
) -> Option<Finding> {
    let numbered = |number| trial.steps.iter().find(|step| step.number == number);
    let (step, failure) = (numbered(found.step)?, &found.failure);
    let script = step.parent.and_then(numbered).unwrap_or(step);
    let planned =
        plan.steps.iter().position(|it| (&it.stage, &it.name) == (&script.stage, &script.name));
    let planned = planned.map_or(step.planned, |index| index as u32);
    Some(Finding {
        step: step.number,
        stage: step.stage.clone(),
        step_name: step.name.clone(),
        file_changed: failure.in_checkout
            && failure.file.as_ref().is_some_and(|file| changed_files.contains(file)),
        reproduction: plan::reproduce(plan, planned, plan::narrowest(failure).as_deref()),
        failure: failure.clone(),
        verdict: found.verdict,
        evidence: found.evidence.clone(),
    })
}
