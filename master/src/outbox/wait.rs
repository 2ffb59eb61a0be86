//! How long to wait before another try.

use std::time::Duration;

use jiff::Timestamp;

use crate::store::Delivery;

const FIRST: Duration = Duration::from_secs(1);
/// Between two tries of one report.
const LONGEST_FOR_A_REPORT: Duration = Duration::from_secs(60);
/// Between two tries at a destination that is down, however many reports wait.
const LONGEST_FOR_A_DESTINATION: Duration = Duration::from_secs(30);

/// For a report that has had this many `tries` before the one that just failed.
pub fn later(tries: u32, reason: String) -> Delivery {
    Delivery::Later { at: after(doubled(tries).min(LONGEST_FOR_A_REPORT)), reason }
}

/// For a destination at which this many `reports` failed before the one that just did.
pub fn pause(reports: u32) -> Timestamp {
    after(doubled(reports).min(LONGEST_FOR_A_DESTINATION))
}

pub fn after(wait: Duration) -> Timestamp {
    Timestamp::now().checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// Absent once the time has passed.
pub fn until(time: Timestamp) -> Option<Duration> {
    Timestamp::now().duration_until(time).try_into().ok()
}

fn doubled(times: u32) -> Duration {
    FIRST.saturating_mul(2_u32.saturating_pow(times))
}
