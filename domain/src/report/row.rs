//! One builder's part in the statuses and the comment of a commit.

use diagnose::Counts;
use protocol::BuildId;

use super::cause::Sighting;
use super::{Finding, StatusState};
use crate::build::Verdict;
use crate::name::BuilderName;
use crate::pull::Head;
use crate::standing::Standing;

#[derive(Clone, Debug)]
pub struct Row {
    pub builder: BuilderName,
    /// The build that `counts` and `findings` are from.
    pub build: Option<BuildId>,
    pub standing: Standing,
    pub counts: Option<Counts>,
    /// In the order of the log.
    pub findings: Vec<Finding>,
}

impl Row {
    /// A builder that has nothing to show but its standing.
    pub fn bare(builder: BuilderName, build: Option<BuildId>, standing: Standing) -> Self {
        Self { builder, build, standing, counts: None, findings: Vec::new() }
    }

    pub(super) fn sightings(&self) -> impl Iterator<Item = Sighting<'_>> {
        let builder = &self.builder;
        self.findings
            .iter()
            .filter_map(move |finding| Some(Sighting { builder, build: self.build?, finding }))
    }

    pub(super) fn new_sightings(&self) -> impl Iterator<Item = Sighting<'_>> {
        self.sightings().filter(|sighting| sighting.finding.verdict == Verdict::New)
    }

    /// Such as "60164 passed, 2 failed".
    pub(super) fn tests(&self) -> Option<String> {
        let Counts { passed, failed, skipped } = self.counts?;
        let others = [(failed, "failed"), (skipped, "skipped")].into_iter().filter(|(n, _)| *n > 0);
        Some(others.fold(format!("{passed} passed"), |text, (n, how)| format!("{text}, {n} {how}")))
    }
}

/// A row as it is told.
pub struct Told<'a> {
    pub row: &'a Row,
    pub standing: Standing,
}

/// Nothing stays pending on a head that has ended.
pub fn told<'a>(head: Option<&Head>, rows: &'a [Row]) -> Vec<Told<'a>> {
    let standing = |row: &Row| match head.and_then(|head| head.ended.as_ref()) {
        Some(why) if state(&row.standing) == StatusState::Pending => {
            Standing::Cancelled(why.clone())
        }
        _ => row.standing.clone(),
    };
    rows.iter().map(|row| Told { row, standing: standing(row) }).collect()
}

pub fn state(standing: &Standing) -> StatusState {
    use Standing::*;
    match standing {
        Conflict | Failed => StatusState::Failure,
        BaseBroken | Error(_) | NotTested(_) | Cancelled(_) => StatusState::Error,
        NotAdmitted | AwaitingApproval | Judging | Running | Queued | Draft => StatusState::Pending,
        Excused | Passed => StatusState::Success,
    }
}

/// What a reader most needs to know comes first. This refines the order of [`state`].
pub fn urgency(standing: &Standing) -> u8 {
    use Standing::*;
    match standing {
        Conflict => 0,
        Failed => 1,
        BaseBroken => 2,
        Error(_) => 3,
        NotTested(_) => 4,
        Cancelled(_) => 5,
        AwaitingApproval => 6,
        NotAdmitted => 7,
        Judging | Running | Queued => 8,
        Draft => 9,
        Excused => 10,
        Passed => 11,
    }
}

/// The rows that share the most urgent standing.
pub fn most_urgent<'a, 'b>(rows: &'b [Told<'a>]) -> Vec<&'b Told<'a>> {
    let first = rows.iter().map(|told| urgency(&told.standing)).min();
    rows.iter().filter(|told| Some(urgency(&told.standing)) == first).collect()
}

pub fn approval_command(head: &Head) -> String {
    format!("/buildwright approve {}", head.commit)
}

/// How a verdict excuses a failure, if it does.
pub fn excuse(verdict: Verdict) -> Option<&'static str> {
    match verdict {
        Verdict::AlreadyBroken => Some("already broken"),
        Verdict::Flaky => Some("flaky"),
        Verdict::Machine => Some("machine trouble"),
        Verdict::New | Verdict::Pending => None,
    }
}
