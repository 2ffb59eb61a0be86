//! What we tell people.

mod accusation;
mod cause;
mod failures;
mod layout;
mod message;
mod notice;
mod phrase;
mod postmerge;
mod premerge;
mod record;
mod row;
mod status;
#[cfg(test)]
mod tests;
mod trim;
mod urls;

use diagnose::Failure;
use protocol::StepNumber;
use url::Url;

pub use self::accusation::{Accusation, Breakage, Fate};
pub use self::message::{Message, Notice, Status, StatusState};
pub use self::notice::{
    addresses, create_stale_tree_notice, culprit_notice, incident_notice, trouble_notice,
    worker_notice,
};
use self::phrase::Style;
pub use self::postmerge::{join, postmerge};
pub use self::premerge::{Premerge, premerge};
pub use self::record::{Destination, Report, ReportId, ReportKind, ReportState};
pub use self::row::Row;
pub use self::status::{OF_HEAD, branch_statuses, head_statuses, on_one_commit};
pub use self::urls::{commit_url, file_url, pull_request_url, site_url};
use crate::build::Verdict;
use crate::config::Forge;
use crate::plan::Reproduction;
use crate::verdict::Evidence;

/// The first line of the comment on an open pull request.
pub const PREMERGE_MARKER: &str = "<!-- buildwright:premerge -->";
/// The first line of the comment on a merged pull request.
pub const POSTMERGE_MARKER: &str = "<!-- buildwright:postmerge -->";

/// In bytes. GitHub says that it takes 65,536 characters.
const LONGEST_COMMENT: usize = 60_000;

/// Where a report's links lead.
pub struct Links<'a> {
    /// With a path that ends in `/`.
    pub dashboard: &'a Url,
    pub forge: Option<&'a Forge>,
}

/// A failure, with all that a report says of it.
#[derive(Clone, Debug)]
pub struct Finding {
    pub step: StepNumber,
    pub stage: Option<String>,
    pub step_name: String,
    pub failure: Failure,
    /// The commit changed the file that the failure names.
    pub file_changed: bool,
    pub reproduction: Reproduction,
    pub verdict: Verdict,
    pub evidence: Option<Evidence>,
}

impl Finding {
    /// Its stage, or else its step.
    fn whereabouts(&self, style: Style) -> String {
        let is_word = |text: &str| text.len() < 40 && text.chars().all(char::is_alphanumeric);
        match &self.stage {
            Some(stage) if is_word(stage) => stage.clone(),
            Some(stage) => style.name(stage),
            None => format!("step {}", style.name(&self.step_name)),
        }
    }
}
