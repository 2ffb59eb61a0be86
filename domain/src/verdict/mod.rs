//! Whose problem a failure is, and why we think so.

mod history;
mod input;
mod policy;
mod queries;
#[cfg(test)]
mod tests;

use diagnose::Kind;
use protocol::BuildId;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use history::{FailureHistory, Occurrence, find_proven_flake, may_hold_change};
pub use input::{RelatedBuilds, VerdictInput};
pub use policy::{NextRun, VerdictDecision, decide_verdict};

use crate::build::Verdict;

/// What a verdict rests on.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema)]
pub struct Evidence {
    /// One short sentence of our own, which holds nobody else's text.
    pub summary: String,
    pub builds: Vec<BuildId>,
}

impl Evidence {
    pub fn new(summary: impl Into<String>, builds: &[BuildId]) -> Self {
        Self { summary: summary.into(), builds: builds.to_vec() }
    }
}

/// Before any evidence: a machine's own trouble is never an author's.
pub fn at_first_sight(kind: Kind) -> Verdict {
    if kind == Kind::Infra { Verdict::Machine } else { Verdict::New }
}

/// Whether the same source may well give another result. A compiler and CMake say the same again.
pub fn can_flake(kind: Kind) -> bool {
    match kind {
        Kind::Compile | Kind::Configure => false,
        Kind::Timeout | Kind::Infra | Kind::Test | Kind::Crash | Kind::Link | Kind::Script => true,
    }
}

/// Returns whether a failure of this kind accuses nobody until it is seen from empty build directories.
pub fn needs_clean_run_before_blame(kind: Kind) -> bool {
    match kind {
        Kind::Compile | Kind::Configure | Kind::Link | Kind::Crash => true,
        Kind::Timeout | Kind::Infra | Kind::Test | Kind::Script => false,
    }
}

/// Returns how many narrowed reruns a failure with no flake history must pass. A race that fails half of all runs
/// passes four in 1 case of 16. A target that is built stays built, so it gains nothing from a second rerun.
pub fn get_required_passes(kind: Kind) -> usize {
    if needs_clean_run_before_blame(kind) { 1 } else { 4 }
}
