//! Failures on a branch, from first sight to fix, over all builders.

mod classifier;
mod course;
mod decision;
mod evidence;
mod filing;
mod halt;
mod inquiry;
mod runs;
mod suspect;
mod symptom;

use std::fmt;

use jiff::Timestamp;
use protocol::{BuildId, CommitHash};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use course::searching_worker;
pub use decision::{IncidentAction, IncidentDecision, decide_incident};
pub use evidence::{FlakeRecord, IncidentEvidence, Revert, select_related_builds};
pub use filing::{continues_symptom, is_back_to_earlier_failure, is_last_pass, opens_incidents};
pub use suspect::{Suspect, clues, is_rejected, narrowed, reverts};
pub use symptom::{Mark, Point, Sighting, Symptom};

use crate::name::RepositoryName;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema,
)]
pub struct IncidentId(pub i64);

impl fmt::Display for IncidentId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Incident {
    pub id: IncidentId,
    pub repository: RepositoryName,
    pub branch: String,
    pub state: IncidentState,
    /// How the search ended.
    pub outcome: Option<Ending>,
    pub culprit: Option<CommitHash>,
    pub proof: Option<Proof>,
    /// The accusation rests on warm trees, and runs from clean have yet to confirm it.
    pub provisional: bool,
    /// Sentences on why the search ended as it did.
    pub reason: Option<String>,
    /// The build in which it was first seen. Probes use its recipe and its worker.
    pub first_build: BuildId,
    /// The nearest earlier build that got through without the failure, once that is known.
    pub last_pass: Option<BuildId>,
    /// A commit at which the last of its builders got through again.
    pub fixed_at: Option<CommitHash>,
    /// The commit that reverted the culprit.
    pub reverted_by: Option<CommitHash>,
    /// An address that somebody linked.
    pub bug: Option<String>,
    /// Who overruled the search, which then does not go on.
    pub corrected_by: Option<String>,
    pub opened_at: Timestamp,
    pub closed_at: Option<Timestamp>,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum IncidentState {
    Searching,
    /// The search has ended, and a builder still fails.
    Open,
    Closed,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, strum::EnumString, ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Ending {
    Culprit,
    Flaky,
    Machine,
    Inconclusive,
}

/// Why a commit is the culprit.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Proof {
    /// Of this many suspects, it failed in a probe and its parent freshly passed, on one worker.
    Probes {
        suspects: u32,
        /// Culprits of an earlier failure of the same test, which both probes reverted first.
        #[serde(default)]
        reverted: Vec<CommitHash>,
    },
    /// It is the one suspect, it changed the file that the compiler rejects, and nothing else changed.
    OnlySuspect,
    /// An operator said so.
    Named { by: String },
}

/// A commit that an incident accuses, or once did.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Blame {
    pub incident: IncidentId,
    pub commit: CommitHash,
    pub proof: Proof,
    /// A sentence on why we took it back.
    pub retraction: Option<String>,
}

/// How far a builder's word can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, ToSchema)]
pub struct Record {
    pub accusations: u32,
    pub retractions: u32,
}

/// An entry of an incident's timeline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Event {
    pub at: Timestamp,
    pub text: String,
    pub build: Option<BuildId>,
}
