//! The identifiers that both sides use.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A build, among all builds of one coordinator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct BuildId(pub i64);

impl fmt::Display for BuildId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A step's place in its build, from 1. The worker counts, because a script's sub-steps are not known in advance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
pub struct StepNumber(pub u32);

impl fmt::Display for StepNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A commit's full hash, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(utoipa::ToSchema))]
#[serde(try_from = "String")]
pub struct CommitHash(String);

#[derive(Debug, thiserror::Error)]
#[error("a commit hash is 40 hexadecimal digits")]
pub struct NotACommitHash;

impl CommitHash {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The seven digits that forges show.
    pub fn short(&self) -> &str {
        &self.0[..7]
    }
}

impl FromStr for CommitHash {
    type Err = NotACommitHash;

    fn from_str(text: &str) -> Result<Self, NotACommitHash> {
        let valid = text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        valid.then(|| Self(text.to_ascii_lowercase())).ok_or(NotACommitHash)
    }
}

impl TryFrom<String> for CommitHash {
    type Error = NotACommitHash;

    fn try_from(text: String) -> Result<Self, NotACommitHash> {
        text.parse()
    }
}

impl fmt::Display for CommitHash {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
