//! Which build speaks for a commit. Builders batch, so it is often the build of a later one.

mod gap;

use std::collections::HashMap;
use std::ops::Range;

use protocol::{BuildId, CommitHash, Outcome};
use serde::Serialize;
use utoipa::ToSchema;

pub use gap::{Gap, Situation};

use crate::build::{BuildNumber, Cause, State};
use crate::name::BuilderName;

/// A build's outcome, or else its state. What a reader most needs to know sorts first.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display, ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Light {
    Failed,
    Error,
    Running,
    Queued,
    Passed,
    Cancelled,
    Skipped,
}

impl Light {
    pub fn new(state: State, outcome: Option<Outcome>) -> Self {
        match outcome {
            None if state == State::Queued => Self::Queued,
            None => Self::Running,
            Some(Outcome::Passed) => Self::Passed,
            Some(Outcome::Failed) => Self::Failed,
            Some(Outcome::Error) => Self::Error,
            Some(Outcome::Cancelled) => Self::Cancelled,
            Some(Outcome::Skipped) => Self::Skipped,
        }
    }

    pub fn is_broken(self) -> bool {
        matches!(self, Self::Failed | Self::Error)
    }

    /// Whether the build tested its commit, or is going to.
    pub fn tells(self) -> bool {
        !matches!(self, Self::Cancelled | Self::Skipped)
    }
}

/// A build of a commit as it stands: no probe, and no pull request's merge.
#[derive(Clone, Debug)]
pub struct Run {
    pub id: BuildId,
    pub builder: BuilderName,
    pub number: BuildNumber,
    pub cause: Cause,
    pub light: Light,
    pub commit: CommitHash,
    /// The last commit before its batch.
    pub changes_since: Option<CommitHash>,
}

/// Commits that follow one another along first parents. The newest has the place 0.
pub struct Line<'a>(HashMap<&'a CommitHash, usize>);

impl<'a> Line<'a> {
    pub fn new(newest_first: &'a [CommitHash]) -> Self {
        Self(newest_first.iter().zip(0..).collect())
    }

    /// Of one builder's runs, for each of `places` the one whose batch has the commit there.
    pub fn batches<'r>(&self, runs: &'r [Run], places: Range<usize>) -> Vec<Option<&'r Run>> {
        let placed = Vec::from_iter(self.placed(runs));
        let batch_of = |place| {
            let batches = placed.iter().filter(|(batch, _)| batch.contains(&place));
            nearest(batches.map(|(batch, run)| (batch.start, *run)))
        };
        places.map(batch_of).collect()
    }

    /// Of one builder's runs, the first to test the commit at `place`. Any later commit has its changes too, which counts
    /// unless the builder's paths leave it out.
    pub fn covering<'r>(&self, runs: &'r [Run], place: usize, left_out: bool) -> Option<&'r Run> {
        let batch = self.batches(runs, place..place + 1).pop().flatten();
        if left_out || batch.is_some_and(|run| run.light.tells()) {
            return batch;
        }
        let later = self.placed(runs).filter(|(it, run)| it.start <= place && run.light.tells());
        nearest(later.map(|(batch, run)| (batch.start, run))).or(batch)
    }

    /// Those that are on the line, each with the places of its batch.
    fn placed<'r>(&self, runs: &'r [Run]) -> impl Iterator<Item = (Range<usize>, &'r Run)> {
        runs.iter().filter_map(|run| {
            let own = *self.0.get(&run.commit)?;
            let end = match &run.changes_since {
                Some(before) => self.0.get(before).map_or(usize::MAX, |&place| place.max(own + 1)),
                None if run.cause == Cause::Cron => usize::MAX,
                None => own + 1,
            };
            Some((own..end, run))
        })
    }
}

/// The run of the oldest commit, given each with its commit's place.
fn nearest<'r>(runs: impl Iterator<Item = (usize, &'r Run)>) -> Option<&'r Run> {
    runs.max_by_key(|&(place, run)| (place, run.light.tells(), run.id)).map(|(_, run)| run)
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::testing::hash;

    /// Commits are numbered by their place.
    pub fn run(id: i64, light: Light, commit: u8, since: Option<u8>) -> Run {
        Run {
            id: BuildId(id),
            builder: "b".parse().unwrap(),
            number: BuildNumber(id),
            cause: Cause::Push,
            light,
            commit: hash(commit),
            changes_since: since.map(hash),
        }
    }

    #[test]
    fn a_commit_is_covered_by_its_batch_or_else_by_the_next_build_that_tells() {
        let hashes = Vec::from_iter((0..8).map(hash));
        let runs = [
            run(1, Light::Passed, 7, None),
            run(2, Light::Cancelled, 5, Some(7)),
            run(3, Light::Error, 1, Some(4)),
            run(4, Light::Failed, 1, Some(4)),
            run(5, Light::Cancelled, 1, Some(4)),
            run(6, Light::Passed, 2, None),
        ];
        let line = Line::new(&hashes);
        let ids = |left_out| {
            let id = |place| line.covering(&runs, place, left_out).map_or(0, |run| run.id.0);
            Vec::from_iter((0..8).map(id))
        };
        assert_eq!(ids(true), [0, 4, 6, 4, 0, 2, 2, 1]);
        assert_eq!(ids(false), [0, 4, 6, 4, 6, 6, 6, 1]);
    }
}
