//! A probe that a decision asks for, and the budget that bounds it.

use std::time::Duration;

use protocol::CommitHash;

use super::{Conditions, Focus};
use crate::build::Build;
use crate::config::Probes;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ProbeRequest {
    /// A landed commit, or `None` for the source of the failed build.
    pub commit: Option<CommitHash>,
    pub focus: Focus,
    /// Run in a disposable workspace, which leaves the builder's warm tree intact.
    pub clean: bool,
    /// Reuse the failed build's tree without cleaning it, if the worker still has it.
    pub rerun: bool,
}

impl ProbeRequest {
    pub fn new(commit: Option<CommitHash>, focus: Focus, conditions: Conditions) -> Self {
        let rerun = commit.is_none() && !conditions.clean && focus.reverted.is_empty();
        let focus = if conditions.whole_step { focus.into_whole() } else { focus };
        Self { commit, focus, clean: conditions.clean, rerun }
    }

    pub fn get_conditions(&self) -> Conditions {
        Conditions { clean: self.clean, whole_step: self.focus.is_whole }
    }
}

/// What remains of a builder's `probes` for one incident, or for one push to a pull request.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ProbeBudget {
    pub remaining_runs: usize,
    pub has_time: bool,
}

impl ProbeBudget {
    /// Unfinished `probes` are not counted: their result may still decide.
    pub fn new<'a>(limits: Option<Probes>, probes: impl Iterator<Item = &'a Build>) -> Self {
        let Some(Probes { max_runs, max_time }) = limits else { return Self::default() };
        let finished = probes.filter(|probe| probe.outcome.is_some());
        let durations = Vec::from_iter(finished.map(Build::took));
        Self {
            remaining_runs: (max_runs as usize).saturating_sub(durations.len()),
            has_time: durations.iter().sum::<Duration>() < max_time,
        }
    }

    /// Returns how many more probes may start.
    pub fn get_available_runs(self) -> usize {
        if self.has_time { self.remaining_runs } else { 0 }
    }
}
