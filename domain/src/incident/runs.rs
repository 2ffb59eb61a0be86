//! The runs of one search, and which of them count. A warm or narrowed pass may hide a failure, and a warm tree may
//! cause one.

use crate::probe::Conditions;
use crate::search::{Observation, Showing};

#[derive(Clone, Copy, Debug)]
pub struct SearchRun {
    /// 0 is the last pass, and the suspects follow it. A failure of a later commit counts at the last suspect.
    pub position: usize,
    pub showing: Showing,
    pub conditions: Conditions,
    /// It started after the first failure, on the search's worker.
    pub is_fresh: bool,
    /// It is a probe on the search's worker.
    pub is_probe: bool,
}

#[derive(Clone, Debug)]
pub struct SearchRuns {
    /// The position of the first failure, which is the number of suspects.
    pub bad: usize,
    pub last_pass_conditions: Conditions,
    pub first_failure_conditions: Conditions,
    /// All other runs, oldest first.
    pub others: Vec<SearchRun>,
}

impl SearchRun {
    pub fn has_passed(&self) -> bool {
        self.showing == Showing::Passed
    }

    pub fn has_failed(&self) -> bool {
        self.showing == Showing::Failed
    }

    pub fn to_observation(self) -> Observation {
        Observation { position: self.position, showing: self.showing, fresh: self.is_fresh }
    }
}

impl SearchRuns {
    /// Lists every run, starting with the last pass and the first failure.
    pub fn list_all(&self) -> impl Iterator<Item = SearchRun> + Clone {
        let create = |position, showing, conditions| SearchRun {
            position,
            showing,
            conditions,
            is_fresh: false,
            is_probe: false,
        };
        let given = [
            create(0, Showing::Passed, self.last_pass_conditions),
            create(self.bad, Showing::Failed, self.first_failure_conditions),
        ];
        given.into_iter().chain(self.others.iter().copied())
    }

    pub fn count_clean(&self, position: usize, showing: Showing) -> usize {
        let runs = self.list_all().filter(|run| run.conditions.clean);
        runs.filter(|run| (run.position, run.showing) == (position, showing)).count()
    }

    /// Returns the conditions without which a pass proves nothing. The failure recurred under them at some commit, and
    /// from that commit on it has passed only without them.
    pub fn get_required_conditions(&self) -> Conditions {
        let is_required = |has_condition: fn(Conditions) -> bool| {
            let find_newest_pass = |with_condition| {
                let passes = self.list_all().filter(|run| {
                    run.has_passed() && has_condition(run.conditions) == with_condition
                });
                passes.map(|run| run.position).max()
            };
            let (with_condition, without_condition) =
                (find_newest_pass(true), find_newest_pass(false));
            let mut failures =
                self.others.iter().filter(|run| run.has_failed() && has_condition(run.conditions));
            failures.any(|run| {
                with_condition < Some(run.position) && Some(run.position) <= without_condition
            })
        };
        Conditions {
            clean: is_required(|it| it.clean),
            whole_step: is_required(|it| it.whole_step),
        }
    }

    /// Returns whether a commit passed from clean although it, or an earlier one, failed in a warm tree and never from clean.
    pub fn suggests_stale_tree(&self) -> bool {
        let find_oldest_failure = |clean| {
            let failures =
                self.list_all().filter(|run| run.has_failed() && run.conditions.clean == clean);
            failures.map(|run| run.position).min()
        };
        let clean_passes =
            self.others.iter().filter(|run| run.has_passed() && run.conditions.clean);
        let Some(passed_at) = clean_passes.map(|run| run.position).max() else { return false };
        find_oldest_failure(false).is_some_and(|position| position <= passed_at)
            && find_oldest_failure(true).is_none_or(|position| position > passed_at)
            && !self.is_intermittent_in_warm_trees()
    }

    /// Returns whether a warm probe could not test a commit that another run did, as when the tree no longer compiles.
    pub fn has_unusable_warm_tree(&self) -> bool {
        let is_tested = |position| {
            self.list_all().any(|run| run.position == position && run.showing != Showing::Untested)
        };
        let mut warm_runs = self.others.iter().filter(|run| !run.conditions.clean);
        warm_runs.any(|run| run.showing == Showing::Untested && is_tested(run.position))
    }

    /// Returns whether a warm probe passed at or after a commit that failed in a warm tree.
    pub fn is_intermittent_in_warm_trees(&self) -> bool {
        let warm_runs = self.list_all().filter(|run| !run.conditions.clean);
        let failed_at =
            warm_runs.clone().filter(SearchRun::has_failed).map(|run| run.position).min();
        let mut passes = warm_runs.filter(|run| run.has_passed() && run.is_probe);
        failed_at.is_some_and(|failed_at| passes.any(|run| run.position >= failed_at))
    }
}
