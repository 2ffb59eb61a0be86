//! Whether each step ran to completion, from the plan and the recorded steps alone.

use std::collections::HashSet;
use std::slice;

use diagnose::{Failure, Kind};
use protocol::{Action, Plan, StepKind, StepNumber, StepOutcome};

use super::test_counts::is_empty_step;
use crate::build::{Step, StepFailure};
use crate::diagnosis::is_failure;
use crate::probe::{Trial, count_test_runs, test_name};

/// Returns whether every step of `plan` is recorded, and each recorded step either passed or has a diagnosed failure.
pub fn has_run_every_step(result: &Trial, plan: Option<&Plan>) -> bool {
    let is_accounted_for = |step: &Step| match step.outcome {
        Some(StepOutcome::Passed | StepOutcome::Warnings) => true,
        Some(StepOutcome::Failed | StepOutcome::Error) => {
            result.failures_in(result.family(step)).next().is_some()
        }
        // A script may skip one of its own sub-steps.
        Some(StepOutcome::Skipped) => step.parent.is_some(),
        Some(StepOutcome::Cancelled) | None => false,
    };
    let recorded_indexes = result.steps.iter().map(|step| step.planned).collect();
    result.steps.iter().all(is_accounted_for)
        && plan.is_none_or(|plan| is_plan_covered(plan, &recorded_indexes))
}

/// Returns whether `recorded_indexes` has every step of `plan`. A clean is recorded only if it has something to remove.
pub fn is_plan_covered(plan: &Plan, recorded_indexes: &HashSet<u32>) -> bool {
    let mut steps = (0..).zip(&plan.steps);
    steps.all(|(index, step)| {
        recorded_indexes.contains(&index) || matches!(step.action, Action::Clean(_))
    })
}

/// Returns the failures after which work may have been left undone.
pub fn find_blocking_failures<'a>(
    result: &'a Trial,
    plan: &Plan,
    last_pass: Option<&Trial>,
) -> Vec<&'a StepFailure> {
    let halting_step = find_halting_step(result);
    let mut blocking = Vec::new();
    for step in result.steps.iter().filter(|step| step.outcome.is_some_and(is_failure)) {
        let failures = result.failures_in(slice::from_ref(step));
        // A step that ran no tests was failed by the coordinator, after it had ended normally.
        let failures = failures.filter(|found| !is_empty_step(&found.failure));
        let build_errors = failures.clone().filter(|found| leaves_output_missing(&found.failure));
        if halting_step == Some(result.planned(step).number) {
            blocking.extend(failures);
        } else if build_errors.clone().next().is_some() {
            blocking.extend(build_errors);
        } else if !is_complete(result, step, plan, last_pass) {
            blocking.extend(failures);
        }
    }
    blocking
}

/// Returns whether there is evidence that the failed `step` did not stop early.
fn is_complete(result: &Trial, step: &Step, plan: &Plan, last_pass: Option<&Trial>) -> bool {
    let script = result.planned(step);
    let family = result.family(script);
    let later_steps = &family[family.partition_point(|other| other.number <= step.number)..];
    let passing_family = last_pass.and_then(|pass| Some(pass.family(pass.planned_like(script)?)));
    if step.coverage.unfinished
        || script.coverage.unfinished
        || passing_family.is_some_and(|passing| did_less_than(passing, family, step))
    {
        return false;
    }
    if step.parent.is_some() && !later_steps.is_empty() {
        return true;
    }
    let Some(planned) = plan.steps.get(step.planned as usize) else { return false };
    let Action::Run(run) = &planned.action else { return false };
    // The commands of `lit` and `check` keep going after any failure. A script's may not, unless it is a test's.
    let keeps_going = matches!(run.kind, StepKind::Lit | StepKind::Check)
        || result
            .failures_in(slice::from_ref(step))
            .all(|found| found.failure.kind != Kind::Script);
    // Result files belong to a script as a whole.
    let has_runner_summary = step.coverage.runs > 0 || script.coverage.runs > 0;
    planned.is_test_step() && has_runner_summary && keeps_going
}

/// Returns the planned step after which others were skipped.
fn find_halting_step(result: &Trial) -> Option<StepNumber> {
    let is_skipped = |step: &Step| step.outcome == Some(StepOutcome::Skipped);
    let earlier_steps = &result.steps[..result.steps.iter().position(is_skipped)?];
    let has_failed = |step: &&Step| step.parent.is_none() && step.outcome.is_some_and(is_failure);
    earlier_steps.iter().rfind(has_failed).map(|step| step.number)
}

/// Returns whether `family` lacks test runs or sub-steps that followed `step` in the `passing` build.
fn did_less_than(passing: &[Step], family: &[Step], step: &Step) -> bool {
    if step.parent.is_none() {
        return count_test_runs(family) < count_test_runs(passing);
    }
    // A script may give several sub-steps one name.
    let has_same_name = |other: &Step| other.parent.is_some() && other.name == step.name;
    let (earlier_steps, rest) =
        family.split_at(family.partition_point(|it| it.number < step.number));
    let occurrence = earlier_steps.iter().filter(|other| has_same_name(other)).count();
    let later_steps = rest.get(1..).unwrap_or_default();
    let mut same_name = passing.iter().enumerate().filter(|(_, other)| has_same_name(other));
    let Some((index, counterpart)) = same_name.nth(occurrence) else {
        return later_steps.is_empty() && passing.len() >= family.len();
    };
    // A script that jumps to its clean-up sub-step has not run those in between.
    let has_run = |expected: &Step| later_steps.iter().any(|ran| ran.name == expected.name);
    !passing[index + 1..].iter().all(has_run) || step.coverage.runs < counterpart.coverage.runs
}

/// Returns whether the failure leaves a build output missing, and with it whatever needs that output.
fn leaves_output_missing(failure: &Failure) -> bool {
    match failure.kind {
        Kind::Compile | Kind::Link | Kind::Configure | Kind::Crash => true,
        Kind::Timeout | Kind::Infra => test_name(failure).is_none(),
        Kind::Test | Kind::Script => false,
    }
}
