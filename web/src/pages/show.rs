//! Puts values into words. Templates pass everything by reference.

use std::borrow::{Borrow, Cow};
use std::time::Duration;

use bytesize::ByteSize;
use diagnose::{Failure, Kind};
use domain::build::{Build, Step, Verdict};
use jiff::Timestamp;
use master::views::WorkerView;
use url::Url;

pub use diagnose::counted;
pub use domain::schedule::roughly;

/// Characters of a stranger's text that a table's cell shows.
const BRIEF: usize = 200;

/// How long something took, or has taken so far.
pub fn took(start: &Timestamp, end: &Option<Timestamp>, now: &Timestamp) -> String {
    duration(between(*start, end.unwrap_or(*now)))
}

/// Two machines' clocks may put an end before its start.
pub fn between(start: Timestamp, end: Timestamp) -> Duration {
    end.duration_since(start).try_into().unwrap_or_default()
}

pub fn duration(took: Duration) -> String {
    match took.as_secs() {
        0 => format!("{} ms", took.as_millis()),
        1..10 => format!("{:.1} s", took.as_secs_f64()),
        seconds @ ..60 => format!("{seconds} s"),
        seconds @ ..600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds @ ..3_600 => format!("{} min", seconds / 60),
        seconds => format!("{} h {} min", seconds / 3_600, seconds / 60 % 60),
    }
}

/// It is never rounded to a certainty.
pub fn probability(probability: &f64) -> String {
    match probability * 100.0 {
        ..1.0 => "<1%".to_owned(),
        99.0.. => ">99%".to_owned(),
        percent => format!("{percent:.0}%"),
    }
}

pub fn verdict(verdict: &Verdict) -> &'static str {
    match verdict {
        Verdict::Pending => "verdict pending",
        Verdict::New => "new",
        Verdict::AlreadyBroken => "already broken",
        Verdict::Flaky => "flaky",
        Verdict::Machine => "machine",
    }
}

pub fn cause(build: &Build) -> String {
    build.cause.to_string().replace('_', " ")
}

pub fn ago(then: &Timestamp, now: &Timestamp) -> String {
    match now.duration_since(*then).as_mins() {
        ..1 => "just now".to_owned(),
        minutes @ ..60 => format!("{minutes} min ago"),
        minutes @ ..2_880 => format!("{} h ago", minutes / 60),
        minutes @ ..43_200 => format!("{} days ago", minutes / 1_440),
        _ => then.strftime("%Y-%m-%d").to_string(),
    }
}

pub fn size(bytes: impl Borrow<u64>) -> String {
    ByteSize(*bytes.borrow()).display().si().to_string()
}

/// In the units of a worker's facts.
pub fn memory(bytes: impl Borrow<u64>) -> String {
    format!("{:.0}", ByteSize(*bytes.borrow()).display().iec())
}

pub fn brief(text: &str) -> Cow<'_, str> {
    text.char_indices()
        .nth(BRIEF)
        .map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

pub fn step(step: &Step) -> String {
    match &step.stage {
        Some(stage) => format!("{stage} › {}", step.name),
        None => step.name.clone(),
    }
}

/// A test's name. A target's says nothing that its source file does not.
pub fn subject(failure: &Failure) -> Option<&str> {
    failure.subject.as_deref().filter(|_| failure.kind != Kind::Compile || failure.file.is_none())
}

/// What the worker itself reported, whatever its labels say.
pub fn host(worker: &WorkerView) -> String {
    let on_demand = if worker.launched.is_some() { "on demand, " } else { "" };
    let Some(facts) = &worker.facts else { return format!("{on_demand}has never connected") };
    let (cpus, memory) = (counted(facts.cpus, "CPU"), memory(facts.memory));
    format!("{on_demand}{} {}, {cpus}, {memory}", facts.os, facts.arch)
}

/// A stranger's address, if it is safe to link to.
pub fn web_address(text: &str) -> Option<Url> {
    Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(millisecond: i64) -> Timestamp {
        Timestamp::from_millisecond(millisecond).unwrap()
    }

    #[test]
    fn a_duration_has_at_most_two_units_and_is_never_negative() {
        let shown =
            [-5_000, 40, 2_340, 59_000, 61_000, 7_380_000].map(|end| took(&at(0), &None, &at(end)));
        assert_eq!(shown, ["0 ms", "40 ms", "2.3 s", "59 s", "1 min 1 s", "2 h 3 min"]);
    }

    #[test]
    fn an_old_time_becomes_a_date() {
        let shown =
            [-9, 0, 59, 60, 2_880, 50_000].map(|minutes| ago(&at(0), &at(minutes * 60_000)));
        assert_eq!(
            shown,
            ["just now", "just now", "59 min ago", "1 h ago", "2 days ago", "1970-01-01"]
        );
    }

    #[test]
    fn only_http_is_linked() {
        for hostile in
            ["javascript:alert(1)", " Java\tScript:alert(1)", "data:text/html,x", "//host", "/a"]
        {
            assert_eq!(web_address(hostile), None, "{hostile}");
        }
        assert_eq!(
            web_address("HTTPS://example.org/a b").unwrap().as_str(),
            "https://example.org/a%20b"
        );
    }
}
