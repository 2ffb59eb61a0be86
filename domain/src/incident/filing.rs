//! Decides how a finished build of a branch relates to the failures that incidents already have.

use protocol::Outcome;

use crate::build::StepFailure;
use crate::causes::CausePatterns;
use crate::probe::{Showing, Trial, learn_cause_patterns};
use crate::retry;

/// Returns whether a finished build of a followed branch opens, continues and closes incidents.
pub fn opens_incidents(result: &Trial) -> bool {
    let build = &result.build;
    !build.is_lost
        && !retry::is_retried(build, &result.failures)
        && !matches!(build.outcome, Some(Outcome::Cancelled | Outcome::Skipped))
}

/// Returns whether a search for `failure` of `origin` can start at the `earlier` build. That build passed the test, or
/// failed it with only some of the causes.
pub fn is_last_pass(earlier: &Trial, failure: &StepFailure, origin: &Trial) -> bool {
    let has_fewer_causes = |other: &StepFailure| {
        (1..failure.failure.causes.len()).contains(&other.failure.causes.len())
            && CausePatterns::default().contains_all(&failure.failure, &other.failure)
    };
    earlier.shows(failure, origin) == Showing::Passed
        || earlier.counterpart(failure, origin).is_some_and(has_fewer_causes)
}

/// Returns whether `result` has lost the causes that `failure` of `first` added to those of `last_pass`.
pub fn is_back_to_earlier_failure(
    result: &Trial,
    (failure, first): (&StepFailure, &Trial),
    last_pass: &Trial,
) -> bool {
    let current = result.counterpart(failure, first);
    current.is_some_and(|current| last_pass.shows(current, result) == Showing::Failed)
}

/// Returns whether `current` of `result` has no cause beyond those of a symptom's `failure` of `first`, whose finished
/// `probes` show which tokens vary.
pub fn continues_symptom<'a>(
    (current, result): (&StepFailure, &Trial),
    (failure, first): (&'a StepFailure, &'a Trial),
    probes: impl Iterator<Item = &'a Trial> + Clone,
) -> bool {
    if result.counterpart(failure, first) != Some(current) {
        return false;
    }
    let patterns = learn_cause_patterns(failure, first, probes.clone());
    patterns.contains_all(&failure.failure, &current.failure)
        || has_unstable_causes(failure, first, &patterns, probes)
}

/// Returns whether a rerun of `first` failed the same test with causes that no pattern explains.
pub(super) fn has_unstable_causes<'a>(
    failure: &StepFailure,
    first: &Trial,
    patterns: &CausePatterns,
    runs: impl Iterator<Item = &'a Trial>,
) -> bool {
    let mut reruns = runs
        .filter(|run| run.build.commit == first.build.commit && run.is_evidence_for_its_commit());
    reruns.any(|run| {
        run.counterpart(failure, first).is_some()
            && run.compare(failure, first, patterns) == Showing::Untested
    })
}
