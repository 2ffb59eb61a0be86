//! Loads the evidence on a build of a pull request, and stores the verdicts of its review.

use std::collections::HashMap;

use anyhow::Result;
use domain::build::{Build, State, StepFailure};
use domain::change::Change;
use domain::probe::Trial;
use domain::review::ReviewEvidence;
use domain::status::test_counts::has_step_without_tests;
use domain::verdict::{FailureHistory, find_proven_flake, may_hold_change};
use protocol::CommitHash;

use super::change::load_change;
use super::rows;
use crate::git::Mirror;
use crate::store::{Db, Tx};

pub async fn load_evidence(db: &mut Db, mirror: &Mirror, build: &Build) -> Result<ReviewEvidence> {
    let result = rows::trial(db, build).await?;
    let (plan, last_pass) = rows::load_completion_evidence(db, &result).await?;
    let mut evidence = ReviewEvidence {
        histories: vec![FailureHistory::default(); result.failures.len()],
        head_runs: Vec::new(),
        base_runs: Vec::new(),
        is_base_being_built: false,
        setups: HashMap::new(),
        change: Change::default(),
        result,
        plan,
        last_pass,
    };
    let (Some(commit), Some(base)) = (&build.commit, &build.base_commit) else {
        return Ok(evidence);
    };
    let has_failures = !evidence.result.failures.is_empty();
    if has_failures || has_step_without_tests(&evidence.result) {
        let base_builds = db.list_base_builds(build, base).await?;
        // A batch that is still queued may move on to a later commit.
        evidence.is_base_being_built = base_builds.iter().any(|other| match other.state {
            State::Running => true,
            State::Queued => other.probe_of.is_some(),
            State::Finished => false,
        });
        evidence.base_runs = db.list_finished_trials(&base_builds).await?;
    }
    if !has_failures {
        return Ok(evidence);
    }

    let mut head_builds = db.builds_of_source(build, commit, Some(base)).await?;
    head_builds.retain(|other| other.id != build.id);
    evidence.head_runs = db.list_finished_trials(&head_builds).await?;
    for run in evidence.head_runs.iter().chain(&evidence.base_runs).chain([&evidence.result]) {
        evidence.setups.insert(run.build.id, db.setup(run.build.id).await?);
    }
    let files = evidence.plan.as_ref().map(|plan| plan.changed_files.clone()).unwrap_or_default();
    // Only a failure that has been run again can be excused as flaky.
    let rerun_failures = evidence.result.failures.iter().filter(|_| !evidence.head_runs.is_empty());
    let ends = (db.changes_since(build.id).await?.unwrap_or_else(|| base.clone()), commit.clone());
    evidence.change = load_change(mirror, ends, files, &Vec::from_iter(rerun_failures)).await?;
    evidence.histories =
        load_histories(db, mirror, &evidence.result, base, &evidence.change).await?;
    Ok(evidence)
}

/// Stores the verdicts of `reviewed` that differ from those of `stored`.
pub async fn store_verdicts(tx: &mut Tx, stored: &[StepFailure], reviewed: &Trial) -> Result<()> {
    for (before, after) in stored.iter().zip(&reviewed.failures) {
        if (before.verdict, &before.evidence) != (after.verdict, &after.evidence) {
            tx.set_verdict(reviewed.build.id, after, after.verdict, after.evidence.as_ref())
                .await?;
        }
    }
    Ok(())
}

async fn load_histories(
    db: &mut Db,
    mirror: &Mirror,
    result: &Trial,
    base: &CommitHash,
    change: &Change,
) -> Result<Vec<FailureHistory>> {
    let (mut histories, mut is_without_change) = (Vec::new(), HashMap::new());
    for found in &result.failures {
        let occurrences = db.list_occurrences(&found.failure.signature, &result.build).await?;
        let flake = find_proven_flake(&occurrences, &found.failure);
        let mut known_flake = None;
        if let Some((build, commit)) = flake.and_then(|it| Some((it.build, it.commit.as_ref()?))) {
            if !is_without_change.contains_key(commit) {
                let (from, to) = (commit.clone(), base.clone());
                let differing = mirror.read(move |history| {
                    let has_both = history.has(&from) && history.has(&to);
                    has_both.then(|| history.changed_files(&to, Some(&from))).transpose()
                });
                let is_clear =
                    differing.await?.is_some_and(|files| !may_hold_change(&files, &change.files));
                is_without_change.insert(commit.clone(), is_clear);
            }
            known_flake = is_without_change[commit].then_some(build);
        }
        histories.push(FailureHistory::new(&occurrences, known_flake));
    }
    Ok(histories)
}
