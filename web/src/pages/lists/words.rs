//! The words that only these pages need.

use domain::incident::Ending;
use jiff::Timestamp;
use master::views::{FindingView, Forecast};

use crate::pages::show;

/// Where a commit stands in an incident that has no culprit.
pub fn suspicion(finding: &FindingView) -> String {
    let search = match finding.outcome {
        None => "searching",
        Some(Ending::Culprit | Ending::Inconclusive) => "and no culprit was found",
        Some(ending @ (Ending::Flaky | Ending::Machine)) => {
            return ending.headline().trim_end_matches('.').to_owned();
        }
    };
    match (finding.implicated, finding.suspect_count) {
        (_, 0) => format!("No suspects are known, {search}"),
        (true, 1) => format!("This commit is the only suspect, {search}"),
        (true, count) => format!("This commit is one of {count} suspects, {search}"),
        (false, _) => "This commit is not among the suspects".to_owned(),
    }
}

pub fn expected(forecast: &Forecast, now: &Timestamp) -> Option<String> {
    let finish = forecast.expected_finish.map(|finish| format!("result {}", until(finish, *now)));
    finish.or_else(|| Some(format!("starts {}", until(forecast.expected_start?, *now))))
}

fn until(then: Timestamp, now: Timestamp) -> String {
    let wait = show::between(now, then);
    match wait.as_secs() / 60 {
        0 => "within a minute".to_owned(),
        1..2_880 => format!("in about {}", show::roughly(wait)),
        minutes => format!("in about {} days", (minutes + 720) / 1_440),
    }
}

/// What is not nothing never shows as 0%.
pub fn percent(share: &f64) -> String {
    match share * 100.0 {
        0.0 => "0%".to_owned(),
        ..0.1 => "under 0.1%".to_owned(),
        percent @ ..9.95 => format!("{percent:.1}%"),
        percent => format!("{percent:.0}%"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_estimate_is_rough_and_a_share_never_rounds_to_nothing() {
        let at = |second| Timestamp::from_second(second).unwrap();
        assert_eq!(
            [-5, 600, 7_000, 300_000].map(|second| until(at(second), at(0))),
            ["within a minute", "in about 10 min", "in about 2 h", "in about 3 days"]
        );
        assert_eq!(
            [0.0, 0.0001, 0.025, 0.5].map(|it| percent(&it)),
            ["0%", "under 0.1%", "2.5%", "50%"]
        );
    }
}
