//! Collects what other builds show about one failure of a pull request.

use std::collections::HashMap;

use diagnose::Kind;
use protocol::BuildId;

use super::{FailureHistory, needs_clean_run_before_blame};
use crate::build::StepFailure;
use crate::causes::{CausePatterns, may_differ_by_varying_tokens};
use crate::change::Change;
use crate::probe::{Conditions, Focus, Showing, Trial, learn_cause_patterns};
use crate::setup::Setup;
use crate::status::test_counts::depends_on_changed_files;

/// A build with more failures than this is not a flake, so it gets no narrowed rerun.
const MAX_FAILURES_FOR_RERUN: usize = 50;

/// The input of [`decide_verdict`](super::decide_verdict).
#[derive(Clone, Debug)]
pub struct VerdictInput {
    pub kind: Kind,
    pub has_weak_signature: bool,
    /// The change adds or edits the failed test.
    pub is_test_changed: bool,
    /// The failed build itself.
    pub origin: Run,
    /// The other builds of the same head on the same base, oldest first.
    pub head: Vec<Run>,
    /// The builds of the base, oldest first.
    pub base: Vec<Run>,
    pub history: FailureHistory,
    /// A link error had another target in another run of the head.
    pub has_varying_target: bool,
    /// The base fails the same test with causes that may differ only in varying tokens.
    pub may_match_base_later: bool,
    /// How many more probes may start.
    pub available_probes: usize,
    pub allows_narrowed_reruns: bool,
    /// A whole build from clean may replace a clean probe that cannot run.
    pub allows_clean_build: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub build: BuildId,
    pub result: RunResult,
    pub conditions: Conditions,
    /// For a pass of the base: it had the same worker facts, and nothing has cast doubt on it since.
    pub is_current: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunResult {
    Passed,
    Failed,
    /// The same test or target failed, without every cause of this failure.
    FailedDifferently,
    /// A probe of this failure that was lost to its worker.
    Lost,
    /// A probe of this failure that finished without testing it.
    Untested,
}

/// A failed build of a pull request, and the finished builds of its builder that bear on it, oldest first.
pub struct RelatedBuilds<'a> {
    pub origin: &'a Trial,
    pub head_runs: &'a [Trial],
    pub base_runs: &'a [Trial],
    pub setups: &'a HashMap<BuildId, Setup>,
    pub change: &'a Change,
    pub available_probes: usize,
    /// The head may be built again from clean.
    pub can_rebuild_clean: bool,
    /// The builder does not have `probes: false`, which also rules out a rebuild to confirm a test failure.
    pub allows_probes: bool,
}

impl RelatedBuilds<'_> {
    pub fn create_input(&self, found: &StepFailure, history: FailureHistory) -> VerdictInput {
        let (origin, failure) = (self.origin, &found.failure);
        let patterns =
            &learn_cause_patterns(found, origin, self.head_runs.iter().chain(self.base_runs));
        let base_runs = self.base_runs.iter().filter(|run| match failure.kind {
            _ if self.is_own_probe(run) => true,
            // A machine can fail at any time, so only later runs of the base are comparable.
            Kind::Infra => self.started_later_on_same_worker(run),
            _ => !depends_on_changed_files(failure),
        });
        let is_current = |run: &Trial| {
            let is_undisputed = history.newest_occurrence < Some(run.build.id);
            self.started_later_on_same_worker(run)
                || (failure.kind != Kind::Infra
                    && (self.is_own_probe(run) || (is_undisputed && self.has_same_facts(run))))
        };
        let classify = |run: &Trial| {
            let result = self.classify_run(run, found, patterns)?;
            let conditions = run.get_conditions();
            Some(Run { build: run.build.id, result, conditions, is_current: is_current(run) })
        };
        let mut base_failures = base_runs.clone().filter_map(|run| run.counterpart(found, origin));
        let mut head_failures = self.head_runs.iter().flat_map(|run| &run.failures);
        let can_probe = Focus::on(origin, &[found]).is_some();
        VerdictInput {
            kind: failure.kind,
            has_weak_signature: failure.signature.weak,
            is_test_changed: self.change.touches_test(failure),
            origin: Run {
                build: origin.build.id,
                result: RunResult::Failed,
                conditions: origin.get_conditions(),
                is_current: true,
            },
            head: self.head_runs.iter().filter_map(classify).collect(),
            base: base_runs.filter_map(classify).collect(),
            history,
            has_varying_target: failure.kind == Kind::Link
                && head_failures.any(|other| {
                    other.failure.signature == failure.signature
                        && other.failure.subject != failure.subject
                }),
            may_match_base_later: base_failures
                .any(|other| may_differ_by_varying_tokens(&other.failure, failure)),
            available_probes: if can_probe { self.available_probes } else { 0 },
            allows_narrowed_reruns: origin.failures.len() <= MAX_FAILURES_FOR_RERUN,
            allows_clean_build: can_probe
                && self.can_rebuild_clean
                && (self.allows_probes || needs_clean_run_before_blame(failure.kind)),
        }
    }

    /// Returns `None` if `run` says nothing about the failure.
    fn classify_run(
        &self,
        run: &Trial,
        found: &StepFailure,
        patterns: &CausePatterns,
    ) -> Option<RunResult> {
        // A failure that was stored without its causes is known to have only the signature's.
        let has_unknown_causes = || {
            found.failure.causes.len() > 1
                && run
                    .counterpart(found, self.origin)
                    .is_some_and(|it| it.failure.causes.is_empty())
        };
        match run.compare(found, self.origin, patterns) {
            Showing::Failed if has_unknown_causes() => None,
            Showing::Failed => Some(RunResult::Failed),
            Showing::Passed => self.has_same_recipe(run).then_some(RunResult::Passed),
            Showing::Untested if run.counterpart(found, self.origin).is_some() => {
                Some(RunResult::FailedDifferently)
            }
            Showing::Untested if !self.is_own_probe(run) => None,
            Showing::Untested if run.was_lost() => Some(RunResult::Lost),
            Showing::Untested => run.asked_about(found, self.origin).then_some(RunResult::Untested),
        }
    }

    fn is_own_probe(&self, run: &Trial) -> bool {
        run.build.probe_of == Some(self.origin.build.id)
    }

    fn started_later_on_same_worker(&self, run: &Trial) -> bool {
        run.build.is_fresh_after(&self.origin.build) && self.has_same_recipe(run)
    }

    fn has_same_recipe(&self, run: &Trial) -> bool {
        self.get_setups(run).is_some_and(|(own, other)| own.has_work_of(other))
    }

    fn has_same_facts(&self, run: &Trial) -> bool {
        self.has_same_recipe(run)
            && self.get_setups(run).is_some_and(|(own, other)| own.changes_since(other).is_empty())
    }

    fn get_setups(&self, run: &Trial) -> Option<(&Setup, &Setup)> {
        self.setups.get(&self.origin.build.id).zip(self.setups.get(&run.build.id))
    }
}
