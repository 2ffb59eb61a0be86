//! How often a commit with an intermittent bug fails. The rate is unknown, so each answer averages over a few rates.

use super::flakes::ln_sum;

/// Equally likely failure rates. A bug with a lower rate cannot be told from a flake within a search's budget.
const FAILURE_RATES: [f64; 4] = [0.3, 0.5, 0.7, 0.9];

/// Returns the logarithm of the chance of these results at broken commits, and the chance that the next run passes.
pub fn weigh_intermittent(failure_count: f64, pass_count: f64) -> (f64, f64) {
    let get_ln_chance = |pass_count: f64| {
        let ln_chances =
            FAILURE_RATES.map(|rate| failure_count * rate.ln() + pass_count * (1.0 - rate).ln());
        ln_sum(ln_chances.into_iter()) - (FAILURE_RATES.len() as f64).ln()
    };
    let ln_chance = get_ln_chance(pass_count);
    (ln_chance, (get_ln_chance(pass_count + 1.0) - ln_chance).exp())
}
