//! Builds, their steps, and the commits that they test.

use std::fmt;
use std::time::Duration;

use diagnose::{Counts, Coverage};
use jiff::Timestamp;
use protocol::{
    Action, BuildId, CommitHash, Link, OnFailure, Outcome, StepKind, StepNumber, StepOutcome,
};
use serde::Serialize;
use utoipa::ToSchema;

use crate::incident::IncidentId;
use crate::name::{BuilderName, RepositoryName, WorkerName};
use crate::pull::{HeadId, PullRequestNumber, Trust};
use crate::verdict::Evidence;

/// One run of a builder on one commit. Every rerun is a new build.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Build {
    pub id: BuildId,
    pub builder: BuilderName,
    pub number: BuildNumber,
    /// With `commit`, absent only for a builder that has no repository.
    pub repository: Option<RepositoryName>,
    /// Absent for a tag, a hash, a pull request and a probe.
    pub branch: Option<String>,
    /// The git tag whose arrival called for it.
    pub tag: Option<String>,
    pub commit: Option<CommitHash>,
    /// What a pull request's head was merged into.
    pub base_commit: Option<CommitHash>,
    pub pull_request: Option<PullRequestNumber>,
    /// The head that it was queued for. A probe of the base has one too.
    #[serde(skip)]
    pub head: Option<HeadId>,
    pub trust: Trust,
    pub cause: Cause,
    /// For a probe, the failed build that it asks about.
    pub probe_of: Option<BuildId>,
    /// For a probe, the incident whose search wants it.
    pub incident: Option<IncidentId>,
    pub state: State,
    pub outcome: Option<Outcome>,
    /// Why it was cancelled, was skipped or ended in an error, where its steps do not tell.
    pub reason: Option<String>,
    /// The entry in the configuration whose worker took it. Evidence, retries and probes go by this.
    #[serde(rename = "worker_entry")]
    pub worker: Option<WorkerName>,
    /// That worker's own name. Only a launched one's is not its entry's.
    #[serde(rename = "worker")]
    pub ran_on: Option<WorkerName>,
    /// The only worker that may take it.
    pub requested_worker: Option<WorkerName>,
    /// Somebody asked for a clean workspace.
    pub clean: bool,
    /// The worker reported that the build directories were empty at the start.
    pub started_clean: bool,
    /// Its worker was lost or interrupted it, so it is no evidence about the commit.
    #[serde(skip)]
    pub is_lost: bool,
    pub retry_of: Option<BuildId>,
    /// 1, and one more for each time that we retried it because the machine was to blame.
    pub attempt: u32,
    pub queued_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
}

impl Build {
    /// Whether it began after `failed` did, on the same worker. Only such a pass speaks for that machine.
    pub fn is_fresh_after(&self, failed: &Self) -> bool {
        self.worker == failed.worker && self.started_at > failed.started_at
    }

    /// Whether it is a probe that ended in the queue, as when its worker has left.
    pub fn was_stranded(&self) -> bool {
        self.probe_of.is_some() && self.outcome == Some(Outcome::Error) && self.started_at.is_none()
    }

    /// Whether it is a probe that got no further with its worker, or that somebody stopped.
    pub fn was_called_off(&self) -> bool {
        self.was_stranded() || (self.probe_of.is_some() && self.outcome == Some(Outcome::Cancelled))
    }

    /// How long it held its worker.
    pub fn took(&self) -> Duration {
        let took =
            self.finished_at.zip(self.started_at).map(|(end, start)| end.duration_since(start));
        took.and_then(|took| took.try_into().ok()).unwrap_or_default()
    }
}

/// An outcome as the end of a sentence about a build.
pub fn ended(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Passed => "passed",
        Outcome::Failed => "failed",
        Outcome::Error => "ended in an error",
        Outcome::Cancelled => "was cancelled",
        Outcome::Skipped => "was skipped",
    }
}

/// Counts from 1 for each builder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
pub struct BuildNumber(pub i64);

impl fmt::Display for BuildNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    serde::Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    strum::VariantNames,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Push,
    PullRequest,
    MergeQueue,
    Cron,
    Manual,
    Probe,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum State {
    Queued,
    Running,
    /// Its steps, logs, counts and failures are stored.
    Finished,
}

/// Whose problem a failure is.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Verdict {
    Pending,
    New,
    AlreadyBroken,
    Flaky,
    Machine,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Step {
    pub number: StepNumber,
    /// Its place in the plan.
    #[serde(skip)]
    pub planned: u32,
    /// For a sub-step, the annotated step that opened it.
    pub parent: Option<StepNumber>,
    pub stage: Option<String>,
    pub name: String,
    /// What it ran, as a line of shell from the workspace. A sub-step has none.
    pub command: Option<String>,
    /// The worker's own work: a checkout, a clean, or artifacts.
    #[serde(skip)]
    pub built_in: bool,
    #[serde(skip)]
    pub role: StepRole,
    /// Absent while it runs.
    pub outcome: Option<StepOutcome>,
    pub exit_code: Option<i32>,
    pub counts: Option<Counts>,
    #[serde(skip)]
    pub coverage: Coverage,
    /// Tests that failed and then passed on their runner's own retry.
    pub flaky: Vec<String>,
    /// Sentences beside the log: how it ended if not by exiting, what its script said, what diagnosis left out.
    pub notes: Vec<String>,
    pub links: Vec<Link>,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

/// Whether a step must run tests if the same step of an earlier build did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum StepRole {
    /// A test step. It must run tests.
    Test,
    /// Any other `run` or `annotated` step. Its runner must not report zero tests.
    Script,
    /// A step that only builds, or that has `on_failure: warn`.
    #[default]
    Other,
}

impl StepRole {
    pub fn from_planned(step: &protocol::Step) -> Self {
        match &step.action {
            _ if step.on_failure == OnFailure::Warn => Self::Other,
            _ if step.is_test_step() => Self::Test,
            Action::Run(run) if matches!(run.kind, StepKind::Run | StepKind::Annotated) => {
                Self::Script
            }
            _ => Self::Other,
        }
    }
}

/// A diagnosed cause in one step of a build.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct StepFailure {
    pub step: StepNumber,
    pub verdict: Verdict,
    pub evidence: Option<Evidence>,
    pub incident: Option<IncidentId>,
    #[serde(flatten)]
    pub failure: diagnose::Failure,
}

impl StepFailure {
    pub fn pending(step: StepNumber, failure: diagnose::Failure) -> Self {
        Self { step, verdict: Verdict::Pending, evidence: None, incident: None, failure }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Commit {
    pub hash: CommitHash,
    pub author: String,
    #[serde(skip)]
    pub author_email: String,
    pub subject: String,
    pub committed_at: Timestamp,
}
