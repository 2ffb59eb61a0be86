//! What a search does next. `search` weighs the odds, and this adds the evidence that each ending needs.

use diagnose::Kind;

use super::FlakeRecord;
use super::halt::Halt;
use super::runs::{SearchRun, SearchRuns};
use crate::probe::Conditions;
use crate::search::{History, Move, Nature, Odds, Search, Showing};
use crate::verdict::{can_flake, get_required_passes, needs_clean_run_before_blame};

/// Reruns that must all fail before a commit that passed shows that the machine has changed.
const RERUNS_OF_A_PASS: usize = 3;
/// A test that has flaked is taken to do so at least once in this many runs.
const PASSES_PER_FLAKE: u32 = 10;
/// Failed reruns after which an intermittent failure is compared with the test's earlier passes.
const FAILURES_OF_A_RACE: usize = 3;
/// The prior share of culprits that make a test fail only intermittently.
const INTERMITTENT_SHARE: f64 = 0.08;
/// The same for a failure that has come and gone in recent builds.
const INTERMITTENT_SHARE_AFTER_RECURRENCE: f64 = 0.7;
/// Clean passes that tell a stale tree from an intermittent test.
const CLEAN_PASSES_FOR_STALE_TREE: usize = 2;
/// An accusation that a run contradicts is retracted below this probability.
const MIN_PROBABILITY_OF_ACCUSED: f64 = 0.98;
/// With this few probes left, the deciding pair runs from clean, so that it also serves as the confirmation.
const PROBES_FOR_CLEAN_PAIR: usize = 3;

/// Everything that a search knows. Position 0 is the last pass, and the suspects follow it.
#[derive(Clone, Debug)]
pub struct Inquiry {
    pub kind: Kind,
    /// One for each suspect. There are none if the commit that fails is the one that passed.
    pub weights: Vec<f64>,
    pub runs: SearchRuns,
    /// The conditions of the passes of commits after the first failure.
    pub later_passes: Vec<Conditions>,
    /// The positions of the suspects that have been reverted.
    pub reverted: Vec<usize>,
    /// How the test has fared in earlier builds.
    pub flake_record: FlakeRecord,
    /// The one suspect changed the file that the compiler rejects, and worker, facts and recipe are unchanged.
    pub is_obvious: bool,
    /// A suspect adds or edits the test.
    pub is_test_changed: bool,
    /// The builder's two newest builds both have the failure.
    pub is_recurring: bool,
    pub available_probes: usize,
    /// Why no more probes may run.
    pub halt: Option<Halt>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Next {
    Probe(usize, Conditions),
    /// Unless it `is_confirmed`, the accusation rests on warm trees.
    Culprit {
        position: usize,
        is_confirmed: bool,
    },
    Flaky,
    Machine,
    StaleTree,
    Inconclusive(Halt),
}

impl Inquiry {
    pub fn select_next(&self) -> Next {
        let bad = self.runs.bad;
        if let Some(next) = self.check_stale_tree().or_else(|| self.check_single_failure()) {
            return next;
        }
        if bad == 0 {
            return self.select_without_suspects();
        }
        if self.is_proven_without_search() {
            return self.require_clean_pair(1);
        }
        match self.create_search().next() {
            Move::Run(_) if self.needs_run_as_first_run() => {
                self.probe(bad, self.runs.first_failure_conditions)
            }
            Move::Run(position) => self.probe(position, self.get_probe_conditions()),
            Move::Culprit { position, .. } => self.require_ordered_pair(position),
            Move::Flaky { .. } => self.conclude_flaky(),
            Move::Machine { .. } => self.conclude_machine(),
            Move::Inconclusive { .. } => Next::Inconclusive(Halt::Untestable),
        }
    }

    /// Returns the clean run that a provisional accusation still needs, or else how the confirmation ends.
    pub fn select_confirmation(&self, culprit: usize) -> Next {
        match self.list_missing_clean_runs(culprit).first() {
            Some(&position) => self.probe(position, self.get_clean_conditions()),
            None => Next::Culprit { position: culprit, is_confirmed: true },
        }
    }

    /// Returns whether later runs speak for the accused commit at `culprit`.
    pub fn contradicts_culprit(&self, culprit: usize) -> bool {
        let contradicts = |run: &SearchRun| match run.showing {
            Showing::Passed => run.position >= culprit,
            Showing::Failed => run.position < culprit,
            Showing::Untested => false,
        };
        self.check_stale_tree().is_some()
            || (self.list_valid_runs().any(contradicts)
                && self.get_odds().of(culprit) < MIN_PROBABILITY_OF_ACCUSED)
    }

    pub fn get_odds(&self) -> Odds {
        self.create_search().odds()
    }

    /// Returns whether the only suspect is accused for changing the rejected file, with no search.
    pub fn is_proven_without_search(&self) -> bool {
        self.is_obvious
            && !self.has_valid_run(0, Showing::Failed)
            && !self.has_valid_run(1, Showing::Passed)
    }

    fn create_search(&self) -> Search {
        let nature = if can_flake(self.kind) { Nature::Test } else { Nature::Build };
        let History { failures, passes } = self.flake_record.history;
        // Every flaky test once had a long clean record, and trusting it would accuse a commit for a second failure.
        // It counts a little once the failure keeps coming and going, to tell a new race from an old flake.
        let is_intermittent = self.runs.is_intermittent_in_warm_trees()
            && self.runs.others.iter().filter(|run| run.has_failed()).count() >= FAILURES_OF_A_RACE;
        let max_passes = PASSES_PER_FLAKE.saturating_mul(failures.max(u32::from(is_intermittent)));
        let required = self.runs.get_required_conditions();
        let later_passes = self.later_passes.iter().filter(|it| it.satisfy(required));
        Search {
            history: History { failures, passes: passes.min(max_passes) },
            observations: self.list_valid_runs().map(|run| run.to_observation()).collect(),
            later_passes: later_passes.count() as u32,
            reverted: self.reverted.clone(),
            intermittent_share: match nature {
                Nature::Build => 0.0,
                Nature::Test if self.flake_record.has_failed_before => {
                    INTERMITTENT_SHARE_AFTER_RECURRENCE
                }
                Nature::Test => INTERMITTENT_SHARE,
            },
            ..Search::new(self.weights.clone(), nature)
        }
    }

    fn list_valid_runs(&self) -> impl Iterator<Item = &SearchRun> + Clone {
        let required = self.runs.get_required_conditions();
        let (ignores_warm_runs, has_unusable_tree) =
            (self.ignores_warm_runs(), self.runs.has_unusable_warm_tree());
        self.runs.others.iter().filter(move |run| match run.showing {
            _ if ignores_warm_runs && !run.conditions.clean => false,
            Showing::Passed => run.conditions.satisfy(required),
            Showing::Failed => true,
            Showing::Untested => run.conditions.clean || !has_unusable_tree,
        })
    }

    /// A compiler's result is deterministic, so one warm failure that a clean run contradicts discredits the tree.
    fn ignores_warm_runs(&self) -> bool {
        !can_flake(self.kind) && self.runs.suggests_stale_tree()
    }

    fn has_valid_run(&self, position: usize, showing: Showing) -> bool {
        self.list_valid_runs().any(|run| (run.position, run.showing) == (position, showing))
    }

    fn get_probe_conditions(&self) -> Conditions {
        let required = self.runs.get_required_conditions();
        Conditions {
            clean: required.clean || self.ignores_warm_runs() || self.runs.has_unusable_warm_tree(),
            ..required
        }
    }

    /// A build error is narrowed to its target. A test may depend on other tests, so its whole step runs.
    fn get_clean_conditions(&self) -> Conditions {
        let whole_step = !needs_clean_run_before_blame(self.kind)
            || self.runs.get_required_conditions().whole_step;
        Conditions { clean: true, whole_step }
    }

    fn probe(&self, position: usize, conditions: Conditions) -> Next {
        let is_untestable = |run: &SearchRun| {
            (run.position, run.showing) == (position, Showing::Untested)
                && run.conditions.satisfy(conditions)
        };
        let untestable = self.runs.others.iter().any(is_untestable).then_some(Halt::Untestable);
        self.halt.or(untestable).map_or(Next::Probe(position, conditions), Next::Inconclusive)
    }

    /// A clean pass contradicts a warm failure. The tree is stale if the first failing commit passes from clean too.
    fn check_stale_tree(&self) -> Option<Next> {
        let bad = self.runs.bad;
        if !self.runs.suggests_stale_tree() || self.runs.count_clean(bad, Showing::Failed) > 0 {
            return None;
        }
        let clean_passes =
            self.runs.others.iter().filter(|run| run.has_passed() && run.conditions.clean);
        let pass_count = clean_passes.filter(|run| run.position == bad).count();
        let required_count =
            if needs_clean_run_before_blame(self.kind) { 1 } else { CLEAN_PASSES_FOR_STALE_TREE };
        Some(match self.probe(bad, self.get_clean_conditions()) {
            next if pass_count == 0 => next,
            next @ Next::Probe(..) if pass_count < required_count => next,
            _ => Next::StaleTree,
        })
    }

    /// The first failure has not recurred anywhere, and its commit has passed since.
    fn check_single_failure(&self) -> Option<Next> {
        let bad = self.runs.bad;
        let passes = self
            .runs
            .others
            .iter()
            .filter(|run| run.has_passed() && run.position == bad && (bad > 0 || run.is_fresh));
        let pass_count = passes.count();
        if pass_count == 0 || self.runs.others.iter().any(SearchRun::has_failed) {
            return None;
        }
        let required_count =
            if self.flake_record.history.failures > 0 { 1 } else { get_required_passes(self.kind) };
        // The last probe of the budget is reserved for the whole step.
        let needs_rerun = pass_count < required_count
            && self.available_probes > 1
            && !self.has_passed_as_first_run();
        Some(match self.probe(bad, Conditions::NARROWED) {
            next @ Next::Probe(..) if needs_rerun => next,
            _ => self.conclude_flaky(),
        })
    }

    /// The commit passed before, so this is a flake or else the machine has changed.
    fn select_without_suspects(&self) -> Next {
        let required_failures = if can_flake(self.kind) { RERUNS_OF_A_PASS } else { 1 };
        if self.list_valid_runs().any(|run| run.has_passed() && run.is_fresh) {
            self.conclude_flaky()
        } else if self.list_valid_runs().filter(|run| run.has_failed()).count() >= required_failures
        {
            self.conclude_machine()
        } else {
            self.probe(0, self.get_probe_conditions())
        }
    }

    /// Returns whether the first failing commit keeps passing under weaker conditions, and has not run under its own.
    fn needs_run_as_first_run(&self) -> bool {
        let original = self.runs.first_failure_conditions;
        let mut runs =
            self.runs.others.iter().filter(|run| run.position == self.runs.bad && run.is_probe);
        runs.clone().filter(|run| run.has_passed()).count() >= get_required_passes(self.kind)
            && !runs.any(|run| run.conditions.satisfy(original))
    }

    fn has_passed_as_first_run(&self) -> bool {
        let (bad, original) = (self.runs.bad, self.runs.first_failure_conditions);
        let mut passes = self.runs.others.iter().filter(|run| run.has_passed());
        passes.any(|run| run.position == bad && run.conditions.satisfy(original))
    }

    fn conclude_flaky(&self) -> Next {
        match () {
            () if !self.has_passed_as_first_run() => {
                self.probe(self.runs.bad, self.runs.first_failure_conditions)
            }
            () if self.is_test_changed => Next::Inconclusive(Halt::TestChanged),
            () if self.is_recurring => Next::Inconclusive(Halt::Recurring),
            () => Next::Flaky,
        }
    }

    /// The last pass fails now. Only a clean run shows that the cause is not its tree.
    fn conclude_machine(&self) -> Next {
        if self.kind == Kind::Infra || self.runs.count_clean(0, Showing::Failed) > 0 {
            Next::Machine
        } else {
            self.probe(0, self.get_clean_conditions())
        }
    }

    /// The parent must pass, and the culprit fail after that. An outage that ends during a search gives the other order.
    fn require_ordered_pair(&self, culprit: usize) -> Next {
        let runs_clean = needs_clean_run_before_blame(self.kind)
            || self.available_probes <= PROBES_FOR_CLEAN_PAIR;
        let conditions =
            if runs_clean { self.get_clean_conditions() } else { self.get_probe_conditions() };
        let probes = self.list_valid_runs().filter(|run| run.is_probe);
        let mut since_pass =
            probes.skip_while(|run| !(run.position == culprit - 1 && run.has_passed()));
        if since_pass.next().is_none() {
            self.probe(culprit - 1, conditions)
        } else if !since_pass.any(|run| run.position == culprit && run.has_failed()) {
            self.probe(culprit, conditions)
        } else {
            self.require_clean_pair(culprit)
        }
    }

    /// A test failure is reported before its clean runs, provided that the budget has room for them.
    fn require_clean_pair(&self, culprit: usize) -> Next {
        let missing_count = self.list_missing_clean_runs(culprit).len();
        match self.select_confirmation(culprit) {
            Next::Probe(..) if missing_count > self.available_probes => {
                Next::Inconclusive(Halt::BudgetSpent)
            }
            Next::Probe(..) if !needs_clean_run_before_blame(self.kind) => {
                Next::Culprit { position: culprit, is_confirmed: false }
            }
            next => next,
        }
    }

    /// A stale tree can fail an innocent commit, and can also pass a parent that is already broken.
    fn list_missing_clean_runs(&self, culprit: usize) -> Vec<usize> {
        let required = [(culprit, Showing::Failed), (culprit - 1, Showing::Passed)];
        let missing =
            required.into_iter().filter(|&(at, showing)| self.runs.count_clean(at, showing) == 0);
        missing.map(|(position, _)| position).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    const WARM: Conditions = Conditions { clean: false, whole_step: true };
    const CLEAN: Conditions = Conditions { clean: true, whole_step: true };

    fn create_inquiry(
        suspect_count: usize,
        kind: Kind,
        first_failure_conditions: Conditions,
    ) -> Inquiry {
        let runs = SearchRuns {
            bad: suspect_count,
            last_pass_conditions: WARM,
            first_failure_conditions,
            others: Vec::new(),
        };
        Inquiry {
            kind,
            weights: vec![1.0; suspect_count],
            runs,
            later_passes: Vec::new(),
            reverted: Vec::new(),
            flake_record: FlakeRecord::default(),
            is_obvious: false,
            is_test_changed: false,
            is_recurring: false,
            available_probes: 30,
            halt: None,
        }
    }

    /// Runs the requested probes, also those that confirm an accusation. Returns the ending and the probes.
    fn run_search(
        mut inquiry: Inquiry,
        fails: impl Fn(usize, Conditions) -> bool,
    ) -> (Next, Vec<SearchRun>) {
        loop {
            let next = match inquiry.select_next() {
                Next::Culprit { position, is_confirmed: false } => {
                    inquiry.select_confirmation(position)
                }
                next => next,
            };
            let Next::Probe(position, conditions) = next else {
                return (next, inquiry.runs.others);
            };
            let showing =
                if fails(position, conditions) { Showing::Failed } else { Showing::Passed };
            inquiry.runs.others.push(SearchRun {
                position,
                showing,
                conditions,
                is_fresh: true,
                is_probe: true,
            });
            inquiry.available_probes -= 1;
            inquiry.halt = (inquiry.available_probes == 0).then_some(Halt::BudgetSpent);
        }
    }

    fn confirmed(position: usize) -> Next {
        Next::Culprit { position, is_confirmed: true }
    }

    #[test]
    fn a_culprit_fails_from_clean_and_its_parent_passes_from_clean() {
        for kind in [Kind::Test, Kind::Compile] {
            for (suspect_count, culprit) in [(1, 1), (2, 1), (12, 7), (12, 12)] {
                let (end, probes) =
                    run_search(create_inquiry(suspect_count, kind, WARM), |at, _| at >= culprit);
                assert_eq!(end, confirmed(culprit));
                let clean_positions =
                    probes.iter().filter(|run| run.conditions.clean).map(|run| run.position);
                let clean_positions = std::collections::BTreeSet::from_iter(clean_positions);
                assert_eq!(Vec::from_iter(clean_positions), [culprit - 1, culprit], "{kind}");
            }
        }
    }

    #[test]
    fn a_failure_that_needs_the_whole_step_or_a_clean_tree_is_no_flake() {
        for kind in [Kind::Test, Kind::Link] {
            let order_dependent = |at, conditions: Conditions| at >= 3 && conditions.whole_step;
            assert_eq!(run_search(create_inquiry(8, kind, WARM), order_dependent).0, confirmed(3));
            let clean_only = |at, conditions: Conditions| at >= 3 && conditions.clean;
            assert_eq!(run_search(create_inquiry(8, kind, CLEAN), clean_only).0, confirmed(3));
        }
    }

    #[test]
    fn a_stale_tree_accuses_nobody_and_hides_no_culprit() {
        for kind in [Kind::Test, Kind::Compile] {
            for stale_from in [0, 1, 4] {
                let stale = |at, conditions: Conditions| at >= stale_from && !conditions.clean;
                assert_eq!(
                    run_search(create_inquiry(4, kind, WARM), stale).0,
                    Next::StaleTree,
                    "{kind} {stale_from}"
                );
            }
            let hidden = |at, conditions: Conditions| at >= if conditions.clean { 2 } else { 4 };
            assert_eq!(run_search(create_inquiry(6, kind, WARM), hidden).0, confirmed(2), "{kind}");
        }
        let obvious = || Inquiry { is_obvious: true, ..create_inquiry(1, Kind::Compile, WARM) };
        let (end, probes) = run_search(obvious(), |at, _| at == 1);
        assert_eq!((end, probes.len()), (confirmed(1), 2));
        assert_eq!(run_search(obvious(), |_, conditions| !conditions.clean).0, Next::StaleTree);
    }

    #[test]
    fn a_commit_that_passed_before_is_a_flake_or_a_changed_machine() {
        for suspect_count in [0, 1, 5] {
            let inquiry = create_inquiry(suspect_count, Kind::Test, WARM);
            let (end, probes) = run_search(inquiry.clone(), |_, _| false);
            assert_eq!(end, Next::Flaky);
            assert_eq!(
                Vec::from_iter(probes.iter().map(|run| run.conditions.whole_step)),
                [false, false, false, false, true]
            );
            let (end, probes) = run_search(inquiry.clone(), |_, _| true);
            assert_eq!(
                (end, probes.last().map(|run| run.conditions.clean)),
                (Next::Machine, Some(true))
            );

            let edited = Inquiry { is_test_changed: true, ..inquiry.clone() };
            assert_eq!(run_search(edited, |_, _| false).0, Next::Inconclusive(Halt::TestChanged));
            let recurring = Inquiry { is_recurring: true, ..inquiry };
            assert_eq!(run_search(recurring, |_, _| false).0, Next::Inconclusive(Halt::Recurring));
        }
    }

    #[test]
    fn a_culprit_that_fails_three_runs_in_four_is_found() {
        let broken_runs = Cell::new(0);
        let fails = |at, _| at >= 3 && broken_runs.replace(broken_runs.get() + 1) % 4 != 1;
        let (end, probes) = run_search(create_inquiry(4, Kind::Test, WARM), fails);
        assert_eq!(end, confirmed(3), "{probes:?}");
    }

    #[test]
    fn an_outage_that_ends_during_the_search_accuses_nobody() {
        for (suspect_count, duration) in
            [1, 5].into_iter().flat_map(|count| (0..8).map(move |runs| (count, runs)))
        {
            let run_count = Cell::new(0);
            let outage = |_, _| run_count.replace(run_count.get() + 1) < duration;
            let (end, probes) = run_search(create_inquiry(suspect_count, Kind::Test, WARM), outage);
            assert!(!matches!(end, Next::Culprit { .. }), "{end:?} after {probes:?}");
        }
    }

    #[test]
    fn no_accusation_is_made_that_the_budget_cannot_confirm() {
        for available_probes in 1..12 {
            let inquiry = Inquiry { available_probes, ..create_inquiry(4, Kind::Test, WARM) };
            let (end, probes) = run_search(inquiry, |at, _| at >= 2);
            assert!(
                [confirmed(2), Next::Inconclusive(Halt::BudgetSpent)].contains(&end),
                "{end:?}"
            );
            assert!(probes.len() <= available_probes);
        }
    }
}
