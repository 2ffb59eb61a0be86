//! A message once it is stored: where it goes, which one it replaces, and how far it has come.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use protocol::CommitHash;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Message, Notice, OF_HEAD, StatusState};
use crate::name::{NotAName, RepositoryName};
use crate::pull::PullRequestNumber;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ToSchema)]
pub struct ReportId(pub i64);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, ToSchema)]
pub struct Report {
    pub id: ReportId,
    pub kind: ReportKind,
    #[serde(skip)]
    pub destination: Destination,
    pub repository: Option<RepositoryName>,
    pub commit: Option<CommitHash>,
    /// For a merged commit, the one that brought it in, once the forge has said.
    pub pull_request: Option<PullRequestNumber>,
    /// A status's.
    pub context: Option<String>,
    pub status: Option<StatusState>,
    /// A mail's address.
    #[serde(skip)]
    pub to: Option<String>,
    pub subject: Option<String>,
    pub body: String,
    pub state: ReportState,
    /// Why it is still due, was refused, or stayed local.
    pub reason: Option<String>,
    pub updated_at: Timestamp,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ReportKind {
    Comment,
    Status,
    Reaction,
    Mail,
    Chat,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumString,
    ToSchema,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ReportState {
    Due,
    Sent,
    /// Its destination said no, and asking again would not help.
    Refused,
    /// There is nowhere to send it.
    Local,
}

/// Each has a queue of its own, so that trouble at one holds up no other.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Destination {
    Forge(RepositoryName),
    Mail,
    Chat,
}

impl Message {
    pub fn kind(&self) -> ReportKind {
        match self {
            Self::Premerge { .. } | Self::Postmerge { .. } => ReportKind::Comment,
            Self::Status { .. } => ReportKind::Status,
            Self::Reaction { .. } => ReportKind::Reaction,
            Self::Mail { .. } => ReportKind::Mail,
            Self::Chat(_) => ReportKind::Chat,
        }
    }

    pub fn destination(&self) -> Destination {
        match self {
            Self::Premerge { repository, .. }
            | Self::Postmerge { repository, .. }
            | Self::Status { repository, .. }
            | Self::Reaction { repository, .. } => Destination::Forge(repository.clone()),
            Self::Mail { .. } => Destination::Mail,
            Self::Chat(_) => Destination::Chat,
        }
    }

    /// The same for messages to one destination that are versions of one report.
    pub fn address(&self) -> String {
        match self {
            Self::Premerge { pull_request, .. } => format!("premerge {}", pull_request.0),
            Self::Postmerge { commit, .. } => Self::postmerge_address(commit),
            Self::Status { commit, status, .. } => format!("status {commit} {}", status.context),
            Self::Reaction { comment, .. } => format!("reaction {comment}"),
            Self::Mail { to, notice } => {
                format!("{} {} {}", notice.thread, notice.occasion, to.to_lowercase())
            }
            Self::Chat(notice) => format!("{} {}", notice.thread, notice.occasion),
        }
    }

    pub fn postmerge_address(commit: &CommitHash) -> String {
        format!("postmerge {commit}")
    }

    /// Lower ranks are sent first. GitHub takes a write a second, and one push can bring hundreds of statuses.
    pub fn rank(&self) -> u32 {
        match self {
            Self::Status { status, .. } if status.context != OF_HEAD => 1,
            _ => 0,
        }
    }

    pub fn commit(&self) -> Option<&CommitHash> {
        match self {
            Self::Premerge { commit, .. }
            | Self::Postmerge { commit, .. }
            | Self::Status { commit, .. } => Some(commit),
            Self::Reaction { .. } | Self::Mail { .. } | Self::Chat(_) => None,
        }
    }

    pub fn pull_request(&self) -> Option<PullRequestNumber> {
        match self {
            Self::Premerge { pull_request, .. } | Self::Reaction { pull_request, .. } => {
                Some(*pull_request)
            }
            Self::Postmerge { .. } | Self::Status { .. } | Self::Mail { .. } | Self::Chat(_) => {
                None
            }
        }
    }

    pub fn notice(&self) -> Option<&Notice> {
        match self {
            Self::Mail { notice, .. } | Self::Chat(notice) => Some(notice),
            _ => None,
        }
    }

    /// What people read. For a reaction, the forges' name of it.
    pub fn body(&self) -> &str {
        match self {
            Self::Premerge { body, .. } | Self::Postmerge { body, .. } => body,
            Self::Status { status, .. } => &status.description,
            Self::Reaction { accepted: true, .. } => "+1",
            Self::Reaction { accepted: false, .. } => "-1",
            Self::Mail { notice, .. } | Self::Chat(notice) => &notice.body,
        }
    }
}

impl Destination {
    pub fn repository(&self) -> Option<&RepositoryName> {
        match self {
            Self::Forge(repository) => Some(repository),
            Self::Mail | Self::Chat => None,
        }
    }
}

/// Only a repository's has no space in it.
impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Forge(repository) => repository.as_str(),
            Self::Mail => "the mail server",
            Self::Chat => "the chat",
        })
    }
}

impl FromStr for Destination {
    type Err = NotAName;

    fn from_str(text: &str) -> Result<Self, NotAName> {
        let fixed = [Self::Mail, Self::Chat].into_iter().find(|it| it.to_string() == text);
        fixed.map_or_else(|| text.parse().map(Self::Forge), Ok)
    }
}
