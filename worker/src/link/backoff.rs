//! How long to wait before connecting again.

use std::time::Duration;

use super::Parting;

const FIRST: Duration = Duration::from_millis(100);
/// With the time that a try may take, this brings a worker back within 10 s.
const LONGEST: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct Backoff {
    ceiling: Duration,
}

impl Backoff {
    /// Jittered, so that a fleet does not return all at once.
    pub fn next_pause(&mut self) -> Duration {
        self.ceiling = (self.ceiling * 2).clamp(FIRST, LONGEST);
        let random = f64::from(getrandom::u32().unwrap_or_default()) / f64::from(u32::MAX);
        self.ceiling.mul_f64(0.5 + random / 2.0)
    }

    /// A link that worked is tried again at once, unless the coordinator sent the worker away.
    pub fn after_session(&mut self, parting: &Parting) {
        if !matches!(parting, Parting::Goodbye(_)) {
            *self = Self::default();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_start_short_and_grow_to_a_limit() {
        let mut backoff = Backoff::default();
        let pauses: Vec<_> = (0..100).map(|_| backoff.next_pause()).collect();

        assert!(pauses[0] <= FIRST);
        assert!(pauses[10..].iter().all(|pause| (LONGEST / 2..=LONGEST).contains(pause)));
        backoff.after_session(&Parting::Closed);
        assert!(backoff.next_pause() <= FIRST);
    }
}
