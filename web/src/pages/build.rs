//! `/builds/{id}`: what failed, whose change it was, how to reproduce it, and then the steps.

use askama::Template;
use diagnose::Kind;
use domain::build::{Build, Step, Verdict};
use domain::incident::IncidentState;
use domain::probe::Showing;
use domain::report::ReportState;
use master::views::{BuildDetail, FailureView, IncidentView, Related};
use protocol::{BuildId, StepNumber};
use url::Url;

use super::chart::Place;
use super::query::Query;
use super::status::Status;
use super::{Answer, Frame, Path, Problem, State, markdown, render, show};

/// Failures shown with their excerpts and commands.
const QUOTED: usize = 5;
/// Those after them that get a line each.
const LISTED: usize = 500;

#[derive(Template)]
#[template(path = "build.html")]
struct Page {
    frame: Frame,
    dashboard: Url,
    detail: BuildDetail,
    related: Related,
    /// The number of the first failure shown, from 1.
    first: usize,
}

/// A build that a verdict rests on.
struct Witness<'a> {
    build: &'a Build,
    role: &'static str,
    /// Of the one failure, whatever else failed in it.
    status: Option<Status>,
    shows: &'static str,
}

pub async fn page(
    frame: Frame,
    coordinator: State,
    Path(id): Path<BuildId>,
    query: Query,
) -> Answer {
    let first = query.number("failure")?;
    let detail = coordinator.build(id).await?;
    if let Some(first) = first.filter(|&first| first > detail.failures.len()) {
        let has = show::counted(detail.failures.len(), "failure");
        return Err(Problem::bad_query(format!(
            "Build {id} has {has}, so there is no failure {first}."
        )));
    }
    let (first, failures) = (first.unwrap_or(1), &detail.failures);
    let quoted = &failures[first - 1..failures.len().min(first - 1 + QUOTED)];
    let related = coordinator.related(&detail.summary.build, quoted).await?;
    render(&Page { frame, dashboard: coordinator.url(), detail, related, first })
}

fn role(witness: &Build, ours: &Build) -> &'static str {
    let is_same_source = witness.commit == ours.commit && witness.base_commit == ours.base_commit;
    let (is_probe, is_later) = (witness.probe_of.is_some(), witness.id > ours.id);
    match () {
        () if witness.id == ours.id => "this build",
        () if is_same_source && (is_probe || is_later) => "rerun",
        () if ours.base_commit.is_some() && witness.commit == ours.base_commit => "base",
        () if is_probe => "probe",
        () if is_later => "later build",
        () => "earlier build",
    }
}

impl Page {
    fn may_change(&self) -> bool {
        let mut incidents = self.related.incidents.values();
        self.detail.summary.build.outcome.is_none()
            || self.detail.failures.iter().any(|view| view.found.verdict == Verdict::Pending)
            || incidents.any(|view| view.incident.state == IncidentState::Searching)
    }

    fn witnesses(&self, number: &usize, view: &FailureView) -> Vec<Witness<'_>> {
        let witness = |id: &BuildId| {
            let build = self.related.witnesses.get(id)?;
            let (status, shows) = match self.related.showings.get(&(*id, number - self.first)) {
                Some(Showing::Passed) => {
                    (Some(Status::Passed), ": got through without this failure")
                }
                Some(Showing::Failed) => (Some(Status::Failed), ": has this failure"),
                Some(Showing::Untested) | None => (None, ""),
            };
            Some(Witness { build, role: role(build, &self.detail.summary.build), status, shows })
        };
        view.found
            .evidence
            .iter()
            .flat_map(|evidence| &evidence.builds)
            .filter_map(witness)
            .collect()
    }

    fn incident_of(&self, view: &FailureView) -> Option<&IncidentView> {
        self.related.incidents.get(&view.found.incident?)
    }

    fn probed(&self) -> Option<&Build> {
        self.related.witnesses.get(&self.detail.summary.build.probe_of?)
    }

    /// The step's place in the timing chart.
    fn timing(&self, step: &Step) -> Place {
        let end = |step: &Step| step.finished_at.unwrap_or(self.frame.now);
        let start = self.detail.steps.first().unwrap_or(step).started_at;
        let last = self.detail.steps.iter().map(end).max().unwrap_or(start);
        Place::during((step.started_at, end(step)), (start, last))
    }

    fn failures(&self, from: usize, count: usize) -> Vec<(usize, &FailureView)> {
        (1..).zip(&self.detail.failures).skip(from - 1).take(count).collect()
    }

    fn quoted(&self) -> Vec<(usize, &FailureView)> {
        self.failures(self.first, QUOTED)
    }

    fn listed(&self) -> Vec<(usize, &FailureView)> {
        self.failures(self.first + QUOTED, LISTED)
    }

    fn first_unlisted(&self) -> Option<usize> {
        Some(self.first + QUOTED + LISTED).filter(|&number| number <= self.detail.failures.len())
    }

    fn step_name(&self, number: &StepNumber) -> String {
        let step = self.detail.steps.iter().find(|step| step.number == *number);
        step.map_or_else(|| number.to_string(), show::step)
    }

    fn stages(&self) -> impl Iterator<Item = &[Step]> {
        self.detail.steps.chunk_by(|one, next| one.stage == next.stage)
    }
}
