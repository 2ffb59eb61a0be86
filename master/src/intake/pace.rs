//! How often intake acts on what others can set off at will.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

use crate::rate::{Allowance, Rate};
use crate::signal::Signal;

/// Polls that webhooks ask for.
const HINTS: Rate = Rate { burst: 30, every: Duration::from_secs(10) };
/// Webhooks that come this close together share a poll.
const GAP: Duration = Duration::from_millis(250);
/// A forge's lists and refs can lag behind its webhooks, so we look a second time.
const ECHO: Duration = Duration::from_secs(3);
const SHORTEST_BACKOFF: Duration = Duration::from_millis(500);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10 * 60);

/// When to try again: soon at first, and ever less often.
#[derive(Clone, Copy)]
pub struct Backoff {
    first_failure: Instant,
    pub until: Instant,
}

impl Backoff {
    pub fn after(earlier: Option<Self>, now: Instant) -> Self {
        let first_failure = earlier.map_or(now, |earlier| earlier.first_failure);
        let wait = ((now - first_failure) / 2).clamp(SHORTEST_BACKOFF, LONGEST_BACKOFF);
        Self { first_failure, until: now + wait }
    }
}

/// The rest between two polls, which a hint cuts short.
#[derive(Default)]
pub struct Pace {
    hints: Allowance,
    last_hinted: Option<Instant>,
    owes_echo: bool,
}

impl Pace {
    pub async fn rest(&mut self, hint: &Signal, longest: Duration) {
        let longest = if std::mem::take(&mut self.owes_echo) { longest.min(ECHO) } else { longest };
        let allowed = async {
            hint.raised().await;
            sleep(self.hints.wait(HINTS, Instant::now())).await;
            if let Some(last) = self.last_hinted {
                sleep_until(last + GAP).await;
            }
        };
        if tokio::time::timeout(longest, allowed).await.is_ok() {
            let now = Instant::now();
            self.hints.spend(HINTS, now);
            (self.last_hinted, self.owes_echo) = (Some(now), true);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_hour_long_flood_gets_its_burst_at_once_and_then_the_steady_rate() {
        let (start, mut allowance, mut served) = (Instant::now(), Allowance::default(), Vec::new());
        for tenth in 0..36_000 {
            let now = start + Duration::from_millis(100) * tenth;
            if allowance.try_spend(HINTS, now) {
                served.push(tenth);
            }
        }
        assert_eq!(served[28..32], [28, 29, 100, 200]);
        assert_eq!(served.len(), 30 + 359);
    }

    #[test]
    fn a_lasting_failure_is_retried_within_a_second_at_first_and_seldom_later() {
        let start = Instant::now();
        let next = |last: &Backoff| Some(Backoff::after(Some(*last), last.until));
        let tries = std::iter::successors(Some(Backoff::after(None, start)), next);
        let within = |time| tries.clone().take_while(|it| it.until <= start + time).count();
        assert_eq!(within(Duration::from_secs(1)), 2);
        assert_eq!(within(Duration::from_secs(3600)), 23);
    }
}
