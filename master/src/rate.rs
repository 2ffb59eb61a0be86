//! Bounds how often something is done.

use std::time::Duration;

use tokio::time::Instant;

/// So many at once, and then one each time that `every` passes.
#[derive(Clone, Copy)]
pub struct Rate {
    pub burst: u32,
    pub every: Duration,
}

/// What is left of a [`Rate`]. The default is all of it.
#[derive(Default)]
pub struct Allowance {
    full_at: Option<Instant>,
}

impl Allowance {
    /// How long until there is room for one more.
    pub fn wait(&self, rate: Rate, now: Instant) -> Duration {
        let owed = self.full_at.unwrap_or(now).duration_since(now);
        owed.saturating_sub(rate.every * (rate.burst - 1))
    }

    pub fn spend(&mut self, rate: Rate, now: Instant) {
        self.full_at = Some(self.full_at.unwrap_or(now).max(now) + rate.every);
    }

    /// Spends one if there is room for it now, and tells whether it did.
    pub fn try_spend(&mut self, rate: Rate, now: Instant) -> bool {
        let has_room = self.wait(rate, now).is_zero();
        if has_room {
            self.spend(rate, now);
        }
        has_room
    }

    pub fn is_full(&self, now: Instant) -> bool {
        self.full_at.is_none_or(|full_at| full_at <= now)
    }
}
