//! The parts of the API's answers that we show.
//!
//! States are text here, so that a newer coordinator's new ones do not break an older client.

use std::fmt;

use diagnose::Counts;
use jiff::Timestamp;
use protocol::{BuildId, CommitHash, StepNumber};
use serde::Deserialize;

/// A line of anybody's text, with nothing left in it that a terminal would obey.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "String")]
pub struct Text(String);

/// Likewise, of several lines.
#[derive(Deserialize)]
#[serde(from = "String")]
pub struct Lines(pub Vec<String>);

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self(diagnose::plain(&text).replace(['\n', '\t'], " "))
    }
}

impl From<String> for Lines {
    fn from(text: String) -> Self {
        Self(diagnose::plain(&text).lines().map(str::to_owned).collect())
    }
}

impl Text {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[derive(Deserialize)]
pub struct Builds {
    pub builds: Vec<Build>,
    pub next: Option<i64>,
}

#[derive(Deserialize)]
pub struct Build {
    pub id: BuildId,
    pub builder: Text,
    pub number: i64,
    pub commit: Option<CommitHash>,
    pub subject: Option<Text>,
    pub state: Text,
    pub outcome: Option<Text>,
    pub reason: Option<Text>,
    pub waiting_for: Option<Text>,
    pub first_failure: Option<Text>,
    pub worker: Option<Text>,
    pub probe_of: Option<BuildId>,
    pub retry_of: Option<BuildId>,
    pub attempt: u32,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    /// A list has neither.
    #[serde(default)]
    pub steps: Vec<Step>,
    #[serde(default)]
    pub failures: Vec<Failure>,
}

impl Build {
    /// Its outcome, or its state until it has one.
    pub fn standing(&self) -> &str {
        self.outcome.as_ref().unwrap_or(&self.state).as_str()
    }
}

#[derive(Deserialize)]
pub struct Step {
    pub number: StepNumber,
    pub parent: Option<StepNumber>,
    pub stage: Option<Text>,
    pub name: Text,
    pub outcome: Option<Text>,
    pub counts: Option<Counts>,
    pub notes: Vec<Text>,
    pub started_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

impl Step {
    pub fn standing(&self) -> &str {
        self.outcome.as_ref().map_or("running", Text::as_str)
    }

    pub fn title(&self) -> String {
        match &self.stage {
            Some(stage) => format!("{stage}/{}", self.name),
            None => self.name.to_string(),
        }
    }
}

#[derive(Deserialize)]
pub struct Failure {
    pub step: StepNumber,
    pub kind: Text,
    pub subject: Option<Text>,
    pub file: Option<Text>,
    pub line: Option<u32>,
    pub message: Text,
    pub excerpt: Lines,
    pub verdict: Text,
    pub evidence: Option<Evidence>,
    pub incident: Option<i64>,
    /// An incident's failure has none.
    #[serde(default)]
    pub commands: Vec<Lines>,
}

#[derive(Deserialize)]
pub struct Evidence {
    pub summary: Text,
}

#[derive(Deserialize)]
pub struct Builder {
    pub name: Text,
    pub latest: Option<Build>,
}

#[derive(Deserialize)]
pub struct Worker {
    pub name: Text,
    pub state: Text,
    pub problem: Option<Text>,
}

#[derive(Deserialize)]
pub struct Incident {
    pub id: i64,
    pub branch: Text,
    pub builders: Vec<Text>,
    pub outcome: Option<Text>,
    pub failure: Option<Failure>,
    pub suspect_count: u32,
    pub culprit_commit: Option<Commit>,
}

#[derive(Deserialize)]
pub struct Commit {
    pub hash: CommitHash,
    pub author: Text,
    pub subject: Text,
}

#[derive(Deserialize)]
pub struct Queue {
    pub running: Vec<Build>,
    pub running_count: usize,
    pub queued: Vec<Build>,
    pub queued_count: usize,
}
