//! What happens in a build, as its worker tells it.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::StepNumber;

/// Steps start in the order of their numbers, and output belongs to the step that started last. A step finishes after
/// all its output and its sub-steps. One that is skipped starts and finishes like any other.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// The first event. `workspace` is the absolute path that tools will print.
    BuildStarted {
        workspace: String,
    },
    StepStarted(StepStart),
    StepFinished(StepEnd),
    /// The last event.
    BuildFinished {
        outcome: Outcome,
        ending: BuildEnding,
        /// Whether the build began with empty build directories: the workspace was new, or its initial clean applied.
        /// `None` for an interrupted build, and from a worker of release 0.1.0.
        #[serde(default)]
        started_clean: Option<bool>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepStart {
    pub number: StepNumber,
    /// Where in [`Plan::steps`](crate::Plan::steps) this comes from, from 0. A sub-step has its script's.
    pub planned: u32,
    /// For a sub-step, the annotated step that opened it.
    pub parent: Option<StepNumber>,
    pub name: String,
    pub at: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StepEnd {
    pub number: StepNumber,
    pub outcome: StepOutcome,
    pub ending: Ending,
    /// What a script said of its sub-step with `STEP_TEXT` and `STEP_SUMMARY_TEXT`.
    #[serde(default)]
    pub text: String,
    #[serde(default)]
    pub links: Vec<Link>,
    #[serde(default)]
    pub results: Results,
    pub at: Timestamp,
}

/// The result files that were collected after a step's command.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Results {
    /// Their names. The first one's bytes came as [`Chunk`](crate::Chunk)s with `file` 1, and so on.
    pub files: Vec<String>,
    /// Sentences on those that were missing, stale, unreadable or past a limit.
    pub notes: Vec<String>,
}

/// From a script's `STEP_LINK`. The address is a stranger's text, and may have any scheme.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct Link {
    pub label: String,
    pub url: String,
}

/// Ordered from best to worst.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepOutcome {
    Skipped,
    Passed,
    Warnings,
    /// The code under test did not work. A timeout counts.
    Failed,
    /// We could not test it: no checkout, no such program, or `STEP_EXCEPTION`.
    Error,
    Cancelled,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    strum::VariantArray,
)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed,
    Error,
    Cancelled,
    Skipped,
}

/// How a step stopped. The worker writes none of this into the step's log, which holds only the step's own output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    /// There is no process to speak of: the step was skipped, was the worker's own work, or is a sub-step whose script
    /// went on.
    Done,
    Exited(i32),
    Signalled(i32),
    /// The step, or the whole build, ran longer than this limit.
    TimedOut(Duration),
    /// The step printed nothing for this long.
    Silent(Duration),
    /// The step went on printing long after its log was full.
    Flooded,
    /// A script's own directive stopped it.
    Halted,
    Cancelled,
    /// The worker could not do it, and says why in a sentence: a missing program, an unreachable repository.
    Unable(String),
}

impl Ending {
    pub fn exit_code(&self) -> Option<i32> {
        match self {
            Self::Exited(code) => Some(*code),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BuildEnding {
    /// The steps' outcomes tell the rest.
    Done,
    /// The worker, and not the code, cut the build short, for the reason given. It is worth another try.
    Interrupted(String),
}
