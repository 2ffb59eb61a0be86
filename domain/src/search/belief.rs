//! Bayes' rule over a search's observations, and what another run would add to them.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::flakes::{Flakes, ln_sum};
use super::intermittent::weigh_intermittent;
use super::{DISMISSAL, Odds, Search, Showing};

// The weights of the explanations before any run. That of a flake is large because it is then multiplied by the small
// chance of the first failure: for a test with no history they come to about 55%, 35% and 10%.
const CULPRIT: f64 = 0.55;
const FLAKY: f64 = 18.0;
const MACHINE: f64 = 0.1;
/// The chance that a breakage is mended before a later commit is built, if no revert says so.
const FIXED: f64 = 0.3;
/// Gains that differ by less are equal but for rounding.
const ROUNDING: f64 = 1e-12;
const IMPOSSIBLE: f64 = f64::NEG_INFINITY;

/// The runs of one commit.
#[derive(Clone, Copy, Default)]
struct Tally {
    passes: usize,
    failures: usize,
    untested: bool,
}

/// The chances that another run passes, under one explanation.
#[derive(Clone, Copy)]
struct PassRates {
    /// For a commit before the culprit.
    healthy: f64,
    /// For the culprit or a later commit.
    broken: f64,
}

/// One variant of an explanation, with the logarithm of its weight.
type Variant = (f64, PassRates);

pub struct Belief {
    pub odds: Odds,
    /// By position, with the two given runs.
    tallies: Vec<Tally>,
    /// One for each suspect, and a last one for a flake.
    pass_rates: Vec<PassRates>,
    last_pass: usize,
    allows_intermittent: bool,
    /// The part of `odds.flaky` that is not an intermittent culprit before the good commit.
    pub flake_chance: f64,
}

impl Belief {
    pub fn of(search: &Search) -> Self {
        let (bad, tallies) = (search.weights.len(), tally(search));
        let last_pass = tallies.iter().rposition(|tally| tally.passes > 0).unwrap_or(0);
        // By position: the failures and the passes up to and including it.
        let totals = tallies.iter().scan((0.0, 0.0), |(failures, passes), tally| {
            (*failures, *passes) =
                (*failures + tally.failures as f64, *passes + tally.passes as f64);
            Some((*failures, *passes))
        });
        let totals: Vec<(f64, f64)> = totals.collect();
        let (all_failures, all_passes) = totals[bad];
        let later_passes = f64::from(search.later_passes);

        let (flakes, share) =
            (Flakes::new(search.nature, search.history), search.intermittent_share);
        let weigh_healthy = |prior: f64, (failures, passes): (f64, f64)| {
            let healthy = flakes.next_passes(failures, passes + later_passes);
            let ln_weight = prior.ln() + flakes.ln_chance(failures, passes + later_passes);
            (ln_weight, PassRates { healthy, broken: 0.0 })
        };
        let fixed = if search.later_passes > 0 { FIXED } else { 1.0 };
        let reverted: HashSet<usize> = search.reverted.iter().copied().collect();
        let suspects = (1..).zip(&search.weights).map(|(position, &weight)| {
            let weight = if weight.is_finite() { weight.max(f64::EPSILON) } else { 1.0 };
            let fixed = if reverted.contains(&position) { 1.0 } else { fixed };
            let (failures, passes) = totals[position - 1];
            let (ln_weight, rates) =
                weigh_healthy(CULPRIT * weight / bad as f64 * fixed, (failures, passes));
            let deterministic =
                if position > last_pass { ln_weight + (1.0 - share).ln() } else { IMPOSSIBLE };
            let (ln_chance, broken) =
                weigh_intermittent(all_failures - failures, all_passes - passes);
            let intermittent = (ln_weight + share.ln() + ln_chance, PassRates { broken, ..rates });
            combine_variants([(deterministic, rates), intermittent])
        });
        let (suspects, mut pass_rates): (Vec<f64>, Vec<_>) = suspects.unzip();
        // An intermittent culprit before the good commit looks like a flake, and accuses no suspect either.
        let (ln_chance, healthy) = weigh_intermittent(all_failures, all_passes);
        let older_culprit =
            ((CULPRIT * share * fixed).ln() + ln_chance, PassRates { healthy, broken: 0.0 });
        let flake = weigh_healthy(FLAKY, totals[bad]);
        let (flaky, flaky_rates) = combine_variants([flake, older_culprit]);
        pass_rates.push(flaky_rates);
        let machine_works = search
            .observations
            .iter()
            .any(|seen| seen.fresh && seen.showing == Showing::Passed && seen.position <= bad);
        let machine = if machine_works {
            IMPOSSIBLE
        } else {
            weigh_healthy(MACHINE * fixed, (0.0, all_passes)).0
        };

        let ln_total = ln_sum(suspects.iter().copied().chain([flaky, machine]));
        let chance = |ln_weight: f64| (ln_weight - ln_total).exp();
        let odds = Odds {
            suspects: suspects.into_iter().map(chance).collect(),
            flaky: chance(flaky),
            machine: chance(machine),
        };
        Self {
            odds,
            tallies,
            pass_rates,
            last_pass,
            allows_intermittent: share > 0.0,
            flake_chance: chance(flake.0),
        }
    }

    fn bad(&self) -> usize {
        self.odds.suspects.len()
    }

    pub fn can_run(&self, position: usize) -> bool {
        !self.tallies[position].untested
    }

    pub fn has_passed(&self, position: usize) -> bool {
        self.tallies[position].passes > 0
    }

    pub fn has_failed(&self, position: usize) -> bool {
        self.tallies[position].failures > 0
    }

    pub fn failed_only_once(&self) -> bool {
        self.tallies.iter().map(|tally| tally.failures).sum::<usize>() == 1
    }

    /// Splits the suspects into groups that no run can tell apart: untestable commits, and the one after them.
    pub fn groups(&self) -> impl Iterator<Item = RangeInclusive<usize>> {
        let ends = (1..=self.bad()).filter(|&position| {
            let Tally { passes, failures, untested } = self.tallies[position];
            !untested || passes + failures > 0
        });
        ends.scan(0, |previous, end| Some(std::mem::replace(previous, end) + 1..=end))
    }

    /// The commit whose result would tell the most about the explanation, in bits. The newest wins a tie.
    pub fn most_telling(&self, least_gain: f64) -> Option<usize> {
        // Both sum over the explanations. They start with the commit broken in each that has a culprit.
        let (mut passes, mut noise) = (0.0, 0.0);
        for (chance, rates) in self.odds.suspects.iter().zip(&self.pass_rates) {
            passes += chance * rates.broken;
            noise += chance * entropy(rates.broken);
        }
        let (mut best, mut best_gain) = (None, least_gain);
        // A commit that every explanation calls healthy would only refine the flake rate, and without end.
        let is_any_in_doubt = self.odds.machine > 0.0 || self.allows_intermittent;
        let oldest = if is_any_in_doubt { 0 } else { self.last_pass + 1 };
        for position in (oldest..=self.bad()).rev() {
            let last_healthy = self.odds.suspects.get(position).unwrap_or(&self.odds.flaky);
            let PassRates { healthy, broken } = self.pass_rates[position];
            passes += last_healthy * (healthy - broken);
            noise += last_healthy * (entropy(healthy) - entropy(broken));
            let gain = entropy(passes) - noise;
            if self.can_run(position) && gain > best_gain + ROUNDING {
                (best, best_gain) = (Some(position), gain);
            }
        }
        best
    }

    /// From after the last pass up to a failure, so that only a run clears a commit, and never a low weight.
    pub fn remaining(&self) -> Vec<usize> {
        let first = self.last_pass + 1;
        let enough = DISMISSAL * self.odds.among(first..=self.bad());
        let mut covered = 0.0;
        let last = (first..self.bad()).find(|&position| {
            covered += self.odds.of(position);
            self.tallies[position].failures > 0 && covered >= enough
        });
        (first..=last.unwrap_or(self.bad())).collect()
    }
}

/// Returns the total weight of an explanation, and its pass rates averaged over the variants.
fn combine_variants([first, second]: [Variant; 2]) -> Variant {
    if second.0 == IMPOSSIBLE {
        return first;
    }
    let ln_total = ln_sum([first.0, second.0].into_iter());
    let second_share = (second.0 - ln_total).exp();
    let average = |first: f64, second: f64| first + second_share * (second - first);
    let rates = PassRates {
        healthy: average(first.1.healthy, second.1.healthy),
        broken: average(first.1.broken, second.1.broken),
    };
    (ln_total, rates)
}

fn tally(search: &Search) -> Vec<Tally> {
    let bad = search.weights.len();
    let mut tallies = vec![Tally::default(); bad + 1];
    tallies[0].passes = 1;
    tallies[bad].failures = 1;
    for seen in &search.observations {
        let Some(tally) = tallies.get_mut(seen.position) else { continue };
        match seen.showing {
            Showing::Passed => tally.passes += 1,
            Showing::Failed => tally.failures += 1,
            Showing::Untested => tally.untested = true,
        }
    }
    tallies
}

/// The uncertainty, in bits, of something that happens with chance `p`.
fn entropy(p: f64) -> f64 {
    [p, 1.0 - p].into_iter().filter(|&p| p > 0.0).map(|p| -p * p.log2()).sum()
}
