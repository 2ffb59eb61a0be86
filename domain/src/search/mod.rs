//! The search for the one commit that brought a failure, when tests flake and machines change.
//!
//! Position 0 is the good commit, which passed once. Positions `1..=n` are the suspects, and `n` failed once. Three
//! things could explain that: a culprit, from which on every commit fails; a flake; or a changed machine, on which
//! every commit now fails. [`Search::next`] weighs them afresh from all observations, so it has no state to lose.

mod belief;
mod flakes;
mod intermittent;
mod rank;
#[cfg(test)]
mod tests;

use serde::Serialize;

use belief::Belief;
pub use rank::{Clues, Ranking};
use utoipa::ToSchema;

/// How sure a search must be before it accuses a commit.
pub const CONFIDENCE: f64 = 0.995;
/// The usual budget. The caller keeps count, and ends with [`Search::remaining`].
pub const MAX_RUNS: u32 = 30;

/// How sure it must be of an ending that accuses nobody.
const DISMISSAL: f64 = 0.99;
/// From this chance of a flake on, the bad commit is run again: one pass there ends the search.
const WORTH_A_RERUN: f64 = 0.2;
/// A run is pointless if it would teach less than this share of the doubt that an accusation may leave.
const NEGLIGIBLE: f64 = 0.05;

/// What one run showed of the failure.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, strum::Display, strum::EnumString, ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Showing {
    Passed,
    Failed,
    /// The commit cannot be tested, so it is not run again.
    Untested,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Observation {
    /// The failure of a commit after the bad one counts at `n`. Greater positions are ignored.
    pub position: usize,
    pub showing: Showing,
    /// It began after the failure, on that worker. Only a fresh pass rules out the machine.
    pub fresh: bool,
}

/// How the test has fared on healthy commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct History {
    pub failures: u32,
    pub passes: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nature {
    Test,
    /// Compile and configure errors, which hardly flake.
    Build,
}

#[derive(Clone, Debug)]
pub struct Search {
    /// The [`Ranking::weight`] of each suspect, oldest first.
    pub weights: Vec<f64>,
    pub nature: Nature,
    pub history: History,
    /// All but the pass and the failure that began the search.
    pub observations: Vec<Observation>,
    /// Passes of commits after the bad one, which may follow a fix.
    pub later_passes: u32,
    /// The positions of the suspects that were reverted before those passes.
    pub reverted: Vec<usize>,
    /// The prior share of culprits whose failure is intermittent. With 0, every commit from the culprit on always fails.
    pub intermittent_share: f64,
    /// What an accusation takes: usually [`CONFIDENCE`].
    pub confidence: f64,
}

#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub enum Move {
    Run(usize),
    Culprit {
        position: usize,
        confidence: f64,
    },
    Flaky {
        confidence: f64,
    },
    Machine {
        confidence: f64,
    },
    /// Commits that cannot be tested stand in the way.
    Inconclusive {
        suspects: Vec<usize>,
    },
}

/// The chance of each explanation. They add up to 1.
#[derive(Clone, Debug, PartialEq)]
pub struct Odds {
    /// Oldest first: position `k` is at index `k - 1`.
    pub suspects: Vec<f64>,
    pub flaky: f64,
    pub machine: f64,
}

impl Odds {
    /// The chance that the commit at `position` is the culprit.
    pub fn of(&self, position: usize) -> f64 {
        position.checked_sub(1).and_then(|index| self.suspects.get(index)).map_or(0.0, |&p| p)
    }

    /// The chance that the culprit is among `positions`.
    pub fn among(&self, positions: impl IntoIterator<Item = usize>) -> f64 {
        positions.into_iter().fold(0.0, |sum, position| sum + self.of(position)).min(1.0)
    }
}

impl Search {
    /// A search of which nothing is known yet but its suspects.
    pub fn new(weights: Vec<f64>, nature: Nature) -> Self {
        Self {
            weights,
            nature,
            history: History::default(),
            observations: Vec::new(),
            later_passes: 0,
            reverted: Vec::new(),
            intermittent_share: 0.0,
            confidence: CONFIDENCE,
        }
    }

    /// The ending that the observations support, or else the commit to run.
    pub fn next(&self) -> Move {
        let belief = Belief::of(self);
        let (odds, bad) = (&belief.odds, self.weights.len());
        // A long range makes any one culprit look impossible, and a long clean history does that to a flake. So an
        // ending also needs the run that shows it.
        let confirm = |ending, shown, position| match (shown, belief.can_run(position)) {
            (true, _) => ending,
            (false, true) => Move::Run(position),
            (false, false) => Move::Inconclusive { suspects: belief.remaining() },
        };
        if odds.flaky >= DISMISSAL {
            return confirm(Move::Flaky { confidence: odds.flaky }, belief.has_passed(bad), bad);
        }
        if odds.machine >= DISMISSAL {
            return confirm(Move::Machine { confidence: odds.machine }, belief.has_failed(0), 0);
        }
        for group in belief.groups() {
            let (position, confidence) = (*group.start(), odds.among(group.clone()));
            let alone = position == *group.end();
            if !alone && confidence >= DISMISSAL {
                return Move::Inconclusive { suspects: group.collect() };
            }
            if alone && confidence >= self.confidence {
                let shown = self.nature == Nature::Build || !belief.failed_only_once();
                return confirm(Move::Culprit { position, confidence }, shown, position);
            }
        }
        if belief.flake_chance >= WORTH_A_RERUN && belief.can_run(bad) && !belief.has_passed(bad) {
            return Move::Run(bad);
        }
        let least_gain = NEGLIGIBLE * (1.0 - self.confidence.max(DISMISSAL));
        match belief.most_telling(least_gain) {
            Some(position) => Move::Run(position),
            None => Move::Inconclusive { suspects: belief.remaining() },
        }
    }

    pub fn odds(&self) -> Odds {
        Belief::of(self).odds
    }

    /// The positions at which the culprit, if there is one, may still be. They are adjacent, oldest first.
    pub fn remaining(&self) -> Vec<usize> {
        Belief::of(self).remaining()
    }
}
