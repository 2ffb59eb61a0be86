//! How often a test flakes. Passes are not stored, so it is measured against its builders' builds.

use serde::Serialize;
use utoipa::ToSchema;

/// Standard deviations for 95% confidence.
const Z: f64 = 1.96;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, ToSchema)]
pub struct Flakiness {
    /// The builds in which it flaked.
    pub flakes: u32,
    /// All that passed or failed, those included. Probes are in neither count.
    pub builds: u32,
    pub flake_rate: f64,
}

impl Flakiness {
    pub fn new(flakes: u32, builds: u32) -> Self {
        // A build may finish between the two counts.
        let builds = builds.max(flakes);
        Self { flakes, builds, flake_rate: f64::from(flakes) / f64::from(builds.max(1)) }
    }

    pub fn plus(self, other: Self) -> Self {
        Self::new(self.flakes + other.flakes, self.builds + other.builds)
    }

    /// The least rate that the counts support (Wilson's lower bound), so that 30 of 100 ranks above 1 of 2.
    pub fn at_least(self) -> f64 {
        let (rate, n) = (self.flake_rate, f64::from(self.builds.max(1)));
        let spread = Z * (rate * (1.0 - rate) / n + Z * Z / (4.0 * n * n)).sqrt();
        (rate + Z * Z / (2.0 * n) - spread) / (1.0 + Z * Z / n)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn much_evidence_outranks_little() {
        assert!((Flakiness::new(30, 100).at_least() - 0.219).abs() < 0.001);
        assert!((Flakiness::new(1, 2).at_least() - 0.095).abs() < 0.001);
        assert_eq!(Flakiness::new(0, 0).flake_rate, 0.0);
    }
}
