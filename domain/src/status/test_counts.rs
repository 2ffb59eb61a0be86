//! Fails a step that ran no tests where an earlier build ran some.

use diagnose::{Failure, Kind, Signature};
use protocol::StepOutcome;

use crate::build::{Step, StepFailure, StepRole};
use crate::probe::Trial;

/// Signature of a step whose runner reported zero executed tests.
const ZERO_TESTS: &str = "v1:zero-tests";
/// Signature of a test step in which no runner reported anything.
const NO_TEST_REPORT: &str = "v1:no-test-report";

/// The builds that say whether a step is expected to run tests.
#[derive(Clone, Copy)]
pub enum Baseline<'a> {
    /// `base_runs` are finished, oldest first. `last_pass` is used if the base has no result for the step.
    PullRequest { base_runs: &'a [Trial], last_pass: Option<&'a Trial> },
    /// `last_pass` has the same recipe.
    Branch { last_pass: Option<&'a Trial> },
}

/// Returns whether [`find_empty_steps`] can find anything, so that a baseline is worth loading.
pub fn has_step_without_tests(result: &Trial) -> bool {
    list_steps_without_tests(result).next().is_some()
}

/// Returns each step that ran no tests although some were expected, marked as failed, with its failure.
pub fn find_empty_steps(result: &Trial, baseline: Baseline<'_>) -> Vec<(Step, StepFailure)> {
    let fail_step = |(step, has_report): (&Step, bool)| {
        let message = match (get_expected_count(step, has_report, baseline), baseline) {
            (Some(0), _) | (None, Baseline::Branch { .. }) => return None,
            (Some(count), _) => format!("The step ran no tests; an earlier build ran {count}"),
            // A probe of the base decides, so that a builder's first pull request is checked too.
            (None, Baseline::PullRequest { .. }) if has_report => {
                "The step ran no tests".to_owned()
            }
            (None, Baseline::PullRequest { .. }) => return None,
        };
        let failure = StepFailure::pending(step.number, create_failure(message, has_report));
        Some((Step { outcome: Some(StepOutcome::Failed), ..step.clone() }, failure))
    };
    list_steps_without_tests(result).filter_map(fail_step).collect()
}

/// Returns whether a passing step of `result` ran no tests where `baseline` is known to have run some.
pub(super) fn lacks_tests_of(result: &Trial, baseline: Baseline<'_>) -> bool {
    list_steps_without_tests(result).any(|(step, has_report)| {
        get_expected_count(step, has_report, baseline).is_some_and(|count| count > 0)
    })
}

/// Returns whether [`find_empty_steps`] made this failure.
pub fn is_empty_step(failure: &Failure) -> bool {
    [ZERO_TESTS, NO_TEST_REPORT].contains(&failure.signature.key.as_str())
}

/// A script may choose its suites by the changed files, so only a run with the same changed files is comparable.
pub(crate) fn depends_on_changed_files(failure: &Failure) -> bool {
    failure.signature.key == NO_TEST_REPORT
}

/// Returns how many tests a planned step and its sub-steps executed, or `None` if no runner reported.
pub(crate) fn count_executed_tests(family: &[Step]) -> Option<u64> {
    let count = |step: &Step| step.counts.map(|it| it.passed.saturating_add(it.failed));
    // A script's own counts come from its result files, which repeat those of its sub-steps.
    let in_sub_steps = family.iter().skip(1).filter_map(count).reduce(u64::saturating_add);
    family.first().and_then(count).max(in_sub_steps)
}

/// Lists the passing planned steps that executed no test, each with whether a runner reported that.
fn list_steps_without_tests(result: &Trial) -> impl Iterator<Item = (&Step, bool)> {
    let planned = result.steps.iter().filter(|step| step.parent.is_none() && has_passed(step));
    planned.filter_map(|step| match (step.role, count_executed_tests(result.family(step))) {
        (StepRole::Test | StepRole::Script, Some(0)) => Some((step, true)),
        (StepRole::Test, None) => Some((step, false)),
        _ => None,
    })
}

fn get_expected_count(step: &Step, has_report: bool, baseline: Baseline<'_>) -> Option<u64> {
    let get_count = |trial: &Trial| {
        let counterpart = trial.planned_like(step)?;
        let count = count_executed_tests(trial.family(counterpart));
        if trial.build.probe_of.is_some() {
            // A filter may be why a probe ran nothing.
            return count.filter(|&count| count > 0 || trial.ran_unfiltered(counterpart));
        }
        count.or(has_passed(counterpart).then_some(0))
    };
    match baseline {
        Baseline::PullRequest { base_runs, last_pass } => {
            let runs = base_runs.iter().rev().filter(|run| run.is_evidence_for_its_commit());
            runs.filter_map(get_count).next().or(last_pass.and_then(get_count).filter(|&it| it > 0))
        }
        // A branch's script may skip its suites for a commit that does not concern them.
        Baseline::Branch { last_pass } => last_pass.and_then(get_count).filter(|_| has_report),
    }
}

fn has_passed(step: &Step) -> bool {
    matches!(step.outcome, Some(StepOutcome::Passed | StepOutcome::Warnings))
}

fn create_failure(message: String, has_report: bool) -> Failure {
    let key = if has_report { ZERO_TESTS } else { NO_TEST_REPORT };
    Failure {
        kind: Kind::Script,
        subject: None,
        file: None,
        line: None,
        in_checkout: false,
        excerpt: message.clone(),
        message,
        signature: Signature { key: key.to_owned(), weak: false },
        causes: vec![key.to_owned()],
        log_line: None,
        reproduce: None,
    }
}
