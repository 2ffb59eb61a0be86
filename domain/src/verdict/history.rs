//! What a signature's occurrences outside one pull request say about it.

use diagnose::Failure;
use protocol::{BuildId, CommitHash};

use crate::build::Verdict;
use crate::incident::Ending;

/// A failure with the signature, on a landed commit or in another pull request.
#[derive(Clone, Debug)]
pub struct Occurrence {
    pub build: BuildId,
    pub commit: Option<CommitHash>,
    pub is_landed: bool,
    pub verdict: Verdict,
    /// How its incident's search ended, and whether an operator set that outcome.
    pub incident_outcome: Option<(Ending, bool)>,
    /// Loaded only if its incident ended `flaky`.
    pub causes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct FailureHistory {
    /// The newest occurrence. Another pull request may hold the same change, so it only casts doubt on older passes.
    pub newest_occurrence: Option<BuildId>,
    /// It occurred on a branch or was another pull request's flake. That earns more reruns, and excuses nothing.
    pub may_be_intermittent: bool,
    /// A build of a commit that both failed and passed, and that holds neither this change nor a known culprit.
    pub known_flake: Option<BuildId>,
}

impl FailureHistory {
    /// `known_flake` is the result of [`find_proven_flake`], unless that commit [`may_hold_change`].
    pub fn new(occurrences: &[Occurrence], known_flake: Option<BuildId>) -> Self {
        let is_without_change = |it: &Occurrence| it.is_landed || it.verdict == Verdict::Flaky;
        Self {
            newest_occurrence: occurrences.iter().map(|it| it.build).max(),
            may_be_intermittent: occurrences.iter().any(is_without_change),
            known_flake,
        }
    }
}

/// Returns the newest occurrence that a search proved to be a flake, unless a culprit ever caused the signature.
pub fn find_proven_flake<'a>(
    occurrences: &'a [Occurrence],
    failure: &Failure,
) -> Option<&'a Occurrence> {
    let has_culprit = |it: &Occurrence| matches!(it.incident_outcome, Some((Ending::Culprit, _)));
    if failure.signature.weak || occurrences.iter().any(has_culprit) {
        return None;
    }
    let is_proven = |it: &&Occurrence| {
        it.incident_outcome == Some((Ending::Flaky, false))
            && failure.causes.iter().skip(1).all(|cause| it.causes.contains(cause))
    };
    occurrences.iter().filter(is_proven).max_by_key(|it| it.build)
}

/// Returns whether a landed commit may hold a pull request's change, as it does if the pull request relands it.
///
/// `files_differing_from_base` are those in which that commit differs from the pull request's base.
pub fn may_hold_change(files_differing_from_base: &[String], changed_files: &[String]) -> bool {
    let changed = std::collections::HashSet::<_>::from_iter(changed_files);
    files_differing_from_base.iter().any(|file| changed.contains(file))
}
