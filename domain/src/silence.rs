//! Tells a worker that has fallen silent from an outage of our own network.

use std::time::Duration;

/// Fewer silent workers than this are a coincidence, and not the network.
const CROWD: usize = 3;

/// Whether a worker's silence is more likely our own network's than its own, so that its clock should stop.
///
/// `silences` is how long each worker has said nothing, and `grace` how long a healthy one may. Workers that fell silent
/// well before this one are not part of the fleet that it was in.
pub fn is_outage(own_silence: Duration, silences: &[Duration], grace: Duration) -> bool {
    let fleet = silences.iter().filter(|&&silence| silence <= own_silence + grace);
    let silent = fleet.clone().filter(|&&silence| silence > grace).count();
    silent >= CROWD && silent * 2 > fleet.count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_clock_stops_only_when_most_of_a_fleet_falls_silent_together() {
        let outage = |silences: &[u64]| {
            let silences: Vec<_> = silences.iter().copied().map(Duration::from_secs).collect();
            is_outage(silences[0], &silences, Duration::from_secs(10))
        };
        assert!(outage(&[300, 302, 299, 1]));
        assert!(!outage(&[300]));
        assert!(!outage(&[300, 300, 1]));
        assert!(!outage(&[300, 300, 300, 1, 2, 1]));
        assert!(!outage(&[300, 90_000, 90_000, 90_000, 1]), "three were switched off yesterday");
    }
}
