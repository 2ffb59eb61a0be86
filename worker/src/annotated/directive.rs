//! The syntax of Buildbot's `@@@` directives.

use protocol::StepOutcome;

pub const FENCE: &str = "@@@";

#[derive(Debug, PartialEq, Eq)]
pub enum Directive<'a> {
    BuildStep(&'a str),
    /// The sub-step is at least this bad.
    Outcome(StepOutcome),
    HaltOnFailure,
    Text(&'a str),
    ClearText,
    Summary(&'a str),
    ClearSummary,
    Link {
        label: &'a str,
        url: &'a str,
    },
}

impl<'a> Directive<'a> {
    /// Arguments reach to the line's last fence, and what follows that is ignored.
    ///
    /// `HONOR_ZERO_RETURN_CODE` has no effect in Buildbot, so here it is a line like any other.
    pub fn parse(line: &'a str) -> Option<Self> {
        let line = line.strip_prefix(FENCE)?;
        let argument = |name: &str| Some(line.strip_prefix(name)?.rsplit_once(FENCE)?.0);
        let link = |name: &str| {
            let (label, url) = argument(name)?.rsplit_once('@')?;
            Some(Self::Link { label, url })
        };
        match line.split_once(FENCE)?.0 {
            "STEP_FAILURE" | "BUILD_FAILED" => Some(Self::Outcome(StepOutcome::Failed)),
            "STEP_EXCEPTION" | "BUILD_EXCEPTION" => Some(Self::Outcome(StepOutcome::Error)),
            "STEP_WARNINGS" | "BUILD_WARNINGS" => Some(Self::Outcome(StepOutcome::Warnings)),
            "HALT_ON_FAILURE" => Some(Self::HaltOnFailure),
            "STEP_CLEAR" => Some(Self::ClearText),
            "STEP_SUMMARY_CLEAR" => Some(Self::ClearSummary),
            _ => argument("BUILD_STEP ")
                .map(|name| Self::BuildStep(name.trim()))
                .or_else(|| argument("STEP_TEXT@").map(Self::Text))
                .or_else(|| argument("STEP_SUMMARY_TEXT@").map(Self::Summary))
                .or_else(|| link("STEP_LINK@"))
                .or_else(|| link("link@")),
        }
    }
}
