//! What one build shows about a failure of another.

use std::collections::HashMap;
use std::slice;

use diagnose::Failure;
use protocol::{Outcome, StepOutcome};

use super::focus::{Focused, Narrowing};
use super::selector::{shard_of, test_name};
use super::{Showing, Trial, count_test_runs};
use crate::build::{Step, StepFailure};
use crate::causes::CausePatterns;
use crate::status::test_counts::{count_executed_tests, is_empty_step};

/// Where a failure struck, and the same place in another build.
struct Comparison<'a> {
    failure: &'a Failure,
    /// The step that failed, and its sub-steps.
    then: &'a [Step],
    trial: &'a Trial,
    /// Its counterpart and that one's sub-steps. For a sub-step that did not run, the whole script.
    now: &'a [Step],
    planned: &'a Step,
    /// The failure was in a sub-step that this script did not open.
    is_missing: bool,
    focused: Option<&'a Focused>,
}

/// Learns which tokens of `failure` vary, from consecutive `runs` of each source. `origin` is one more such run.
pub fn learn_cause_patterns<'a>(
    failure: &'a StepFailure,
    origin: &'a Trial,
    runs: impl Iterator<Item = &'a Trial>,
) -> CausePatterns {
    let get_source =
        |run: &'a Trial| (&run.build.commit, &run.build.base_commit, run.get_reverted_commits());
    let mut previous = HashMap::from([(get_source(origin), &failure.failure)]);
    let mut patterns = CausePatterns::default();
    for run in runs {
        if let Some(found) = run.counterpart(failure, origin)
            && let Some(earlier) = previous.insert(get_source(run), &found.failure)
        {
            patterns.learn(earlier, &found.failure);
        }
    }
    patterns
}

impl Trial {
    /// What this build shows about `failure` of `origin`, a build of the same builder.
    pub fn shows(&self, failure: &StepFailure, origin: &Self) -> Showing {
        self.compare(failure, origin, &CausePatterns::default())
    }

    /// Like [`shows`](Self::shows), but ignores the varying tokens in `patterns`. `Failed` needs every cause of `failure`.
    pub fn compare(
        &self,
        failure: &StepFailure,
        origin: &Self,
        patterns: &CausePatterns,
    ) -> Showing {
        let Some(comparison) = Comparison::new(self, failure, origin) else {
            return Showing::Untested;
        };
        let expected = &failure.failure;
        if is_empty_step(expected) {
            return comparison.check_test_count();
        }
        let (ours, theirs) = (&self.build, &origin.build);
        let is_same_source = ours.commit == theirs.commit && ours.base_commit == theirs.base_commit;
        let is_same_failure = |found: &Failure| {
            (found.signature.key == expected.signature.key || has_same_subject(found, expected))
                && patterns.contains_all(found, expected)
        };
        if comparison.failures().any(is_same_failure) {
            Showing::Failed
        } else if !self.was_cut_short() && comparison.passes(is_same_source) {
            Showing::Passed
        } else {
            Showing::Untested
        }
    }

    /// This build's failure of the same step, kind and test or target as `failure` of `origin`, whatever it says.
    pub fn counterpart<'a>(
        &'a self,
        failure: &'a StepFailure,
        origin: &'a Self,
    ) -> Option<&'a StepFailure> {
        let steps = Comparison::new(self, failure, origin)?.now;
        let candidates =
            self.failures_in(steps).filter(|it| has_same_subject(&it.failure, &failure.failure));
        candidates.min_by_key(|it| it.failure.signature != failure.failure.signature)
    }

    /// It was cancelled or lost.
    fn was_cut_short(&self) -> bool {
        match self.build.outcome {
            Some(Outcome::Passed | Outcome::Failed) => false,
            Some(Outcome::Error) => self.build.reason.is_some(),
            Some(Outcome::Cancelled | Outcome::Skipped) | None => true,
        }
    }
}

fn has_same_subject(first: &Failure, second: &Failure) -> bool {
    (first.kind, &first.subject) == (second.kind, &second.subject)
}

impl<'a> Comparison<'a> {
    /// Returns `None` if `trial` has no such step, or is no evidence about `origin`.
    fn new(trial: &'a Trial, found: &'a StepFailure, origin: &'a Trial) -> Option<Self> {
        let is_own_probe = trial.build.probe_of == Some(origin.build.id);
        if !(trial.is_evidence_for_its_commit() || (is_own_probe && trial.is_uninterrupted())) {
            return None;
        }
        let failed = origin.step(found.step)?;
        let planned = trial.planned_like(origin.planned(failed))?;
        let family = trial.family(planned);
        let (then, now) = match failed.parent {
            None => (origin.family(failed), Some(family)),
            Some(_) => {
                // A script may give several sub-steps one name.
                let is_alike = |step: &&Step| step.parent.is_some() && step.name == failed.name;
                let alike = origin.family(origin.planned(failed)).iter().filter(is_alike);
                let earlier = alike.take_while(|step| step.number < failed.number).count();
                let same = family.iter().filter(is_alike).nth(earlier);
                (slice::from_ref(failed), same.map(slice::from_ref))
            }
        };
        let focus = trial.focus.as_ref();
        Some(Self {
            failure: &found.failure,
            then,
            trial,
            now: now.unwrap_or(family),
            planned,
            is_missing: now.is_none(),
            focused: focus.and_then(|focus| focus.of_step(planned.stage.as_deref(), &planned.name)),
        })
    }

    fn failures(&self) -> impl Iterator<Item = &Failure> {
        self.trial.failures_in(self.now).map(|found| &found.failure)
    }

    /// Compares for a step that ran no tests. A probe or a passing build has no such failure on record.
    fn check_test_count(&self) -> Showing {
        let has_ended_normally = self.step_passed() || self.failures().any(is_empty_step);
        match count_executed_tests(self.now) {
            Some(1..) => Showing::Passed,
            _ if has_ended_normally && self.trial.ran_unfiltered(self.planned) => Showing::Failed,
            _ => Showing::Untested,
        }
    }

    fn passes(&self, is_same_source: bool) -> bool {
        let subject = &self.failure.subject;
        let fails_otherwise =
            || subject.is_some() && self.failures().any(|other| other.subject == *subject);
        if self.focused.is_some_and(|focused| !focused.covers(self.failure))
            || (self.is_missing && !self.step_passed())
            || fails_otherwise()
        {
            return false;
        }
        if self.is_named_as_passed() {
            return true;
        }
        if !is_same_source {
            return self.step_passed() || self.ran_to_its_end();
        }
        // A shard is no test that lit lists.
        let is_named = test_name(self.failure).is_some_and(|name| shard_of(name).is_none());
        self.step_passed() && (!is_named || self.ran_no_fewer_tests())
    }

    fn is_finished(&self) -> bool {
        self.now.iter().all(|step| !step.coverage.unfinished)
    }

    /// `on_failure: warn` turns a failure into warnings, so those count only with a clean exit.
    fn step_passed(&self) -> bool {
        let passed = |step: &Step| match step.outcome {
            Some(StepOutcome::Passed) => true,
            Some(StepOutcome::Warnings) => {
                step.exit_code.is_none_or(|code| code == 0)
                    && step.counts.is_none_or(|counts| counts.failed == 0)
            }
            _ => false,
        };
        // A script may filter out its runner's summary, which leaves the run unfinished although nothing failed.
        let has_no_failed_test =
            self.now.iter().all(|step| step.counts.is_none_or(|it| it.failed == 0));
        self.now.first().is_some_and(passed) && (self.is_finished() || has_no_failed_test)
    }

    /// A target that was built counts too. Result files belong to a script as a whole.
    fn is_named_as_passed(&self) -> bool {
        let Some(name) = &self.failure.subject else { return false };
        let mut steps = self.now.iter().chain([self.planned]);
        steps.any(|step| step.coverage.passed.contains(name) || step.flaky.contains(name))
    }

    /// Only other tests failed, and a command that a failed suite cut short has had fewer runs.
    fn ran_to_its_end(&self) -> bool {
        let (now, then) = (count_test_runs(self.now), count_test_runs(self.then));
        let went_far_enough =
            if test_name(self.failure).is_some() { now >= then } else { now > then };
        went_far_enough
            && self.now.first().is_some_and(|step| step.outcome == Some(StepOutcome::Failed))
            && self.is_finished()
            && self.failures().next().is_some()
            && self.failures().all(|other| test_name(other).is_some())
    }

    fn ran_no_fewer_tests(&self) -> bool {
        let count = |steps| count_executed_tests(steps).unwrap_or_default();
        // A script that replaces `LIT_OPTS` drops the filter together with `--show-pass`, and so runs every test.
        self.focused.is_none_or(|focused| focused.narrowing != Narrowing::Targets)
            && count(self.now) >= count(self.then)
    }
}
