//! How often a healthy commit fails. The rate is unknown, so each answer is an average over a few possible rates.

use super::{History, Nature};

/// Flake rates, and the share of tests that has each. The other tests never flake.
const RATES: [(f64, f64); 5] =
    [(0.015, 0.06), (0.035, 0.06), (0.08, 0.06), (0.2, 0.065), (0.4, 0.005)];
/// How many builds are flaky for each test that is.
const FLAKY_BUILDS: f64 = 0.02;

/// Chances are kept as their logarithms: those of hundreds of runs are too small for a float.
pub struct Flakes(Vec<Rate>);

struct Rate {
    ln_share: f64,
    ln_failure: f64,
    ln_pass: f64,
}

impl Rate {
    fn new(rate: f64, share: f64) -> Self {
        Self { ln_share: share.ln(), ln_failure: rate.ln(), ln_pass: (1.0 - rate).ln() }
    }

    /// The chance of having this rate, and of these results at it.
    fn ln_chance(&self, failures: f64, passes: f64) -> f64 {
        // At the rate 0 the product would be 0 × ∞.
        let ln_failures = if failures == 0.0 { 0.0 } else { failures * self.ln_failure };
        self.ln_share + ln_failures + passes * self.ln_pass
    }
}

impl Flakes {
    pub fn new(nature: Nature, history: History) -> Self {
        let scale = match nature {
            Nature::Test => 1.0,
            Nature::Build => FLAKY_BUILDS,
        };
        let flaky = RATES.map(|(rate, share)| (rate, share * scale));
        let steady = (0.0, 1.0 - flaky.iter().map(|(_, share)| share).sum::<f64>());
        let rates = flaky.into_iter().chain([steady]).map(|(rate, share)| Rate::new(rate, share));
        let mut flakes = Self(rates.collect());

        let (failures, passes) = (history.failures.into(), history.passes.into());
        let ln_total = flakes.ln_chance(failures, passes);
        for rate in &mut flakes.0 {
            rate.ln_share = rate.ln_chance(failures, passes) - ln_total;
        }
        flakes
    }

    /// The chance that runs of healthy commits give these results, in a given order.
    pub fn ln_chance(&self, failures: f64, passes: f64) -> f64 {
        ln_sum(self.0.iter().map(|rate| rate.ln_chance(failures, passes)))
    }

    /// The chance that the next run of a healthy commit passes, after these results.
    pub fn next_passes(&self, failures: f64, passes: f64) -> f64 {
        (self.ln_chance(failures, passes + 1.0) - self.ln_chance(failures, passes)).exp()
    }
}

/// Adds numbers that are given, like the result, as logarithms. At least one must be finite.
pub fn ln_sum(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    let greatest = terms.clone().fold(f64::NEG_INFINITY, f64::max);
    greatest + terms.map(|term| (term - greatest).exp()).sum::<f64>().ln()
}
