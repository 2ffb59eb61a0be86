//! The commits that may have caused an incident.

use diagnose::Kind;
use protocol::CommitHash;
use serde::{Deserialize, Serialize};

use super::Symptom;
use crate::build::{Commit, StepFailure};
use crate::config::Builder;
use crate::probe::Trial;
use crate::search::Clues;

/// What is left of a suspect's weight outside another builder's range. Not nothing: one signature may have two causes.
const OUTSIDE_ANOTHERS_RANGE: f64 = 0.001;
/// The least of a hash by which a message names a commit.
const ABBREVIATED: usize = 7;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    pub commit: CommitHash,
    /// How much what it changed speaks against it.
    pub weight: f64,
    /// As of the search's last move.
    pub probability: f64,
}

/// What the failures of `trial` say about where to look.
pub fn clues(builder: Option<&Builder>, trial: &Trial, failures: &[&StepFailure]) -> Clues {
    let stage_of = |found: &StepFailure| {
        trial.steps.iter().find(|step| step.number == found.step)?.stage.as_ref()
    };
    let is_built_by_us = |found: &StepFailure| {
        let mut stages = builder.into_iter().flat_map(|builder| &builder.recipe.stages);
        stages.any(|stage| stage.name.as_ref() == stage_of(found) && stage.compiler.is_some())
    };
    let failed_earlier = |found: &StepFailure| {
        let mut earlier = trial.failures.iter().filter(|other| stage_of(other) != stage_of(found));
        earlier
            .any(|other| other.step < found.step && other.failure.subject == found.failure.subject)
    };
    let is_miscompiled = |found: &&StepFailure| {
        matches!(found.failure.kind, Kind::Crash | Kind::Test | Kind::Timeout | Kind::Script)
            && is_built_by_us(found)
            && !failed_earlier(found)
    };
    Clues {
        files: failures.iter().filter_map(|found| found.failure.file.clone()).collect(),
        tests: failures.iter().filter_map(|found| found.failure.subject.clone()).collect(),
        miscompiled: failures.iter().any(is_miscompiled),
    }
}

/// Other builders that show the same signature have ranges of their own, and the culprit is likely in them all.
///
/// `position` knows the last pass as 0, and the suspects from 1.
pub fn narrowed<'a>(
    mut weights: Vec<f64>,
    others: impl IntoIterator<Item = &'a Symptom>,
    position: impl Fn(&CommitHash) -> Option<usize>,
) -> Vec<f64> {
    let (mut from, mut to) = (0, weights.len());
    for theirs in others {
        from = from.max(theirs.last_pass.as_ref().and_then(|it| position(&it.commit)).unwrap_or(0));
        to = to.min(position(&theirs.first.commit).unwrap_or(to));
    }
    for (index, weight) in weights.iter_mut().enumerate() {
        if from < to && !(from..to).contains(&index) {
            *weight *= OUTSIDE_ANOTHERS_RANGE;
        }
    }
    weights
}

/// Whether the compiler rejects one of these files.
pub fn is_rejected(found: &StepFailure, changed_files: &[String]) -> bool {
    let failure = &found.failure;
    failure.kind == Kind::Compile
        && failure.in_checkout
        && failure.file.as_ref().is_some_and(|file| changed_files.contains(file))
}

/// Whether a commit's `message` says that it reverts `commit`, as git or a forge's button words it.
pub fn reverts(message: &str, commit: &Commit) -> bool {
    let mut named = message
        .split("This reverts commit ")
        .skip(1)
        .map(|rest| rest.split(|next: char| !next.is_ascii_hexdigit()).next().unwrap_or_default());
    // A squashed pull request's subject ends in its number, which the title of its revert lacks.
    let title =
        commit.subject.rsplit_once(" (#").map_or(commit.subject.as_str(), |(title, _)| title);
    let quotes = |subject: &str| message.starts_with(&format!("Revert \"{subject}\""));
    if message.contains("This reverts commit ") {
        named.any(|hash| hash.len() >= ABBREVIATED && commit.hash.as_str().starts_with(hash))
    } else {
        quotes(&commit.subject) || quotes(title)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::hash;

    #[test]
    fn a_revert_is_known_by_the_hash_that_it_names_or_else_by_its_subject() {
        let commit = Commit {
            hash: hash(0xab),
            author: String::new(),
            author_email: String::new(),
            subject: "[lld] Fold (#12)".into(),
            committed_at: jiff::Timestamp::UNIX_EPOCH,
        };
        let cases = [
            (format!("Undo\n\nThis reverts commit {}.", hash(0xab)), true),
            ("Undo\n\nThis reverts commit abababa, which broke a bot.".into(), true),
            ("Revert \"[lld] Fold\" (#13)\n\nReverts o/r#12".into(), true),
            ("Revert \"[lld] Fold (#12)\"".into(), true),
            (format!("Revert \"[lld] Fold\"\n\nThis reverts commit {}.", hash(1)), false),
            ("Revert \"[lld] Fold more\"".into(), false),
            ("This reverts commit ab".into(), false),
        ];
        for (message, expected) in cases {
            assert_eq!(reverts(&message, &commit), expected, "{message}");
        }
    }
}
