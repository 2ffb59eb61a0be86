//! Times at which a builder builds.

use croner::parser::{CronParser, Year};
use jiff::civil::{DateTime, date};
use jiff::tz::Offset;
use jiff::{RoundMode, Timestamp, TimestampRound, Unit};

const LONGEST: usize = 500;
const FIELDS: &str = "it has five fields (minute 0-59, hour 0-23, day 1-31, month 1-12, weekday 0-7), as in \"0 3 * * MON-FRI\", or six with seconds first";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Cron {
    /// As it was written.
    pub at: String,
    /// Absent means the default branch.
    pub branch: Option<String>,
    times: croner::Cron,
}

impl Cron {
    /// For the default branch. The error says how to write `at`.
    pub fn new(at: &str) -> Result<Self, &'static str> {
        let at = at.trim();
        let fields = at.split_whitespace().count();
        if at.len() > LONGEST || !(matches!(fields, 5 | 6) || at.starts_with('@')) {
            return Err(FIELDS);
        }
        let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true).build();
        let times = parser.parse(at).map_err(|_| FIELDS)?;
        // The search ends at croner's last year, and any day that exists comes within 50 years.
        let late: DateTime = date(croner::YEAR_UPPER_LIMIT as i16 - 50, 1, 1).into();
        if times.find_next_occurrence(&late, true).is_err() {
            return Err("no year has such a day");
        }
        Ok(Self { at: at.to_owned(), branch: None, times })
    }

    /// The first of its times, which are in UTC, that is later than `time`.
    pub fn next_after(&self, time: Timestamp) -> Option<Timestamp> {
        let whole_seconds = TimestampRound::new().smallest(Unit::Second).mode(RoundMode::Floor);
        let start = Offset::UTC.to_datetime(time.round(whole_seconds).ok()?);
        Offset::UTC.to_timestamp(self.times.find_next_occurrence(&start, false).ok()?).ok()
    }
}
