//! What a search found, and on what evidence.

use std::collections::BTreeSet;
use std::fmt;

use diagnose::counted;
use domain::search::{Search, Showing};
use serde_json::json;

use super::git::Range;

/// More suspects than this are given as a range.
const LISTED: usize = 20;

/// Its numbers are positions in the range.
pub enum Ending {
    Culprit(usize),
    Flaky,
    Machine,
    /// Commits that cannot be tested stand in the way.
    Hidden(Vec<usize>),
    OutOfRuns(Vec<usize>),
}

pub struct Account<'a> {
    pub range: &'a Range,
    pub search: &'a Search,
    pub ending: Ending,
}

impl Account<'_> {
    pub fn to_json(&self) -> serde_json::Value {
        let hash = |position: &usize| self.range.at(*position);
        let (outcome, commit) = match &self.ending {
            Ending::Culprit(position) => ("culprit", Some(hash(position))),
            Ending::Flaky => ("flaky", None),
            Ending::Machine => ("machine", None),
            Ending::Hidden(_) | Ending::OutOfRuns(_) => ("inconclusive", None),
        };
        json!({
            "outcome": outcome,
            "commit": commit,
            "confidence": self.confidence(),
            "runs": self.search.observations.len(),
            "suspects": self.suspects().iter().map(hash).collect::<Vec<_>>(),
        })
    }

    fn suspects(&self) -> &[usize] {
        match &self.ending {
            Ending::Culprit(position) => std::slice::from_ref(position),
            Ending::Flaky | Ending::Machine => &[],
            Ending::Hidden(suspects) | Ending::OutOfRuns(suspects) => suspects,
        }
    }

    fn confidence(&self) -> f64 {
        let odds = self.search.odds();
        match self.ending {
            Ending::Flaky => odds.flaky,
            Ending::Machine => odds.machine,
            Ending::Culprit(_) | Ending::Hidden(_) | Ending::OutOfRuns(_) => {
                odds.among(self.suspects().iter().copied())
            }
        }
    }

    fn conclusion(&self) -> String {
        let confidence = percent(self.confidence());
        match &self.ending {
            Ending::Culprit(position) => {
                let commit = self.range.suspect(*position);
                let about = commit.map(|it| format!("\n  {}\n  by {}", it.subject, it.author));
                let (hash, about) = (self.range.at(*position), about.unwrap_or_default());
                format!("The culprit is {hash} (confidence {confidence}).{about}")
            }
            Ending::Flaky => format!(
                "The command is flaky (confidence {confidence}): the bad commit can pass, so no commit is to blame."
            ),
            Ending::Machine => format!(
                "The machine has changed, or the command is wrong (confidence {confidence}): the good commit now fails too, so no commit is to blame."
            ),
            Ending::Hidden(_) => self.doubt("the commits that would settle it cannot be tested"),
            Ending::OutOfRuns(_) => self.doubt("the search needs more runs than --max-runs allows"),
        }
    }

    fn doubt(&self, reason: &str) -> String {
        let suspects = match self.suspects() {
            [first, .., last] if self.suspects().len() > LISTED => {
                format!("\n  {}", span(self.range, *first, *last))
            }
            few => few.iter().map(|&at| format!("\n  {}", title(self.range, at))).collect(),
        };
        let odds = self.search.odds();
        format!(
            "Inconclusive: {reason}.\nA flake has a chance of {}, the machine {}, and these commits {}:{suspects}",
            percent(odds.flaky),
            percent(odds.machine),
            percent(self.confidence()),
        )
    }

    /// Such as "failed before the search, failed 2 times".
    fn results(&self, position: usize) -> String {
        let given = match position {
            0 => Some("passed before the search"),
            _ if position == self.range.suspects.len() => Some("failed before the search"),
            _ => None,
        };
        let tallies = [Showing::Passed, Showing::Failed, Showing::Untested].map(|showing| {
            let runs = self.search.observations.iter();
            match runs.filter(|run| (run.position, run.showing) == (position, showing)).count() {
                0 => None,
                _ if showing == Showing::Untested => Some("cannot be tested".to_owned()),
                1 => Some(format!("{showing} once")),
                times => Some(format!("{showing} {times} times")),
            }
        });
        let results = [given.map(str::to_owned)].into_iter().chain(tallies).flatten();
        results.collect::<Vec<_>>().join(", ")
    }
}

impl fmt::Display for Account<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (runs, bad) = (&self.search.observations, self.range.suspects.len());
        let (conclusion, count) = (self.conclusion(), counted(runs.len(), "run"));
        write!(f, "{conclusion}\n\nEvidence from {count}, oldest commit first:")?;
        let positions: BTreeSet<usize> =
            runs.iter().map(|run| run.position).chain([0, bad]).collect();
        for position in positions {
            write!(f, "\n  {}\n    {}", title(self.range, position), self.results(position))?;
        }
        Ok(())
    }
}

/// Such as "1a2b3c4d (3 of 12) Add a cache".
pub fn title(range: &Range, position: usize) -> String {
    let (hash, count) = (range.at(position).short(), range.suspects.len());
    match range.suspect(position) {
        Some(commit) => format!("{hash} ({position} of {count}) {}", commit.subject),
        None => format!("{hash} (the good commit)"),
    }
}

/// Where the search stands, for a line of progress.
pub fn standing(search: &Search) -> String {
    let odds = search.odds();
    format!(
        "{} left; odds: a commit {}, a flake {}, the machine {}",
        counted(search.remaining().len(), "suspect"),
        percent(odds.among(1..=search.weights.len())),
        percent(odds.flaky),
        percent(odds.machine),
    )
}

/// What an interrupted search has learnt, from which another can start.
pub fn so_far(range: &Range, search: &Search) -> String {
    let remaining = search.remaining();
    let ends = remaining.first().zip(remaining.last());
    ends.map(|(&first, &last)| format!("; still suspect: {}", span(range, first, last)))
        .unwrap_or_default()
}

fn span(range: &Range, first: usize, last: usize) -> String {
    let (before, newest) = (range.at(first - 1).short(), range.at(last).short());
    format!("{before}..{newest} ({})", counted(last - first + 1, "commit"))
}

/// Never rounds a doubt away.
fn percent(chance: f64) -> String {
    match chance * 100.0 {
        0.0 => "0%".to_owned(),
        ..0.1 => "under 0.1%".to_owned(),
        99.9.. => "over 99.9%".to_owned(),
        percent => format!("{percent:.1}%"),
    }
}
