//! Builds that we start to test a guess, and what any build shows about another's failure.

mod conditions;
mod focus;
mod narrow;
mod request;
mod selector;
mod showing;
#[cfg(test)]
mod tests;

use diagnose::Kind;
use protocol::{BuildId, CommitHash, Outcome, StepNumber};

use crate::build::{Build, Step, StepFailure};
pub use crate::search::Showing;
pub use conditions::Conditions;
pub use focus::Focus;
pub(crate) use narrow::credit_targets;
pub use narrow::narrow;
pub use request::{ProbeBudget, ProbeRequest};
pub use selector::test_name;
pub use showing::learn_cause_patterns;

/// A finished build, with all that can serve as evidence.
#[derive(Clone, Debug)]
pub struct Trial {
    pub build: Build,
    /// In the order of their numbers.
    pub steps: Vec<Step>,
    pub failures: Vec<StepFailure>,
    /// Present if it was a probe that ran only part of the recipe.
    pub focus: Option<Focus>,
}

/// A probe that triage wants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The failed build whose recipe, worker, changed files and other checkouts it reuses.
    pub of: BuildId,
    /// Absent for an upstream builder whose artifacts a probe needs.
    pub focus: Option<Focus>,
    /// It has the failed build's own source, so that tree serves if it is still there.
    pub rerun: bool,
}

impl Trial {
    /// Whether it ended for a reason that says nothing of its commit: a cancel, a lost worker, or a machine's trouble.
    pub fn was_lost(&self) -> bool {
        let is_machines = |found: &StepFailure| found.failure.kind == Kind::Infra;
        match self.build.outcome {
            Some(Outcome::Error) => self.build.is_lost || self.failures.iter().all(is_machines),
            outcome => outcome == Some(Outcome::Cancelled),
        }
    }

    /// Returns `false` for a lost or cancelled build, and for a probe that reverted other commits first.
    pub fn is_evidence_for_its_commit(&self) -> bool {
        self.is_uninterrupted() && self.get_reverted_commits().is_empty()
    }

    /// Returns the commits that this probe reverted before it built.
    pub fn get_reverted_commits(&self) -> &[CommitHash] {
        self.focus.as_ref().map_or(&[], |focus| &focus.reverted)
    }

    fn is_uninterrupted(&self) -> bool {
        !self.build.is_lost && self.build.outcome != Some(Outcome::Cancelled)
    }

    fn step(&self, number: StepNumber) -> Option<&Step> {
        let index = self.steps.binary_search_by_key(&number, |step| step.number).ok()?;
        self.steps.get(index)
    }

    /// The step itself, or the script that opened it.
    pub(crate) fn planned<'a>(&'a self, step: &'a Step) -> &'a Step {
        step.parent.and_then(|script| self.step(script)).unwrap_or(step)
    }

    /// This build's counterpart of another's planned step. Numbers differ from build to build.
    pub(crate) fn planned_like(&self, other: &Step) -> Option<&Step> {
        let mut planned = self.steps.iter().filter(|step| step.parent.is_none());
        planned.find(|step| step.name == other.name && step.stage == other.stage)
    }

    /// A planned step, then its sub-steps.
    pub(crate) fn family(&self, planned: &Step) -> &[Step] {
        let rest = &self.steps[self.steps.partition_point(|step| step.number < planned.number)..];
        let sub_steps = rest.iter().skip(1).take_while(|step| step.parent == Some(planned.number));
        &rest[..rest.len().min(1 + sub_steps.count())]
    }

    /// `steps` follow one another.
    pub(crate) fn failures_in(&self, steps: &[Step]) -> impl Iterator<Item = &StepFailure> + Clone {
        let ends = steps.first().zip(steps.last()).map(|(first, last)| (first.number, last.number));
        let is_within = move |step| ends.is_some_and(|(first, last)| first <= step && step <= last);
        self.failures.iter().filter(move |found| is_within(found.step))
    }
}

/// How many test runs reached their end.
pub(crate) fn count_test_runs(steps: &[Step]) -> u64 {
    steps.iter().map(|step| u64::from(step.coverage.runs)).sum()
}
