//! Records a failure for each step of a finishing build that ran no tests where an earlier build ran some.

use anyhow::Result;
use domain::build::Build;
use domain::status::test_counts::{Baseline, find_empty_steps, has_step_without_tests};

use crate::store::Tx;

/// Returns whether a step was failed. A probe is compared with its origin by triage instead.
pub async fn fail_empty_steps(tx: &mut Tx, build: &Build) -> Result<bool> {
    if build.commit.is_none() || build.probe_of.is_some() {
        return Ok(false);
    }
    let result = tx.trial(build.id).await?;
    if !has_step_without_tests(&result) {
        return Ok(false);
    }
    let last_pass = match tx.find_comparable_pass(build).await? {
        Some(id) => Some(tx.trial(id).await?),
        None => None,
    };
    let last_pass = last_pass.as_ref();
    let empty_steps = match &build.base_commit {
        Some(base) => {
            let base_builds = tx.list_base_builds(build, base).await?;
            let base_runs = &tx.list_finished_trials(&base_builds).await?;
            find_empty_steps(&result, Baseline::PullRequest { base_runs, last_pass })
        }
        None => find_empty_steps(&result, Baseline::Branch { last_pass }),
    };
    for (step, failure) in &empty_steps {
        tx.put_step(build.id, step).await?;
        tx.add_failure(build.id, failure).await?;
    }
    Ok(!empty_steps.is_empty())
}
