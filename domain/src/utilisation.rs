//! How much of a worker's time went to builds.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use utoipa::ToSchema;

const HOURS: i32 = 24;
const HOUR: SignedDuration = SignedDuration::from_hours(1);

/// Each figure is a share of all its slots' time, from 0 to 1.
#[derive(Debug, PartialEq, Serialize, ToSchema)]
pub struct Utilisation {
    pub day: f64,
    /// The last 24, oldest first.
    pub hours: Vec<f64>,
}

impl Utilisation {
    pub fn since(now: Timestamp) -> Timestamp {
        now - HOUR * HOURS
    }

    /// `builds` are the start and the end of each.
    pub fn new(builds: &[(Timestamp, Timestamp)], slots: u32, now: Timestamp) -> Self {
        let share = |hour: i32| {
            let from = Self::since(now) + HOUR * hour;
            let within = |&(start, end): &(Timestamp, Timestamp)| {
                end.min(from + HOUR).duration_since(start.max(from)).as_secs_f64().max(0.0)
            };
            let busy = builds.iter().map(within).fold(0.0, |sum, seconds| sum + seconds);
            (busy / HOUR.as_secs_f64() / f64::from(slots.max(1))).min(1.0)
        };
        let hours = Vec::from_iter((0..HOURS).map(share));
        Self { day: hours.iter().sum::<f64>() / f64::from(HOURS), hours }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_counts_in_each_hour_for_its_part_of_it() {
        let at = |minutes: i64| Timestamp::from_second(minutes * 60).unwrap();
        let used = Utilisation::new(&[(at(-600), at(90)), (at(60), at(120))], 2, at(24 * 60));
        assert_eq!(used.hours[..3], [0.5, 0.75, 0.0]);
        assert_eq!(used.day, 1.25 / 24.0);
    }
}
