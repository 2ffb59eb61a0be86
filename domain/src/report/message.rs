//! A report as it is handed to the outbox. A later message with the same address takes an earlier one's place.

use protocol::CommitHash;
use serde::{Deserialize, Serialize};
use url::Url;
use utoipa::ToSchema;

use crate::incident::IncidentId;
use crate::name::RepositoryName;
use crate::pull::PullRequestNumber;

/// It is stored as JSON, so its names have to last.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    /// The one comment on a pull request before it merges.
    Premerge {
        repository: RepositoryName,
        pull_request: PullRequestNumber,
        /// The head that it tells of.
        commit: CommitHash,
        body: String,
        /// If not, it only brings up to date a comment that is already there.
        is_news: bool,
    },
    /// On the pull request that brought `commit` into `branch`.
    Postmerge {
        repository: RepositoryName,
        branch: String,
        commit: CommitHash,
        body: String,
    },
    Status {
        repository: RepositoryName,
        commit: CommitHash,
        status: Status,
    },
    /// Our answer to a command.
    Reaction {
        repository: RepositoryName,
        pull_request: PullRequestNumber,
        comment: i64,
        accepted: bool,
    },
    /// Sent once to each address, and never changed.
    Mail {
        to: String,
        notice: Notice,
    },
    /// Sent once to the chat's webhook, and never changed.
    Chat(Notice),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    /// Notices with the same one belong together, such as `incident-7`.
    pub thread: String,
    /// What happened, such as `fixed`. It is told once in its thread. `a/b` is a sequel to `a`.
    pub occasion: String,
    pub subject: String,
    /// Plain text.
    pub body: String,
    /// The page that tells more.
    pub url: Url,
}

impl Notice {
    pub(super) fn thread_of(incident: IncidentId) -> String {
        format!("incident-{incident}")
    }

    /// The incident that it tells of, if any.
    pub fn incident(&self) -> Option<IncidentId> {
        self.thread.strip_prefix("incident-")?.parse().ok().map(IncidentId)
    }

    /// The occasion that this one is a sequel to.
    pub fn follows(&self) -> Option<&str> {
        self.occasion.rsplit_once('/').map(|(earlier, _)| earlier)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub context: String,
    pub state: StatusState,
    pub description: String,
    pub url: Url,
}

/// A summary is the least of its builders'.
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
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StatusState {
    Failure,
    Error,
    Pending,
    Success,
}
