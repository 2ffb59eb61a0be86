//! Why a search ends without a culprit.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Halt {
    ProbesOff,
    /// The step is one of our own, such as a checkout.
    NothingToProbe,
    BudgetSpent,
    /// Somebody cancelled a probe, or its worker left.
    Cancelled,
    BuilderRemoved,
    HistoryRewritten,
    NoPass,
    /// Commits that cannot be tested hide the culprit.
    Untestable,
    /// The last pass fails too, but it passed with another recipe or other checkouts.
    WorkChanged,
    /// It passes on reruns, but a suspect adds or edits the test.
    TestChanged,
    /// It passes on reruns, but fails in consecutive builds.
    Recurring,
    /// It does not occur once the culprit of an earlier failure is reverted.
    NeedsEarlierCulprit,
}

impl Halt {
    pub fn get_reason(self) -> &'static str {
        match self {
            Self::ProbesOff => "The builder runs no probes.",
            Self::NothingToProbe => "The step that fails cannot be probed.",
            Self::BudgetSpent => "The search used all that the builder's `probes` allows.",
            Self::Cancelled => "A probe was cancelled, or its worker left.",
            Self::BuilderRemoved => "The builder was removed from the configuration.",
            Self::HistoryRewritten => "The branch's history was rewritten.",
            Self::NoPass => "The builder has no earlier pass of that step to compare with.",
            Self::Untestable => "The remaining suspects cannot be tested.",
            Self::WorkChanged => {
                "The commit that last passed fails too, now that the recipe or another checkout has changed."
            }
            Self::TestChanged => {
                "It passed on reruns, but a suspect adds or edits the test, so it is not excused as flaky."
            }
            Self::Recurring => {
                "It passed on reruns, but it fails in consecutive builds, so it is not excused as flaky."
            }
            Self::NeedsEarlierCulprit => {
                "It does not occur once the culprit of an earlier failure of the same test is reverted."
            }
        }
    }
}
