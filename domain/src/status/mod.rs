//! The one function that decides a builder's status on a commit. Success needs evidence, and is never the default.

mod completion;
mod required_builds;
pub mod test_counts;
#[cfg(test)]
mod tests;

use protocol::{Outcome, Plan};

use crate::build::{State, StepFailure, Verdict};
use crate::probe::Trial;
use crate::standing::Standing;
pub(crate) use completion::is_plan_covered;
pub use required_builds::select_deciding_builds;

/// What the workers recorded, and the verdicts that triage gave.
#[derive(Clone, Copy)]
pub struct StatusInput<'a> {
    pub result: &'a Trial,
    /// `None` for a build that passed, whose plan is not stored.
    pub plan: Option<&'a Plan>,
    /// The builder's newest passing build, which shows what its scripts run when nothing stops them.
    pub last_pass: Option<&'a Trial>,
    /// For a pull request, the builder's finished builds of the base, oldest first.
    pub base_runs: &'a [Trial],
    /// Another builder of the same commit runs only if this build passes.
    pub has_dependents: bool,
}

pub fn decide_status(input: StatusInput<'_>) -> Standing {
    let Trial { build, failures, .. } = input.result;
    let get_reason = |default: &str| build.reason.clone().unwrap_or_else(|| default.to_owned());
    let has_verdict = |verdict| failures.iter().any(|found| found.verdict == verdict);
    match build.outcome {
        None if build.state == State::Running => Standing::Running,
        None => Standing::Queued,
        Some(Outcome::Cancelled) => Standing::Cancelled(get_reason("It was cancelled.")),
        Some(Outcome::Skipped) => Standing::NotTested(get_reason("It was skipped.")),
        Some(_) if build.is_lost => Standing::Error(get_reason("The build was lost.")),
        Some(_) if has_verdict(Verdict::New) => Standing::Failed,
        Some(_) if has_verdict(Verdict::Pending) => Standing::Judging,
        Some(outcome)
            if has_verdict(Verdict::Machine)
                || (outcome != Outcome::Passed && failures.is_empty()) =>
        {
            Standing::Error(get_reason("The machine is at fault, and not this change."))
        }
        Some(_) => match verify_evidence(input) {
            Ok(()) if failures.is_empty() => Standing::Passed,
            Ok(()) => Standing::Excused,
            Err(status) => status,
        },
    }
}

/// Returns the failures that kept a step, a suite or a dependent builder from running.
pub fn find_blocking_failures(input: StatusInput<'_>) -> Vec<&StepFailure> {
    match input.plan {
        Some(plan) if !input.has_dependents => {
            completion::find_blocking_failures(input.result, plan, input.last_pass)
        }
        _ => input.result.failures.iter().collect(),
    }
}

/// Succeeds only if every failure is excused, every planned step ran to completion, and the expected tests ran.
fn verify_evidence(input: StatusInput<'_>) -> Result<(), Standing> {
    let is_excused = |found: &StepFailure| match found.verdict {
        Verdict::AlreadyBroken | Verdict::Flaky => true,
        Verdict::Pending | Verdict::New | Verdict::Machine => false,
    };
    if !input.result.failures.iter().all(is_excused) {
        return Err(Standing::Failed);
    }
    let blocking = find_blocking_failures(input);
    let is_broken_on_base = |found: &&StepFailure| {
        found.verdict == Verdict::AlreadyBroken && !test_counts::is_empty_step(&found.failure)
    };
    if blocking.iter().any(is_broken_on_base) {
        return Err(Standing::BaseBroken);
    }
    if !blocking.is_empty() {
        let reason = "An excused failure kept the rest from running.";
        return Err(Standing::NotTested(reason.to_owned()));
    }
    if !completion::has_run_every_step(input.result, input.plan) {
        return Err(Standing::NotTested("A planned step did not run to completion.".to_owned()));
    }
    // The base's build may have finished after this one, too late for a failure to be recorded.
    let baseline =
        test_counts::Baseline::PullRequest { base_runs: input.base_runs, last_pass: None };
    if test_counts::lacks_tests_of(input.result, baseline) {
        return Err(Standing::NotTested("A test step ran no tests, unlike the base.".to_owned()));
    }
    Ok(())
}
