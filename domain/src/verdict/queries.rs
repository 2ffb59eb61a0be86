//! Questions that the verdict policy asks about the runs of a head and its base.

use super::input::RunResult::{Failed, FailedDifferently, Lost, Passed, Untested};
use super::input::{Run, RunResult};
use super::{VerdictInput, needs_clean_run_before_blame};
use crate::probe::Conditions;

impl VerdictInput {
    /// A probe that could not test the failure is not repeated under the same conditions.
    pub(super) fn can_probe(&self, runs: &[Run], conditions: Conditions) -> bool {
        let is_untestable =
            |run: &Run| run.result == Untested && run.conditions.satisfy(conditions);
        self.available_probes > 0 && !runs.iter().any(is_untestable)
    }

    /// A build error is narrowed to its target. A test may depend on other tests, so its whole step runs.
    pub(super) fn get_clean_conditions(&self) -> Conditions {
        Conditions { clean: true, whole_step: !needs_clean_run_before_blame(self.kind) }
    }

    /// Returns the failed build's own conditions if the failure recurred only under them, and otherwise the cheapest.
    pub(super) fn get_reproducing_conditions(&self) -> Conditions {
        let mut failures = self.head.iter().filter(|run| is_failure(run.result)).peekable();
        let needs_original = self.has_head_pass()
            && failures.peek().is_some()
            && failures.all(|run| run.conditions.satisfy(self.origin.conditions));
        if needs_original { self.origin.conditions } else { Conditions::NARROWED }
    }

    /// A weak signature may stand for anything, so a base that has it excuses nothing.
    pub(super) fn list_base_failures(&self) -> impl DoubleEndedIterator<Item = &Run> + Clone {
        self.base.iter().filter(|run| run.result == Failed && !self.has_weak_signature)
    }

    /// Returns whether a clean run of the base could still excuse the failure, and there is none.
    pub(super) fn lacks_clean_base_run(&self) -> bool {
        !(self.is_test_changed || self.has_weak_signature || self.has_clean_base_run())
    }

    pub(super) fn has_clean_base_run(&self) -> bool {
        self.base.iter().any(|run| run.conditions.clean && run.result != Lost)
    }

    pub(super) fn has_base_pass(&self, required: Conditions) -> bool {
        self.base.iter().any(|run| run.result == Passed && run.conditions.satisfy(required))
    }

    pub(super) fn has_current_base_pass(&self, required: Conditions) -> bool {
        let mut passes = self.base.iter().filter(|run| run.result == Passed && run.is_current);
        passes.any(|run| run.conditions.satisfy(required))
    }

    pub(super) fn has_head_pass(&self) -> bool {
        self.head.iter().any(|run| run.result == Passed)
    }

    pub(super) fn has_clean_head_pass(&self) -> bool {
        self.head.iter().any(|run| run.result == Passed && run.conditions.clean)
    }

    pub(super) fn has_clean_head_run(&self) -> bool {
        self.head.iter().any(|run| run.result != Lost && run.conditions.clean)
    }

    /// A build error that differs from clean is not the one that was reported.
    pub(super) fn has_clean_head_failure(&self) -> bool {
        let accepts_other_causes = !needs_clean_run_before_blame(self.kind);
        let mut clean_runs =
            self.head.iter().chain([&self.origin]).filter(|run| run.conditions.clean);
        clean_runs.any(|run| {
            run.result == Failed || (accepts_other_causes && run.result == FailedDifferently)
        })
    }

    pub(super) fn count_failed_reruns(&self) -> usize {
        self.head.iter().filter(|run| is_failure(run.result)).count()
    }

    pub(super) fn fails_after_warm_pass(&self) -> bool {
        let warm_runs = self.head.iter().filter(|run| !run.conditions.clean);
        warm_runs.skip_while(|run| run.result != Passed).any(|run| is_failure(run.result))
    }

    /// Returns whether the two newest runs of the whole step both failed.
    pub(super) fn recurs_in_whole_runs(&self) -> bool {
        let has_result = |run: &&Run| run.result == Passed || is_failure(run.result);
        let runs = self.head.iter().chain([&self.origin]).filter(has_result);
        let mut whole_runs = Vec::from_iter(runs.filter(|run| run.conditions.whole_step));
        whole_runs.sort_by_key(|run| run.build);
        matches!(whole_runs[..], [.., first, second] if is_failure(first.result) && is_failure(second.result))
    }
}

fn is_failure(result: RunResult) -> bool {
    matches!(result, Failed | FailedDifferently)
}
