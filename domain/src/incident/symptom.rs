//! One signature on one builder, and whether a new failure is more of the same.

use std::collections::{BTreeSet, HashMap, HashSet};

use protocol::{BuildId, CommitHash};
use sha2::{Digest, Sha256};

use super::{Ending, Incident, IncidentId};
use crate::build::StepFailure;
use crate::name::{BuilderName, WorkerName};
use crate::probe::Trial;

/// A build of a branch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Point {
    pub build: BuildId,
    pub commit: CommitHash,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symptom {
    pub incident: IncidentId,
    pub builder: BuilderName,
    pub mark: Mark,
    /// Where `first` ran.
    pub worker: WorkerName,
    /// The nearest earlier build that got through without it.
    pub last_pass: Option<Point>,
    /// The first and the last build that showed it, by ancestry.
    pub first: Point,
    pub last: Point,
    /// The build that got through again.
    pub cleared: Option<Point>,
}

/// What failures must share to be taken for one: a signature and all further causes. If the signature is weak, also
/// their builder and step.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mark(pub String);

impl Mark {
    pub fn of(found: &StepFailure, trial: &Trial) -> Self {
        let signature = &found.failure.signature;
        match trial.steps.iter().find(|step| signature.weak && step.number == found.step) {
            Some(step) => {
                let stage = step.stage.as_deref().unwrap_or_default();
                Self(format!("{} {} {stage}/{}", signature.key, trial.build.builder, step.name))
            }
            None if found.failure.causes.len() > 1 => {
                let further_causes =
                    BTreeSet::from_iter(found.failure.causes[1..].iter().map(String::as_str));
                let digest = Sha256::digest(Vec::from_iter(further_causes).join("\0"));
                Self(format!("{}+{}", signature.key, hex::encode(&digest[..8])))
            }
            None => Self(signature.key.clone()),
        }
    }

    /// The first failure of `trial` that has it.
    pub fn find<'a>(&self, trial: &'a Trial) -> Option<&'a StepFailure> {
        let mut alike =
            trial.failures.iter().filter(|it| self.0.starts_with(&it.failure.signature.key));
        alike.find(|found| Self::of(found, trial) == *self)
    }
}

/// A failure that has just been seen.
pub struct Sighting<'a> {
    pub builder: &'a BuilderName,
    pub worker: &'a WorkerName,
    pub commit: &'a CommitHash,
    pub last_pass: Option<&'a CommitHash>,
}

impl Symptom {
    /// The first of `alike`, which have the mark of `seen`, to whose incident it belongs.
    ///
    /// `contains(a, b)` says that `b` is `a` or one of its ancestors.
    pub fn explaining<'a>(
        alike: &'a [Self],
        incidents: &HashMap<IncidentId, Incident>,
        seen: &Sighting<'_>,
        contains: impl Fn(&CommitHash, &CommitHash) -> bool,
    ) -> Option<&'a Self> {
        // Where the builder has a symptom of its own, that one decides.
        let own = alike.iter().filter(|symptom| symptom.builder == *seen.builder);
        let own = HashSet::<_>::from_iter(own.map(|symptom| symptom.incident));
        alike.iter().find(|symptom| {
            let decides = symptom.builder == *seen.builder || !own.contains(&symptom.incident);
            let incident = incidents.get(&symptom.incident).filter(|_| decides);
            incident.is_some_and(|incident| symptom.explains(incident, seen, &contains))
        })
    }

    /// Returns the symptom for a new incident, when the failure has outlived its culprit's `revert`. If the builder
    /// `passed` there, a later commit brought the failure back. Otherwise a second culprit lies before the revert.
    #[must_use]
    pub fn reopen_after_revert(&self, revert: &Point, passed: bool) -> Self {
        let last_pass = if passed { Some(revert.clone()) } else { self.last_pass.clone() };
        Self { first: self.last.clone(), last_pass, ..self.clone() }
    }

    fn explains(
        &self,
        incident: &Incident,
        seen: &Sighting<'_>,
        contains: impl Fn(&CommitHash, &CommitHash) -> bool,
    ) -> bool {
        // A slow builder may report from before a fix that a fast one has long seen.
        if self.cleared.as_ref().is_some_and(|fixed| contains(seen.commit, &fixed.commit)) {
            return false;
        }
        let is_live = self.cleared.is_none() && incident.closed_at.is_none();
        match incident.outcome {
            // With no pass in between, it has failed in consecutive builds, which overturns that outcome.
            Some(Ending::Flaky) => {
                self.builder == *seen.builder
                    && self.last_pass.as_ref().map(|pass| &pass.commit) == seen.last_pass
            }
            Some(Ending::Machine) => is_live && self.worker == *seen.worker,
            _ if is_live && self.builder == *seen.builder => true,
            // A branch whose history was rewritten has left the incident behind.
            _ if self.cleared.is_none() && incident.closed_at.is_some() => false,
            Some(Ending::Culprit | Ending::Inconclusive) | None => {
                let after_our_pass = match (&incident.culprit, &self.last_pass) {
                    (Some(culprit), _) => contains(seen.commit, culprit),
                    (None, Some(ours)) => !contains(&ours.commit, seen.commit),
                    (None, None) => true,
                };
                let broken_by = incident.culprit.as_ref().unwrap_or(&self.first.commit);
                after_our_pass && seen.last_pass.is_none_or(|theirs| !contains(theirs, broken_by))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::hash;

    /// On `fast` and worker `w`, it passed at 2 and failed at 5.
    fn explains(
        (outcome, culprit, cleared): (Option<Ending>, Option<u8>, Option<u8>),
        (builder, worker, passed, failed): (&str, &str, u8, u8),
    ) -> bool {
        let point = |commit| Point { build: BuildId(1), commit: hash(commit) };
        let symptom = Symptom {
            incident: IncidentId(1),
            builder: "fast".parse().unwrap(),
            mark: Mark(String::new()),
            worker: "w".parse().unwrap(),
            last_pass: Some(point(2)),
            first: point(5),
            last: point(5),
            cleared: cleared.map(point),
        };
        let (repository, opened_at) = ("r".parse().unwrap(), jiff::Timestamp::UNIX_EPOCH);
        let incident = Incident {
            outcome,
            culprit: culprit.map(hash),
            ..Incident::new(IncidentId(1), repository, "main".into(), BuildId(1), opened_at)
        };
        let seen = Sighting {
            builder: &builder.parse().unwrap(),
            worker: &worker.parse().unwrap(),
            commit: &hash(failed),
            last_pass: Some(&hash(passed)),
        };
        symptom.explains(&incident, &seen, |a, b| a.as_str() >= b.as_str())
    }

    #[test]
    fn a_failure_joins_an_incident_only_if_one_commit_can_explain_both() {
        let searching = (None, None, None);
        let found = (Some(Ending::Culprit), Some(4), None);
        let fixed = (Some(Ending::Culprit), Some(4), Some(7));
        let machine = (Some(Ending::Machine), None, None);
        let cases = [
            (searching, ("fast", "w", 2, 9), true),
            (searching, ("slow", "x", 1, 9), true),
            (searching, ("slow", "x", 3, 4), true),
            (searching, ("slow", "x", 5, 9), false),
            (searching, ("slow", "x", 1, 2), false),
            (found, ("slow", "x", 1, 3), false),
            (found, ("slow", "x", 4, 9), false),
            (fixed, ("slow", "x", 1, 6), true),
            (fixed, ("slow", "x", 1, 7), false),
            (fixed, ("fast", "w", 7, 8), false),
            (machine, ("slow", "w", 8, 9), true),
            (machine, ("slow", "x", 1, 9), false),
            (machine, ("fast", "x", 2, 9), false),
            ((Some(Ending::Flaky), None, None), ("fast", "w", 2, 6), true),
            ((Some(Ending::Flaky), None, None), ("fast", "w", 6, 7), false),
        ];
        for (incident, seen, expected) in cases {
            assert_eq!(explains(incident, seen), expected, "{incident:?} {seen:?}");
        }
    }
}
