//! How a thing stands, as a word, a glyph and a colour. Red is the code, and purple is the machine.

use domain::build::{Build, Step, StepFailure, Verdict};
use domain::cover::Light;
use domain::incident::{Ending, Incident, IncidentState};
use domain::probe::Showing;
use domain::report::StatusState;
use master::views::{ProbeView, WorkerState, WorkerView};
use protocol::StepOutcome;

/// Its name is both the word and the class in the stylesheet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Status {
    Queued,
    Running,
    Passed,
    Warnings,
    Failed,
    Error,
    Cancelled,
    Skipped,
    Online,
    Offline,
    Paused,
    Quarantined,
}

impl Status {
    pub fn of_build(build: &Build) -> Self {
        Self::of_light(&Light::new(build.state, build.outcome))
    }

    pub fn of_step(step: &Step) -> Self {
        match step.outcome {
            None => Self::Running,
            Some(StepOutcome::Passed) => Self::Passed,
            Some(StepOutcome::Warnings) => Self::Warnings,
            Some(StepOutcome::Failed) => Self::Failed,
            Some(StepOutcome::Error) => Self::Error,
            Some(StepOutcome::Cancelled) => Self::Cancelled,
            Some(StepOutcome::Skipped) => Self::Skipped,
        }
    }

    pub fn of_failure(found: &StepFailure) -> Self {
        match found.verdict {
            Verdict::Machine => Self::Error,
            Verdict::AlreadyBroken | Verdict::Flaky => Self::Warnings,
            Verdict::Pending | Verdict::New => Self::Failed,
        }
    }

    pub fn of_light(light: &Light) -> Self {
        match light {
            Light::Failed => Self::Failed,
            Light::Error => Self::Error,
            Light::Running => Self::Running,
            Light::Queued => Self::Queued,
            Light::Passed => Self::Passed,
            Light::Cancelled => Self::Cancelled,
            Light::Skipped => Self::Skipped,
        }
    }

    pub fn of_commit_status(state: &StatusState) -> Self {
        match state {
            StatusState::Failure => Self::Failed,
            StatusState::Error => Self::Error,
            StatusState::Pending => Self::Running,
            StatusState::Success => Self::Passed,
        }
    }

    pub fn of_verdict(verdict: &Verdict) -> Self {
        match verdict {
            Verdict::Pending => Self::Running,
            Verdict::New => Self::Failed,
            Verdict::AlreadyBroken | Verdict::Flaky => Self::Warnings,
            Verdict::Machine => Self::Error,
        }
    }

    pub fn of_incident(incident: &Incident) -> Self {
        match (incident.outcome, incident.state) {
            (Some(Ending::Flaky), _) => Self::Warnings,
            (_, IncidentState::Closed) => Self::Passed,
            (Some(Ending::Machine), _) => Self::Error,
            (Some(Ending::Culprit | Ending::Inconclusive) | None, _) => Self::Failed,
        }
    }

    /// What it showed of one failure, whatever else failed in it.
    pub fn of_probe(probe: &ProbeView) -> Self {
        match probe.showing {
            Some(Showing::Passed) => Self::Passed,
            Some(Showing::Failed) => Self::Failed,
            Some(Showing::Untested) => Self::Skipped,
            None => Self::of_build(&probe.build),
        }
    }

    pub fn of_worker(worker: &WorkerView) -> Self {
        match worker.state {
            WorkerState::Online => Self::Online,
            WorkerState::Offline => Self::Offline,
            WorkerState::Paused => Self::Paused,
            WorkerState::Quarantined => Self::Quarantined,
        }
    }

    pub fn is_broken(self) -> bool {
        matches!(self, Self::Failed | Self::Error)
    }

    pub fn glyph(self) -> char {
        match self {
            Self::Queued => '⋯',
            Self::Running => '▸',
            Self::Passed | Self::Online => '✓',
            Self::Warnings => '!',
            Self::Failed => '✕',
            Self::Error | Self::Quarantined => '◆',
            Self::Cancelled | Self::Paused => '■',
            Self::Skipped | Self::Offline => '–',
        }
    }
}
