//! Sorts the builders of a commit or a pull request by what a reader wants first.

use std::collections::BTreeMap;

use domain::cover::{Gap, Light};
use domain::report::StatusState;
use master::views::ResultView;

use crate::pages::status::Status;

#[derive(Default)]
pub struct Results<'a> {
    pub failed: Vec<&'a ResultView>,
    pub coming: Vec<&'a ResultView>,
    /// They failed, and the change is not to blame.
    pub excused: Vec<&'a ResultView>,
    pub passed: Vec<&'a ResultView>,
    /// By the reason.
    pub untested: BTreeMap<&'a str, Vec<&'a ResultView>>,
}

impl<'a> Results<'a> {
    pub fn new(results: &'a [ResultView]) -> Self {
        let mut sorted = Self::default();
        for result in results {
            let told = result.status.as_ref().map(|status| status.state);
            let list = match (result.light(), told) {
                (Some(Light::Passed), _) => &mut sorted.passed,
                (Some(Light::Running | Light::Queued), _) | (_, Some(StatusState::Pending)) => {
                    &mut sorted.coming
                }
                (Some(Light::Failed | Light::Error), Some(StatusState::Success)) => {
                    &mut sorted.excused
                }
                _ if result.is_anothers_fault() => &mut sorted.excused,
                (Some(Light::Failed | Light::Error), _) => &mut sorted.failed,
                _ if result.gap.is_some_and(Gap::will_close) => &mut sorted.coming,
                _ => sorted.untested.entry(reason(result)).or_default(),
            };
            list.push(result);
        }
        sorted.failed.sort_by_key(|result| result.light());
        sorted.coming.sort_by_key(|result| {
            let start = result.forecast.expected_start;
            (result.light() != Some(Light::Running), start.is_none(), start)
        });
        sorted
    }

    /// The lists in which each builder gets a row: a title, an id and the rows.
    pub fn lists(&self) -> Vec<(&'static str, &'static str, &[&'a ResultView])> {
        let lists = [
            ("Failed", "failed", &self.failed[..]),
            ("Still to come", "coming", &self.coming[..]),
            ("Failed, but not because of this change", "excused", &self.excused[..]),
        ];
        lists.into_iter().filter(|(.., rows)| !rows.is_empty()).collect()
    }

    /// A colour, a count, its words and the id of its list.
    pub fn tally(&self) -> Vec<(Status, usize, &'static str, &'static str)> {
        let worst = self.failed.first().map_or(Status::Failed, |result| status(result));
        let counts = [
            (worst, self.failed.len(), "failed", "failed"),
            (Status::Running, self.coming.len(), "to come", "coming"),
            (Status::Warnings, self.excused.len(), "excused", "excused"),
            (Status::Passed, self.passed.len(), "passed", "passed"),
            (Status::Skipped, self.untested.values().map(Vec::len).sum(), "not tested", "untested"),
        ];
        counts.into_iter().filter(|&(_, count, ..)| count > 0).collect()
    }
}

pub fn status(result: &ResultView) -> Status {
    if result.is_anothers_fault() {
        return Status::Warnings;
    }
    result.light().as_ref().map_or(Status::Queued, Status::of_light)
}

fn reason(result: &ResultView) -> &str {
    let of_build = result.build.as_ref().and_then(|view| view.build.reason.as_deref());
    result.why.as_deref().or(of_build).unwrap_or("Its build was cancelled.")
}
