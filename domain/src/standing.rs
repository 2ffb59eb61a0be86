//! Where a builder stands on a commit, once its failures have their verdicts. `status` decides it.

use serde::Serialize;

/// Each `String` is a sentence, which may quote a log.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    /// It waits until the pull request is no longer a draft.
    Draft,
    /// Only workers that want an approval would take it.
    AwaitingApproval,
    /// No worker's entry would take it, even with an approval.
    NotAdmitted,
    Queued,
    Running,
    /// It failed, nothing is `new` so far, and a verdict is still pending.
    Judging,
    Passed,
    /// Every failure is excused, and everything ran.
    Excused,
    /// A failure is `new`.
    Failed,
    Conflict,
    /// A failure that the base has too kept steps or suites from running.
    BaseBroken,
    /// Something else that is not the change's fault did: a flaky step that kept failing, or an upstream builder.
    NotTested(String),
    /// The machine's trouble.
    Error(String),
    Cancelled(String),
}

impl Standing {
    /// Whether it will change with nobody's doing.
    pub fn is_under_way(&self) -> bool {
        match self {
            Self::Queued | Self::Running | Self::Judging => true,
            Self::Draft
            | Self::AwaitingApproval
            | Self::NotAdmitted
            | Self::Passed
            | Self::Excused
            | Self::Failed
            | Self::Conflict
            | Self::BaseBroken
            | Self::NotTested(_)
            | Self::Error(_)
            | Self::Cancelled(_) => false,
        }
    }
}
