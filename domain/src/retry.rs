//! When a build is the machine's to answer for, and so is tried again.

use protocol::Outcome;

use crate::build::{Build, StepFailure, Verdict};
use crate::config::Builder;
use crate::verdict;

/// The first try and two more.
const ATTEMPTS: u32 = 3;

#[derive(Debug, PartialEq, Eq)]
pub struct Settlement {
    pub outcome: Outcome,
    /// Present exactly when the machine is to blame.
    pub reason: Option<String>,
    pub retry: bool,
}

/// A build that its worker could not finish. `why` is a sentence.
///
/// A probe has no `attempt`: triage decides whether to ask again.
pub fn lost(why: &str, attempt: Option<u32>) -> Settlement {
    let Some(attempt) = attempt else {
        return Settlement { outcome: Outcome::Error, reason: Some(why.to_owned()), retry: false };
    };
    let retry = attempt < ATTEMPTS;
    let next = if retry {
        "It was queued again.".to_owned()
    } else {
        format!("That was the last of {ATTEMPTS} tries.")
    };
    Settlement { outcome: Outcome::Error, reason: Some(format!("{why} {next}")), retry }
}

/// A build that ran to its end.
pub fn finished(outcome: Outcome, failures: &[StepFailure], attempt: Option<u32>) -> Settlement {
    let is_machines =
        |found: &&StepFailure| verdict::at_first_sight(found.failure.kind) == Verdict::Machine;
    let trouble = failures
        .iter()
        .find(is_machines)
        .filter(|_| matches!(outcome, Outcome::Failed | Outcome::Error));
    let Some(trouble) = trouble else { return Settlement { outcome, reason: None, retry: false } };

    let lost = lost(
        &format!("The machine was in trouble: {}.", trouble.failure.message.trim_end_matches('.')),
        attempt,
    );
    // Trouble that never goes away must not hide the code's own failures.
    let only_trouble = failures.iter().all(|found| is_machines(&found));
    if lost.retry || only_trouble { lost } else { Settlement { outcome, ..lost } }
}

/// Returns whether a retry of `build` must start clean, because a used tree may hide its failure. That is so if it
/// failed from clean itself, or if its source failed from clean and passed in a used tree in its `probes`.
pub fn needs_clean_retry(builder: &Builder, build: &Build, probes: &[Build]) -> bool {
    let has_probe = |started_clean, outcome| {
        let mut reruns =
            probes.iter().filter(|it| it.probe_of == Some(build.id) && it.commit == build.commit);
        reruns.any(|it| (it.started_clean, it.outcome) == (started_clean, Some(outcome)))
    };
    let may_be_hidden = build.started_clean
        || (has_probe(true, Outcome::Failed) && has_probe(false, Outcome::Passed));
    build.clean
        || (build.outcome == Some(Outcome::Failed) && may_be_hidden && builder.may_be_cleaned())
}

pub fn has_tries_left(build: &Build) -> bool {
    build.attempt < ATTEMPTS
}

/// Whether this finished build was queued again because of the machine, and so says nothing of its commit.
pub fn is_retried(build: &Build, failures: &[StepFailure]) -> bool {
    build.probe_of.is_none()
        && build.outcome == Some(Outcome::Error)
        && if build.is_lost {
            has_tries_left(build)
        } else {
            finished(Outcome::Error, failures, Some(build.attempt)).retry
        }
}

#[cfg(test)]
mod tests {
    use diagnose::{Diagnoser, Exit, Kind};
    use protocol::StepNumber;

    use super::*;

    fn failure(kind: Kind) -> StepFailure {
        let found = Diagnoser::new(Default::default())
            .finish(Exit::Unable("no disk".into()))
            .failures
            .remove(0);
        StepFailure::pending(StepNumber(1), diagnose::Failure { kind, ..found })
    }

    #[test]
    fn a_retry_is_clean_if_a_used_tree_may_hide_the_failure() {
        let create_build = |started_clean, outcome| Build {
            started_clean,
            ..crate::testing::build("b", Some(outcome))
        };
        let warm = create_build(false, Outcome::Failed);
        let create_probe = |started_clean, outcome| Build {
            probe_of: Some(warm.id),
            ..create_build(started_clean, outcome)
        };
        let (auto, never) =
            (crate::testing::builder("clean: auto"), crate::testing::builder("clean: never"));
        let [clean_failure, warm_pass] =
            [create_probe(true, Outcome::Failed), create_probe(false, Outcome::Passed)];

        assert!(needs_clean_retry(&auto, &create_build(true, Outcome::Failed), &[]));
        assert!(!needs_clean_retry(&never, &create_build(true, Outcome::Failed), &[]));
        assert!(!needs_clean_retry(&auto, &create_build(true, Outcome::Passed), &[]));
        assert!(!needs_clean_retry(&auto, &warm, std::slice::from_ref(&clean_failure)));
        assert!(needs_clean_retry(&auto, &warm, &[clean_failure, warm_pass]));
    }

    #[test]
    fn the_machines_trouble_is_retried_twice_and_then_is_an_error() {
        let cases = [
            (Outcome::Failed, &[Kind::Compile][..], 1, Outcome::Failed, false),
            (Outcome::Error, &[Kind::Script], 1, Outcome::Error, false),
            (Outcome::Cancelled, &[Kind::Infra], 1, Outcome::Cancelled, false),
            (Outcome::Failed, &[Kind::Infra], 2, Outcome::Error, true),
            (Outcome::Failed, &[Kind::Infra], 3, Outcome::Error, false),
            (Outcome::Failed, &[Kind::Test, Kind::Infra], 1, Outcome::Error, true),
            (Outcome::Failed, &[Kind::Test, Kind::Infra], 3, Outcome::Failed, false),
        ];
        for (reported, kinds, attempt, outcome, retry) in cases {
            let settled = finished(
                reported,
                &kinds.iter().copied().map(failure).collect::<Vec<_>>(),
                Some(attempt),
            );
            assert_eq!(
                (settled.outcome, settled.retry),
                (outcome, retry),
                "{reported} {kinds:?} {attempt}"
            );
        }
    }
}
